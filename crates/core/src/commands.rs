//! The slash commands, which work the same through every front door.

use talaria_protocol::{
    Answer, CommandHelp, Door, EventKind, Group, Invoked, JournalError, Level, Message, Model, ModelChoice,
    Scope, Seq, Spent, TodoStatus, Trust, text,
};

use talaria_protocol::text::markdown_literal as plain;

use crate::conversation::{Conversation, Incoming};
use crate::delegation::Children;
use crate::history::Role;
use crate::policy::ORDINARY;
use crate::session::Session;
use crate::turn::Turn;
use crate::{
    Agent, Matter, Meaning, Toolbox, approvals, closest, days_up_to, errands, latest_attended, undo,
};

#[derive(Clone, Copy, PartialEq)]
enum Command {
    New,
    Retry,
    Undo,
    Redo,
    Resume,
    Title,
    Model,
    Tools,
    Compress,
    Usage,
    Status,
    Approvals,
    Approve,
    Deny,
    Trust,
    Learn,
    Queue,
    Steer,
    Stop,
    Help,
}

const COMMANDS: &[(Command, &str, &str, &str)] = &[
    (Command::New, "new", "[TITLE]", "Start a new session"),
    (Command::Retry, "retry", "", "Send the last message again, dropping the reply to it"),
    (
        Command::Undo,
        "undo",
        "[N] [yes]",
        "Take back the last turns and their changes to files; previews without yes",
    ),
    (Command::Redo, "redo", "[yes]", "Put back what the last undo took"),
    (Command::Resume, "resume", "[ID or TITLE]", "List recent sessions, or go back to one"),
    (Command::Title, "title", "[TITLE]", "Show or set this session's title"),
    (Command::Model, "model", "[NAME] [--provider ID]", "Show the model, or change it for this session"),
    (Command::Tools, "tools", "", "List the tools"),
    (Command::Compress, "compress", "", "Replace the older messages with a summary"),
    (Command::Usage, "usage", "", "Show tokens, cache hits and cost"),
    (Command::Status, "status", "", "Show the session, model, folder and to-do list"),
    (Command::Approvals, "approvals", "[ID]", "List the questions and drafts that wait, or show one"),
    (Command::Approve, "approve", "[ID] [session|always]", "Say yes to a question, or apply a draft"),
    (Command::Deny, "deny", "[ID]", "Say no to a question, or discard a draft"),
    (Command::Trust, "trust", "", "Clear the mark that outside text has left on this session"),
    (
        Command::Learn,
        "learn",
        "[WHAT]",
        "Have this session reviewed for what deserves keeping, a skill included",
    ),
    (Command::Queue, "queue", "TEXT", "Send a message once the running turn has ended"),
    (Command::Steer, "steer", "TEXT", "Send a message that the running turn reads at its next step"),
    (Command::Stop, "stop", "", "Stop the running turn, and any subagents"),
    (Command::Help, "help", "", "List the commands"),
];

const ALIASES: &[(&str, &str)] = &[
    ("reset", "new"),
    ("sessions", "resume"),
    ("toolsets", "tools"),
    ("compact", "compress"),
    ("rollback", "undo"),
];

const MAX_QUEUED: usize = 20;
/// How many times one command may stand for another.
const MAX_DETOURS: usize = 5;

pub(crate) const BUSY: &str = "a turn is running; wait for it, or /stop it first";

/// Those that knowledge adds are left out where nobody types: finding them takes time.
pub(crate) fn help(agent: &Agent, door: &Door, tools: &Toolbox) -> Vec<CommandHelp> {
    let help = |&(_, name, arguments, about): &(Command, &str, &str, &str)| CommandHelp {
        name: name.to_owned(),
        arguments: arguments.to_owned(),
        about: about.to_owned(),
    };
    let audience = tools.audience(door, String::new());
    let sources = agent.knowledge.iter().filter(|_| door.can_ask && !door.background);
    let added =
        sources.flat_map(|source| source.commands(&audience)).filter(|added| built_in(&added.name).is_none());
    COMMANDS.iter().map(help).chain(added).collect()
}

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
        Command::Resume | Command::Model | Command::Learn if session.door.origin.trust != Trust::Owner => {
            Err(JournalError("only the owner can do that".to_owned()))
        }
        Command::Learn => errands::when_asked(session, argument),
        Command::New if argument.is_empty() => conversation.switch(None).await,
        Command::New => {
            conversation.switch(None).await?;
            show(&conversation.session, None, &conversation.tools, Command::Title, argument)
        }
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
        Command::Compress => conversation.compress().await,
        Command::Approve
            if session.door.origin.trust == Trust::Owner
                && let (pending, _) = approvals::chosen(session, argument)?
                && let Matter::Draft(draft) = &pending.matter =>
        {
            conversation.apply(&pending, draft).await
        }
        Command::Model if !argument.is_empty() => {
            let choice = model_choice(argument, &conversation.choice)?;
            if conversation.open_model(choice).await {
                conversation.keep_setup()?;
                show(&conversation.session, conversation.model.as_deref(), &conversation.tools, command, "")?;
            }
            Ok(())
        }
        _ => show(session, conversation.model.as_deref(), &conversation.tools, command, argument),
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
        Some((command, argument))
            if matches!(
                command,
                Command::New
                    | Command::Undo
                    | Command::Redo
                    | Command::Retry
                    | Command::Compress
                    | Command::Learn
            ) || (matches!(command, Command::Resume | Command::Model) && !argument.is_empty()) =>
        {
            session.notice(Level::Warning, BUSY);
        }
        Some((command, argument)) => {
            if let Err(error) = show(session, Some(turn.model), turn.tools, command, argument) {
                session.notice(Level::Error, error.0);
            }
        }
    }
    None
}

