//! A job's definition: Hermes' fields, and then ours.

use std::num::{NonZeroU32, NonZeroU64};
use std::path::PathBuf;

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};
use talaria_protocol::{Address, Permissions};

use crate::schedule::{Rule, Schedule};

/// A field that is missing or null has its default.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Job {
    #[serde(deserialize_with = "text")]
    pub id: String,
    pub name: String,
    pub prompt: String,
    /// `None` if only triggers start it.
    pub schedule: Option<Schedule>,
    pub repeat: Repeat,
    pub enabled: Option<bool>,
    pub state: State,
    pub paused_at: Option<String>,
    pub paused_reason: Option<String>,
    pub created_at: Option<String>,
    /// Read when the job is first seen, and after that only if it is edited.
    pub next_run_at: Option<String>,
    pub last_run_at: Option<String>,
    #[serde(deserialize_with = "list")]
    pub skills: Vec<String>,
    pub model: Option<String>,
    pub provider: Option<String>,
    pub script: Option<String>,
    pub no_agent: bool,
    #[serde(deserialize_with = "list")]
    pub context_from: Vec<String>,
    #[serde(deserialize_with = "list")]
    pub enabled_toolsets: Vec<String>,
    pub workdir: Option<PathBuf>,
    #[serde(deserialize_with = "text")]
    pub deliver: String,
    pub origin: Option<Chat>,
    pub attach_to_session: Option<bool>,

    /// When the schedule was last set or resumed. Times before it are not missed.
    pub scheduled_at: Option<String>,
    /// The script itself, where it has no file. `script` then only says its language.
    pub script_text: Option<String>,
    /// Whether the script is confined. Unset, it is if the job has grants or a level.
    pub sandbox: Option<bool>,
    #[serde(deserialize_with = "list")]
    pub grants: Vec<String>,
    pub permissions: Option<Permissions>,
    pub local_only: bool,
    /// The memory that it has in place of the owner's.
    pub memory: Option<String>,
    pub timeout_seconds: Option<NonZeroU64>,
    pub watch: Option<PathBuf>,
    pub webhook: Option<String>,
    #[serde(deserialize_with = "list")]
    pub after: Vec<String>,
    pub expires: Option<String>,
    pub urgent: bool,
    pub only_on_change: bool,
    /// It runs in the agent's place. The prompt stays, for when it is taken away again.
    pub workflow: Option<String>,
    pub inputs: Map<String, Value>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Repeat {
    pub times: Option<NonZeroU32>,
    /// Those from before the database began to count.
    pub completed: u32,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    #[default]
    Scheduled,
    Paused,
    Completed,
    Error,
}

/// The chat in which a job was made.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Chat {
    pub platform: String,
    #[serde(deserialize_with = "text")]
    pub chat_id: String,
    #[serde(default, deserialize_with = "text", skip_serializing_if = "String::is_empty")]
    pub thread_id: String,
}

impl From<&Address> for Chat {
    fn from(Address { platform, chat, thread }: &Address) -> Self {
        Self {
            platform: platform.clone(),
            chat_id: chat.clone(),
            thread_id: thread.clone().unwrap_or_default(),
        }
    }
}

