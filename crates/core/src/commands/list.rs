//! The core's own commands, and their names.

use talaria_protocol::{CommandHelp, Door, Trust};

use crate::{Agent, Toolbox};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Command {
    New,
    Retry,
    Undo,
    Redo,
    Resume,
    Branch,
    Title,
    Model,
    Reasoning,
    Fast,
    Personality,
    Tools,
    Compress,
    Usage,
    Status,
    Approvals,
    Approve,
    Deny,
    Trust,
    Yolo,
    Learn,
    Queue,
    Steer,
    Stop,
    Help,
}

/// With its name, its arguments and what it does.
type Row = (Command, &'static str, &'static str, &'static str);

const COMMANDS: &[Row] = &[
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
    (Command::Branch, "branch", "[TITLE]", "Copy this session, to try another way"),
    (Command::Title, "title", "[TITLE]", "Show or set this session's title"),
    (
        Command::Model,
        "model",
        "[NAME] [--provider ID] [--global]",
        "Show the model, or change it for this session",
    ),
    (Command::Reasoning, "reasoning", "[LEVEL] [--global]", "Show how hard the model thinks, or change that"),
    (
        Command::Fast,
        "fast",
        "[on|off] [--global]",
        "Show whether the model's faster, dearer tier is used, or switch it",
    ),
    (
        Command::Personality,
        "personality",
        "[NAME or none] [--global]",
        "List your personalities, or take one",
    ),
    (Command::Tools, "tools", "", "List the tools"),
    (
        Command::Compress,
        "compress",
        "[FOCUS or here N] [--preview]",
        "Replace the older messages with a summary",
    ),
    (Command::Usage, "usage", "", "Show tokens, cache hits and cost"),
    (Command::Status, "status", "", "Show the session, model, folder and to-do list"),
    (Command::Approvals, "approvals", "[ID]", "List the questions and drafts that wait, or show one"),
    (Command::Approve, "approve", "[ID] [session|always]", "Say yes to a question, or apply a draft"),
    (Command::Deny, "deny", "[ID or all]", "Say no to a question, or discard a draft"),
    (Command::Trust, "trust", "", "Clear the mark that outside text has left on this session"),
    (Command::Yolo, "yolo", "[on|off]", "Stop asking in this session, as --yolo does, or ask again"),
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
    ("fork", "branch"),
    ("toolsets", "tools"),
    ("compact", "compress"),
    ("rollback", "undo"),
];

/// Those that knowledge adds are left out where nobody types: finding them takes time.
pub(crate) fn help(agent: &Agent, door: &Door, tools: &Toolbox) -> Vec<CommandHelp> {
    let help = |&(_, name, arguments, about): &Row| CommandHelp {
        name: name.to_owned(),
        arguments: arguments.to_owned(),
        about: about.to_owned(),
    };
    let audience = tools.audience(door, String::new());
    let sources = agent.knowledge.iter().filter(|_| door.can_ask && !door.background);
    let added =
        sources.flat_map(|source| source.commands(&audience)).filter(|added| built_in(&added.name).is_none());
    offered(door).map(help).chain(added).collect()
}

pub(super) fn offered(door: &Door) -> impl Iterator<Item = &'static Row> + use<> {
    let has_yolo = is_terminal(door);
    COMMANDS.iter().filter(move |(command, ..)| has_yolo || *command != Command::Yolo)
}

pub(super) fn built_in(typed: &str) -> Option<&'static Row> {
    let name = ALIASES.iter().find(|(alias, _)| *alias == typed).map_or(typed, |(_, name)| name);
    COMMANDS.iter().find(|(_, known, ..)| *known == name)
}

/// Whether the owner types at this machine's own command line, and so could start it with any option.
pub(super) fn is_terminal(door: &Door) -> bool {
    door.origin.trust == Trust::Owner && door.origin.door == "cli"
}

impl Command {
    /// What is typed with no argument counts too: even the listings tell of the owner's affairs.
    pub fn is_the_owners(self) -> bool {
        matches!(
            self,
            Self::Resume
                | Self::Branch
                | Self::Model
                | Self::Reasoning
                | Self::Fast
                | Self::Personality
                | Self::Usage
                | Self::Approvals
                | Self::Approve
                | Self::Deny
                | Self::Trust
                | Self::Yolo
                | Self::Learn
        )
    }

    /// Whether it can run only between turns.
    pub fn waits_for_the_turn(self, argument: &str) -> bool {
        match self {
            Self::New
            | Self::Branch
            | Self::Undo
            | Self::Redo
            | Self::Retry
            | Self::Compress
            | Self::Learn => true,
            Self::Resume | Self::Model | Self::Reasoning | Self::Fast | Self::Personality => {
                !argument.is_empty()
            }
            _ => false,
        }
    }
}
