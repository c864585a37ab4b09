//! Runs the owner's own `git`, with their configuration and keys, and with nobody to prompt.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use talaria_protocol::text;
use tokio::process::Command;

const NETWORK_PATIENCE: Duration = Duration::from_secs(600);
/// A caller's own repository, as in a git hook, is not the vault's.
const OF_THE_CALLER: [&str; 3] = ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"];

#[derive(Clone)]
pub struct Git {
    folder: PathBuf,
    settings: Vec<&'static str>,
}

impl Git {
    pub fn new(folder: &Path) -> Self {
        Self { folder: folder.to_owned(), settings: Vec::new() }
    }

    pub fn with(mut self, settings: &[&'static str]) -> Self {
        self.settings.extend(settings);
        self
    }

    pub fn at(&self, folder: &Path) -> Self {
        Self { folder: folder.to_owned(), ..self.clone() }
    }

    /// What it printed, trimmed. An error holds git's own words.
    pub async fn run(&self, arguments: &[&str]) -> Result<String, String> {
        Ok(String::from_utf8_lossy(&self.bytes(arguments).await?).trim().to_owned())
    }

    /// It runs to its end even if nobody waits, since a git that is killed leaves its locks behind.
    pub async fn bytes(&self, arguments: &[impl AsRef<OsStr>]) -> Result<Vec<u8>, String> {
        finish(self.command(arguments)).await
    }

    pub async fn holds(&self, arguments: &[&str]) -> bool {
        self.run(arguments).await.is_ok()
    }

    /// For a command that talks to the remote, which may never answer.
    pub async fn reach(&self, arguments: &[&str]) -> Result<Vec<u8>, String> {
        let mut command = self.command(arguments);
        command.kill_on_drop(true);
        let silent = |_| Err(format!("the remote did not answer within {} s", NETWORK_PATIENCE.as_secs()));
        tokio::time::timeout(NETWORK_PATIENCE, finish(command)).await.unwrap_or_else(silent)
    }

    fn command(&self, arguments: &[impl AsRef<OsStr>]) -> Command {
        let mut command = Command::new("git");
        for name in OF_THE_CALLER {
            command.env_remove(name);
        }
        command.args(self.settings.iter().flat_map(|setting| ["-c", setting])).args(arguments);
        command.current_dir(&self.folder).stdin(Stdio::null());
        command.envs([("GIT_TERMINAL_PROMPT", "0"), ("GIT_EDITOR", "true")]);
        command
    }
}

async fn finish(mut command: Command) -> Result<Vec<u8>, String> {
    let output = command.output().await.map_err(|error| format!("cannot run git: {error}; install it"))?;
    if output.status.success() {
        return Ok(output.stdout);
    }
    let said = [output.stderr, output.stdout].concat();
    Err(format!("git said: {}", text::preview(String::from_utf8_lossy(&said).trim(), 600)))
}