impl Job {
    pub(crate) fn read(entry: &Value) -> Result<Self, String> {
        let mut fields: Map<String, Value> = entry.as_object().ok_or("it is not an object")?.clone();
        fields.retain(|_, value| !value.is_null() && *value != "");
        if fields.contains_key("base_url") {
            return Err("`base_url` is not read here; add that server under `providers` in config.yaml, \
                        name it as `provider`, and take `base_url` out"
                .to_owned());
        }
        if let Some(skill) = fields.get("skill").cloned() {
            fields.entry("skills").or_insert(skill);
        }
        let mut job: Self = serde_path_to_error::deserialize(Value::Object(fields))
            .map_err(|error| format!("`{}` is wrong: {}", error.path(), error.inner()))?;
        // It becomes the name of a folder, a lock and a session.
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c);
        if !(1..=64).contains(&job.id.len()) || !job.id.chars().all(is_plain) {
            return Err("its `id` must be 1 to 64 letters, digits, `-` or `_`".to_owned());
        }
        if job.name.is_empty() {
            job.name = job.id.clone();
        }
        job.flaw().map_or(Ok(job), |flaw| Err(flaw.to_owned()))
    }

    /// Why it could never do anything, if so.
    pub(crate) fn flaw(&self) -> Option<&'static str> {
        if self.schedule.is_none() && !self.has_triggers() {
            Some("the job needs a schedule, or a trigger: a file to watch, a webhook, or a job to run after")
        } else if self.no_agent && self.script.is_none() {
            Some("a job with no agent needs a script")
        } else if self.no_agent && self.workflow.is_some() {
            Some(
                "with `no_agent` the script is the whole job, so its workflow would never run; drop one of them",
            )
        } else if self.has_agent() && self.prompt.trim().is_empty() && self.skills.is_empty() {
            Some("the job needs a prompt or a skill, unless it is a workflow, or a script with no agent")
        } else if self.workflow.is_none() && !self.inputs.is_empty() {
            Some("the job has inputs, but no workflow to give them to")
        } else {
            None
        }
    }

    /// Writes what has changed since `old` into the file's entry, and leaves the rest as it is.
    pub(crate) fn write(&self, old: &Job, entry: &mut Value) {
        let (Value::Object(new), old_fields) = (serde_json::json!(self), serde_json::json!(old)) else {
            return;
        };
        for (name, value) in new.into_iter().filter(|(name, value)| old_fields[name] != *value) {
            entry[name] = value;
        }
        if self.skills != old.skills {
            entry["skill"] = self.skills.first().cloned().into();
        }
        if self.schedule != old.schedule {
            entry["schedule_display"] =
                self.schedule.as_ref().map(|schedule| schedule.display.clone()).into();
        }
    }

    pub fn is_active(&self) -> bool {
        self.enabled != Some(false) && !matches!(self.state, State::Paused | State::Completed)
    }

    /// Whether it is stopped, but has runs to come.
    pub(crate) fn is_paused(&self) -> bool {
        !self.is_active() && matches!(self.state, State::Paused | State::Scheduled)
    }

    pub fn has_agent(&self) -> bool {
        !self.no_agent && self.workflow.is_none()
    }

    pub fn is_confined(&self) -> bool {
        self.sandbox.unwrap_or(!self.grants.is_empty() || self.permissions.is_some())
    }

    pub(crate) fn has_triggers(&self) -> bool {
        self.watch.is_some() || self.webhook.is_some() || !self.after.is_empty()
    }

    pub(crate) fn is_single(&self) -> bool {
        self.schedule.as_ref().is_some_and(|schedule| matches!(schedule.rule, Rule::Once { .. }))
    }

    pub(crate) fn chat(&self) -> Option<Address> {
        let Chat { platform, chat_id, thread_id } = self.origin.clone()?;
        Some(Address { platform, chat: chat_id, thread: Some(thread_id).filter(|thread| !thread.is_empty()) })
    }

    pub fn target(&self) -> &str {
        match (self.deliver.trim(), &self.origin) {
            ("", Some(_)) => "origin",
            ("", None) => "local",
            (target, _) => target,
        }
    }

    pub fn strategy(&self) -> &'static str {
        match (self.no_agent, &self.script) {
            (true, _) => "script",
            (false, Some(_)) if self.workflow.is_some() => "script, then workflow",
            (false, None) if self.workflow.is_some() => "workflow",
            (false, Some(_)) => "script, then agent",
            (false, None) => "agent",
        }
    }

    /// What starts it.
    pub fn when(&self) -> String {
        let causes = [
            self.schedule.as_ref().map(Schedule::exact),
            self.watch.as_ref().map(|path| format!("on a change in {}", path.display())),
            self.webhook.as_ref().map(|route| format!("on the webhook {route}")),
            (!self.after.is_empty()).then(|| format!("after {}", self.after.join(", "))),
        ];
        causes.into_iter().flatten().collect::<Vec<_>>().join("; ")
    }

    /// All that it does and may do, a line each. It holds nothing that depends on the time.
    pub fn describe(&self) -> String {
        let listed = |items: &[String]| (!items.is_empty()).then(|| items.join(", "));
        let yes = |set: bool| set.then(|| "yes".to_owned());
        let path = |path: &Option<PathBuf>| path.as_ref().map(|path| path.display().to_string());
        let rights = if self.is_confined() { "in the sandbox" } else { "with the owner's rights" };
        let schedule = self.schedule.as_ref().map(|schedule| match schedule.rule {
            Rule::Cron { ref expr } if *expr != schedule.display => format!("{} ({expr})", schedule.display),
            _ if schedule.display.is_empty() => schedule.exact(),
            _ => schedule.display.clone(),
        });
        let lines = [
            ("Name", Some(self.name.clone())),
            ("Schedule", schedule),
            ("Watches", path(&self.watch)),
            ("Webhook", self.webhook.clone()),
            ("After", listed(&self.after)),
            ("Times", self.repeat.times.map(|times| times.to_string())),
            ("Runs", Some(self.strategy().to_owned())),
            ("Script", self.script.as_ref().map(|script| format!("{script}, {rights}"))),
            ("Workflow", self.invocation()),
            ("Grants", listed(&self.grants)),
            ("Level", self.permissions.map(|level| level.name().to_owned())),
            ("Folder", path(&self.workdir)),
            ("Provider", self.provider.clone()),
            ("Model", self.model.clone()),
            ("Local only", yes(self.local_only)),
            ("Toolsets", listed(&self.enabled_toolsets)),
            ("Skills", listed(&self.skills)),
            ("Memory", self.memory.clone()),
            ("Context from", listed(&self.context_from)),
            ("Timeout", self.timeout_seconds.map(|seconds| format!("{seconds} s"))),
            ("Delivers to", Some(self.target().to_owned())),
            ("Known to the chat", (self.attach_to_session == Some(false)).then(|| "no".to_owned())),
            ("Expires", self.expires.clone()),
            ("Urgent", yes(self.urgent)),
            ("Only on change", yes(self.only_on_change)),
            (
                if self.workflow.is_some() { "Prompt (not in use)" } else { "Prompt" },
                Some(self.prompt.clone()).filter(|prompt| !prompt.is_empty()),
            ),
            ("Script text", self.script_text.clone()),
        ];
        // Indented, so that no line of a prompt can pass for a field.
        let line = |(label, value): (&str, Option<String>)| {
            Some(format!("{label}: {}", value?.trim_end().replace('\n', "\n    ")))
        };
        lines.into_iter().filter_map(line).collect::<Vec<_>>().join("\n")
    }
}

/// A list, or one item by itself.
pub(crate) fn list<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    let word = |item: Value| match item {
        Value::String(text) => Ok(text),
        Value::Number(number) => Ok(number.to_string()),
        _ => Err(serde::de::Error::custom("it must be text, or a list of texts")),
    };
    match Value::deserialize(deserializer)? {
        Value::Null => Ok(Vec::new()),
        Value::Array(items) => items.into_iter().map(word).collect(),
        item => Ok(vec![word(item)?]),
    }
}

/// Text, which may have been written as a number or a list.
fn text<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    list(deserializer).map(|items| items.join(","))
}
