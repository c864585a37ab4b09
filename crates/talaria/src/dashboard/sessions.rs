//! Lists and searches the sessions of every front door, a page at a time.

use std::collections::HashSet;

use anyhow::Result;
use serde_json::{Value, json};
use talaria_protocol::{Journal, Order, SessionFilter, SessionInfo, Within, text};
use talaria_store::Store;

use super::{Request, Route};

const MAX_PAGE: u32 = 200;
/// How many of the best messages a search gathers its sessions from.
const MAX_MATCHES: usize = 500;

pub fn routes() -> Vec<Route> {
    vec![Route::new("GET /sessions", list)]
}

/// With `attended`, only those that a person took part in.
async fn list(request: Request) -> Result<Value> {
    let (store, source) = (request.profile.store()?, request.query("source"));
    let offset: u32 = request.number("offset")?.unwrap_or(0);
    let end = offset.saturating_add(request.number("limit")?.unwrap_or(50).min(MAX_PAGE));
    let limit = end.saturating_add(1);
    let plain = |sessions: Vec<SessionInfo>| sessions.into_iter().map(|session| (session, None)).collect();
    let found: Vec<_> = match request.query("q").filter(|words| !words.trim().is_empty()) {
        Some(words) => search(&request, &store, words.trim(), source)?,
        None if request.query("attended").is_some() => {
            plain(talaria_core::latest_attended(&*store, None, limit)?)
        }
        None => plain(store.list(&SessionFilter { source, workspace: None, limit: Some(limit) })?),
    };
    let more = found.len() > end as usize;
    let page = found.into_iter().take(end as usize).skip(offset as usize).map(|(session, snippet)| {
        let SessionInfo { id, title, preview, source, updated_at_ms, .. } = session;
        json!({ "id": id, "title": title, "preview": preview, "source": source, "updated_at_ms": updated_at_ms, "snippet": snippet })
    });
    Ok(json!({ "sessions": page.collect::<Vec<_>>(), "more": more }))
}

/// First those that are called so, and then those in which it was said.
fn search(
    request: &Request,
    store: &Store,
    words: &str,
    source: Option<String>,
) -> Result<Vec<(SessionInfo, Option<String>)>> {
    let lower = words.to_lowercase();
    let all = store.list(&SessionFilter { source: source.clone(), ..SessionFilter::default() })?;
    let is_named = |session: &SessionInfo| {
        session.id == words
            || session.title.as_ref().is_some_and(|title| title.to_lowercase().contains(&lower))
    };
    let mut found: Vec<_> = all.into_iter().filter(is_named).map(|session| (session, None)).collect();
    let mut seen: HashSet<String> = found.iter().map(|(session, _)| session.id.clone()).collect();
    let mut archive = store.archive(true)?;
    while archive.index()? > 0 {}
    let matches = archive.search(words, &Within { source, ..Within::default() }, Order::Best, MAX_MATCHES)?;
    // What has only some of the words is a last resort.
    if matches.partial && !found.is_empty() {
        return Ok(found);
    }
    for said in matches.utterances.into_iter().filter(|said| seen.insert(said.session.clone())) {
        // Masked first, or the cut could leave a part of a secret.
        let snippet = snippet(&request.profile.hide(&said.text), words);
        found.extend(store.find(&said.session).ok().map(|session| (session, Some(snippet))));
    }
    Ok(found)
}

fn snippet(said: &str, words: &str) -> String {
    // Only ASCII is folded, as that keeps each character's place.
    let (folded, words) = (said.to_ascii_lowercase(), words.to_ascii_lowercase());
    let at = words.split_whitespace().find_map(|word| folded.find(word)).unwrap_or(0);
    let start = said.floor_char_boundary(at.saturating_sub(24));
    format!("{}{}", if start > 0 { "…" } else { "" }, text::preview(&said[start..], 120))
}
