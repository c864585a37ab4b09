//! The slash commands, which work the same through every front door.

mod branch;
mod choosing;
mod compress;
mod list;
mod reading;
mod reports;

use talaria_protocol::{EventKind, Invoked, JournalError, Level, Message, Seq};

use crate::conversation::{Conversation, Incoming};
use crate::delegation::Children;
use crate::history::Role;
use crate::session::Session;
use crate::turn::Turn;
use crate::{Matter, Meaning, approvals, errands, undo};
use list::Command;
pub(crate) use list::help;
use reading::{meaning, parse};
pub(crate) use reports::table;
use reports::{Seat, show};

const MAX_QUEUED: usize = 20;

pub(crate) const BUSY: &str = "a turn is running; wait for it, or /stop it first";

/// Runs a command between turns.
pub(crate) async fn run(conversation: &mut Conversation, line: &str) -> Result<(), JournalError> {
    let session = &conversation.session;
    let line = match meaning(session, &conversation.tools, line)? {
        Meaning::Invoked(Invoked::Report(markdown)) => {
            session.emit(EventKind::Report { markdown });
            return Ok(());
        }
        Meaning::Invoked(Invoked::Lessons(lessons)) => {
            let message = Incoming { text: line.trim().to_owned(), lessons, ..Incoming::default() };
            return conversation.take_message(message, None).await;
        }
        Meaning::Invoked(Invoked::Call(call)) => {
            let message = Incoming { text: line.trim().to_owned(), ..Incoming::default() };
            return conversation.direct(message, call, None).await;
        }
        Meaning::Line(line) => line,
    };
    let Some((command, argument)) = parse(session, &line) else { return Ok(()) };
    match command {
        Command::Learn => errands::when_asked(session, argument),
        Command::New if argument.is_empty() => conversation.switch(None).await,
        Command::New => {
            conversation.switch(None).await?;
            show(seat(conversation), Command::Title, argument)
        }
        Command::Branch => branch::run(conversation, argument).await,
        Command::Queue | Command::Steer => {
            conversation
                .take_message(Incoming { text: argument.to_owned(), ..Incoming::default() }, None)
                .await
        }
        Command::Resume if !argument.is_empty() => match session.agent.journal.find(argument)? {
            found if found.id == session.info.id => Err(JournalError("that is this session".to_owned())),
            found => conversation.switch(Some(found)).await,
        },
        Command::Retry => {
            let (turn, message) = last_request(session)
                .ok_or_else(|| JournalError("there is nothing to retry yet".to_owned()))?;
            conversation.take_message(message, Some(turn)).await
        }
        Command::Undo | Command::Redo => undo::command(session, command == Command::Redo, argument).await,
        Command::Compress => {
            let wish = compress::wish(session, argument)?;
            conversation.compress(wish).await
        }
        Command::Approve
            if let (pending, _) = approvals::chosen(session, argument)?
                && let Matter::Draft(draft) = &pending.matter =>
        {
            conversation.apply(&pending, draft).await
        }
        Command::Model if !argument.is_empty() => choosing::model(conversation, argument).await,
        Command::Reasoning if !argument.is_empty() => choosing::effort(conversation, argument).await,
        Command::Fast if !["", "status"].contains(&argument) => choosing::tier(conversation, argument).await,
        Command::Personality if !argument.is_empty() => choosing::personality(conversation, argument),
        _ => show(seat(conversation), command, argument),
    }
}

/// Runs a command that does not have to wait for the turn. Returns a message with which to steer it.
pub(crate) fn run_during_turn(turn: &Turn<'_>, line: &str, queued: &mut Vec<String>) -> Option<String> {
    let session = turn.session;
    let meant = meaning(session, turn.tools, line);
    let line = match meant.map_err(|error| session.notice(Level::Error, error.0)).ok()? {
        Meaning::Line(line) => line,
        Meaning::Invoked(Invoked::Report(markdown)) => {
            session.emit(EventKind::Report { markdown });
            return None;
        }
        Meaning::Invoked(Invoked::Lessons(_) | Invoked::Call(_)) => {
            session.notice(Level::Warning, BUSY);
            return None;
        }
    };
    match parse(session, &line) {
        None => {}
        Some((Command::Steer, text)) => return Some(text.to_owned()),
        Some((Command::Queue, _)) if queued.len() == MAX_QUEUED => {
            session
                .notice(Level::Warning, format!("{MAX_QUEUED} messages are queued already; send it later"));
        }
        Some((Command::Queue, text)) => {
            queued.push(text.to_owned());
            let markdown = "Queued for the end of this turn. It is not stored until then.".to_owned();
            session.emit(EventKind::Report { markdown });
        }
        Some((Command::Stop, _)) => {
            turn.stop.cancel();
            Children::stop(session).err().into_iter().for_each(|error| session.notice(Level::Error, error.0));
        }
        Some((command, argument)) if command.waits_for_the_turn(argument) => {
            session.notice(Level::Warning, BUSY);
        }
        Some((command, argument)) => {
            let seat = Seat { session, model: Some(turn.model), choice: turn.choice, tools: turn.tools };
            if let Err(error) = show(seat, command, argument) {
                session.notice(Level::Error, error.0);
            }
        }
    }
    None
}

fn seat(conversation: &Conversation) -> Seat<'_> {
    let Conversation { session, model, choice, tools, .. } = conversation;
    Seat { session, model: model.as_deref(), choice, tools }
}

/// The last turn that a person began, and all that they said in it.
fn last_request(session: &Session) -> Option<(Seq, Incoming)> {
    let fold = session.fold();
    let turn = fold.starts.iter().rfind(|start| start.by_person)?.seq;
    let waiting = fold.turn.iter().flat_map(|open| &open.waiting).map(|(message, role)| (message, *role));
    let (mut texts, mut all_images) = (Vec::new(), Vec::from_iter(fold.history.taken_since(turn).cloned()));
    for said in fold.history.since(turn).chain(waiting) {
        if let (Message::User { text, images, .. }, Role::Person) = said {
            texts.push(text.as_str());
            all_images.extend_from_slice(images);
        }
    }
    let message = Incoming { text: texts.join("\n\n"), images: all_images, ..Incoming::default() };
    (!texts.is_empty()).then_some((turn, message))
}
