//! The DevTools protocol: numbered calls, their answers, and events in the order in which they came.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

use serde_json::{Value, json};
use talaria_protocol::{CancellationToken, ToolError, text};
use tokio::sync::{mpsc, oneshot};

use crate::{lock, text_of};

pub(crate) type Result<T> = std::result::Result<T, Fault>;

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Fault {
    /// The browser's own words, most often because a node or frame has gone.
    Refused(String),
    Closed,
    Crashed,
    /// The page stands still until it is answered.
    Dialog,
    /// A cause and its cure.
    Said(String),
}

pub(crate) trait Listener: Send + Sync {
    /// Says whether the event was its own. `session` is empty for the browser's.
    fn hear(&self, session: &str, method: &str, params: &Value) -> bool;
}

pub(crate) struct Cdp {
    outgoing: mpsc::UnboundedSender<String>,
    books: Mutex<Books>,
    pub closed: CancellationToken,
}

#[derive(Default)]
struct Books {
    last_id: u64,
    /// With the session that each was sent to.
    waiting: HashMap<u64, (String, oneshot::Sender<Result<Value>>)>,
    listeners: Vec<Weak<dyn Listener>>,
}

impl Cdp {
    /// The transport writes what the receiver gives, and hands what it reads to [`Cdp::take`].
    pub fn new() -> (Arc<Self>, mpsc::UnboundedReceiver<String>) {
        let (outgoing, to_write) = mpsc::unbounded_channel();
        (Arc::new(Self { outgoing, books: Mutex::default(), closed: CancellationToken::new() }), to_write)
    }

    pub fn listen(&self, listener: Weak<dyn Listener>) {
        let listeners = &mut lock(&self.books).listeners;
        listeners.retain(|listener| listener.strong_count() > 0);
        listeners.push(listener);
    }

    /// Sends at once, so that several calls can be on their way in a known order.
    pub fn call(
        &self,
        session: &str,
        method: &str,
        params: Value,
    ) -> impl Future<Output = Result<Value>> + use<> {
        let (answer, answered) = oneshot::channel();
        let mut books = lock(&self.books);
        books.last_id += 1;
        let id = books.last_id;
        books.waiting.insert(id, (session.to_owned(), answer));
        let mut message = json!({ "id": id, "method": method, "params": params });
        if !session.is_empty() {
            message["sessionId"] = session.into();
        }
        drop(self.outgoing.send(message.to_string()));
        let closed = self.closed.clone();
        async move {
            match closed.run_until_cancelled(answered).await {
                Some(Ok(answer)) => answer,
                Some(Err(_)) => Err(Fault::Refused("the tab or frame has gone".to_owned())),
                None => Err(Fault::Closed),
            }
        }
    }

    /// For a call whose answer does not matter.
    pub fn post(&self, session: &str, method: &str, params: Value) {
        drop(self.call(session, method, params));
    }

    pub fn take(&self, message: &str) {
        let parsed = serde_json::from_str(message).or_else(|_| serde_json::from_str(&well_formed(message)));
        let mut message: Value = parsed.unwrap_or_else(|error| {
            let id =
                message.strip_prefix("{\"id\":").and_then(|rest| rest.split(',').next()?.parse::<u64>().ok());
            json!({ "id": id, "error": { "message": format!("its answer cannot be read: {error}") } })
        });
        if let Some(id) = message["id"].as_u64() {
            let answer = match message.get("error") {
                Some(error) => Err(Fault::Refused(text::preview(text_of(&error["message"]), 300))),
                None => Ok(message["result"].take()),
            };
            if let Some((_, waiter)) = lock(&self.books).waiting.remove(&id) {
                drop(waiter.send(answer));
            }
            return;
        }
        let (session, method) = (text_of(&message["sessionId"]), text_of(&message["method"]));
        let params = &message["params"];
        let listeners: Vec<_> = lock(&self.books).listeners.iter().filter_map(Weak::upgrade).collect();
        let is_claimed = listeners.iter().any(|listener| listener.hear(session, method, params));
        let other = text_of(&params["sessionId"]);
        match method {
            // Every new tab waits for us, those of a running browser's own user too.
            "Target.attachedToTarget" if !is_claimed => {
                self.post(other, "Runtime.runIfWaitingForDebugger", json!({}));
                if session.is_empty() {
                    self.post("", "Target.detachFromTarget", json!({ "sessionId": other }));
                }
            }
            "Target.detachedFromTarget" => lock(&self.books).waiting.retain(|_, (own, _)| own != other),
            _ => {}
        }
    }
}

/// A page's strings may hold half of a surrogate pair, which Rust's cannot.
fn well_formed(json: &str) -> String {
    let unit = |text: &str| u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok();
    let (mut mended, mut rest) = (String::with_capacity(json.len()), json);
    while let Some(at) = rest.find('\\') {
        mended += &rest[..at];
        rest = &rest[at..];
        let length = match (unit(rest), rest.get(6..).and_then(unit)) {
            (Some(0xd800..0xdc00), Some(0xdc00..0xe000)) => 12,
            (Some(0xd800..0xe000), _) => {
                mended.push(char::REPLACEMENT_CHARACTER);
                rest = &rest[6..];
                continue;
            }
            _ => rest.ceil_char_boundary(2),
        };
        mended += &rest[..length];
        rest = &rest[length..];
    }
    mended + rest
}

impl From<String> for Fault {
    fn from(words: String) -> Self {
        Fault::Said(words)
    }
}

impl From<&str> for Fault {
    fn from(words: &str) -> Self {
        Fault::Said(words.to_owned())
    }
}

impl From<Fault> for ToolError {
    fn from(fault: Fault) -> Self {
        ToolError::new(match fault {
            Fault::Refused(words) => format!("the browser refused: {words}"),
            Fault::Closed => "the browser crashed or was closed; browser_navigate starts it again".to_owned(),
            Fault::Crashed => "the tab crashed or hung; browser_navigate opens a new one".to_owned(),
            Fault::Dialog => "a dialog is open; answer it with browser_dialog first".to_owned(),
            Fault::Said(words) => words,
        })
    }
}
