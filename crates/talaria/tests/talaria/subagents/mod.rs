//! Subagents, with a model that follows the plan in its request, so that parents and children need no order.

mod background;
mod containment;
mod waiting;

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use talaria_testkit::{Received, Response, Server, call, eventually, fail, say};

use crate::world::World;

/// Points at which the model keeps a request waiting.
#[derive(Clone, Default)]
pub struct Gates {
    reached: Arc<Mutex<HashSet<String>>>,
    opened: Arc<Mutex<HashSet<String>>>,
}

impl Gates {
    pub fn open(&self, name: &str) {
        self.opened.lock().unwrap().insert(name.to_owned());
    }

    #[track_caller]
    pub fn await_arrival(&self, name: &str) {
        eventually(name, || self.reached.lock().unwrap().contains(name));
    }

    /// Takes the next step of the latest plan. After the last, it repeats what it was last told.
    pub fn model(&self) -> Server {
        let gates = self.clone();
        Server::with(move |request| match request.method.as_str() {
            "POST" => gates.reply(request),
            _ => fail(404, "no such route"),
        })
    }

    fn reply(&self, request: &Received) -> Response {
        let messages = request.messages();
        let text = |message: &Value| message["content"].as_str().unwrap_or_default().to_owned();
        let start = messages.iter().rposition(|message| text(message).starts_with("do [")).unwrap();
        let steps = serde_json::Deserializer::from_str(&text(&messages[start])[3..]).into_iter().next();
        let steps: Value = steps.unwrap().unwrap();
        let mut step =
            &steps[messages[start..].iter().filter(|message| message["role"] == "assistant").count()];
        if let Some(gate) = step["gate"].as_str() {
            self.reached.lock().unwrap().insert(gate.to_owned());
            while !self.opened.lock().unwrap().contains(gate) {
                std::thread::sleep(std::time::Duration::from_millis(20));
            }
            step = &step["then"];
        }
        match step {
            Value::String(answer) => say(answer),
            Value::Array(parts) => call(parts[0].as_str().unwrap(), parts[1].clone()),
            _ => say(&format!("heard: {}", text(messages.last().unwrap()))),
        }
    }
}

pub fn world(config: &str) -> (World, Gates) {
    let gates = Gates::default();
    let world = World::with(gates.model());
    world.configure(&format!("review: {{enabled: false}}\n{config}\n"));
    (world, gates)
}

/// A step is an answer, a tool with its arguments, or one of those behind a gate.
pub fn plan<const N: usize>(steps: [Value; N]) -> String {
    format!("do {}", Value::from(steps.to_vec()))
}

pub fn gated(gate: &str, then: impl Into<Value>) -> Value {
    json!({ "gate": gate, "then": then.into() })
}

pub fn sh(command: &str) -> Value {
    json!(["terminal", { "command": command }])
}

fn delegate(goal: String) -> Value {
    json!(["delegate_task", { "goal": goal }])
}

fn is_childs(request: &Received) -> bool {
    request.texts("system").concat().contains("You are a subagent")
}

fn requests_of_children(world: &World) -> Vec<Received> {
    world.model.requests().into_iter().filter(is_childs).collect()
}
