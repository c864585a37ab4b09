//! The commands that are over at once, and so also run during a turn. Each ends in a report.

use talaria_protocol::text::markdown_literal as plain;
use talaria_protocol::{
    Answer, EventKind, Group, JournalError, Model, ModelChoice, Scope, Spent, TodoStatus,
};

use super::choosing;
use super::list::{Command, offered};
use crate::delegation::Children;
use crate::policy::ORDINARY;
use crate::session::Session;
use crate::{Archived, Toolbox, approvals, days_up_to, latest_attended};

/// How many sessions `/resume` lists.
const RECENT: u32 = 15;

/// What a session runs with.
#[derive(Clone, Copy)]
pub(super) struct Seat<'a> {
    pub session: &'a Session,
    pub model: Option<&'a dyn Model>,
    pub choice: &'a ModelChoice,
    pub tools: &'a Toolbox,
}

pub(super) fn show(
    Seat { session, model, choice, tools }: Seat<'_>,
    command: Command,
    argument: &str,
) -> Result<(), JournalError> {
    let journal = &session.agent.journal;
    let id = &session.info.id;
    // A session that is not stored yet has no title.
    let title = || journal.find(id).ok().and_then(|info| info.title);
    let window = model.and_then(Model::window);
    let model = model
        .map(Model::info)
        .map_or("none".to_owned(), |model| format!("{} ({})", plain(&model.name), model.provider));
    let markdown = match command {
        Command::Help => {
            let rows = offered(&session.door).map(|(_, name, arguments, about)| {
                [format!("/{name} {}", plain(arguments)), (*about).to_owned()]
            });
            table(["Command", "Does"], rows)
        }
        Command::Title if argument.is_empty() => {
            title().map_or("No title yet. Set one with /title TEXT.".to_owned(), |title| plain(&title))
        }
        Command::Title => {
            journal.append(&session.info, &[])?;
            journal.rename(id, argument)?;
            session.emit(EventKind::Titled { title: argument.to_owned() });
            format!("Titled {}.", plain(argument))
        }
        Command::Resume => {
            let archived = Archived::read(&*session.agent.facts)?;
            let recent = latest_attended(&**journal, None, RECENT + archived.at_most())?;
            let recent = recent.into_iter().filter(|info| !archived.holds(info)).take(RECENT as usize);
            let rows = recent.map(|info| [plain(&info.id), plain(&info.title.unwrap_or(info.preview))]);
            format!("{}\nGo back to one with /resume and its id or title.", table(["Session", "About"], rows))
        }
        Command::Model => format!("Model: {model}"),
        Command::Reasoning => choosing::describe_effort(choice),
        Command::Fast => choosing::describe_tier(choice).to_owned(),
        Command::Personality => choosing::list_personalities(session),
        Command::Yolo => choosing::yolo(session, argument)?,
        Command::Tools => {
            let known = tools.known();
            let on = known.iter().map(|spec| (spec, if spec.core { "always" } else { "on demand" }));
            let all = on.chain(tools.disabled().map(|spec| (spec, "off")));
            let rows =
                all.map(|(spec, sent)| [plain(&spec.schema.name), plain(&spec.toolset), sent.to_owned()]);
            table(["Tool", "Toolset", "Offered"], rows)
        }
        Command::Approvals => approvals::show(session, argument)?,
        Command::Deny if argument.eq_ignore_ascii_case("all") => approvals::deny_all(session)?,
        Command::Approve | Command::Deny => {
            let (pending, yes) = approvals::chosen(session, argument)?;
            approvals::settle(session, &pending, if command == Command::Deny { Answer::Deny } else { yes })?
        }
        Command::Trust => approvals::trust(session)?,
        Command::Usage => usage(session, window)?,
        Command::Status => status(session, title(), &model),
        Command::Stop if Children::stop(session)? > 0 => {
            "Stopped the subagents in the background.".to_owned()
        }
        Command::Stop
        | Command::New
        | Command::Branch
        | Command::Undo
        | Command::Redo
        | Command::Retry
        | Command::Compress
        | Command::Queue
        | Command::Steer
        | Command::Learn => "Nothing is running.".to_owned(),
    };
    session.emit(EventKind::Report { markdown });
    Ok(())
}

fn usage(session: &Session, window: Option<u32>) -> Result<String, JournalError> {
    let (agent, id) = (&session.agent, &session.info.id);
    let (turn, size) = {
        let fold = session.fold();
        (fold.starts.last().map_or(0, |start| start.seq), fold.prompt_tokens())
    };
    let mut rows = vec![
        ("Last turn".to_owned(), agent.ledger.total(Scope::SessionFrom(id, turn))?),
        ("Session".to_owned(), agent.ledger.total(Scope::Session(id))?),
    ];
    let models = agent.ledger.breakdown(Scope::Session(id), Group::Model)?;
    rows.extend(models.into_iter().map(|(model, spent)| (format!("· {}", plain(&model)), spent)));
    rows.push(("Today, all sessions".to_owned(), agent.ledger.total(days_up_to(&(agent.clock)(), 0))?));
    let row = |(name, spent): (String, Spent)| {
        let [requests, input, cached, output, cost] = spent.cells();
        [name, requests, input, cached, output, plain(&cost)]
    };
    let window = window.map_or("an unknown window".to_owned(), |tokens| format!("a window of {tokens}"));
    let table = table(["Spent", "Requests", "Tokens in", "Cached", "Out", "Cost"], rows.into_iter().map(row));
    Ok(format!("{table}\nThe conversation takes about {size} tokens of {window}."))
}

fn status(session: &Session, title: Option<String>, model: &str) -> String {
    let level =
        session.rules().map(|rules| session.with_policy(&rules, &ORDINARY, |policy| policy.level().name()));
    let (subagents, fold) = (Children::describe(session), session.fold());
    let mut lines = vec![
        format!("- Session: {}", plain(&session.info.id)),
        format!("- Title: {}", plain(title.as_deref().unwrap_or("none"))),
        format!("- Model: {model}"),
        format!("- Permissions: {}", level.map_or_else(|cause| plain(&cause), str::to_owned)),
        format!(
            "- Outside text: {}",
            fold.outside.source().map_or("none".to_owned(), |source| format!("from {}", plain(source)))
        ),
        format!("- Folder: {}", plain(&fold.state.cwd.to_string_lossy())),
        format!(
            "- Turns: {}{}",
            fold.starts.len(),
            if fold.turn.is_some() { ", the last unfinished" } else { "" }
        ),
    ];
    lines.extend(session.is_yolo().then(|| "- Questions: off (yolo)".to_owned()));
    lines.extend(subagents.iter().map(|line| format!("- Subagent: {}", plain(line))));
    lines.extend(fold.state.todos.iter().map(|todo| {
        let state = match todo.status {
            TodoStatus::Pending => "To do",
            TodoStatus::InProgress => "Doing",
            TodoStatus::Completed => "Done",
            TodoStatus::Cancelled => "Dropped",
        };
        format!("- {state}: {}", plain(&todo.content))
    }));
    lines.join("\n")
}

pub(crate) fn table<const N: usize>(head: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let mut table = format!("| {} |\n|{}\n", head.join(" | "), "---|".repeat(N));
    table.extend(rows.into_iter().map(|row| format!("| {} |\n", row.join(" | "))));
    table
}
