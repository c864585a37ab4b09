//! A log's newest lines, and then those after a cursor, so that none is lost or doubled.

use std::collections::VecDeque;

use anyhow::Result;
use clap::ValueEnum;
use serde_json::{Value, json};
use talaria_protocol::text;

use super::{Request, Route, count, refuse};
use crate::cli::logs::{Filter, Name, Tail, fields};

const MAX_LINES: u32 = 5000;
const LINE_BYTES: usize = 8000;
const MAX_WORDS: usize = 20;

pub fn routes() -> Vec<Route> {
    vec![Route::new("GET /logs", lines)]
}

/// `follows` says whether the lines go on from `cursor`. If not, they replace what the page has.
async fn lines(request: Request) -> Result<Value> {
    let name = choice(&request, "name")?.unwrap_or(Name::Agent);
    let (path, filter) = (name.path(&request.profile.home), filter(&request, name)?);
    let limit = count(&request, "limit", 200, MAX_LINES)? as usize;
    let (mut follows, mut lines) = (false, VecDeque::new());
    let mut tail = match request.query("cursor").and_then(|cursor| Tail::resume(&path, &cursor)) {
        Some(mut tail) => {
            tail.read(&path, |line| lines.extend(Some(line).filter(|line| filter.wants(line))))?;
            follows = lines.len() <= limit;
            tail
        }
        None => {
            let (tail, newest) = Tail::newest(&path, &filter, limit + 1)?;
            lines = newest;
            tail
        }
    };
    let earlier = lines.len().saturating_sub(limit);
    let shown = |line: &String| {
        let line = request.profile.hide(line);
        if line.len() > LINE_BYTES {
            // Cut, an event is no longer JSON.
            let whole = fields(&line);
            let message = whole["message"].as_str().unwrap_or(&line);
            let message = format!("{}…", text::head(message, LINE_BYTES));
            return json!({ "ts": whole["ts"], "level": whole["level"], "message": message });
        }
        fields(&line)
    };
    Ok(json!({
        "lines": lines.iter().skip(earlier).map(shown).collect::<Vec<_>>(),
        "cursor": tail.cursor()?,
        "follows": follows,
        "has_earlier": earlier > 0,
    }))
}

fn filter(request: &Request, name: Name) -> Result<Filter> {
    let level = choice(request, "level")?;
    let words: Vec<_> =
        request.query("q").unwrap_or_default().split_whitespace().map(str::to_owned).collect();
    if level.is_some() && !name.has_levels() {
        return Err(refuse(400, "that log has no levels; leave out `level`"));
    } else if words.len() > MAX_WORDS {
        return Err(refuse(400, format!("a search may have {MAX_WORDS} words")));
    }
    let ago = |age: String| age.parse().ok().and_then(|age| Filter::ago(age).ok());
    let wrong = || refuse(400, "`since` must be an age, such as 30m or 2d");
    let since = request.query("since").map(|age| ago(age).ok_or_else(wrong)).transpose()?;
    Ok(Filter { level, component: None, words, since })
}

fn choice<T: ValueEnum>(request: &Request, name: &str) -> Result<Option<T>> {
    let wrong = |_| {
        let known =
            T::value_variants().iter().filter_map(|it| Some(it.to_possible_value()?.get_name().to_owned()));
        refuse(400, format!("`{name}` must be one of {}", known.collect::<Vec<_>>().join(", ")))
    };
    request.query(name).map(|word| T::from_str(&word, true).map_err(wrong)).transpose()
}
