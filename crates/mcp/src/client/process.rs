//! A server on this machine. It runs as a command does, so nothing that it starts outlives Talaria.

use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use talaria_protocol::files::expand_tilde;
use talaria_protocol::processes::{Launch, Process, Processes, Stdin, Step};
use talaria_protocol::{Bounds, text};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, DuplexStream};
use tokio::net::unix::pipe;
use tokio::task::JoinSet;

use super::settings::Settings;
use super::{Ground, lock, make_private_folder, names};

const BUFFER_BYTES: usize = 64 << 10;
const LONGEST_LOG_LINE: u64 = 4000;
const LAST_LINES: usize = 5;
/// For a server whose input has ended to exit by itself.
const GRACE: Duration = Duration::from_millis(500);

pub(super) struct Child {
    process: Arc<dyn Process>,
    _runner: Arc<dyn Processes>,
    /// They move its input and its output, and log its standard error.
    pumps: JoinSet<()>,
    last_words: Arc<Mutex<LastWords>>,
}

#[derive(Default)]
struct LastWords {
    lines: VecDeque<String>,
    status: Option<i32>,
}

impl Child {
    /// Also gives what it writes, and where to write to it.
    pub async fn start(
        name: &str,
        settings: &Settings,
        ground: &Ground,
    ) -> io::Result<(Self, (DuplexStream, DuplexStream))> {
        // In the workspace, `npx` or `python -m` would run what the agent had put there.
        let own_folder = ground.folder.join("folders").join(names::stem(name));
        make_private_folder(&own_folder)?;
        let cwd = std::path::absolute(settings.cwd.as_deref().map_or(own_folder, expand_tilde))?;
        if !cwd.is_dir() {
            return Err(io::Error::other(format!("its `cwd`, {}, is not a folder", cwd.display())));
        }

        // A runner joins the two outputs, so the errors come by a named pipe.
        let pipe_path = ground.folder.join(format!("errors-{:016x}", fastrand::u64(..)));
        let made =
            tokio::process::Command::new("mkfifo").args(["-m", "600"]).arg(&pipe_path).output().await?;
        if !made.status.success() {
            return Err(io::Error::other(String::from_utf8_lossy(&made.stderr).trim().to_owned()));
        }
        let errors = pipe::OpenOptions::new().open_receiver(&pipe_path)?;
        let program = expand_tilde(settings.command.as_deref().unwrap_or_default().trim());
        let (program, pipe_name) = (program.to_string_lossy(), pipe_path.to_string_lossy());
        let words = [&*program].into_iter().chain(settings.args.iter().map(String::as_str));
        let line = shlex::try_join(words).map_err(io::Error::other)?;
        let pipe_name = shlex::try_quote(&pipe_name).map_err(io::Error::other)?;
        let script = format!("exec 2>{pipe_name}; command -p rm -f {pipe_name}; exec {line}");

        let runner = (ground.processes)();
        let started = runner.start(Launch { script, cwd, stdin: Stdin::Pipe }, &Bounds::none()).await;
        let process: Arc<dyn Process> =
            started.inspect_err(|_| drop(std::fs::remove_file(&pipe_path)))?.into();
        let (from_server, output) = tokio::io::duplex(BUFFER_BYTES);
        let (to_server, input) = tokio::io::duplex(BUFFER_BYTES);
        let (mut pumps, last_words) = (JoinSet::new(), Arc::default());
        pumps.spawn(feed(input, Arc::clone(&process)));
        pumps.spawn(drain(Arc::clone(&process), output, Arc::clone(&last_words)));
        pumps.spawn(log(name.to_owned(), errors, Arc::clone(&last_words)));
        Ok((Self { process, _runner: runner, pumps, last_words }, (from_server, to_server)))
    }

    /// Returns once it and all that it started are gone, with what may say why it failed.
    pub async fn stop(mut self) -> String {
        let mut pumps_end = async |patience| {
            drop(
                tokio::time::timeout(patience, async { while self.pumps.join_next().await.is_some() {} })
                    .await,
            )
        };
        pumps_end(GRACE).await;
        let status = lock(&self.last_words).status.filter(|status| *status != 0);
        self.process.kill().await;
        pumps_end(GRACE).await;
        let lines = Vec::from(std::mem::take(&mut lock(&self.last_words).lines)).join(" | ");
        let status = status.map(|status| format!("; its exit status was {status}"));
        let lines = (!lines.is_empty()).then(|| format!("; its last words: {lines}"));
        status.into_iter().chain(lines).collect()
    }
}

async fn feed(mut input: DuplexStream, process: Arc<dyn Process>) {
    let mut buffer = vec![0; BUFFER_BYTES];
    while let Ok(length @ 1..) = input.read(&mut buffer).await
        && process.write(buffer[..length].to_vec()).await.is_ok()
    {}
    drop(process.close_input().await);
}

async fn drain(process: Arc<dyn Process>, mut output: DuplexStream, last_words: Arc<Mutex<LastWords>>) {
    while let Ok(step) = process.next().await {
        match step {
            // With no reader left it is still taken, or the server could not be ended.
            Step::Output(bytes) => drop(output.write_all(&bytes).await),
            Step::Exited(exit) => return lock(&last_words).status = Some(exit.code),
        }
    }
}

async fn log(server: String, errors: pipe::Receiver, last_words: Arc<Mutex<LastWords>>) {
    let (mut errors, mut bytes) = (BufReader::new(errors), Vec::new());
    while let Ok(1..) = (&mut errors).take(LONGEST_LOG_LINE).read_until(b'\n', &mut bytes).await {
        let line = text::preview(&String::from_utf8_lossy(&bytes), LONGEST_LOG_LINE as usize);
        bytes.clear();
        if !line.is_empty() {
            tracing::info!(target: "mcp", "{server}: {line}");
            let lines = &mut lock(&last_words).lines;
            lines.push_back(line);
            lines.drain(..lines.len().saturating_sub(LAST_LINES));
        }
        // A flood of lines must not hold up the thread's other work.
        tokio::task::yield_now().await;
    }
}
