//! One running Python host, and the requests that pass each way. `python/talaria_host/wire.py` has the format.
//!
//! Invariant: dropping a [`Connection`] ends the process and all that it started.

use std::collections::HashMap;
use std::io::Write;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use serde::Deserialize;
use serde_json::{Value, json};
use talaria_protocol::processes::{Process, Processes, Step};
use talaria_protocol::{CancellationToken, ToolCx, text};
use tokio::sync::oneshot;

use crate::{Plugin, services};

/// A little above what the host lets itself send.
const MAX_LINE_BYTES: usize = 33_000_000;
const LAST_WORDS_BYTES: usize = 1_000;

/// On whose account a request is made.
#[derive(Clone)]
pub(crate) enum Caller {
    Nobody,
    Call(Box<ToolCx>),
    /// An event of this session, through which nothing can be relayed.
    Event(Box<ToolCx>),
    /// The owner's command line, which takes what the plugin prints and gives what it reads.
    Terminal,
}

pub(crate) enum Failure {
    /// The plugin's own error. The process goes on.
    Raised(String),
    Ended(String),
}

pub(crate) struct Connection {
    link: Arc<Link>,
    dropped: CancellationToken,
    /// Dropping it would end the process.
    _processes: Arc<dyn Processes>,
}

struct Link {
    process: Box<dyn Process>,
    name: String,
    plugin: Weak<Plugin>,
    next: AtomicU64,
    has_loaded: AtomicBool,
    /// The requests under way, or else why the process has ended.
    open: Mutex<Result<HashMap<u64, Open>, String>>,
}

struct Open {
    answer: oneshot::Sender<Result<Value, String>>,
    caller: Caller,
}

#[derive(Deserialize)]
struct Message {
    id: Option<u64>,
    method: Option<String>,
    within: Option<u64>,
    error: Option<String>,
    #[serde(default, alias = "result")]
    params: Value,
}

impl Connection {
    pub fn new(plugin: &Arc<Plugin>, processes: Arc<dyn Processes>, process: Box<dyn Process>) -> Self {
        let link = Arc::new(Link {
            process,
            name: plugin.name().to_owned(),
            plugin: Arc::downgrade(plugin),
            next: AtomicU64::new(1),
            has_loaded: AtomicBool::new(false),
            open: Mutex::new(Ok(HashMap::new())),
        });
        let dropped = CancellationToken::new();
        tokio::spawn(Arc::clone(&link).follow(dropped.clone()));
        Self { link, dropped, _processes: processes }
    }

    pub fn pid(&self) -> u32 {
        self.link.process.pid()
    }

    /// Why the process has ended, if it has.
    pub fn ending(&self) -> Option<String> {
        self.link.open().as_ref().err().cloned()
    }

    /// What its sandbox has refused it.
    pub fn refusals(&self) -> Vec<String> {
        self.link.process.refusals()
    }

    /// From now on the plugin may call tools and models.
    pub fn note_loaded(&self) {
        self.link.has_loaded.store(true, Ordering::Relaxed);
    }

    pub async fn request(&self, method: &str, params: &Value, caller: Caller) -> Result<Value, Failure> {
        let (link, (answer, answered)) = (&*self.link, oneshot::channel());
        let id = link.next.fetch_add(1, Ordering::Relaxed);
        let session: HashMap<_, _> = match &caller {
            Caller::Call(cx) | Caller::Event(cx) => cx.session_variables().collect(),
            Caller::Nobody | Caller::Terminal => HashMap::new(),
        };
        link.open()
            .as_mut()
            .map_err(|cause| Failure::Ended(cause.clone()))?
            .insert(id, Open { answer, caller });
        let _forget = Forget(link, id);
        // If it cannot be written, the process is ending, and how it ended says more.
        link.send(&json!({ "id": id, "method": method, "params": params, "session": session })).await;
        match answered.await {
            Ok(answer) => answer.map_err(Failure::Raised),
            Err(_) => Err(Failure::Ended(self.ending().unwrap_or_default())),
        }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.dropped.cancel();
    }
}

struct Forget<'a>(&'a Link, u64);

impl Drop for Forget<'_> {
    fn drop(&mut self) {
        self.0.close(self.1);
    }
}

impl Link {
    fn open(&self) -> MutexGuard<'_, Result<HashMap<u64, Open>, String>> {
        self.open.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn close(&self, id: u64) -> Option<Open> {
        self.open().as_mut().ok()?.remove(&id)
    }

