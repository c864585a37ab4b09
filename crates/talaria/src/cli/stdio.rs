//! `talaria stdio`: one session as JSON lines, for the Python package, which ships with this program.
//!
//! The first line in is an [`Open`]. Then come `Op`s and [`Request`]s, and out go `Event`s and these:
//! `function_call`, `function_cancel`, `messages`, `warning`, and `refused`, which is the last.
//! When its input ends, the session stops and the program exits.

use std::collections::HashMap;
use std::io::{self, BufRead, Read, Write};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result, ensure};
use futures_util::FutureExt;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use talaria_protocol::{
    Entry, EventKind, Journal, Link, Op, Seq, ToolCall, ToolSchema, WIRE_VERSION, parse_arguments, text,
};
use tokio::sync::{mpsc, oneshot};

use crate::library::open::{Opened, Options, open};
use crate::library::tool::{Tool, Traits};

const MAX_LINE_BYTES: u64 = 64_000_000;

#[derive(Deserialize)]
struct Open {
    options: Options,
    tools: Vec<Declared>,
}

#[derive(Deserialize)]
struct Declared {
    #[serde(flatten)]
    schema: ToolSchema,
    #[serde(flatten)]
    traits: Traits,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Request {
    /// `text` is the cause if the function has `failed`.
    FunctionResult { id: u64, text: String, failed: bool },
    /// Asks for the messages from entry `since` on, in OpenAI's form.
    Messages { since: Seq },
    /// As the end of input, which never comes while a fork of the caller holds the pipe.
    Leave,
    #[serde(untagged)]
    Op(Op),
}

pub async fn run() -> Result<()> {
    serve().await.inspect_err(|error| write(&json!({ "type": "refused", "message": format!("{error:#}") })))
}

async fn serve() -> Result<()> {
    let mut lines = read_lines();
    let first =
        lines.recv().await.context("no session was asked for; this command is for the Python package")??;
    ensure!(
        first["version"] == WIRE_VERSION,
        "the caller speaks version {} and this program version {WIRE_VERSION}; install both from one wheel",
        first["version"]
    );
    let Open { options, tools } = parse_arguments(first)?;
    let (outbox, mut for_the_caller) = mpsc::unbounded_channel();
    let calls = Arc::new(Calls { count: AtomicU64::new(0), waiting: Mutex::default(), outbox });
    let tools = tools.into_iter().map(|declared| calls.tool(declared)).collect();
    let Opened { agent, link: Link { ops, mut events }, warnings } = open("python", options, tools).await?;
    warnings.iter().for_each(|text| write(&json!({ "type": "warning", "text": text })));

    let (mut ops, mut session, mut outcome) = (Some(ops), String::new(), Ok(()));
    loop {
        let line = tokio::select! {
            // A call is sent only after the event that announces it.
            biased;
            event = events.recv() => {
                let Some(event) = event else { return outcome };
                if let EventKind::Session { id, .. } = &event.kind {
                    session.clone_from(id);
                }
                write(&event);
                continue;
            }
            Some(message) = for_the_caller.recv() => {
                write(&message);
                continue;
            }
            line = lines.recv(), if ops.is_some() => line,
        };
        let read = |line| serde_json::from_value(line).context("a line is neither an `Op` nor a request");
        match line.map_or(Ok(Request::Leave), |line| line.and_then(read)) {
            Ok(Request::Op(op)) => {
                if let Some(ops) = &ops {
                    drop(ops.send(op));
                }
            }
            Ok(Request::FunctionResult { id, text, failed }) => {
                let waiting = calls.waiting().remove(&id);
                drop(waiting.map(|waiting| waiting.send(if failed { Err(text) } else { Ok(text) })));
            }
            Ok(Request::Messages { since }) => {
                write(
                    &json!({ "type": "messages", "messages": messages(&*agent.journal, &session, since)? }),
                );
            }
            Ok(Request::Leave) => ops = None,
            Err(error) => (ops, outcome) = (None, Err(error)),
        }
    }
}

/// On a thread, so that the caller never waits to write.
fn read_lines() -> mpsc::UnboundedReceiver<Result<Value>> {
    let (sender, lines) = mpsc::unbounded_channel();
    let next = || -> Result<Option<Value>> {
        let mut line = Vec::new();
        io::stdin().lock().take(MAX_LINE_BYTES + 1).read_until(b'\n', &mut line)?;
        ensure!(line.len() as u64 <= MAX_LINE_BYTES, "a line is longer than {}", text::size(MAX_LINE_BYTES));
        (!line.is_empty()).then(|| serde_json::from_slice(&line).context("a line is not JSON")).transpose()
    };
    std::thread::spawn(move || {
        while let Some(line) = next().transpose() {
            let is_last = line.is_err();
            if sender.send(line).is_err() || is_last {
                break;
            }
        }
    });
    lines
}

/// A caller that no longer reads has died, and the end of its input stops the session.
fn write(message: &impl Serialize) {
    if let Ok(line) = serde_json::to_string(message) {
        drop(io::stdout().lock().write_all((line + "\n").as_bytes()));
    }
}

type Waiting = HashMap<u64, oneshot::Sender<Result<String, String>>>;

/// The calls that the caller has yet to answer.
struct Calls {
    count: AtomicU64,
    waiting: Mutex<Waiting>,
    outbox: mpsc::UnboundedSender<Value>,
}

impl Calls {
    fn waiting(&self) -> MutexGuard<'_, Waiting> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn tool(self: &Arc<Self>, Declared { schema, traits }: Declared) -> Tool {
        let (calls, name) = (Arc::clone(self), schema.name.clone());
        Tool::running(schema, traits, move |arguments| {
            Arc::clone(&calls).call(name.clone(), arguments).boxed()
        })
    }

