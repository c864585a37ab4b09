//! Runs the commands of `hooks.<event>`, with Hermes' JSON on stdin and stdout.
//!
//! Invariant: a guard that cannot be run, for want of consent too, gives an error and so blocks its calls.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::{Value, json};
use talaria_protocol::{Hooks, ToolCx, Trust, text};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};

use super::consent::Consents;
use super::{GUARD, SCHEMA_VERSION, Settings, ShellHook};

const MAX_OUTPUT_BYTES: usize = 1_000_000;
/// How long its streams are read after it has ended, since a child in the background may keep them open.
const LAST_OUTPUT: Duration = Duration::from_millis(200);
/// The events whose answer is read.
const ANSWERED: [&str; 4] = [GUARD, "pre_llm_call", "pre_verify", "pre_gateway_dispatch"];

pub struct Shell {
    hooks: Vec<Hook>,
    home: PathBuf,
    user_home: Option<PathBuf>,
    variables: Vec<(OsString, OsString)>,
    accepts_all: bool,
}

struct Hook {
    event: &'static str,
    written: ShellHook,
    pattern: OnceLock<Result<Option<regex::Regex>, String>>,
    /// Whether the owner has been told that it lacks consent.
    is_reported: AtomicBool,
}

impl Shell {
    /// `variables` are the hooks' whole environment.
    pub fn new(
        settings: &Settings,
        home: PathBuf,
        user_home: Option<PathBuf>,
        variables: Vec<(OsString, OsString)>,
        accepts_all: bool,
    ) -> Self {
        let hook = |(event, written): (_, &ShellHook)| Hook {
            event,
            written: written.clone(),
            pattern: OnceLock::new(),
            is_reported: AtomicBool::new(false),
        };
        Self { hooks: settings.all().map(hook).collect(), home, user_home, variables, accepts_all }
    }

    /// Why the hook would not run, as far as that shows without running it. It completes "the hook …".
    pub fn hindrance(&self, event: &str, hook: &ShellHook) -> Option<String> {
        hook.pattern(event).and(hook.words(self.user_home.as_deref())).and(self.consent(event, hook)).err()
    }

    /// Read each time, so that a running daemon follows `accept` and `revoke`.
    pub fn consent(&self, event: &str, hook: &ShellHook) -> Result<(), String> {
        let read = || Consents::read(&self.home).map_err(|cause| format!("is not run: {cause}"));
        match self.accepts_all || read()?.has(event, hook.command()) {
            true => Ok(()),
            false => {
                Err("has no consent yet; run `talaria hooks accept`, or take it out of config.yaml"
                    .to_owned())
            }
        }
    }

    /// `None` if it has nothing to do with this call.
    async fn answer(&self, hook: &Hook, arguments: &Value, cx: &ToolCx) -> Result<Option<Value>, String> {
        let Hook { event, written, pattern, is_reported } = hook;
        let pattern = pattern.get_or_init(|| written.pattern(event)).as_ref().map_err(String::clone)?;
        if pattern
            .as_ref()
            .is_some_and(|own| !own.is_match(arguments["tool_name"].as_str().unwrap_or_default()))
        {
            return Ok(None);
        }
        if let Err(cause) = self.consent(event, written) {
            let is_news = *event == GUARD || !is_reported.swap(true, Ordering::Relaxed);
            return if is_news { Err(cause) } else { Ok(None) };
        }
        // A guest can write in their workspace, and a program may load code from where it starts.
        let is_own = cx.asker.audience.trust == Trust::Owner && cx.workspace.is_dir();
        let folder = if is_own { &cx.workspace } else { &self.home };
        let (input, patience) = (payload(event, arguments, &cx.state.cwd), written.patience());
        let too_slow = |_| format!("gave no answer in {} s, and was stopped", patience.as_secs());
        let (status, stdout, stderr) =
            tokio::time::timeout(patience, self.run(written, folder, &input)).await.map_err(too_slow)??;
        let answer = read(event, &stdout);
        // Some exit with an error to say no. Any other answer of a hook that failed is not believed.
        let says_no = |answer: &Value| answer["action"] == "block" || answer["action"] == "skip";
        if status.success() || answer.as_ref().is_ok_and(says_no) {
            return answer.map(Some);
        }
        Err(format!("failed ({status}) {}", text::preview(text::tail(&stderr, 400), 400))
            .trim_end()
            .to_owned())
    }

