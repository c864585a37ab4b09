//! What a plugin may ask of Talaria: a tool call, a model's reply, or that the model be told something.
//!
//! Invariant: every tool call and model request passes the gate. Within a call it goes through that call's
//! relay. Otherwise it is a session of its own, in which nobody can be asked.

use std::sync::{LazyLock, PoisonError, Weak};
use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use talaria_protocol::{
    Action, Call, Door, Effect, EndReason, EventKind, Level, Link, Op, Output, Prompt, Relayed, Task, Tool,
    ToolCx, ToolError, ToolSchema, ToolSpec, ToolStatus, Work, parse_arguments,
};

use crate::Plugin;
use crate::wire::Caller;

/// The name of the plugins' own front door, and of the toolset that picks them all.
pub(crate) const DOOR: &str = "plugins";
/// No person's command leads to it, and no model or relay can call it.
const RELAY_TOOL: &str = "/plugins:relay";
const MAX_WAITING_MESSAGES: usize = 20;
const RELAY_TIMEOUT: Duration = Duration::from_secs(3600);

#[derive(Clone, Serialize, Deserialize)]
struct Errand {
    work: Work,
    /// In seconds.
    timeout: Option<f64>,
}

#[derive(Serialize, Deserialize)]
struct Outcome {
    status: ToolStatus,
    content: Value,
    detail: String,
}

pub(crate) async fn serve(
    plugin: &Plugin,
    caller: &Caller,
    key: String,
    method: &str,
    params: Value,
) -> Result<Value, String> {
    let unreadable = |error: serde_json::Error| format!("the request cannot be read: {error}");
    match method {
        "tool" => {
            let call: Call = serde_json::from_value(params).map_err(unreadable)?;
            if !plugin.entry.may_call(&call.tool) {
                return Err(format!("the plugin is narrowed, and lacks the grant `tool:{}`", call.tool));
            }
            Ok(run(plugin, caller, key, Errand { work: Work::Tool(call), timeout: None }).await?.content)
        }
        "model" => {
            let prompt = Prompt {
                task: Task::Extension,
                ..Prompt::deserialize(&params["prompt"]).map_err(unreadable)?
            };
            if plugin.entry.is_narrowed() && (prompt.model.provider.is_some() || prompt.model.model.is_some())
            {
                return Err("the plugin is narrowed, so it cannot choose a provider or model".to_owned());
            }
            let errand = Errand { work: Work::Model(prompt), timeout: params["timeout"].as_f64() };
            let outcome = run(plugin, caller, key, errand).await?;
            if outcome.status == ToolStatus::Ok { Ok(outcome.content) } else { Err(outcome.detail) }
        }
        "check" => {
            let validator = jsonschema::validator_for(&params["schema"])
                .map_err(|error| format!("the schema is invalid: {error}"))?;
            Ok(validator.validate(&params["value"]).err().map(|flaw| flaw.to_string()).into())
        }
        "inject" => inject(plugin, caller, params["text"].as_str().unwrap_or_default()).map(|()| Value::Null),
        "input" if matches!(caller, Caller::Terminal) => {
            let read = tokio::task::spawn_blocking(|| {
                let mut line = String::new();
                std::io::stdin().read_line(&mut line).map(|_| line)
            });
            read.await.map_err(|error| error.to_string())?.map(Value::from).map_err(|error| error.to_string())
        }
        other => Err(format!("`{other}` cannot be asked for here")),
    }
}

fn inject(plugin: &Plugin, caller: &Caller, text: &str) -> Result<(), String> {
    if plugin.entry.is_narrowed() {
        return Err("the plugin is narrowed, so it cannot give the model instructions".to_owned());
    }
    let text = format!("From the plugin {}: {text}", plugin.name());
    if let Caller::Call(cx) = caller {
        (cx.notify)(text);
        return Ok(());
    }
    match plugin.shared.waiting.lock().unwrap_or_else(PoisonError::into_inner).as_mut() {
        Some(waiting) if waiting.len() < MAX_WAITING_MESSAGES => {
            waiting.push(text);
            Ok(())
        }
        Some(_) => Err(format!("{MAX_WAITING_MESSAGES} messages are waiting already")),
        None => Err("outside a tool call or command, it works only in the terminal chat".to_owned()),
    }
}

async fn run(plugin: &Plugin, caller: &Caller, key: String, errand: Errand) -> Result<Outcome, String> {
    match caller {
        Caller::Call(cx) => Ok(errand.relay(cx, key).await),
        Caller::Nobody | Caller::Event(_) | Caller::Terminal => in_own_session(plugin, key, errand).await,
    }
}

async fn in_own_session(plugin: &Plugin, key: String, errand: Errand) -> Result<Outcome, String> {
    let shared = &plugin.shared;
    let sessions = shared.sessions.get().and_then(Weak::upgrade).ok_or("no agent is running here")?;
    let _place = shared.own_sessions.try_acquire().map_err(|_| {
        "too many calls are under way outside a tool call; a hook may be setting itself off".to_owned()
    })?;
    let workspace = shared.setup.site.workspace()?;
    let door = Door { direct: true, toolsets: Some(vec!["all".to_owned()]), ..Door::new(DOOR, workspace) };
    let Link { ops, mut events } = sessions.connect(door).map_err(|error| error.0)?;
    let call = Call { tool: RELAY_TOOL.to_owned(), arguments: json!(errand) };
    let _ = ops.send(Op::Call { key, text: format!("A request of the plugin {}", plugin.name()), call });
    while let Some(event) = events.recv().await {
        match event.kind {
            EventKind::Ended { ending, .. } if ending.reason != EndReason::Answered => {
                return Err(ending.message);
            }
            EventKind::Ended { answer, .. } => {
                return serde_json::from_str(&answer)
                    .map_err(|_| format!("a hook replaced the result with: {answer}"));
            }
            EventKind::Notice { level: Level::Error, text } => return Err(text),
            _ => {}
        }
    }
    Err("the agent has stopped".to_owned())
}

impl Errand {
    async fn relay(self, cx: &ToolCx, key: String) -> Outcome {
        let timeout = self.timeout.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        let done = cx.relay.call(Relayed { timeout, ..Relayed::new(key, self.work) }).await;
        Outcome { status: done.status, content: done.content, detail: done.detail }
    }
}

/// The one call of a plugin's own session.
pub(crate) struct RelayTool;

impl Tool for RelayTool {
    fn spec(&self) -> &ToolSpec {
        static SPEC: LazyLock<ToolSpec> = LazyLock::new(|| ToolSpec {
            schema: ToolSchema {
                name: RELAY_TOOL.to_owned(),
                description: String::new(),
                parameters: json!({}).into(),
            },
            toolset: DOOR.to_owned(),
            core: false,
        });
        &SPEC
    }

    fn prepare(&self, arguments: Value, _: &ToolCx) -> Result<Box<dyn Action>, ToolError> {
        Ok(Box::new(parse_arguments::<Errand>(arguments)?))
    }
}

#[async_trait]
impl Action for Errand {
    fn effects(&self) -> Vec<Effect> {
        vec![Effect::Conduct]
    }

    fn summary(&self) -> String {
        if let Work::Tool(call) = &self.work { call.tool.clone() } else { "a model request".to_owned() }
    }

    fn timeout(&self) -> Option<Duration> {
        Some(RELAY_TIMEOUT)
    }

    async fn run(&self, cx: &ToolCx) -> Result<Output, ToolError> {
        let outcome = self.clone().relay(cx, "1".to_owned()).await;
        Ok(Output {
            detail: outcome.detail.clone(),
            content: json!({ "output": outcome }),
            ..Output::default()
        })
    }
}
