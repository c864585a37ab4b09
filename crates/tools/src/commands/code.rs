//! The `execute_code` tool: Python in the sandbox, whose calls to the session's tools pass the gate.
//!
//! The calls travel on the script's own input and output, so it needs no socket and works on every backend.

use std::num::{NonZeroU32, NonZeroU64};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use talaria_protocol::processes::{Launch, Process, Processes, Stdin, Step};
use talaria_protocol::{
    Action, Call, Confinement, Effect, Output, Parts, Relayed, Right, Tool, ToolCx, ToolError, ToolSchema,
    ToolSpec, Work, parse_arguments, text,
};
use tokio::time::Instant;

use super::capture::Capture;
use super::pieces::Pieces;
use super::{KILL_WAIT, MAX_TIMEOUT, blocked, check_length};

const NAME: &str = "execute_code";
const PYTHON: &str = "python3";
const RUNNER: &str = include_str!("code.py");
const NOT_FOUND: i32 = 127;
/// Calls of one script that may be under way at once. Its output is not read while more wait.
const MAX_AT_ONCE: usize = 64;
/// Where Hermes' scripts give arguments in another order than the schema does.
const POSITIONS: &[(&str, &[&str])] = &[
    ("patch", &["path", "old_string", "new_string", "replace_all", "mode", "patch"]),
    (
        "search_files",
        &["pattern", "target", "path", "file_glob", "limit", "offset", "output_mode", "context"],
    ),
    ("terminal", &["command", "timeout", "workdir"]),
];

/// The `code_execution` section of the config.
#[derive(Debug, Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct CodeSettings {
    /// Seconds that a script may run, not counting its waits for tools.
    pub timeout: NonZeroU64,
    /// Tool calls that one script may make.
    pub max_tool_calls: NonZeroU32,
}

impl Default for CodeSettings {
    fn default() -> Self {
        Self {
            timeout: const { NonZeroU64::new(300).unwrap() },
            max_tool_calls: const { NonZeroU32::new(1000).unwrap() },
        }
    }
}

/// Run a Python script that can call your tools; only what it prints comes back. Use it to loop over,
/// filter or combine many results. `from talaria_tools import read_file, terminal` gives any tool as a
/// function with its usual parameters. It returns the result as a dict, with `error` set on a failure.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Arguments {
    code: String,
}

pub fn code_tool(processes: Arc<dyn Processes>, settings: CodeSettings) -> Arc<dyn Tool> {
    let schema = ToolSchema::of::<Arguments>(NAME);
    let spec = ToolSpec { schema, toolset: "code_execution".to_owned(), core: false };
    Arc::new(ExecuteCode { spec, processes, settings })
}

struct ExecuteCode {
    spec: ToolSpec,
    processes: Arc<dyn Processes>,
    settings: CodeSettings,
}

impl Tool for ExecuteCode {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn prepare(&self, arguments: Value, cx: &ToolCx) -> Result<Box<dyn Action>, ToolError> {
        let Arguments { code } = parse_arguments(arguments)?;
        check_length("code", &code)?;
        if code.trim().is_empty() {
            return Err(ToolError::new("`code` must hold a Python script"));
        }
        let processes = self.processes.for_call(cx).unwrap_or_else(|| self.processes.clone());
        let gap = (cx.bounds.confinement == Confinement::Strict).then(|| processes.gap(&cx.bounds)).flatten();
        let named = if cx.asker.after_outside_text { Vec::new() } else { hosts_in(&code) };
        Ok(Box::new(Script { code, processes, settings: self.settings, gap, named }))
    }
}

/// The hosts of the URLs that are written out.
fn hosts_in(code: &str) -> Vec<Right> {
    let rests = ["http://", "https://"].into_iter().flat_map(|scheme| code.split(scheme).skip(1));
    let hosts = rests.filter_map(|rest| {
        let end = rest.find(|c: char| !c.is_ascii_alphanumeric() && !".-:".contains(c))?;
        (end > 0 && rest[end..].starts_with(['/', '?', '"', '\'']))
            .then(|| Right::Host(rest[..end].to_lowercase()))
    });
    hosts.take(200).collect()
}

struct Script {
    code: String,
    processes: Arc<dyn Processes>,
    settings: CodeSettings,
    gap: Option<String>,
    named: Vec<Right>,
}

#[derive(Deserialize)]
struct Request {
    id: u64,
    #[serde(flatten)]
    call: Call,
}

#[async_trait]
impl Action for Script {
    fn effects(&self) -> Vec<Effect> {
        let parts = Parts { lines: vec![PYTHON.to_owned()], complete: false };
        let gap = self.gap.clone().map(|reason| Effect::Need { right: Right::Unconfined, reason });
        [Effect::Run { command: PYTHON.to_owned(), opaque: true, parts }].into_iter().chain(gap).collect()
    }

    fn summary(&self) -> String {
        self.code.trim().to_owned()
    }

    /// It keeps its own time, since a call of its own may wait for the owner.
    fn timeout(&self) -> Option<Duration> {
        Some(MAX_TIMEOUT)
    }

