//! The Chat page's routes: a front door that sends `Op`s by requests, and shows `Event`s by a [`feed`].
//!
//! Whatever is stored is shown from the journal, whichever process wrote it. Only a session that the page writes to
//! is opened here, on a [`line`], which adds what no journal has: the reply that is being written, and reports.

mod attachments;
mod feed;
mod line;
mod live;
mod transcript;

use anyhow::{Result, bail, ensure};
use serde::Deserialize;
use serde_json::{Value, json};
use talaria_core::{Pending, is_attended};
use talaria_protocol::{Answer, EventKind, Journal, Level, Op, text};
use talaria_server::now_ms;

use super::{Request, Route, refuse};
use line::Purpose;
pub use line::{Lines, door};
use transcript::Transcript;

pub fn routes() -> Vec<Route> {
    vec![
        Route::new("POST /chat", begin),
        Route::new("GET /chat/{id}/feed", feed::open),
        Route::new("GET /chat/{id}/earlier", transcript::earlier),
        Route::new("GET /chat/{id}/images/{seq}/{place}", attachments::image),
        Route::new("POST /chat/{id}/files", attachments::save),
        Route::new("POST /chat/{id}/messages", say),
        Route::new("POST /chat/{id}/commands", command),
        Route::new("POST /chat/{id}/answers", answer),
        Route::new("POST /chat/{id}/stop", stop),
        Route::new("POST /chat/{id}/carry-on", carry_on),
    ]
}

/// An id for a new session, and the slash commands. Nothing is stored, and no model is opened.
async fn begin(Request { profile, .. }: Request) -> Result<Value> {
    let mut door = line::door(&*profile.loaded()?)?;
    door.direct = true;
    let (mut link, mut answer) = (profile.agent()?.connect(door)?, json!({}));
    while let Ok(event) = link.events.try_recv() {
        match event.kind {
            EventKind::Hello { commands, .. } => answer["commands"] = json!(commands),
            EventKind::Session { id, .. } => answer["id"] = json!(id),
            _ => {}
        }
    }
    Ok(answer)
}

/// Answers once the message is stored. Its key makes a second sending harmless.
async fn say(request: Request) -> Result<Value> {
    #[derive(Deserialize)]
    struct Body {
        key: String,
        text: String,
        #[serde(default)]
        files: Vec<String>,
    }
    let (Body { key, text, files }, id) = (request.json()?, session_id(&request)?);
    ensure!((1..=100).contains(&key.len()), "a message needs a key of 1 to 100 bytes");
    let (key, store) = (format!("{}:{key}", super::DOOR), request.profile.store()?);
    let is_stored = || Transcript::has_message(&*store, id, &key);
    if is_stored()? {
        return Ok(json!({}));
    }
    let (text, images) = attachments::join(&request.profile, id, text, &files)?;
    let line = request.profile.lines.open(&request.profile, id, Purpose::Talk).await?;
    let mut live = line.ready().await;
    let (mut inputs, notes) = live.borrow().counts();
    line.send(Op::Input { key: key.clone(), text, images })?;
    loop {
        let is_refusal = |note: &&live::Note| note.level == Some(Level::Error);
        let now = live.wait_for(|now| {
            now.inputs > inputs || now.is_over || now.notes_after(notes).any(|it| is_refusal(&it))
        });
        let now = now.await?.clone();
        inputs = now.inputs;
        // The same message may have come twice at once, or another between.
        if is_stored()? {
            return Ok(json!({}));
        }
        if let Some(refusal) = now.notes_after(notes).find(is_refusal) {
            bail!("{}", refusal.text);
        }
        ensure!(!now.is_over, "the session closed before it took the message; send it again");
    }
}

/// Answers once the command is done or has begun a turn, with the session that the page should then show. What a
/// `quiet` one reports is in the answer, and not in the feed.
async fn command(request: Request) -> Result<Value> {
    #[derive(Deserialize)]
    struct Body {
        line: String,
        #[serde(default)]
        quiet: bool,
    }
    let Body { line: typed, quiet } = request.json()?;
    let line = request.profile.lines.open(&request.profile, session_id(&request)?, Purpose::Talk).await?;
    let _alone = line.commanding.lock().await;
    let mut live = line.ready().await;
    let before = live.wait_for(|now| !now.is_busy || now.is_in_turn || now.is_over).await?.clone();
    line.hush(quiet && !before.is_in_turn);
    line.send(Op::Command { line: typed })?;
    let is_done =
        |now: &live::Live| before.is_in_turn || now.is_in_turn || now.is_over || now.rests > before.rests;
    let now = live.wait_for(is_done).await?.clone();
    let notes = now.notes_after(before.counts().1).filter(|note| note.is_quiet);
    Ok(
        json!({ "session": now.session, "notes": notes.map(|note| note.shown(&request.profile)).collect::<Vec<_>>() }),
    )
}

/// The process that asked takes the answer from the store, be it this one or another.
async fn answer(request: Request) -> Result<Value> {
    #[derive(Deserialize)]
    struct Body {
        question: String,
        /// One call can ask several questions under one id.
        at_ms: i64,
        answer: Answer,
    }
    let (Body { question, at_ms, answer }, id, store) =
        (request.json()?, session_id(&request)?, request.profile.store()?);
    let open = Pending::all(&*store, now_ms())?
        .into_iter()
        .find(|it| it.id == question && it.at_ms == at_ms && it.session == id);
    let pending = open.ok_or_else(|| refuse(409, "that has been answered elsewhere, or has expired"))?;
    // Looked at first: a process that gets its answer may end at once.
    let is_awaited = match request.profile.lines.find(id) {
        Some(line) => line.has_work(),
        None => store.is_held(id),
    };
    pending.answer(&*store, answer)?;
    if !is_awaited && is_attended(&store.find(id)?) {
        request.profile.lines.open(&request.profile, id, Purpose::CarryOn).await?;
    }
    Ok(json!({}))
}

async fn stop(request: Request) -> Result<Value> {
    let line = request.profile.lines.find(session_id(&request)?);
    line.ok_or_else(|| refuse(409, "this dashboard runs no turn of that session; stop it where it runs"))?
        .send(Op::Interrupt)?;
    Ok(json!({}))
}

/// Goes on with a turn whose process ended.
async fn carry_on(request: Request) -> Result<Value> {
    let id = session_id(&request)?;
    // A job's turn has the job's rights, which this door would replace by the owner's.
    ensure!(is_attended(&request.profile.store()?.find(id)?), "that run goes on only where it began");
    request.profile.lines.open(&request.profile, id, Purpose::CarryOn).await?;
    Ok(json!({}))
}

/// It names a lock and a folder, and a new session's comes from the page.
fn session_id(request: &Request) -> Result<&str> {
    let id = request.param("id");
    let is_plain = id.len() <= 200 && id.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    if is_plain || request.profile.store()?.find(id).is_ok_and(|found| found.id == id) {
        return Ok(id);
    }
    Err(refuse(404, format!("there is no session `{}`", text::preview(id, 100))))
}
