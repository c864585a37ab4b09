//! The `process` tool: reads, feeds and ends the session's background commands.
//!
//! Text for a shell is judged like any command, together with whatever of its line was sent before.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use talaria_protocol::processes::Stdin;
use talaria_protocol::{
    Action, Effect, Output, Parts, Tool, ToolCx, ToolError, ToolSchema, ToolSpec, parse_arguments, text,
};

use super::background::Job;
use super::capture::room;
use super::shell::{self, Reads};
use super::{KILL_WAIT, Shared, check_length, check_timeout, log};

const LOG_LINES: usize = 200;

/// Manage background commands started by `terminal`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Arguments {
    /// poll: status and latest output. write: send `data`. submit: send it and Enter. close: end its input.
    action: Verb,
    /// From `terminal`; needed except for list.
    session_id: Option<String>,
    data: Option<String>,
    /// Seconds to wait.
    timeout: Option<f64>,
    /// log: lines to skip. Omit for the last lines.
    offset: Option<u64>,
    /// log: most lines to show (200).
    limit: Option<usize>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Verb {
    List,
    Poll,
    Log,
    Wait,
    Kill,
    Write,
    Submit,
    Close,
}

pub struct ProcessTool {
    spec: ToolSpec,
    shared: Arc<Shared>,
}

impl ProcessTool {
    pub(super) fn new(shared: Arc<Shared>) -> Self {
        Self { spec: super::spec(ToolSchema::of::<Arguments>("process"), false), shared }
    }
}

impl Tool for ProcessTool {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn prepare(&self, arguments: Value, cx: &ToolCx) -> Result<Box<dyn Action>, ToolError> {
        let Arguments { action, session_id, data, timeout, offset, limit } = parse_arguments(arguments)?;
        let timeout = check_timeout(timeout)?.unwrap_or(self.shared.settings.timeout);
        let find = || {
            let id = session_id
                .ok_or_else(|| ToolError::new("`session_id` is missing; the `list` action shows them"))?;
            self.shared.jobs.of(&cx.session).into_iter().find(|job| job.id == id).ok_or_else(|| {
                ToolError::new(format!(
                    "this session has no background process {} (none survives a restart); the `list` action shows them",
                    text::preview(&id, 40)
                ))
            })
        };
        let task = match action {
            Verb::List => return Ok(Box::new(List(self.shared.clone()))),
            Verb::Poll => Task::Poll,
            Verb::Log if limit == Some(0) => return Err(ToolError::new("`limit` must be at least 1")),
            Verb::Log => Task::Log { offset, limit: limit.unwrap_or(LOG_LINES) },
            Verb::Wait => Task::Wait,
            Verb::Kill => Task::Kill,
            Verb::Close => Task::Close,
            Verb::Write if data.is_none() => return Err(ToolError::new("`write` needs `data`")),
            Verb::Write | Verb::Submit => {
                let job = find()?;
                let mut data = data.unwrap_or_default();
                if action == Verb::Submit {
                    data.push(if job.plan.launch.stdin == Stdin::Terminal { '\r' } else { '\n' });
                }
                let line = format!("{}{data}", job.typed());
                check_length("data", &line)?;
                let shell::Verdict { harms, parts, .. } = shell::judge_input(
                    &line,
                    job.plan.reads,
                    &self.shared.exists_in(&job.plan.launch.cwd, cx),
                );
                return Ok(Box::new(Manage { job, timeout, task: Task::Send { data, line, harms, parts } }));
            }
        };
        Ok(Box::new(Manage { job: find()?, timeout, task }))
    }
}

struct List(Arc<Shared>);

#[async_trait]
impl Action for List {
    fn effects(&self) -> Vec<Effect> {
        vec![Effect::State { name: "processes".to_owned() }]
    }

    fn summary(&self) -> String {
        "list".to_owned()
    }

    async fn run(&self, cx: &ToolCx) -> Result<Output, ToolError> {
        let mut jobs = self.0.jobs.of(&cx.session);
        // If not all fit, the running and the newest matter most.
        jobs.reverse();
        jobs.sort_by_key(|job| job.end().is_some());
        let rows = jobs.iter().map(|job| {
            let mut row = status(job);
            row.insert("cwd".to_owned(), job.plan.launch.cwd.to_string_lossy().into());
            row.insert("started_at".to_owned(), format!("{:.0}", job.started_at).into());
            row.insert("output_preview".to_owned(), job.capture().last_lines(3, 200).into());
            Value::from(row)
        });
        let mut used = r#"{"processes":[],"omitted":999}"#.len();
        let fits = |row: &Value| {
            used += row.to_string().len() + 1;
            used <= cx.output_limit
        };
        let rows: Vec<_> = rows.take_while(fits).collect();
        let mut content = json!({ "processes": rows });
        if rows.len() < jobs.len() {
            content["omitted"] = (jobs.len() - rows.len()).into();
        }
        let running = jobs.iter().filter(|job| job.end().is_none()).count();
        Ok(Output {
            content,
            detail: format!("{running} running, {} finished", jobs.len() - running),
            ..Output::default()
        })
    }
}

struct Manage {
    job: Arc<Job>,
    timeout: Duration,
    task: Task,
}

enum Task {
    Poll,
    Log {
        offset: Option<u64>,
        limit: usize,
    },
    Wait,
    Kill,
    /// `line` is `data` with the unfinished input before it.
    Send {
        data: String,
        line: String,
        harms: Vec<Effect>,
        parts: Parts,
    },
    Close,
}

