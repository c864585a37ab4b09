//! Runs a command that `terminal` has prepared: to its end, or into the background.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::{Map, Value, json};
use talaria_protocol::processes::{Exit, Launch, Process, Step};
use talaria_protocol::{Action, Change, Effect, Output, ToolCx, ToolError, text};
use tokio::time::{Instant, sleep_until};

use super::background::Plan;
use super::capture::Capture;
use super::shell::Reads;
use super::{KILL_WAIT, Shared, blocked};

const PROGRESS_EVERY: Duration = Duration::from_millis(300);

pub(super) struct Run {
    pub shared: Arc<Shared>,
    pub launch: Launch,
    pub summary: String,
    pub effects: Vec<Effect>,
    pub timeout: Option<Duration>,
    pub background: bool,
    pub notify_on_complete: bool,
    pub patterns: Vec<String>,
    pub reads: Reads,
    pub downloads: bool,
    pub may_move: bool,
    /// The session's working directory has been deleted, and `launch` names the nearest folder above it.
    pub lost: bool,
}

#[async_trait]
impl Action for Run {
    fn effects(&self) -> Vec<Effect> {
        self.effects.clone()
    }

    fn summary(&self) -> String {
        self.summary.clone()
    }

    fn timeout(&self) -> Option<Duration> {
        (!self.background).then(|| self.timeout.unwrap_or(self.shared.settings.timeout))
    }

    async fn run(&self, cx: &ToolCx) -> Result<Output, ToolError> {
        if self.background {
            self.shared.jobs.check_room(&cx.session)?;
        }
        if self.downloads && !self.shared.processes(cx).watches(&cx.bounds) {
            cx.bounds.egress.unwatched("a command's download");
        }
        let process = self.shared.processes(cx).start(self.launch.clone(), &super::with_session(cx)).await;
        let process =
            process.map_err(|error| ToolError::new(format!("the command did not start: {error}")))?;
        let mut result = Map::from_iter(
            [("output", json!("")), ("exit_code", json!(0)), ("error", Value::Null)].map(owned),
        );
        if self.lost {
            let note = format!(
                "the working directory no longer exists, so this ran in {}",
                self.launch.cwd.display()
            );
            result.insert("note".to_owned(), note.into());
        }
        Ok(if self.background {
            self.detach(process, result, cx)
        } else {
            self.attend(&*process, result, cx).await
        })
    }
}

impl Run {
    fn detach(&self, process: Box<dyn Process>, mut result: Map<String, Value>, cx: &ToolCx) -> Output {
        let pid = process.pid();
        let plan = Plan {
            launch: self.launch.clone(),
            reads: self.reads,
            timeout: self.timeout,
            notify_on_complete: self.notify_on_complete,
            patterns: self.patterns.clone(),
        };
        let id = self.shared.jobs.add(process, plan, cx);
        let detail = format!("started {id} (pid {pid})");
        result.extend(
            [("output", json!("Started in the background.")), ("session_id", json!(id)), ("pid", json!(pid))]
                .map(owned),
        );
        Output { content: result.into(), detail, changes: self.moved(None, cx), ..Output::default() }
    }

    async fn attend(&self, process: &dyn Process, mut result: Map<String, Value>, cx: &ToolCx) -> Output {
        let mut capture = Capture::new(cx);
        let ending = {
            let mut following = std::pin::pin!(follow(process, &mut capture, cx));
            match cx.stop.run_until_cancelled(&mut following).await {
                Some(ending) => ending.map_err(|error| error.to_string()),
                None => {
                    let _ =
                        tokio::time::timeout(KILL_WAIT, async { tokio::join!(process.kill(), following) })
                            .await;
                    Err("the command was killed before it finished".to_owned())
                }
            }
        };
        let (code, cwd) = match ending {
            Ok(Exit { code, cwd }) => (code, cwd),
            Err(cause) => {
                result.insert("error".to_owned(), cause.into());
                (-1, None)
            }
        };
        result.insert("exit_code".to_owned(), code.into());
        if self.may_move && cwd.as_ref().is_some_and(|cwd| cwd.to_str().is_none()) {
            result.insert(
                "note".to_owned(),
                "the new working directory is not kept, as its name is not UTF-8".into(),
            );
        }
        let mut refusals = process.refusals();
        let last_words = capture.last_lines(30, 4000);
        if refusals.is_empty() && (code > 0 || (self.may_move && blocked::could_not_write(&last_words))) {
            let from = cwd.as_ref().unwrap_or(&self.launch.cwd);
            let resolve = |path: &str| self.shared.processes(cx).resolve(&from.join(path)).ok();
            refusals.extend(blocked::hint(&last_words, &cx.bounds, resolve));
        }
        if !refusals.is_empty() {
            result
                .insert("sandbox".to_owned(), text::preview(&refusals.join(". "), blocked::MAX_NOTE).into());
        }
        let changes = self.moved(cwd, cx);
        capture.add_to(&mut result, cx.output_limit);
        let mut detail = capture.detail();
        if code > 0 {
            detail = format!("{detail}\nexit code {code}").trim_start().to_owned();
        }
        Output { content: result.into(), failed: code != 0, detail, changes, ..Output::default() }
    }

    fn moved(&self, reported: Option<PathBuf>, cx: &ToolCx) -> Vec<Change> {
        let path = reported.filter(|cwd| cwd.to_str().is_some()).unwrap_or_else(|| self.launch.cwd.clone());
        Vec::from_iter((self.may_move && path != cx.state.cwd).then_some(Change::Cwd { path }))
    }
}

async fn follow(process: &dyn Process, capture: &mut Capture, cx: &ToolCx) -> std::io::Result<Exit> {
    let mut show_at = None;
    loop {
        tokio::select! {
            step = process.next() => match step? {
                Step::Output(bytes) => {
                    capture.push(bytes);
                    show_at.get_or_insert_with(|| Instant::now() + PROGRESS_EVERY);
                }
                Step::Exited(exit) => return Ok(exit),
            },
            () = sleep_until(show_at.unwrap_or_else(Instant::now)), if show_at.is_some() => {
                show_at = None;
                (cx.progress)(text::preview(capture.detail().lines().last().unwrap_or_default(), 200));
            }
        }
    }
}

fn owned((key, value): (&str, Value)) -> (String, Value) {
    (key.to_owned(), value)
}