    async fn send(&self, message: &Value) {
        let _ = self.process.write(format!("{message}\n").into_bytes()).await;
    }

    async fn follow(self: Arc<Self>, dropped: CancellationToken) {
        let ending = dropped.run_until_cancelled(self.listen()).await;
        *self.open() = Err(ending.unwrap_or_else(|| "it was stopped".to_owned()));
        let drain = async { while matches!(self.process.next().await, Ok(Step::Output(_))) {} };
        tokio::join!(self.process.kill(), drain);
    }

    /// Gives why there is no more to hear.
    async fn listen(self: &Arc<Self>) -> String {
        let (mut line, mut last_words) = (Vec::new(), String::new());
        let code = loop {
            let bytes = match self.process.next().await {
                Ok(Step::Output(bytes)) => bytes,
                Ok(Step::Exited(exit)) => break exit.code,
                Err(error) => return error.to_string(),
            };
            for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
                line.extend_from_slice(piece);
                if line.len() > MAX_LINE_BYTES {
                    return "it sent a line of more than 32 MB".to_owned();
                }
                if piece.ends_with(b"\n") {
                    let line = std::mem::take(&mut line);
                    match serde_json::from_slice(&line) {
                        Ok(message) => self.take(message),
                        // Its request would never be answered.
                        Err(error) if line.starts_with(b"{\"id\"") => {
                            return format!("it sent what cannot be read: {error}");
                        }
                        // The shell's or Python's own, from before the host ran or after it fell.
                        Err(_) if last_words.len() < LAST_WORDS_BYTES => {
                            last_words += &String::from_utf8_lossy(&line)
                        }
                        Err(_) => {}
                    }
                }
            }
        };
        let said = text::preview(&last_words, LAST_WORDS_BYTES);
        let ending = match code {
            126 | 127 => "Python cannot be run; install Python 3.10 or later, or name it in `plugins.python`"
                .to_owned(),
            code => format!("its process ended with status {code}"),
        };
        if said.is_empty() { ending } else { format!("{ending} ({said})") }
    }

    fn take(self: &Arc<Self>, Message { id, method, within, error, params }: Message) {
        let (plugin, said) = (&self.name, params["text"].as_str().unwrap_or_default());
        match (method.as_deref(), id) {
            (None, Some(id)) => {
                if let Some(open) = self.close(id) {
                    let _ = open.answer.send(error.map_or(Ok(params), Err));
                }
            }
            (Some("log"), None) => match params["level"].as_u64().unwrap_or_default() {
                40.. => tracing::error!(target: "plugin", %plugin, "{said}"),
                30.. => tracing::warn!(target: "plugin", %plugin, "{said}"),
                20.. => tracing::info!(target: "plugin", %plugin, "{said}"),
                _ => tracing::debug!(target: "plugin", %plugin, "{said}"),
            },
            (Some("print"), None) => self.print(said, params["is_error"] == true),
            (Some(method), Some(id)) => {
                let open = |within| Some(self.open().as_ref().ok()?.get(&within)?.caller.clone());
                let caller = within.and_then(open).unwrap_or(Caller::Nobody);
                tokio::spawn(Arc::clone(self).answer(id, method.to_owned(), params, caller));
            }
            _ => {}
        }
    }

    fn print(&self, said: &str, is_error: bool) {
        let is_terminal = |open: &Open| matches!(open.caller, Caller::Terminal);
        if self.open().as_ref().is_ok_and(|all| all.values().any(is_terminal)) {
            let mut out: Box<dyn Write> =
                if is_error { Box::new(std::io::stderr()) } else { Box::new(std::io::stdout()) };
            let _ = out.write_all(said.as_bytes()).and_then(|()| out.flush());
        } else if !said.trim().is_empty() {
            tracing::info!(target: "plugin", plugin = %self.name, "printed: {}", said.trim_end());
        }
    }

    async fn answer(self: Arc<Self>, id: u64, method: String, params: Value, caller: Caller) {
        let Some(plugin) = self.plugin.upgrade() else { return };
        // The call's hooks would wait for this very plugin.
        let outcome = if method != "inject" && !self.has_loaded.load(Ordering::Relaxed) {
            Err("tools and models cannot be called until the plugin has loaded".to_owned())
        } else {
            services::serve(&plugin, &caller, format!("{}-{id}", self.process.pid()), &method, params).await
        };
        let message = match outcome {
            Ok(result) => json!({ "id": id, "result": result }),
            Err(error) => json!({ "id": id, "error": error }),
        };
        self.send(&message).await;
    }
}
