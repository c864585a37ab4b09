//! All the processes that descend from a keeper.
//!
//! On Linux the keeper is a child subreaper: orphans become its children, so `setsid`, `nohup` and
//! double forks all stay in view. Elsewhere the family is the shell's process group.

use std::cell::Cell;
use std::io;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, WaitOptions};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Mutex;

/// Between SIGTERM and SIGKILL: enough to remove a lock file.
const GRACE: Duration = Duration::from_millis(300);
/// A process of another user, or one stuck in the kernel, may never die.
const GIVE_UP: Duration = Duration::from_secs(10);
const RECHECK: Duration = Duration::from_millis(10);

pub struct Family {
    shell: Cell<Option<Pid>>,
    status: Cell<Option<i32>>,
    deaths: Mutex<tokio::signal::unix::Signal>,
}

impl Family {
    /// Makes this process the head of a family.
    pub fn found() -> io::Result<Self> {
        #[cfg(target_os = "linux")]
        rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
        Ok(Self {
            shell: Cell::new(None),
            status: Cell::new(None),
            deaths: Mutex::new(signal(SignalKind::child())?),
        })
    }

    pub fn adopt(&self, shell: u32) {
        self.shell.set(i32::try_from(shell).ok().and_then(Pid::from_raw));
        self.status.set(None);
    }

    /// The shell's exit code, once it has one.
    pub fn shell_status(&self) -> Option<i32> {
        self.reap();
        self.status.get()
    }

    pub fn is_empty(&self) -> bool {
        let group_lives = |shell| rustix::process::test_kill_process_group(shell).is_ok();
        let empty = !self.reap() && (cfg!(target_os = "linux") || !self.shell.get().is_some_and(group_lives));
        if empty {
            // The number is free for strangers now.
            self.shell.set(None);
        }
        empty
    }

    /// Waits until a member may have died.
    pub async fn changed(&self) {
        let mut deaths = self.deaths.lock().await;
        if cfg!(target_os = "linux") {
            deaths.recv().await;
        } else {
            // Orphans are not our children here, so no signal tells of their end.
            let _ = tokio::time::timeout(Duration::from_secs(1), deaths.recv()).await;
        }
    }

    /// Ends every member. It goes round until none is left, since one may fork while it looks.
    pub async fn end(&self) {
        if self.is_empty() {
            return;
        }
        let began = Instant::now();
        self.signal(Signal::TERM);
        while !self.is_empty() && began.elapsed() < GIVE_UP {
            if began.elapsed() >= GRACE {
                self.signal(Signal::KILL);
            }
            tokio::time::sleep(RECHECK).await;
        }
    }

    /// Collects dead children, and says whether any live ones remain.
    fn reap(&self) -> bool {
        loop {
            match rustix::process::wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) if Some(pid) == self.shell.get() && self.status.get().is_none() => {
                    self.status
                        .set(status.exit_status().or(status.terminating_signal().map(|number| 128 + number)));
                }
                Ok(Some(_)) => {}
                Ok(None) => return true,
                Err(_) => return false,
            }
        }
    }

    fn signal(&self, signal: Signal) {
        let members = if cfg!(target_os = "linux") { descendants() } else { Vec::new() };
        // Failures mean that the process has just died, or is not ours to kill.
        if members.is_empty()
            && let Some(group) = self.shell.get()
        {
            let _ = rustix::process::kill_process_group(group, signal);
        }
        for member in members {
            let _ = rustix::process::kill_process(member, signal);
        }
    }
}

/// This process's descendants as `/proc` shows them, parents first.
fn descendants() -> Vec<Pid> {
    let mut children = std::collections::HashMap::<i32, Vec<i32>>::new();
    for (pid, kin) in all_processes() {
        children.entry(kin.parent).or_default().push(pid);
    }
    let mut found = children.remove(&rustix::process::getpid().as_raw_pid()).unwrap_or_default();
    let mut next = 0;
    while let Some(pid) = found.get(next) {
        found.extend(children.remove(pid).unwrap_or_default());
        next += 1;
    }
    found.into_iter().filter_map(Pid::from_raw).collect()
}

pub fn all_processes() -> impl Iterator<Item = (i32, Kin)> {
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    pids.filter_map(|pid| Some((pid, Kin::of(pid)?)))
}

pub struct Kin {
    pub parent: i32,
    pub group: i32,
}

impl Kin {
    pub fn of(pid: i32) -> Option<Self> {
        let stat = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
        // The form is `pid (name) state parent group …`, and the name may hold anything.
        let stat = String::from_utf8_lossy(&stat);
        let mut numbers = stat.rsplit_once(')')?.1.split_whitespace().skip(1).map(str::parse);
        Some(Self { parent: numbers.next()?.ok()?, group: numbers.next()?.ok()? })
    }
}
