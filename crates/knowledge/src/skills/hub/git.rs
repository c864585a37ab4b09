//! The owner's own `git`, with their logins, and never a hook or helper that a source could name.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use talaria_protocol::text;
use tokio::io::AsyncReadExt;

use super::unpack::{MAX_BYTES, too_large};

const PATIENCE: Duration = Duration::from_secs(300);

/// What it printed.
pub async fn run(folder: &Path, arguments: &[&str]) -> Result<Vec<u8>, String> {
    let mut command = tokio::process::Command::new("git");
    command
        .args(["-c", "core.hooksPath=/dev/null", "-c", "core.autocrlf=false"])
        .args(arguments)
        .current_dir(folder);
    for variable in ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"] {
        command.env_remove(variable);
    }
    command.env("GIT_TERMINAL_PROMPT", "0").env("GIT_ALLOW_PROTOCOL", "https:http:ssh:git:file");
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
    let mut child =
        command.spawn().map_err(|error| format!("cannot run git: {error}; install it, or use an archive"))?;
    let stdout = child.stdout.take().ok_or("git has no output")?;
    let read = async move {
        let mut printed = Vec::new();
        stdout.take(2 * MAX_BYTES).read_to_end(&mut printed).await.map(|_| printed)
    };
    let outcome =
        tokio::time::timeout(PATIENCE, async { tokio::try_join!(read, child.wait_with_output()) }).await;
    let verb = arguments.first().unwrap_or(&"");
    match outcome.map_err(|_| format!("git {verb} took more than {} seconds", PATIENCE.as_secs()))? {
        Ok((printed, _)) if printed.len() as u64 == 2 * MAX_BYTES => Err(too_large()),
        Ok((printed, ended)) if ended.status.success() => Ok(printed),
        Ok((printed, ended)) => {
            let said = if ended.stderr.is_empty() { printed } else { ended.stderr };
            Err(format!("git {verb} failed: {}", text::preview(&String::from_utf8_lossy(&said), 500)))
        }
        Err(error) => Err(format!("git {verb} failed: {error}")),
    }
}

/// The commit that `revision` is, and a tar of its `path`, or of all of it if it has no such folder.
pub async fn export(url: &str, revision: &str, path: &str) -> Result<(String, Vec<u8>), String> {
    let scratch = super::scratch()?;
    let git = async |arguments: &[&str]| run(scratch.path(), arguments).await;
    git(&["init", "--quiet", "--bare"]).await?;
    git(&["fetch", "--quiet", "--depth=1", "--no-tags", "--", url, revision]).await?;
    let commit =
        String::from_utf8_lossy(&git(&["rev-parse", "FETCH_HEAD^{commit}"]).await?).trim().to_owned();
    let is_there = !path.is_empty() && git(&["cat-file", "-e", &format!("{commit}:{path}")]).await.is_ok();
    let tar = git(&["archive", "--format=tar", &commit, "--", if is_there { path } else { "." }]).await?;
    Ok((commit, tar))
}
