//! A relay with a journal, whose tools are a closure.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use serde_json::{Value, json};
use talaria_protocol::{Done, Relay, Relayed, ToolSpec, ToolStatus, Work};
use talaria_workflows::{Finished, Run, Workflow};

type Answer = Box<dyn Fn(&Relayed) -> Done + Send + Sync>;

pub struct Stage {
    answer: Answer,
    /// Those that were really made.
    pub calls: Mutex<Vec<Relayed>>,
    pub finished: Mutex<HashMap<String, Done>>,
    pub kept: Mutex<HashMap<String, Value>>,
    running: AtomicUsize,
    pub most_at_once: AtomicUsize,
}

pub fn ok(content: Value) -> Done {
    Done { status: ToolStatus::Ok, content, detail: String::new() }
}

pub fn arguments(relayed: &Relayed) -> Value {
    match &relayed.work {
        Work::Tool(call) => call.arguments.clone(),
        other => json!(other),
    }
}

impl Stage {
    pub fn with(answer: impl Fn(&Relayed) -> Done + Send + Sync + 'static) -> Arc<Self> {
        let (calls, finished, kept, running, most_at_once) = Default::default();
        Arc::new(Self { answer: Box::new(answer), calls, finished, kept, running, most_at_once })
    }

    /// Each tool gives its arguments back, with the status that its name is, if it is one.
    pub fn echo() -> Arc<Self> {
        Self::with(|relayed| {
            let Work::Tool(call) = &relayed.work else { return ok(json!({ "summary": "taken over" })) };
            match serde_json::from_value(json!(call.tool)) {
                Ok(status) => Done::failure(status, "it went wrong"),
                Err(_) => ok(call.arguments.clone()),
            }
        })
    }

    pub fn run(self: &Arc<Self>, text: &str, inputs: Value) -> Result<Finished, String> {
        self.run_as(text, inputs, Run { by_owner: true, ..Run::new(self.clone()) })
    }

    pub fn run_as(&self, text: &str, inputs: Value, run: Run) -> Result<Finished, String> {
        let workflow = Workflow::parse(text).unwrap_or_else(|problems| panic!("{problems:#?} in\n{text}"));
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        runtime.block_on(talaria_workflows::run(
            &workflow,
            inputs.as_object().cloned().unwrap_or_default(),
            &run,
        ))
    }

    #[track_caller]
    pub fn output(self: &Arc<Self>, text: &str) -> Value {
        self.run(text, json!({})).unwrap().output
    }

    pub fn keys(&self) -> Vec<String> {
        self.calls.lock().unwrap().iter().map(|call| call.key.clone()).collect()
    }

    pub fn made(&self, key: &str) -> Relayed {
        self.calls.lock().unwrap().iter().find(|call| call.key == key).cloned().unwrap()
    }
}

#[async_trait]
impl Relay for Stage {
    async fn call(&self, relayed: Relayed) -> Done {
        if let Some(done) = self.finished.lock().unwrap().get(&relayed.key) {
            return done.clone();
        }
        self.calls.lock().unwrap().push(relayed.clone());
        self.most_at_once.fetch_max(self.running.fetch_add(1, SeqCst) + 1, SeqCst);
        for _ in 0..4 {
            tokio::task::yield_now().await;
        }
        self.running.fetch_sub(1, SeqCst);
        let done = (self.answer)(&relayed);
        self.finished.lock().unwrap().insert(relayed.key, done.clone());
        done
    }

    async fn keep(&self, key: &str, value: Value) -> Value {
        let mut kept = self.kept.lock().unwrap();
        let place = kept.entry(key.to_owned()).or_default();
        if place.is_null() {
            *place = value;
        }
        place.clone()
    }

    fn tools(&self) -> Vec<ToolSpec> {
        Vec::new()
    }

    fn may_have(&self, _: &str) -> bool {
        true
    }
}

#[track_caller]
pub fn has(text: impl ToString, words: &[&str]) {
    let text = text.to_string();
    words.iter().for_each(|word| assert!(text.contains(word), "no {word:?} in:\n{text}"));
}