/// The name in lower case, and the rest.
fn split(line: &str) -> (String, &str) {
    let line = line.trim().trim_start_matches('/');
    let (name, argument) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    (name.to_lowercase(), argument.trim())
}

fn built_in(typed: &str) -> Option<&'static (Command, &'static str, &'static str, &'static str)> {
    let name = ALIASES.iter().find(|(alias, _)| *alias == typed).map_or(typed, |(_, name)| name);
    COMMANDS.iter().find(|(_, known, ..)| *known == name)
}

/// What a skill, other knowledge or the dialect makes of the line. One that is left is the core's own.
fn meaning(session: &Session, tools: &Toolbox, line: &str) -> Result<Meaning, JournalError> {
    let (mut line, audience, agent) = (line.to_owned(), session.audience(tools), &session.agent);
    for _ in 0..=MAX_DETOURS {
        let (name, argument) = split(&line);
        let is_built_in = built_in(&name).is_some();
        let mut sources = agent.knowledge.iter().filter(|_| !is_built_in);
        let added = sources.find_map(|source| source.command(&audience, &name, argument));
        let is_taken = is_built_in || added.is_some();
        let read =
            agent.dialect.as_ref().and_then(|dialect| dialect.read(&audience, &name, argument, is_taken));
        match read.or(added.map(|added| added.map(Meaning::Invoked))).transpose().map_err(JournalError)? {
            Some(Meaning::Line(other)) => line = other,
            Some(invoked) => return Ok(invoked),
            None => return Ok(Meaning::Line(line)),
        }
    }
    Err(JournalError("that command's aliases lead in a circle; mend `quick_commands`".to_owned()))
}

fn parse<'a>(session: &Session, line: &'a str) -> Option<(Command, &'a str)> {
    let (name, argument) = split(line);
    let name = name.as_str();
    let problem = match built_in(name) {
        Some((_, _, "", _)) if !argument.is_empty() => format!("/{name} takes no argument"),
        Some((_, _, "TEXT", _)) if argument.is_empty() => format!("/{name} needs a message after it"),
        Some((command, ..)) => return Some((*command, argument)),
        None => match closest(name, COMMANDS.iter().map(|(_, name, ..)| *name)) {
            Some(near) => format!("there is no command /{name}; did you mean /{near}?"),
            None => format!("there is no command /{}; /help lists them", text::preview(name, 40)),
        },
    };
    session.notice(Level::Warning, problem);
    None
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

fn model_choice(argument: &str, current: &ModelChoice) -> Result<ModelChoice, JournalError> {
    let choice = |provider: Option<&str>, model: Option<&str>| {
        Ok(ModelChoice {
            provider: provider.map(str::to_owned),
            model: model.map(str::to_owned),
            local_only: current.local_only,
        })
    };
    match argument.split_whitespace().filter(|word| *word != "--session").collect::<Vec<_>>()[..] {
        ["--provider", provider] => choice(Some(provider), None),
        [model, "--provider", provider] | ["--provider", provider, model] => choice(Some(provider), Some(model)),
        [model] if !model.starts_with('-') => choice(current.provider.as_deref(), Some(model)),
        _ => Err(JournalError(
            "use /model NAME [--provider ID]; to change the default, run `talaria config set model.default NAME`".to_owned(),
        )),
    }
}

/// The commands that only report, and `/title`.
fn show(
    session: &Session,
    model: Option<&dyn Model>,
    tools: &Toolbox,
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
        Command::Approvals
        | Command::Approve
        | Command::Deny
        | Command::Trust
        | Command::Resume
        | Command::Usage
            if session.door.origin.trust != Trust::Owner =>
        {
            return Err(JournalError("only the owner can do that".to_owned()));
        }
        Command::Help => {
            let rows = COMMANDS.iter().map(|(_, name, arguments, about)| {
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
            let recent = latest_attended(&**journal, None, 15)?;
            let rows =
                recent.into_iter().map(|info| [plain(&info.id), plain(&info.title.unwrap_or(info.preview))]);
            format!("{}\nGo back to one with /resume and its id or title.", table(["Session", "About"], rows))
        }
        Command::Model => format!("Model: {model}"),
        Command::Tools => {
            let known = tools.known();
            let on = known.iter().map(|spec| (spec, if spec.core { "always" } else { "on demand" }));
            let all = on.chain(tools.disabled().map(|spec| (spec, "off")));
            let rows =
                all.map(|(spec, sent)| [plain(&spec.schema.name), plain(&spec.toolset), sent.to_owned()]);
            table(["Tool", "Toolset", "Offered"], rows)
        }
        Command::Approvals => approvals::show(session, argument)?,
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
