//! Runs commands on this machine, so that none outlives the agent.
//!
//! Each command runs under a keeper: our own executable, started again in a session of its own.
//! The keeper talks to the agent over one socket, and kills all its descendants when that socket
//! closes, which the kernel sees to however the agent dies.
//!
//! A keeper serves one command at a time. If that leaves nothing behind the keeper takes the next
//! that has the same enclosure, so the usual command costs little more than the start of a shell.

mod family;
mod keeper;
mod running;
mod shell;
mod wire;

use std::ffi::OsString;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use talaria_protocol::files::Files;
use talaria_protocol::processes::{Launch, Process, Processes};
use talaria_protocol::{Bounds, CancellationToken};
use tokio::io::{AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};

use crate::sandbox::{Sandbox, Setup};
use crate::{LocalFiles, PAGERS, lock};
#[cfg(target_os = "linux")]
pub(crate) use family::{Kin, all_processes};
pub use keeper::run_keeper_if_asked;
use wire::{Order, Report, Start};

const MAX_IDLE_KEEPERS: usize = 4;

/// Dropping it ends every command that it started.
pub struct LocalProcesses {
    keeper: PathBuf,
    env: Vec<(OsString, OsString)>,
    sandbox: Sandbox,
    idle: Idle,
    dropped: CancellationToken,
}

impl LocalProcesses {
    /// `keeper` is an executable whose `main` begins with [`run_keeper_if_asked`]. `env` is the
    /// commands' whole environment.
    pub fn new(keeper: PathBuf, env: Vec<(OsString, OsString)>) -> Self {
        let sandbox = Sandbox::new(&keeper, &env);
        Self { keeper, env, sandbox, idle: Idle::default(), dropped: CancellationToken::new() }
    }

    fn variable(&self, name: &str) -> Option<&OsString> {
        self.env.iter().rev().find(|(key, _)| key == name).map(|(_, value)| value)
    }

    fn shell(&self) -> PathBuf {
        let path = self.variable("PATH").cloned().unwrap_or_else(|| "/usr/bin:/bin".into());
        let runs = |file: &PathBuf| {
            file.is_absolute()
                && file
                    .metadata()
                    .is_ok_and(|found| found.is_file() && found.permissions().mode() & 0o111 != 0)
        };
        std::env::split_paths(&path)
            .map(|folder| folder.join("bash"))
            .find(runs)
            .unwrap_or_else(|| "/bin/sh".into())
    }

    fn start_keeper(&self, enclosure: Vec<u8>, shell: &Path) -> io::Result<Link> {
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        let (hatch, their_hatch) = std::os::unix::net::UnixStream::pair()?;
        // With no `pre_exec` this is `posix_spawn`, whose cost does not grow with the agent's memory.
        // Tokio reaps the dropped child.
        let child = tokio::process::Command::new(&self.keeper)
            .arg0(keeper::NAME)
            .env_clear()
            // Without it bash looks the user up, through two connections that the sandbox must judge.
            .env("SHELL", shell)
            .envs(self.env.iter().map(|(key, value)| (key, value)))
            .envs(PAGERS.map(|name| (name, "cat")))
            .stdin(OwnedFd::from(theirs))
            .stdout(OwnedFd::from(their_hatch))
            .stderr(Stdio::null())
            .spawn()
            .map_err(|error| {
                let keeper = self.keeper.display();
                io::Error::other(format!("cannot run {keeper}: {error}; if it has moved, restart Talaria"))
            })?;
        ours.set_nonblocking(true)?;
        let (reports, orders) = UnixStream::from_std(ours)?.into_split();
        Ok(Link {
            reports: BufReader::new(reports),
            orders,
            hatch,
            pid: child.id().unwrap_or_default(),
            enclosure,
        })
    }

    async fn hand_over(&self, start: Start) -> io::Result<Link> {
        let (enclosure, shell) = (start.enclosure.clone(), start.shell.clone());
        let order = &Order::Start(start).encode();
        while let Some(mut link) = self.idle.take(&enclosure) {
            // This fails if the keeper was killed while idle, and then nothing has run.
            if link.orders.write_all(order).await.is_ok() {
                return Ok(link);
            }
        }
        let mut link = self.start_keeper(enclosure, &shell)?;
        link.orders.write_all(order).await?;
        Ok(link)
    }
}

#[async_trait]
impl Processes for LocalProcesses {
    fn watches(&self, bounds: &Bounds) -> bool {
        self.sandbox.watches(bounds)
    }

    fn gap(&self, bounds: &Bounds) -> Option<String> {
        self.sandbox.gap(bounds)
    }

    async fn start(&self, launch: Launch, bounds: &Bounds) -> io::Result<Box<dyn Process>> {
        let Setup { enclosure, variables, mut escort } = self.sandbox.prepare(bounds)?;
        let mut link = self.hand_over(Start { shell: self.shell(), launch, enclosure, variables }).await?;
        match Report::read(&mut link.reports).await {
            Ok(Report::Started { pid }) => {
                escort.as_mut().map_or(Ok(()), |escort| escort.join(link.pid, &link.hatch))?;
                Ok(running::follow(pid, link, escort, self.idle.clone(), self.dropped.child_token()))
            }
            Ok(Report::Failed(cause)) => Err(io::Error::other(cause)),
            Ok(Report::Output(_) | Report::Written | Report::Exited { .. }) | Err(_) => {
                Err(io::Error::other(format!(
                    "{} did not answer as a keeper of commands; if it was replaced, restart Talaria",
                    self.keeper.display()
                )))
            }
        }
    }

    fn resolve(&self, path: &Path) -> io::Result<PathBuf> {
        LocalFiles::new(self.variable("HOME").map(PathBuf::from)).resolve(Path::new("/"), path)
    }

    fn is_folder(&self, path: &Path) -> io::Result<bool> {
        Ok(path.metadata()?.is_dir())
    }
}

impl Drop for LocalProcesses {
    fn drop(&mut self) {
        self.dropped.cancel();
    }
}

/// The agent's end of a keeper's socket.
struct Link {
    reports: BufReader<OwnedReadHalf>,
    orders: OwnedWriteHalf,
    /// The other end of its standard output, through which a confined command passes a descriptor.
    hatch: std::os::unix::net::UnixStream,
    pid: u32,
    enclosure: Vec<u8>,
}

/// Keepers that have no descendants and wait for a command.
#[derive(Clone, Default)]
struct Idle(Arc<Mutex<Vec<Link>>>);

impl Idle {
    fn take(&self, enclosure: &[u8]) -> Option<Link> {
        let mut links = lock(&self.0);
        let index = links.iter().rposition(|link| link.enclosure == enclosure)?;
        Some(links.remove(index))
    }

    fn put(&self, link: Link) {
        let mut links = lock(&self.0);
        if links.len() == MAX_IDLE_KEEPERS {
            links.remove(0);
        }
        links.push(link);
    }
}
