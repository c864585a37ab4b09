//! Titles a session, where the config sets a model aside for that.

use std::time::Duration;

use talaria_protocol::{EventKind, Level, Message, Task, text};

use crate::caller::Caller;

const TITLE_INSTRUCTIONS: &str = "Give the request below a title of at most six words, in its own language. \
    Do not carry it out. Reply with the title alone.";

/// The longest that a title may hold up the next turn.
const TITLE_PATIENCE: Duration = Duration::from_secs(20);
const TITLE_CHARS: usize = 60;

/// Names a session after its first request, unless it has a title.
pub(crate) async fn give_title(caller: Caller<'_>, request: &str) {
    let too_slow = |_| Err(format!("its model took more than {} s", TITLE_PATIENCE.as_secs()));
    if let Err(cause) =
        tokio::time::timeout(TITLE_PATIENCE, title(caller, request)).await.unwrap_or_else(too_slow)
    {
        caller.session.notice(Level::Warning, format!("the session got no title: {cause}"));
    }
}

async fn title(caller: Caller<'_>, request: &str) -> Result<(), String> {
    let session = caller.session;
    let (journal, id) = (&session.agent.journal, &session.info.id);
    let Some(model) = caller.auxiliary(Task::TitleGeneration).await else { return Ok(()) };
    let untitled = || journal.find(id).is_ok_and(|info| info.title.is_none());
    if !untitled() {
        return Ok(());
    }
    let asked = caller.aside(&*model, Task::TitleGeneration, TITLE_INSTRUCTIONS, Message::user(request));
    let answer = asked.await.map_err(|error| error.message)?;
    let line = answer.lines().next().unwrap_or_default().trim_matches(|c| " \"'*#`“”「」《》。.".contains(c));
    let title = text::preview(line, TITLE_CHARS);
    // Titles name sessions, so no two are the same.
    let mut titles = [title.clone(), format!("{title} ({id})")].into_iter().filter(|_| untitled());
    if let Some(title) = titles.find(|title| journal.rename(id, title).is_ok()) {
        session.emit(EventKind::Titled { title });
    }
    Ok(())
}
