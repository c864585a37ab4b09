//! The body that makes or changes a job. A job that was fetched is such a body too.

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value, json};
use talaria_protocol::{Permissions, text};

use crate::{ApiError, Result};

/// Parts of names that speak of a limit. Such a field is refused, since without it the job may do more than was meant.
const LIMITING: &[&str] = &[
    "agent", "allow", "approv", "budget", "deny", "dir", "disab", "enab", "expir", "grant", "limit", "local",
    "max", "only", "permi", "repeat", "sandbox", "timeout", "tool",
];

/// What is left out stays as it is. Null clears a text, a number or a list. Other fields have no effect, and the
/// header `X-Talaria-Ignored` names them; one that reads as a limit on the job is refused.
#[derive(Deserialize, JsonSchema)]
pub struct JobChange {
    #[serde(default, deserialize_with = "cleared")]
    pub name: Option<String>,
    #[serde(default, deserialize_with = "cleared")]
    pub schedule: Option<When>,
    #[serde(default, deserialize_with = "cleared")]
    pub prompt: Option<String>,
    /// How many times it runs.
    #[serde(default, deserialize_with = "cleared")]
    pub repeat: Option<Times>,
    #[serde(default, deserialize_with = "cleared")]
    pub deliver: Option<String>,
    #[serde(default, deserialize_with = "cleared")]
    pub skills: Option<Names>,
    /// Read only where `skills` is left out.
    #[serde(default, deserialize_with = "cleared")]
    pub skill: Option<Names>,
    #[serde(default, deserialize_with = "cleared")]
    pub model: Option<String>,
    #[serde(default, deserialize_with = "cleared")]
    pub provider: Option<String>,
    #[serde(default, deserialize_with = "cleared")]
    pub memory: Option<String>,
    #[serde(default, deserialize_with = "cleared")]
    pub script: Option<String>,
    #[serde(default, deserialize_with = "cleared")]
    pub script_text: Option<String>,
    #[serde(default, deserialize_with = "cleared")]
    pub grants: Option<Names>,
    #[serde(default, deserialize_with = "cleared")]
    pub context_from: Option<Names>,
    #[serde(default, deserialize_with = "cleared")]
    pub enabled_toolsets: Option<Names>,
    #[serde(default, deserialize_with = "cleared")]
    pub workdir: Option<String>,
    #[serde(default, deserialize_with = "cleared")]
    pub timeout_seconds: Option<u32>,
    #[serde(default, deserialize_with = "cleared")]
    pub watch: Option<String>,
    #[serde(default, deserialize_with = "cleared")]
    pub webhook: Option<String>,
    #[serde(default, deserialize_with = "cleared")]
    pub after: Option<Names>,
    #[serde(default, deserialize_with = "cleared")]
    pub expires: Option<String>,
    #[serde(default, deserialize_with = "cleared")]
    pub workflow: Option<String>,
    /// The workflow's. They are added to those that the job has.
    pub inputs: Option<Map<String, Value>>,
    pub permissions: Option<Permissions>,
    pub enabled: Option<bool>,
    pub no_agent: Option<bool>,
    pub sandbox: Option<bool>,
    pub local_only: Option<bool>,
    pub urgent: Option<bool>,
    pub only_on_change: Option<bool>,
    pub attach_to_session: Option<bool>,
    #[serde(flatten)]
    pub(super) unread: Map<String, Value>,
}

impl JobChange {
    /// Takes out the fields that have no effect, and gives them. `stored` is the job as it is fetched, or null.
    pub(super) fn sift(&mut self, stored: &Value) -> Result<Map<String, Value>> {
        // To set these again would start the schedule over, revive a job that is done, or look for a removed one.
        self.schedule
            .take_if(|new| cleared(&stored["schedule"]).is_ok_and(|old| old.as_ref() == Some(&*new)));
        self.repeat.take_if(|new| {
            matches!(new, Times::Fetched(Repeat { times, .. }) if json!(times) == stored["repeat"]["times"])
        });
        self.context_from.take_if(|new| json!(new) == stored["context_from"]);

        for (name, value) in self.unread.iter().filter(|(_, value)| !value.is_null()) {
            let lower = name.to_lowercase();
            let cure = match &*lower {
                "base_url" => "add that server under `providers` in config.yaml, and name it as `provider`",
                "state"
                    if value != "scheduled" && *value != stored["state"] && self.enabled != Some(false) =>
                {
                    "stop the job with `\"enabled\": false`, or leave `state` out"
                }
                "paused" if value != false => "stop the job with `\"enabled\": false`",
                _ if LIMITING.iter().any(|part| lower.contains(part)) => {
                    "it may be meant as a limit, so check its name against /openapi.json"
                }
                _ => continue,
            };
            return Err(ApiError::invalid(format!("`{}` is not read: {cure}", text::preview(name, 60))));
        }
        Ok(std::mem::take(&mut self.unread))
    }

    pub fn refuse_unread(&self) -> Result<()> {
        let Some(name) = self.unread.keys().next() else { return Ok(()) };
        let name = text::preview(name, 60);
        Err(ApiError::invalid(format!(
            "`{name}` cannot be set; the API's /openapi.json lists a job's fields"
        )))
    }
}

#[derive(PartialEq, Deserialize, JsonSchema)]
#[serde(
    untagged,
    expecting = "give a text such as `every 30m`, or a `kind` with its `minutes`, `expr` or `run_at`"
)]
pub enum When {
    /// Such as `every 30m`, `0 9 * * 1-5` or `2030-01-01T09:00`.
    Text(String),
    /// As a job shows it. Its `display` is not read.
    Fetched(ScheduleRule),
}

#[derive(PartialEq, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum ScheduleRule {
    Once { run_at: String },
    Interval { minutes: u32 },
    Cron { expr: String },
}

impl Default for When {
    fn default() -> Self {
        When::Text(String::new())
    }
}

impl From<When> for String {
    fn from(when: When) -> Self {
        match when {
            When::Text(text)
            | When::Fetched(ScheduleRule::Once { run_at: text } | ScheduleRule::Cron { expr: text }) => text,
            When::Fetched(ScheduleRule::Interval { minutes }) => format!("every {minutes}m"),
        }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "give a whole number, or an object with `times`")]
pub enum Times {
    Count(u32),
    Fetched(Repeat),
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Repeat {
    pub times: Option<u32>,
    /// It is not read.
    pub completed: Option<u32>,
}

impl Default for Times {
    fn default() -> Self {
        Times::Count(0)
    }
}

impl From<Times> for u32 {
    fn from(times: Times) -> Self {
        match times {
            Times::Count(times) => times,
            Times::Fetched(Repeat { times, .. }) => times.unwrap_or(0),
        }
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "give a text, or a list of texts")]
pub enum Names {
    One(String),
    Many(Vec<String>),
}

impl Default for Names {
    fn default() -> Self {
        Names::Many(Vec::new())
    }
}

impl From<Names> for Vec<String> {
    fn from(names: Names) -> Self {
        match names {
            Names::One(name) => vec![name],
            Names::Many(names) => names,
        }
    }
}

/// Tells a null, which gives the empty value, from a field that is left out.
pub(crate) fn cleared<'de, D, T>(deserializer: D) -> Result<Option<T>, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + Default,
{
    Option::deserialize(deserializer).map(|value| Some(value.unwrap_or_default()))
}
