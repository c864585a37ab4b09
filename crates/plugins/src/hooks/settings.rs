//! The `hooks` and `context` sections of the config.

use std::num::NonZeroU64;
use std::path::{Path, PathBuf};
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const USUAL_SECONDS: u64 = 60;
const MAX_SECONDS: u64 = 300;
const TOOL_EVENTS: [&str; 3] = [super::GUARD, "post_tool_call", "transform_tool_result"];
const SCRIPT_ENDINGS: [&str; 10] = ["sh", "bash", "zsh", "py", "rb", "pl", "js", "mjs", "ts", "lua"];

macro_rules! events {
    ($($(#[$about:meta])* $event:ident,)*) => {
        #[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
        #[serde(default)]
        pub struct Settings {
            $($(#[$about])* pub $event: Vec<ShellHook>,)*
        }

        impl Settings {
            pub const EVENTS: &[&str] = &[$(stringify!($event),)*];

            /// Each hook, with its event.
            pub fn all(&self) -> impl Iterator<Item = (&'static str, &ShellHook)> {
                let lists = Self::EVENTS.iter().zip([$(&self.$event,)*]);
                lists.flat_map(|(event, hooks)| hooks.iter().map(|hook| (*event, hook)))
            }
        }
    };
}

events! {
    /// Commands that can block a tool call. Each item has `command`, and may have `matcher` and `timeout`.
    pre_tool_call,
    /// The same, run after a tool call.
    post_tool_call,
    /// Run on a tool's result. Only a plugin can replace it.
    transform_tool_result,
    /// Run on a command's output. Only a plugin can replace it.
    transform_terminal_output,
    /// Run when a turn begins, and can add to its message.
    pre_llm_call,
    /// Run when a turn has its answer.
    post_llm_call,
    /// Run on an answer. Only a plugin can replace it.
    transform_llm_output,
    /// Run before the answer of a turn that changed files, and can send it back to work.
    pre_verify,
    /// Run before each request for a reply.
    pre_api_request,
    /// Run after each such request.
    post_api_request,
    /// Run when such a request has failed.
    api_request_error,
    /// Run at a session's first turn.
    on_session_start,
    /// Run after every turn.
    on_session_end,
    /// Run when a conversation is over.
    on_session_finalize,
    /// Run at `/new`.
    on_session_reset,
    /// Run when a subagent starts.
    subagent_start,
    /// Run when a subagent has finished.
    subagent_stop,
    /// Run on each chat message, and can drop or rewrite it.
    pre_gateway_dispatch,
    /// Run when a call asks for approval.
    pre_approval_request,
    /// Run when that is settled.
    post_approval_response,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct ShellHook {
    /// The program and its arguments. No shell reads it.
    pub command: String,
    /// A regular expression for the whole name of the tools that it concerns. All of them when unset.
    pub matcher: Option<String>,
    /// Seconds that it may take, up to 300. 60 when unset.
    pub timeout: Option<NonZeroU64>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ContextSettings {
    /// The plugin's context engine that shortens long conversations. `compressor` is the built-in summary.
    pub engine: Option<String>,
}

impl Settings {
    /// What is written there and will not take effect.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        for (event, hook) in self.all() {
            if hook.matcher.is_some() && !TOOL_EVENTS.contains(&event) {
                warnings.push(format!(
                    "`hooks.{event}` concerns no tool by name, so its `matcher` has no effect"
                ));
            }
            if hook.timeout.is_some_and(|seconds| seconds.get() > MAX_SECONDS) {
                warnings.push(format!(
                    "a `timeout` in `hooks.{event}` counts as {MAX_SECONDS}, which is the most"
                ));
            }
        }
        warnings
    }
}

impl ShellHook {
    pub fn command(&self) -> &str {
        self.command.trim()
    }

    pub(super) fn patience(&self) -> Duration {
        Duration::from_secs(self.timeout.map_or(USUAL_SECONDS, NonZeroU64::get).min(MAX_SECONDS))
    }

    /// An error completes "the hook …".
    pub(super) fn pattern(&self, event: &str) -> Result<Option<regex::Regex>, String> {
        let written = self.matcher.as_deref().map(str::trim).filter(|written| !written.is_empty());
        let compile = |written| {
            regex::Regex::new(&format!("^(?:{written})$")).map_err(|error| {
                let cause = error.to_string();
                let cause = cause.lines().last().unwrap_or_default().trim_start_matches("error: ");
                format!("has the matcher `{written}`, which cannot be read ({cause}); write one such as `patch|write_.*`")
            })
        };
        written.filter(|_| TOOL_EVENTS.contains(&event)).map(compile).transpose()
    }

    /// The program and its arguments. An error completes "the hook …".
    pub(super) fn words(&self, user_home: Option<&Path>) -> Result<Vec<PathBuf>, String> {
        let words = split(self.command(), user_home).filter(|words| !words.is_empty());
        words.ok_or_else(|| "cannot be split into words; check its quotes".to_owned())
    }

    /// The files that its command names, which it may run. Those within a word, as after `sh -c`, count too.
    pub fn scripts(&self, workspace: &Path, user_home: Option<&Path>) -> Vec<PathBuf> {
        let words = self.words(user_home).unwrap_or_default();
        let inner = words.iter().filter_map(|word| split(word.to_str()?, user_home)).flatten();
        let is_script = |(index, word): &(usize, PathBuf)| match workspace.join(word).metadata() {
            Ok(about) => about.is_file(),
            // Whoever made it would have it run.
            Err(_) => {
                let has_ending =
                    word.extension().is_some_and(|end| SCRIPT_ENDINGS.iter().any(|own| end == *own));
                let is_program = *index == 0 && word.components().count() > 1;
                is_program || (has_ending && !word.to_string_lossy().contains(['&', ';', '|']))
            }
        };
        let all = words.iter().cloned().chain(inner).enumerate();
        all.filter(is_script).map(|(_, word)| workspace.join(word)).collect()
    }
}

fn split(command: &str, user_home: Option<&Path>) -> Option<Vec<PathBuf>> {
    let expand = |word: String| match word.strip_prefix("~/").zip(user_home) {
        Some((rest, home)) => home.join(rest),
        None => word.into(),
    };
    Some(shlex::split(command)?.into_iter().map(expand).collect())
}