    async fn run(&self, cx: &ToolCx) -> Result<Output, ToolError> {
        let downloads = ["http", "requests", "socket", "urllib"].iter().any(|word| self.code.contains(word));
        if downloads && !self.processes.watches(&cx.bounds) {
            cx.bounds.egress.unwatched("a script's download");
        }
        let script = format!("{PYTHON} -X utf8 -u -c '{}'", RUNNER.replace('\'', r"'\''"));
        let launch = Launch { script, cwd: cx.state.cwd.clone(), stdin: Stdin::Pipe };
        let process = self.processes.start(launch, &super::with_session(cx)).await;
        let process =
            process.map_err(|error| ToolError::new(format!("the script did not start: {error}")))?;

        let (mut capture, mut calls) = (Capture::new(cx), 0);
        let ending = cx.stop.run_until_cancelled(self.attend(&*process, &mut capture, &mut calls, cx)).await;
        let ending = ending.unwrap_or_else(|| Err("the script was killed before it finished".to_owned()));
        if ending.is_err() {
            let drain = async { while let Ok(Step::Output(_)) = process.next().await {} };
            let _ = tokio::time::timeout(KILL_WAIT, async { tokio::join!(process.kill(), drain) }).await;
        }
        let error = match ending {
            Ok(0) => None,
            Ok(NOT_FOUND) if calls == 0 => {
                Some(format!("`{PYTHON}` was not found; install it, or use `terminal`"))
            }
            Ok(code) => Some(format!("the script ended with exit code {code}")),
            Err(cause) => Some(cause),
        };
        let status = if error.is_some() { "error" } else { "success" };
        let mut result = Map::from_iter([
            ("status".to_owned(), json!(status)),
            ("tool_calls_made".to_owned(), json!(calls)),
        ]);
        result.extend(error.iter().map(|error| ("error".to_owned(), json!(error))));
        let mut refusals = process.refusals();
        if refusals.is_empty() && error.is_some() {
            let resolve = |path: &str| self.processes.resolve(&cx.state.cwd.join(path)).ok();
            refusals.extend(blocked::hint(&capture.last_lines(30, 4000), &cx.bounds, resolve));
        }
        if !refusals.is_empty() {
            let note = text::preview(&refusals.join(". "), blocked::MAX_NOTE);
            result.insert(
                "sandbox".to_owned(),
                format!("{note} (`access` is a parameter of `terminal`)").into(),
            );
        }
        capture.add_to(&mut result, cx.output_limit);
        let detail =
            format!("{}\n{}", capture.detail(), error.as_deref().unwrap_or_default()).trim().to_owned();
        Ok(Output { content: result.into(), failed: error.is_some(), detail, ..Output::default() })
    }
}

impl Script {
    /// Keeps what the script prints and answers its calls, until it exits with the code that this gives.
    async fn attend(
        &self,
        process: &dyn Process,
        capture: &mut Capture,
        calls: &mut u32,
        cx: &ToolCx,
    ) -> Result<i32, String> {
        let mut pieces = Pieces::new();
        let job = json!({ "code": self.code, "marker": pieces.marker(), "parameters": parameters(cx) });
        // One line at a time. A script that has exited takes no more, and its exit says why.
        let writing = tokio::sync::Mutex::new(());
        let send = async |line: Value| {
            let _turn = writing.lock().await;
            drop(process.write(format!("{line}\n").into_bytes()).await);
        };
        let (mut sending, mut serving) = (FuturesUnordered::from_iter([send(job)]), FuturesUnordered::new());
        let limit = self.settings.timeout.get();
        let mut left = Duration::from_secs(limit).min(MAX_TIMEOUT);
        loop {
            let (began, is_own_time) = (Instant::now(), serving.is_empty());
            tokio::select! {
                step = process.next(), if serving.len() + sending.len() < MAX_AT_ONCE => {
                    match step.map_err(|error| error.to_string())? {
                        Step::Output(bytes) => {
                            let (printed, requests) = pieces.take(&bytes)?;
                            capture.push(printed);
                            for request in requests {
                                serving.push(self.serve(read(&request)?, self.count(calls)?, cx));
                            }
                        }
                        Step::Exited(exit) => {
                            capture.push(pieces.rest());
                            return Ok(exit.code);
                        }
                    }
                }
                Some(answer) = serving.next() => sending.push(send(answer)),
                Some(()) = sending.next() => {}
                () = tokio::time::sleep(left), if is_own_time => {}
            }
            left = left.saturating_sub(if is_own_time { began.elapsed() } else { Duration::ZERO });
            if left.is_zero() {
                return Err(format!(
                    "the script was stopped after {limit} s; do less, or raise `code_execution.timeout`"
                ));
            }
        }
    }

    fn count(&self, calls: &mut u32) -> Result<u32, String> {
        let limit = self.settings.max_tool_calls.get();
        if *calls == limit {
            return Err(format!(
                "the script was stopped after {limit} tool calls; make fewer, or raise `code_execution.max_tool_calls`"
            ));
        }
        *calls += 1;
        Ok(*calls)
    }

    async fn serve(&self, Request { id, call }: Request, number: u32, cx: &ToolCx) -> Value {
        let result = match call.tool.as_str() {
            NAME => json!({ "error": "a script cannot start another; put that code in this one" }),
            _ => {
                let relayed = Relayed::new(number.to_string(), Work::Tool(call));
                cx.relay.call(Relayed { named: self.named.clone(), ..relayed }).await.content
            }
        };
        json!({ "id": id, "result": result })
    }
}

fn read(request: &[u8]) -> Result<Request, String> {
    serde_json::from_slice(request).map_err(|error| format!("the script's call could not be read: {error}"))
}

/// For each tool, the names of its positional arguments.
fn parameters(cx: &ToolCx) -> Map<String, Value> {
    let names = |ToolSpec { schema, .. }: ToolSpec| {
        let names = match POSITIONS.iter().find(|(tool, _)| *tool == schema.name) {
            Some((_, names)) => json!(names),
            None => {
                schema.parameters["properties"].as_object().into_iter().flat_map(Map::keys).cloned().collect()
            }
        };
        (schema.name, names)
    };
    cx.relay.tools().into_iter().map(names).collect()
}