#[async_trait]
impl Action for Manage {
    fn effects(&self) -> Vec<Effect> {
        let mut effects = vec![Effect::State { name: self.job.id.clone() }];
        match &self.task {
            Task::Poll | Task::Log { .. } | Task::Wait => {}
            Task::Kill | Task::Close => {
                effects.push(Effect::Run { command: self.summary(), opaque: true, parts: Parts::default() })
            }
            Task::Send { line, harms, parts, .. } => {
                effects.push(Effect::Run {
                    command: line.trim_end().to_owned(),
                    opaque: true,
                    parts: parts.clone(),
                });
                effects.extend_from_slice(harms);
            }
        }
        effects
    }

    fn summary(&self) -> String {
        let id = &self.job.id;
        match &self.task {
            Task::Poll => format!("poll {id}"),
            Task::Log { .. } => format!("log {id}"),
            Task::Wait => format!("wait {id}"),
            Task::Kill => format!("kill {id}"),
            Task::Send { line, .. } => format!("write {id}: {}", line.trim_end()),
            Task::Close => format!("close {id}"),
        }
    }

    fn timeout(&self) -> Option<Duration> {
        match self.task {
            // A wait that runs out is an answer, which must come before the gate calls it a failure.
            Task::Wait => Some(self.timeout + Duration::from_secs(5)),
            Task::Send { .. } | Task::Close => Some(self.timeout),
            Task::Poll | Task::Log { .. } | Task::Kill => None,
        }
    }

    async fn run(&self, cx: &ToolCx) -> Result<Output, ToolError> {
        let job = &self.job;
        let result = match &self.task {
            Task::Poll => {
                let mut result = status(job);
                result.insert("output_preview".to_owned(), "".into());
                let latest = job.capture().last_lines(20, room(&result, cx.output_limit).min(2000));
                result.insert("output_preview".to_owned(), latest.into());
                result
            }
            Task::Log { offset, limit } => log::with_page(job, status(job), *offset, *limit, cx).await?,
            Task::Wait => {
                let waited =
                    cx.stop.run_until_cancelled(tokio::time::timeout(self.timeout, job.wait())).await;
                let mut result = status(job);
                if job.end().is_none() {
                    result.insert(
                        "status".to_owned(),
                        if waited.is_some() { "timeout" } else { "interrupted" }.into(),
                    );
                    result.insert("timeout_note".to_owned(), "it is still running".into());
                }
                job.capture().add_to(&mut result, cx.output_limit);
                result
            }
            Task::Kill => {
                let outcome = if job.end().is_some() { "already_exited" } else { "killed" };
                tokio::time::timeout(KILL_WAIT, job.kill()).await.map_err(|_| {
                    ToolError::new(format!(
                        "{} was sent SIGKILL, but has not died; it may belong to another user",
                        job.id
                    ))
                })?;
                let mut result = status(job);
                result.insert("status".to_owned(), outcome.into());
                result
            }
            Task::Send { data, line, .. } => {
                *job.typed() = unfinished(line, job.plan.reads).to_owned();
                self.deliver(job.process.write(data.clone().into_bytes()), cx).await?;
                Map::from_iter([
                    ("status".to_owned(), "ok".into()),
                    ("bytes_written".to_owned(), data.len().into()),
                ])
            }
            Task::Close => {
                self.deliver(job.process.close_input(), cx).await?;
                Map::from_iter([("status".to_owned(), "ok".into())])
            }
        };
        let state = result.get("status").and_then(Value::as_str).unwrap_or_default();
        let detail = format!("{}\n{state}", job.capture().detail()).trim_start().to_owned();
        Ok(Output { content: result.into(), detail, ..Output::default() })
    }
}

impl Manage {
    async fn deliver(
        &self,
        sending: impl Future<Output = io::Result<()>>,
        cx: &ToolCx,
    ) -> Result<(), ToolError> {
        let id = &self.job.id;
        match cx.stop.run_until_cancelled(sending).await {
            Some(Ok(())) => Ok(()),
            Some(Err(error)) => {
                Err(ToolError::new(format!("cannot write to {id}: {error}; `poll` shows its state")))
            }
            None => Err(ToolError::new(format!(
                "{id} is not reading its input; the rest is queued, so do not send it again"
            ))),
        }
    }
}

/// The end of the input that later text may still add to.
fn unfinished(input: &str, reads: Reads) -> &str {
    let end = match reads {
        Reads::Data => return "",
        Reads::Sql => input.rfind([';', '\x03']),
        Reads::Commands => input
            .rmatch_indices(['\n', '\r', '\x03'])
            .map(|(at, _)| at)
            .find(|at| !input[..*at].ends_with('\\')),
    };
    &input[end.map_or(0, |at| at + 1)..]
}

fn status(job: &Job) -> Map<String, Value> {
    let end = job.end();
    let mut status = Map::new();
    let mut set = |key: &str, value: Value| status.insert(key.to_owned(), value);
    set("session_id", job.id.as_str().into());
    set("command", job.command().into());
    set("status", if end.is_some() { "exited" } else { "running" }.into());
    set("pid", job.process.pid().into());
    set("uptime_seconds", job.uptime().as_secs().into());
    let refusals = job.process.refusals().join(". ");
    if !refusals.is_empty() {
        set("sandbox", text::preview(&refusals, super::blocked::MAX_NOTE).into());
    }
    if let Some(end) = end {
        set("exit_code", end.code.into());
        if let Some(cause) = end.cause {
            set("note", cause.into());
        }
    }
    status
}
