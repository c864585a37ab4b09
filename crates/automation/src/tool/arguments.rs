//! The parameters of `cronjob`: Hermes', and then ours.

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};
use talaria_protocol::Permissions;

use crate::Edit;

/// Schedule work for later: reminders, recurring reports, watchers. A run starts with no memory of this
/// conversation, so the prompt must say everything. Its final reply is delivered; [SILENT] sends nothing. Prefer
/// a workflow, or a script with no_agent, where no judgement is needed. Nobody can be asked during a run, so list in `grants`
/// all that it needs. In an update, only the given fields change, and empty text or an empty list clears one.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Arguments {
    pub action: Verb,
    /// A job's id or name; for all but create and list.
    pub job_id: Option<String>,
    prompt: Option<String>,
    /// In the owner's zone. Once: `30m`, `tomorrow at 9am`, `2030-01-01T09:00`. Recurring: `every 2h`,
    /// `every weekday at 9am`, `0 9 * * 1-5`.
    schedule: Option<String>,
    name: Option<String>,
    /// How many runs in all; 0 for no end.
    repeat: Option<u32>,
    /// `origin` (this chat; the default), `local` (a file only), a platform, or `platform:chat`; with commas.
    deliver: Option<String>,
    #[serde(default, deserialize_with = "list", alias = "skill")]
    skills: Option<Vec<String>>,
    #[serde(default, deserialize_with = "model")]
    model: Option<Model>,
    /// A file in the owner's scripts folder, `SKILL/scripts/FILE`, or with script_text a name that ends in .sh or
    /// .py. It runs first, in the sandbox. The agent gets what it prints, and is not woken if that is nothing.
    script: Option<String>,
    /// The code of a script of your own.
    script_text: Option<String>,
    /// Deliver what the script prints, with no model.
    no_agent: Option<bool>,
    /// A saved workflow to run in place of the prompt. Its inputs `file` (watch), `payload` (webhook, after) and
    /// `script` (what that printed) are filled in by the run.
    workflow: Option<String>,
    /// The workflow's other inputs.
    #[serde(default)]
    #[schemars(schema_with = "open_object")]
    inputs: Option<Map<String, Value>>,
    /// Jobs whose latest results it is given.
    #[serde(default, deserialize_with = "list")]
    context_from: Option<Vec<String>>,
    #[serde(default, deserialize_with = "list")]
    enabled_toolsets: Option<Vec<String>>,
    workdir: Option<String>,
    /// Whether the chat knows of a delivered result; true by default.
    attach_to_session: Option<bool>,
    /// Such as `host:api.example.com`, `secret:NAME`, `write:~/notes`, `send:slack:#ops`. The owner approves once.
    /// Grant every host that a run will fetch from, its API's too: after one page, other addresses are refused.
    #[serde(default, deserialize_with = "list")]
    grants: Option<Vec<String>>,
    permissions: Option<Permissions>,
    /// No cloud model may see its runs.
    local_only: Option<bool>,
    timeout_seconds: Option<u64>,
    /// Run for each new or changed file: a folder, a file, or such as `~/inbox/*.pdf`.
    watch: Option<String>,
    /// Run for each call of this webhook route, or each change of `homeassistant:ENTITY`.
    webhook: Option<String>,
    /// Run whenever one of these jobs has succeeded.
    #[serde(default, deserialize_with = "list")]
    after: Option<Vec<String>>,
    /// Drop the message if it cannot go out within such as `2h`, or by such as `9:30`.
    expires: Option<String>,
    /// Deliver during quiet hours too.
    urgent: Option<bool>,
    /// Deliver only a result that differs from the last.
    only_on_change: Option<bool>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum Verb {
    #[serde(alias = "add")]
    Create,
    List,
    #[serde(alias = "edit")]
    Update,
    Pause,
    Resume,
    #[serde(alias = "delete")]
    Remove,
    Run,
    #[serde(alias = "history")]
    Runs,
}

#[derive(Default, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Model {
    provider: Option<String>,
    model: Option<String>,
}

fn open_object(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({ "type": "object", "properties": {}, "additionalProperties": true })
}

fn list<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Vec<String>>, D::Error> {
    let given = Option::<Value>::deserialize(deserializer)?;
    given.map(|value| crate::job::list(value).map_err(serde::de::Error::custom)).transpose()
}

fn model<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Model>, D::Error> {
    match Value::deserialize(deserializer)? {
        Value::String(name) => Ok(Some(Model { provider: None, model: Some(name) })),
        other => serde_json::from_value(other).map_err(serde::de::Error::custom),
    }
}

impl From<Arguments> for Edit {
    fn from(given: Arguments) -> Self {
        let Model { provider, model } = given.model.unwrap_or_default();
        Self {
            name: given.name,
            schedule: given.schedule,
            prompt: given.prompt,
            repeat: given.repeat,
            deliver: given.deliver,
            skills: given.skills,
            model,
            provider,
            local_only: given.local_only,
            memory: None,
            script: given.script,
            script_text: given.script_text,
            no_agent: given.no_agent,
            sandbox: None,
            grants: given.grants,
            permissions: given.permissions,
            context_from: given.context_from,
            toolsets: given.enabled_toolsets,
            workdir: given.workdir,
            timeout_seconds: given.timeout_seconds,
            watch: given.watch,
            webhook: given.webhook,
            after: given.after,
            expires: given.expires,
            urgent: given.urgent,
            only_on_change: given.only_on_change,
            attach_to_session: given.attach_to_session,
            workflow: given.workflow,
            inputs: given.inputs,
        }
    }
}