    async fn run(
        &self,
        hook: &ShellHook,
        folder: &Path,
        input: &str,
    ) -> Result<(ExitStatus, String, String), String> {
        let words = hook.words(self.user_home.as_deref())?;
        let mut command = tokio::process::Command::new(&words[0]);
        command.args(&words[1..]).current_dir(folder).env_clear().envs(self.variables.iter().cloned());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
        let mut child = command.spawn().map_err(|error| {
            format!("cannot be started: {error}; check that {} exists and is executable", words[0].display())
        })?;
        let mut group = Group(child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)));
        let (stdin, out, err) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
        let status = {
            let feed = async {
                if let Some(mut stdin) = stdin {
                    // It need not read it.
                    let _ = stdin.write_all(input.as_bytes()).await;
                }
            };
            let mut streams = std::pin::pin!(async {
                tokio::join!(feed, collect(out, &mut stdout), collect(err, &mut stderr))
            });
            tokio::select! {
                _ = &mut streams => child.wait().await,
                status = child.wait() => {
                    let _ = tokio::time::timeout(LAST_OUTPUT, streams).await;
                    status
                }
            }
        };
        group.0 = None;
        if stdout.len() > MAX_OUTPUT_BYTES {
            return Err(format!("printed more than {}", text::size(MAX_OUTPUT_BYTES as u64)));
        }
        let status = status.map_err(|error| format!("was lost: {error}"))?;
        Ok((status, String::from_utf8_lossy(&stdout).into(), String::from_utf8_lossy(&stderr).into()))
    }
}

#[async_trait]
impl Hooks for Shell {
    fn listens(&self, event: &str) -> bool {
        self.hooks.iter().any(|hook| hook.event == event)
    }

    async fn fire(&self, event: &str, arguments: &Value, cx: &ToolCx) -> Vec<Result<Value, String>> {
        let mut answers = Vec::new();
        for hook in self.hooks.iter().filter(|hook| hook.event == event) {
            let blame =
                |what| format!("the {event} hook `{}` {what}", text::preview(hook.written.command(), 120));
            answers.extend(self.answer(hook, arguments, cx).await.map_err(blame).transpose());
        }
        answers
    }
}

/// Ends a hook that is given up, with all that it started.
struct Group(Option<Pid>);

impl Drop for Group {
    fn drop(&mut self) {
        if let Some(group) = self.0 {
            let _ = kill_process_group(group, Signal::KILL);
        }
    }
}

/// Reads to the end, and keeps a little more than is allowed.
async fn collect(stream: Option<impl AsyncRead + Unpin>, kept: &mut Vec<u8>) {
    let (Some(mut stream), mut piece) = (stream, vec![0; 16_384]) else { return };
    while let Ok(count @ 1..) = stream.read(&mut piece).await {
        if kept.len() <= MAX_OUTPUT_BYTES {
            kept.extend_from_slice(&piece[..count]);
        }
    }
}

fn payload(event: &str, arguments: &Value, cwd: &Path) -> String {
    let mut extra = arguments.as_object().cloned().unwrap_or_default();
    let [tool, input, own, parent] =
        ["tool_name", "args", "session_id", "parent_session_id"].map(|name| extra.shift_remove(name));
    extra.insert(SCHEMA_VERSION.0.to_owned(), SCHEMA_VERSION.1.into());
    let payload = json!({
        "hook_event_name": event,
        "tool_name": tool,
        "tool_input": input,
        "session_id": own.filter(Value::is_string).or(parent).unwrap_or("".into()),
        "cwd": cwd.to_string_lossy(),
        "extra": extra,
    });
    format!("{payload}\n")
}

/// Its answer, in the words that a plugin's hook would use.
fn read(event: &str, stdout: &str) -> Result<Value, String> {
    let stdout = stdout.trim_start_matches('\u{feff}').trim();
    if stdout.is_empty() || !ANSWERED.contains(&event) {
        return Ok(Value::Null);
    }
    let Ok(Value::Object(mut answer)) = serde_json::from_str(stdout) else {
        let start = text::preview(stdout, 80);
        return Err(format!(
            "printed `{start}`, which is no JSON object; have it print anything else to stderr"
        ));
    };
    let says = |field, word| {
        answer.get(field).and_then(Value::as_str).is_some_and(|own| own.trim().eq_ignore_ascii_case(word))
    };
    if says("decision", "block") || (event == GUARD && says("decision", "deny")) {
        answer.insert("action".to_owned(), "block".into());
    }
    if let Some(reason) = answer.get("reason").cloned() {
        answer.entry("message").or_insert(reason);
    }
    Ok(answer.into())
}
