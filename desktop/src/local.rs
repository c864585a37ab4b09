//! Runs this computer's `talaria dashboard`. On Windows that is the one in the default WSL distribution.
//!
//! The core ends when its input closes, so it outlives the app in no case: a signal would not cross into WSL.

use std::io::{self, BufRead, BufReader, Read};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use url::Url;

use crate::address;
use crate::failure::{Failure, Fault, Result};

/// WSL may have to boot first.
const STARTING: Duration = Duration::from_secs(90);
const STOPPING: Duration = Duration::from_secs(10);
const KEPT_BYTES: usize = 900;

/// Dropping it closes its input.
pub struct Core {
    child: Child,
    /// The end of its error output, once that has closed.
    last_words: Receiver<Vec<u8>>,
}

impl Core {
    /// On any free port, if `port` is 0.
    pub fn start(port: u16) -> Result<(Self, Url)> {
        let mut command = talaria(&["dashboard", "--no-open", "--until-eof", "--port", &port.to_string()]);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().map_err(not_started)?;
        let (stdout, stderr) = (child.stdout.take(), child.stderr.take());
        let ((found, addresses), (said, last_words)) = (mpsc::channel(), mpsc::channel());
        std::thread::spawn(move || stderr.map(|stderr| said.send(end_of(stderr))));
        std::thread::spawn(move || {
            for line in
                stdout.into_iter().flat_map(|out| BufReader::new(out).split(b'\n').map_while(io::Result::ok))
            {
                let line = String::from_utf8_lossy(&line);
                // A login shell may print things of its own first.
                let link = line.split_whitespace().find(|word| word.starts_with("http://"));
                if let Some(address) =
                    link.and_then(|link| address::parse(link).ok()).filter(address::is_nearby)
                {
                    let _ = found.send(address);
                }
            }
        });
        let mut core = Self { child, last_words };
        match addresses.recv_timeout(STARTING) {
            Ok(address) => Ok((core, address)),
            Err(_) => Err(core.stop()),
        }
    }

    /// Why it has ended, if it has.
    pub fn failure(&mut self) -> Option<Failure> {
        matches!(self.child.try_wait(), Ok(Some(_))).then(|| self.stop())
    }

    fn stop(&mut self) -> Failure {
        drop(self.child.stdin.take());
        let deadline = Instant::now() + STOPPING;
        while matches!(self.child.try_wait(), Ok(None)) && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(20));
        }
        let _ = self.child.kill();
        match self.child.wait() {
            Ok(status) => {
                ended(status, &self.last_words.recv_timeout(Duration::from_secs(1)).unwrap_or_default())
            }
            Err(error) => Fault::Stopped.because(error),
        }
    }
}

/// A pairing code, which whoever can run `talaria` may have.
pub fn code() -> Result<String> {
    let output =
        talaria(&["devices", "pair", "--json"]).stdin(Stdio::null()).output().map_err(not_started)?;
    let printed = String::from_utf8_lossy(&output.stdout);
    let json = printed.rfind('{').and_then(|at| serde_json::from_str(&printed[at..]).ok());
    let code = json.and_then(|json: serde_json::Value| json["code"].as_str().map(str::to_owned));
    code.ok_or_else(|| ended(output.status, &output.stderr))
}

#[cfg(windows)]
fn talaria(arguments: &[&str]) -> Command {
    use std::os::windows::process::CommandExt;
    const CREATE_NO_WINDOW: u32 = 0x0800_0000;
    let mut command = Command::new("wsl.exe");
    // Only a login shell has ~/.cargo/bin and ~/.local/bin on its PATH.
    command.args(["--cd", "~", "--exec", "bash", "-lc", "exec talaria \"$@\"", "talaria"]).args(arguments);
    command.env("WSL_UTF8", "1").creation_flags(CREATE_NO_WINDOW);
    command
}

/// An app that is started from an icon has a short PATH, so the usual folders are tried as well.
#[cfg(not(windows))]
fn talaria(arguments: &[&str]) -> Command {
    let beside = std::env::current_exe().ok().and_then(|app| Some(app.parent()?.to_owned()));
    let (path, home) =
        (std::env::var_os("PATH").unwrap_or_default(), std::env::home_dir().unwrap_or_default());
    let usual = [".cargo/bin", ".local/bin", "/opt/homebrew/bin", "/usr/local/bin"].map(|it| home.join(it));
    let folders = beside.into_iter().chain(std::env::split_paths(&path)).chain(usual);
    let found = folders.map(|folder| folder.join("talaria")).find(|program| program.is_file());
    let mut command = Command::new(found.unwrap_or_else(|| "talaria".into()));
    command.args(arguments);
    command
}

fn not_started(error: io::Error) -> Failure {
    let fault = if error.kind() == io::ErrorKind::NotFound { Fault::NotInstalled } else { Fault::Stopped };
    fault.because(error)
}

fn ended(status: ExitStatus, said: &[u8]) -> Failure {
    let fault = match status.code() {
        // It only pointed to a dashboard that ran already, or it was told to stop.
        Some(0) => return Fault::Stopped.because(""),
        // It does not know the command or an option.
        Some(2) => Fault::OldCore,
        // The shell did not find it.
        Some(127) => Fault::NotInstalled,
        _ => Fault::Stopped,
    };
    fault.because(format!("{}{status}", String::from_utf8_lossy(said)))
}

fn end_of(mut stream: impl Read) -> Vec<u8> {
    let (mut kept, mut chunk) = (Vec::new(), [0; 4096]);
    while let Ok(length @ 1..) = stream.read(&mut chunk) {
        kept.extend_from_slice(&chunk[..length]);
        kept.drain(..kept.len().saturating_sub(KEPT_BYTES));
    }
    kept
}
