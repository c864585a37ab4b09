//! The options of an agent.

use std::fmt;
use std::path::PathBuf;

use super::open::Options;
use super::{Agent, Error, Tool};

pub(super) type Approver = Box<dyn FnMut(&Approval) -> Decision + Send>;

/// Builds an [`Agent`]. What is not set here follows the resumed session, and then the home's config.
#[derive(Default)]
#[must_use]
pub struct Builder {
    pub(super) options: Options,
    pub(super) tools: Vec<Tool>,
    pub(super) approver: Option<Approver>,
}

/// How much an agent may change. The config's level still applies if it is stricter.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Permissions {
    /// Nothing is changed.
    ReadOnly,
    /// Changes are stored for the owner to apply with `talaria approvals`.
    Draft,
    /// Changes are made, within the owner's rules.
    Write,
}

/// A call that needs the owner's yes.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Approval {
    /// The tool's name.
    pub tool: String,
    /// Exactly what would be done: the command, the path or the arguments.
    pub action: String,
    /// Completes "This call …".
    pub reason: String,
    /// The rules that [`Decision::Session`] or [`Decision::Always`] would add.
    pub grants: Vec<String>,
}

/// The answer to an [`Approval`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Decision {
    /// Refuse the call. The model is told, and the turn goes on.
    Deny,
    /// Allow this call.
    Once,
    /// Allow its grants for the rest of the session.
    Session,
    /// Add its grants to the home's config.
    Always,
}

impl Builder {
    /// The folder with the config, keys and sessions. By default it is the one that the `talaria` program uses.
    pub fn home(mut self, folder: impl Into<PathBuf>) -> Self {
        self.options.home = Some(folder.into());
        self
    }

    /// The folder that the agent works in. By default it is the current one.
    pub fn workspace(mut self, folder: impl Into<PathBuf>) -> Self {
        self.options.workspace = Some(folder.into());
        self
    }

    /// The model's name, as for `talaria -m`.
    pub fn model(mut self, name: impl Into<String>) -> Self {
        self.options.model = Some(name.into());
        self
    }

    /// The provider's id, as for `talaria --provider`.
    pub fn provider(mut self, id: impl Into<String>) -> Self {
        self.options.provider = Some(id.into());
        self
    }

    /// Text to add to the system prompt.
    pub fn instructions(mut self, text: impl Into<String>) -> Self {
        self.options.instructions = Some(text.into());
        self
    }

    /// The toolsets or tools of Talaria's to offer, as for `talaria -t`. Your own are always offered.
    pub fn toolsets(mut self, names: &[&str]) -> Self {
        self.options.toolsets = Some(names.iter().map(|name| (*name).to_owned()).collect());
        self
    }

    /// How much the agent may change.
    pub fn permissions(mut self, level: Permissions) -> Self {
        self.options.permissions = Some(match level {
            Permissions::ReadOnly => talaria_protocol::Permissions::ReadOnly,
            Permissions::Draft => talaria_protocol::Permissions::Draft,
            Permissions::Write => talaria_protocol::Permissions::Write,
        });
        self
    }

    /// Grants a rule such as `host:example.com` or `write:~/notes`, as `talaria --allow` does. May be repeated.
    pub fn allow(mut self, rule: impl Into<String>) -> Self {
        self.options.allow.push(rule.into());
        self
    }

    /// Goes on with the session of this id or title, in the workspace that it had.
    pub fn resume(mut self, session: impl Into<String>) -> Self {
        self.options.resume = Some(session.into());
        self
    }

    /// Offers a function of yours. May be repeated.
    pub fn tool(mut self, tool: Tool) -> Self {
        self.tools.push(tool);
        self
    }

    /// Decides on the calls that need a yes, which are otherwise refused. It runs where the turn is read.
    pub fn on_approval(mut self, decide: impl FnMut(&Approval) -> Decision + Send + 'static) -> Self {
        self.approver = Some(Box::new(decide));
        self.options.approves = true;
        self
    }

    /// Reads the home and opens the session. It does not wait for the model.
    ///
    /// # Errors
    /// If [`init`](crate::init) was not called, or the config, an option or a tool cannot be used.
    pub fn build(self) -> Result<Agent, Error> {
        Agent::start(self)
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Builder").field("tools", &self.tools).finish_non_exhaustive()
    }
}
