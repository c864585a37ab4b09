//! What the loop needs of a tool.
//!
//! A tool turns arguments into an [`Action`], which states its effects and does nothing until the
//! gate lets it run. Approval, timeouts and retries are the gate's job, never a tool's.

use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::Duration;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
pub use tokio_util::sync::CancellationToken;

use crate::{Asker, Audience, Author, Bounds, Effect, Image, Relay, Seq, ToolSchema};

pub trait Tool: Send + Sync {
    fn spec(&self) -> &ToolSpec;

    /// Checks the arguments and works out the effects. It may look at the world, but not change it.
    /// It is called again when the call's turn to run comes, in case earlier calls moved things.
    fn prepare(&self, arguments: Value, cx: &ToolCx) -> Result<Box<dyn Action>, ToolError>;
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ToolSpec {
    pub schema: ToolSchema,
    pub toolset: String,
    /// Sent whole with every request; the other tools are found on demand.
    pub core: bool,
}

/// A checked call.
#[async_trait]
pub trait Action: Send + Sync {
    fn effects(&self) -> Vec<Effect>;

    /// The exact thing that is done, without the tool's name: the command, or the path.
    fn summary(&self) -> String;

    /// Overrides `agent.tool_timeout`.
    fn timeout(&self) -> Option<Duration> {
        None
    }

    /// The unified diff that running it would make, worked out without changing anything.
    async fn preview(&self, _cx: &ToolCx) -> Result<Option<String>, ToolError> {
        Ok(None)
    }

    /// For a call whose meaning lies on another machine: the action as that machine works it out, which
    /// takes this one's place before anything is decided.
    async fn locate(&self, _cx: &ToolCx) -> Option<Result<Box<dyn Action>, ToolError>> {
        None
    }

    /// Whether [`Action::run`] starts nothing, and only waits for what was started before a restart.
    fn rejoins(&self) -> bool {
        false
    }

    /// Once `cx.stop` fires, this has two seconds to clean up and return what it has so far; the
    /// gate adds the reason. Runs again after a timeout or a transient error if all effects are repeatable.
    async fn run(&self, cx: &ToolCx) -> Result<Output, ToolError>;
}

/// What a call knows of its session.
#[derive(Clone)]
pub struct ToolCx {
    pub session: String,
    pub workspace: PathBuf,
    pub asker: Arc<Asker>,
    pub state: ToolState,
    /// While a call is prepared, what it may do unasked; while it runs, also what it was allowed.
    pub bounds: Bounds,
    /// Where output that is too long to show is kept. It may not exist yet, and goes with the session.
    pub spill_dir: PathBuf,
    /// How many bytes of output the model can take from one call; less for a small model.
    pub output_limit: usize,
    /// Fires on a timeout or an interrupt.
    pub stop: CancellationToken,
    /// The user's reply to the call's [`Effect::Ask`].
    pub answer: Option<String>,
    /// Shows the user the latest line of a running call. Call it a few times a second at most.
    pub progress: Report,
    /// Sends the model a message, even after the call has returned.
    pub notify: Report,
    pub relay: Arc<dyn Relay>,
    /// The call's own id, if another call relayed it.
    pub relayed: Option<String>,
    /// `None` for a call that no journal has, as in a dry run.
    pub ticket: Option<Ticket>,
}

/// What a call needs to run on another machine, and to be found there again after a restart.
#[derive(Clone)]
pub struct Ticket {
    /// The session's source and the time that it began. An id can be used again after a deletion.
    pub source: String,
    pub began_at_ms: i64,
    /// The entry that made the call, and the call's place in it.
    pub entry: (Seq, usize),
    /// How often the gate has tried it again.
    pub retries: u32,
    /// Whether it was started before a restart, and must not be started again.
    pub is_spent: bool,
    /// While it runs, how long it may take.
    pub timeout: Duration,
    /// Is gone once the session has been closed.
    pub session: Weak<dyn Send + Sync>,
}

/// The key under which a call keeps the name of the worker that ran it.
pub const RAN_ON: &str = "ran on";

pub type Report = Arc<dyn Fn(String) + Send + Sync>;

impl ToolCx {
    /// The variables that tell a command or a plugin its session and chat.
    pub fn session_variables(&self) -> impl Iterator<Item = (String, String)> {
        let Audience { chat, correspondent, .. } = &self.asker.audience;
        let (chat, person) = (chat.as_ref(), correspondent.as_ref());
        let known = [
            ("ID", Some(&self.session)),
            ("PLATFORM", chat.map(|chat| &chat.platform)),
            ("CHAT_ID", chat.map(|chat| &chat.chat)),
            ("THREAD_ID", chat.and_then(|chat| chat.thread.as_ref())),
            ("CHAT_NAME", person.and_then(|person| person.chat_name.as_ref())),
            ("USER_ID", person.and_then(|person| person.user_id.as_ref())),
            ("USER_NAME", person.and_then(|person| person.user_name.as_ref())),
            ("KEY", person.and_then(|person| person.session_key.as_ref())),
        ];
        known.into_iter().filter_map(|(name, value)| {
            Some((format!("HERMES_SESSION_{name}"), value.filter(|value| !value.contains('\0'))?.clone()))
        })
    }

