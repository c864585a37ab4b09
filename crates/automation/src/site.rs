//! What jobs need of the program around them.

use std::num::{NonZeroU64, NonZeroUsize};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use jiff::ZonedDateTime;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use talaria_protocol::processes::Processes;
use talaria_protocol::{Call, Facts, Journal, Right, Rows};

/// The home and its config. Errors are the cause and the cure.
pub trait Site: Send + Sync {
    /// The time in the owner's zone.
    fn now(&self) -> ZonedDateTime;

    /// A grant as written, with its path resolved.
    fn right(&self, rule: &str, workspace: &Path) -> Result<Right, String>;

    /// The path with symlinks and a leading `~` resolved. It need not exist.
    fn resolve(&self, from: &Path, path: &Path) -> Result<PathBuf, String>;

    /// The names of the tools that these toolsets hold.
    fn tools(&self, toolsets: &[String]) -> Result<Vec<String>, String>;

    fn check(&self, name: Name<'_>) -> Result<(), String>;

    /// A skill's script, as it is run from a chat. `None` if there is no such skill.
    fn skill_script(&self, skill: &str, file: &str) -> Option<Result<SkillScript, String>>;

    /// The names of a workflow's inputs, each with whether it must be given.
    fn workflow_inputs(&self, workflow: &str) -> Result<Vec<(String, bool)>, String>;

    /// The call that runs a workflow, if these inputs fit it.
    fn workflow_call(&self, workflow: &str, inputs: Map<String, Value>) -> Result<Call, String>;

    /// Runs the owner's scripts, with the owner's variables, or those that are `confined`.
    fn processes(&self, confined: bool) -> Result<Arc<dyn Processes>, String>;

    /// `text` without the home's secrets.
    fn mask(&self, text: &str) -> String;

    /// Whether the machine has a way out to other networks, as far as can be told without sending anything.
    fn has_route(&self) -> bool;
}

pub struct SkillScript {
    /// For a shell.
    pub command: String,
    /// What the owner has granted to the skill's scripts.
    pub rights: Vec<Right>,
}

/// Something that a job names, and that must exist.
#[derive(Debug, Clone, Copy)]
pub enum Name<'a> {
    Toolset(&'a str),
    Skill(&'a str),
    Provider(&'a str),
    Secret(&'a str),
    Webhook(&'a str),
}

pub trait Database: Rows + Facts + Journal {}

impl<Store: Rows + Facts + Journal> Database for Store {}

/// What the rest of the config means for jobs.
#[derive(Debug, Clone, Default)]
pub struct Ground {
    pub home: PathBuf,
    /// Of a job that names none. It is resolved.
    pub workspace: PathBuf,
    /// Whether the agent's commands run on another machine or in a container.
    pub is_remote: bool,
    /// Of a job that names none.
    pub toolsets: Vec<String>,
    /// Whether the owner's rules let any script reach some host.
    pub allows_hosts: bool,
    pub mode: CronMode,
    /// How long a question is parked, if not an hour, or two days in a workflow.
    pub patience: Option<Duration>,
    /// How long an agent may wait for its model with no sign of life.
    pub idle_timeout: Option<Duration>,
    pub settings: Settings,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum CronMode {
    #[default]
    Deny,
    Ask,
    Approve,
}

/// The `cron` section of the config.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Settings {
    /// Whether a job's message begins with the job's name.
    pub wrap_response: bool,
    /// Whether a chat's session is told of a job's message, unless the job has `attach_to_session`.
    pub mirror_delivery: bool,
    /// How many jobs may run at once. No limit when unset.
    pub max_parallel_jobs: Option<NonZeroUsize>,
    /// How many output files are kept of each job; 0 keeps all.
    pub output_retention: usize,
    /// Seconds that a job's script may take.
    pub script_timeout_seconds: NonZeroU64,
    /// Seconds that a job's agent or workflow may take, not counting its waits for an answer.
    pub agent_timeout_seconds: NonZeroU64,
}

impl Default for Settings {
    fn default() -> Self {
        let hour = const { NonZeroU64::new(3600).unwrap() };
        Self {
            wrap_response: true,
            mirror_delivery: true,
            max_parallel_jobs: None,
            output_retention: 50,
            script_timeout_seconds: hour,
            agent_timeout_seconds: hour,
        }
    }
}
