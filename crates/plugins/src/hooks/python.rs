//! The hooks and middleware that plugins register.
//!
//! Invariant: a plugin that may be a guard, and cannot be asked, gives an error and so blocks the call.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value, json};
use talaria_protocol::{Hooks, ToolCx};

use super::{GUARD, SCHEMA_VERSION};
use crate::services::DOOR;
use crate::wire::Caller;
use crate::{Plugin, Registered};

const PATIENCE: Duration = Duration::from_secs(60);
/// The events whose context can relay calls.
const WITHIN_A_TURN: [&str; 10] = [
    GUARD,
    "post_tool_call",
    "transform_tool_result",
    "tool_request",
    "transform_terminal_output",
    "on_session_start",
    "pre_llm_call",
    "post_llm_call",
    "transform_llm_output",
    "pre_verify",
];
/// What a narrowed plugin hears, of its own tools alone. It may guard any.
const OF_OWN_TOOLS: [&str; 3] = ["post_tool_call", "transform_tool_result", "tool_request"];

/// One plugin's.
pub struct PluginHooks {
    plugin: Arc<Plugin>,
    mentions_a_guard: OnceLock<bool>,
}

#[derive(Deserialize)]
struct Answer {
    #[serde(default)]
    value: Value,
    error: Option<String>,
}

impl PluginHooks {
    pub fn new(plugin: Arc<Plugin>) -> Self {
        Self { plugin, mentions_a_guard: OnceLock::new() }
    }

    /// The events that it has hooks for.
    pub fn events(registered: &Registered) -> impl Iterator<Item = &str> {
        let events = registered.extra.get("hooks").and_then(Value::as_array);
        events.into_iter().flatten().filter_map(Value::as_str)
    }

    /// For one that cannot be loaded: by what it last registered, by its manifest, or by its code.
    pub fn may_guard(&self) -> bool {
        let found = &self.plugin.found;
        let in_code = || {
            let files = found.folder.iter().flat_map(|folder| folder.read_dir()).flatten().flatten();
            let mut code =
                files.map(|file| file.path()).filter(|file| file.extension() == Some("py".as_ref()));
            code.any(|file| {
                std::fs::read(file).is_ok_and(|code| String::from_utf8_lossy(&code).contains(GUARD))
            })
        };
        Self::events(&self.plugin.last_known()).any(|event| event == GUARD)
            || ["provides_hooks", "hooks"]
                .iter()
                .any(|list| found.names(list).iter().any(|event| event == GUARD))
            || *self.mentions_a_guard.get_or_init(in_code)
    }

    async fn answers(&self, event: &str, arguments: &Value, cx: &ToolCx) -> Result<Vec<Answer>, String> {
        let plugin = &self.plugin;
        let was_broken = plugin.failure().is_some();
        let registered = if was_broken { plugin.examine().await } else { plugin.registered().await };
        let registered = match registered {
            Ok(registered) => registered,
            Err(cause) if event == GUARD && self.may_guard() => {
                return Err(format!("{cause}; mend it, or run `talaria plugins disable {}`", plugin.name()));
            }
            // That has been logged, and costs only its own tools and hooks.
            Err(_) => return Ok(Vec::new()),
        };
        let owner = || plugin.shared.owner_of(arguments["tool_name"].as_str()?);
        let is_own = || owner().is_some_and(|owner| Arc::ptr_eq(&owner, plugin));
        let may_hear = !plugin.entry.is_narrowed() || event == GUARD || is_own();
        if !may_hear || !Self::events(&registered).any(|own| own == event) {
            return Ok(Vec::new());
        }
        let mut params = json!({ "event": event, "arguments": arguments });
        params["arguments"][SCHEMA_VERSION.0] = SCHEMA_VERSION.1.into();
        let answers = ask(plugin, cx, WITHIN_A_TURN.contains(&event), "hook", &params).await?;
        serde_json::from_value(answers)
            .map_err(|error| format!("the plugin {} gave what cannot be read: {error}", plugin.name()))
    }
}

#[async_trait]
impl Hooks for PluginHooks {
    fn listens(&self, event: &str) -> bool {
        match self.plugin.known() {
            _ if event.contains(':') => false,
            Some(known) if Self::events(&known).any(|own| own == event) => true,
            Some(_) => event == GUARD && self.plugin.failure().is_some() && self.may_guard(),
            None => true,
        }
    }

    async fn fire(&self, event: &str, arguments: &Value, cx: &ToolCx) -> Vec<Result<Value, String>> {
        let blame = |cause| format!("the {event} hook of the plugin {} failed: {cause}", self.plugin.name());
        match self.answers(event, arguments, cx).await {
            Ok(answers) => {
                answers.into_iter().map(|own| own.error.map(blame).map_or(Ok(own.value), Err)).collect()
            }
            Err(cause) => vec![Err(cause)],
        }
    }
}

/// Has the host's `method` answer for an event. If `cx` does not relay, the plugin's calls get a session of their own.
pub(super) async fn ask(
    plugin: &Arc<Plugin>,
    cx: &ToolCx,
    relays: bool,
    method: &str,
    params: &Value,
) -> Result<Value, String> {
    let patience = plugin.entry.patience().unwrap_or(PATIENCE);
    let audience = &cx.asker.audience;
    // Such a session may use a cloud model, and its own events must not lead to further sessions.
    if !(relays || audience.local_only || [DOOR, "subagent"].contains(&audience.door.as_str())) {
        return plugin.request_for(Caller::Event(cx.clone().into()), method, params, patience).await;
    }
    plugin.connect().await?;
    let cx = ToolCx { stop: cx.stop.child_token(), ..cx.clone() };
    let mut asking = std::pin::pin!(plugin.request_in(&cx, method, params));
    if let Ok(answer) = tokio::time::timeout(patience, &mut asking).await {
        return answer;
    }
    cx.stop.cancel();
    let too_slow =
        format!("the plugin {} gave no answer in {} s, and was stopped", plugin.name(), patience.as_secs());
    asking.await.map_err(|_| too_slow)
}

/// Drops the hooks by which a narrowed plugin would read the conversation or steer the agent.
pub(crate) fn vet(plugin: &Plugin, registered: &mut Registered) {
    let Some(Value::Array(events)) = registered.extra.get_mut("hooks").filter(|_| plugin.entry.is_narrowed())
    else {
        return;
    };
    let is_barred = |event: &mut Value| *event != GUARD && !OF_OWN_TOOLS.iter().any(|own| event == own);
    for event in events.extract_if(.., is_barred) {
        let event = event.as_str().unwrap_or_default();
        registered.notes.push(format!("its `{event}` hook is left out, as the plugin is narrowed"));
    }
}