    /// A context with no history, no bounds and nobody watching.
    pub fn new(session: String, workspace: PathBuf, spill_dir: PathBuf, output_limit: usize) -> Self {
        Self {
            asker: Arc::new(Asker {
                audience: Audience::owner(session.clone()),
                filed: (session.clone(), 0),
                author: Author::Conversation,
                after_outside_text: false,
                said: Arc::default(),
                prompt: Arc::default(),
                accepted: false,
            }),
            session,
            state: ToolState { cwd: workspace.clone(), todos: Vec::new() },
            workspace,
            bounds: Bounds::none(),
            spill_dir,
            output_limit,
            stop: CancellationToken::new(),
            answer: None,
            progress: Arc::new(drop),
            notify: Arc::new(drop),
            relay: crate::relay::nowhere(),
            relayed: None,
            ticket: None,
        }
    }
}

/// What tools carry from call to call. It is folded from journalled [`Change`]s, so it survives a restart.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct ToolState {
    /// Where commands start and relative paths lead from.
    pub cwd: PathBuf,
    pub todos: Vec<Todo>,
}

impl ToolState {
    pub fn apply(&mut self, change: Change) {
        match change {
            Change::Cwd { path } => self.cwd = path,
            Change::Todos { todos } => self.todos = todos,
            // It ends with a compaction, so the fold keeps it.
            Change::Loaded { .. } => {}
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Change {
    Cwd {
        #[serde(serialize_with = "crate::text::lossy_path")]
        path: PathBuf,
    },
    Todos {
        todos: Vec<Todo>,
    },
    /// The result holds this skill's text.
    Loaded {
        skill: String,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Todo {
    pub id: String,
    pub content: String,
    pub status: TodoStatus,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum TodoStatus {
    Pending,
    InProgress,
    Completed,
    Cancelled,
}

/// What a call that ran has to say.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Output {
    /// For the model: a JSON object whose text stays within `ToolCx::output_limit`. Where no model made
    /// the call, its field `output`, or else all of it, is the turn's answer.
    pub content: Value,
    /// It ran but did not succeed, as with a non-zero exit status.
    pub failed: bool,
    /// The machine that ran it was lost, so it may or may not have taken effect.
    pub unknown: bool,
    /// For a person: a few lines.
    pub detail: String,
    /// A unified diff of the files that were changed, of bounded size.
    pub diff: Option<String>,
    pub changes: Vec<Change>,
    /// Where outside text in it came from, if that is no URL of the call's effects.
    pub outside: Option<String>,
    /// URLs in that text which the model cannot have composed, so that fetching them needs no question.
    pub links: Vec<String>,
    /// Shown to the model after the result.
    pub images: Vec<Image>,
}

/// Goes back to the model, so it names the cause and the cure.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct ToolError {
    pub message: String,
    /// The same call may succeed if it is tried again.
    pub transient: bool,
}

impl ToolError {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), transient: false }
    }
}

impl ToolSchema {
    /// Derives the description and parameters from the arguments' type and its doc comments.
    pub fn of<Arguments: JsonSchema>(name: &str) -> Self {
        let settings = schemars::generate::SchemaSettings::draft07().with(|settings| {
            settings.inline_subschemas = true;
            settings.meta_schema = None;
        });
        let mut schema = settings.into_generator().into_root_schema_for::<Arguments>();
        schemars::transform::Transform::transform(
            &mut schemars::transform::RecursiveTransform(simplify),
            &mut schema,
        );
        let description = schema.remove("description").and_then(|text| text.as_str().map(str::to_owned));
        Self {
            name: name.to_owned(),
            description: description.unwrap_or_default(),
            parameters: schema.to_value().into(),
        }
    }
}

/// Keeps to the part of JSON Schema that every provider accepts, and drops what only costs tokens.
fn simplify(schema: &mut schemars::Schema) {
    let Some(object) = schema.as_object_mut() else { return };
    object.retain(|key, value| match key.as_str() {
        "title" | "format" | "minimum" => false,
        "default" => !value.is_null(),
        "additionalProperties" => *value != Value::Bool(false),
        _ => true,
    });
    if let Some(Value::Array(types)) = object.get("type")
        && let Some(only) = types.iter().find(|name| *name != "null").cloned()
    {
        object.insert("type".to_owned(), only);
    }
    if let Some(Value::Array(choices)) = object.get_mut("enum") {
        choices.retain(|choice| !choice.is_null());
    }
    if let Some(Value::String(text)) = object.get_mut("description") {
        *text = text.replace('\n', " ");
    }
}

/// Reads a call's arguments, naming the parameter at fault.
pub fn parse_arguments<Arguments: DeserializeOwned>(arguments: Value) -> Result<Arguments, ToolError> {
    serde_path_to_error::deserialize(arguments).map_err(|error| {
        let cause = crate::text::preview(&error.inner().to_string(), 400);
        ToolError::new(match error.path().iter().next() {
            Some(_) => {
                format!("invalid argument `{}`: {cause}", crate::text::preview(&error.path().to_string(), 80))
            }
            None => format!("invalid arguments: {cause}"),
        })
    })
}
