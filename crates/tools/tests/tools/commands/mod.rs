//! The `terminal` and `process` tools, on real shells in temporary folders.

mod background;
mod effects;
mod fuzz;
mod lifetime;
mod sandbox;
mod terminal;

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use talaria_host::LocalProcesses;
use talaria_protocol::{Access, Action, Bounds, Confinement, Output, Paths, Tool, ToolCx, ToolError};
use talaria_tools::commands::{Settings, tools};

const LIMIT: usize = 8000;

/// The test harness owns `main`, so this runs before it: the test binary is its own keeper.
#[allow(unsafe_code)]
#[used]
// SAFETY: the loader calls each entry of this section as a C function, which this is.
#[cfg_attr(target_os = "macos", unsafe(link_section = "__DATA,__mod_init_func"))]
#[cfg_attr(not(target_os = "macos"), unsafe(link_section = ".init_array"))]
static BEFORE_MAIN: extern "C" fn() = {
    extern "C" fn before_main() {
        talaria_host::run_keeper_if_asked();
        talaria_tools::web::run_reader_if_asked();
        lifetime::run_agent_if_asked();
        sandbox::machines::become_if_asked();
    }
    before_main
};

struct World {
    _folder: tempfile::TempDir,
    root: PathBuf,
    cx: ToolCx,
    tools: Vec<Arc<dyn Tool>>,
    notices: Arc<Mutex<Vec<String>>>,
}

impl World {
    fn new() -> Self {
        Self::with(&[])
    }

    fn with_path(path: OsString) -> Self {
        Self::with(&[("PATH", path)])
    }

    /// Commands run in the sandbox, and can write to the temporary folder only.
    fn with(variables: &[(&str, OsString)]) -> Self {
        let folder = tempfile::tempdir().expect("a temporary folder");
        let base = folder.path().canonicalize().expect("its real path");
        let root = base.join("work");
        std::fs::create_dir(&root).expect("a workspace");
        let mut env = vec![
            ("PATH".into(), std::env::var_os("PATH").expect("PATH is set")),
            ("HOME".into(), base.clone().into()),
            ("PAGER".into(), "less".into()),
        ];
        env.extend(variables.iter().map(|(name, value)| (name.into(), value.clone())));
        let processes = LocalProcesses::new(own_program(), env);
        let mut cx = ToolCx::new("one".to_owned(), root.clone(), base.join("spill"), LIMIT);
        cx.bounds = Bounds { paths: Paths::default(), confinement: Confinement::Strict, ..Bounds::none() };
        cx.bounds.paths.raise(&base, Access::Write);
        let notices = Arc::new(Mutex::new(Vec::new()));
        let inbox = notices.clone();
        cx.notify = Arc::new(move |notice| inbox.lock().expect("no panic").push(notice));
        Self { _folder: folder, root, cx, tools: tools(Arc::new(processes), Settings::default()), notices }
    }

    fn prepare(&self, name: &str, arguments: Value) -> Result<Box<dyn Action>, ToolError> {
        let tool = self.tools.iter().find(|tool| tool.spec().schema.name == name).expect("a known tool");
        tool.prepare(arguments, &self.cx)
    }

    async fn try_call(&mut self, name: &str, arguments: Value) -> Result<Output, ToolError> {
        let action = self.prepare(name, arguments)?;
        let output =
            tokio::time::timeout(Duration::from_secs(100), action.run(&self.cx)).await.expect("no hang")?;
        assert!(
            output.content.to_string().len() <= self.cx.output_limit,
            "over the limit: {}",
            output.content
        );
        output.changes.iter().for_each(|change| self.cx.state.apply(change.clone()));
        Ok(output)
    }

    async fn call(&mut self, name: &str, arguments: Value) -> Output {
        self.try_call(name, arguments).await.expect("the call runs")
    }

    async fn run(&mut self, command: &str) -> Output {
        self.call("terminal", json!({ "command": command })).await
    }

    async fn says(&mut self, command: &str) -> String {
        text(&self.run(command).await.content["output"]).to_owned()
    }

    fn notices(&self) -> Vec<String> {
        self.notices.lock().expect("no panic").clone()
    }

    /// The process ids that a command wrote to `pids`, once there are `count`.
    async fn pids(&self, count: usize) -> Vec<String> {
        read_pids(&self.root, count).await
    }
}

/// By a name that works for a user who cannot enter the folder that it is in.
fn own_program() -> PathBuf {
    "/proc/self/exe".into()
}

async fn read_pids(folder: &std::path::Path, count: usize) -> Vec<String> {
    let read = || std::fs::read_to_string(folder.join("pids")).unwrap_or_default();
    eventually("the processes start", || read().lines().count() == count).await;
    read().lines().map(str::to_owned).collect()
}

fn text(value: &Value) -> &str {
    value.as_str().expect("a string")
}

fn is_running(pid: &str) -> bool {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
    stat.rsplit_once(") ").is_some_and(|(_, rest)| !rest.starts_with('Z'))
}

async fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(30);
    while !holds() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}