    async fn call(self: Arc<Self>, name: String, arguments: Value) -> Result<String, String> {
        let (id, (sender, result)) = (self.count.fetch_add(1, Ordering::Relaxed), oneshot::channel());
        self.waiting().insert(id, sender);
        let _cancel = CancelOnDrop(&self, id);
        let call = json!({ "type": "function_call", "id": id, "name": name, "arguments": arguments });
        drop(self.outbox.send(call));
        result.await.map_err(|_| "the caller has left".to_owned())?
    }
}

struct CancelOnDrop<'a>(&'a Calls, u64);

impl Drop for CancelOnDrop<'_> {
    fn drop(&mut self) {
        if self.0.waiting().remove(&self.1).is_some() {
            drop(self.0.outbox.send(json!({ "type": "function_cancel", "id": self.1 })));
        }
    }
}

fn messages(journal: &dyn Journal, session: &str, since: Seq) -> Result<Vec<Value>> {
    let as_sent = |ToolCall { id, name, arguments, .. }: &ToolCall| {
        let function = json!({ "name": name, "arguments": arguments });
        json!({ "id": id, "type": "function", "function": function })
    };
    let mut messages = Vec::new();
    journal.replay(session, &mut |record| match record.entry {
        _ if record.seq < since => {}
        Entry::Input { text, .. } => messages.push(json!({ "role": "user", "content": text })),
        Entry::Reply(reply) => {
            let mut message = json!({ "role": "assistant", "content": reply.text });
            if !reply.reasoning.is_empty() {
                message["reasoning"] = reply.reasoning.into();
            }
            if !reply.calls.is_empty() {
                message["tool_calls"] = reply.calls.iter().map(as_sent).collect();
            }
            messages.push(message);
        }
        Entry::ToolFinished { call, tool, result, .. } if !call.contains('/') => {
            messages.push(
                json!({ "role": "tool", "tool_call_id": call, "name": tool, "content": result.content }),
            );
        }
        _ => {}
    })?;
    Ok(messages)
}
