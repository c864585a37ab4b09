//! The `terminal`, `process` and `execute_code` tools.
//!
//! They state a command's effects, keep its output within bounds and track background commands.
//! Starting and killing are left to [`Processes`], and approval and timeouts to the gate.

mod background;
mod blocked;
mod capture;
mod code;
mod log;
mod pieces;
mod process;
mod run;
mod shell;
mod terminal;
mod watch;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use talaria_protocol::processes::Processes;
use talaria_protocol::{Bounds, Tool, ToolCx, ToolError, ToolSchema, ToolSpec};

pub use code::{CodeSettings, code_tool};

/// The longest command, and the most input in one call.
const MAX_TEXT: usize = 2_000_000;
const MAX_TIMEOUT: Duration = Duration::from_secs(7 * 24 * 60 * 60);
/// Less than the two seconds that the gate allows a stopped call.
const KILL_WAIT: Duration = Duration::from_millis(1500);

#[derive(Debug, Clone)]
pub struct Settings {
    /// For a command, or a wait, that names none.
    pub timeout: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self { timeout: Duration::from_secs(180) }
    }
}

pub fn tools(processes: Arc<dyn Processes>, settings: Settings) -> Vec<Arc<dyn Tool>> {
    let shared = Arc::new(Shared { processes, settings, jobs: background::Jobs::default() });
    vec![Arc::new(terminal::Terminal::new(shared.clone())), Arc::new(process::ProcessTool::new(shared))]
}

struct Shared {
    processes: Arc<dyn Processes>,
    settings: Settings,
    jobs: background::Jobs,
}

impl Shared {
    fn processes(&self, cx: &ToolCx) -> Arc<dyn Processes> {
        self.processes.for_call(cx).unwrap_or_else(|| self.processes.clone())
    }

    fn exists_in<'a>(&self, cwd: &'a Path, cx: &ToolCx) -> impl Fn(&str) -> bool + 'a {
        let processes = self.processes(cx);
        move |name| processes.is_folder(&cwd.join(name)).is_ok()
    }
}

fn spec(schema: ToolSchema, core: bool) -> ToolSpec {
    ToolSpec { schema, toolset: "terminal".to_owned(), core }
}

fn check_timeout(seconds: Option<f64>) -> Result<Option<Duration>, ToolError> {
    let check = |seconds| {
        Duration::try_from_secs_f64(seconds)
            .ok()
            .filter(|time| !time.is_zero() && *time <= MAX_TIMEOUT)
            .ok_or_else(|| {
                ToolError::new(format!(
                    "`timeout` is in seconds, above 0 and at most {}",
                    MAX_TIMEOUT.as_secs()
                ))
            })
    };
    seconds.map(check).transpose()
}

fn check_length(parameter: &str, text: &str) -> Result<(), ToolError> {
    if text.len() > MAX_TEXT {
        let limit = talaria_protocol::text::size(MAX_TEXT as u64);
        return Err(ToolError::new(format!(
            "`{parameter}` is longer than {limit}; put the text in a file instead"
        )));
    }
    Ok(())
}

/// The call's bounds, with the variables that tell a command its session and chat.
fn with_session(cx: &ToolCx) -> Bounds {
    let mut bounds = cx.bounds.clone();
    bounds.secrets.extend(cx.session_variables());
    bounds
}
