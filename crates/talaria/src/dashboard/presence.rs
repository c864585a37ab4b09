//! Tells which dashboards serve a home. Each holds a lock, which the kernel lets go of when its process dies.
//!
//! The process id is the kernel's word on who holds the lock, so a file that was left behind names nobody.

use std::fs::File;
use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::{Context, Result};
use rustix::fs::{FlockOperation, fcntl_lock};
use rustix::process::{Flock, FlockType, Pid, fcntl_getlk};

use crate::home::{DEFAULT_PROFILE, Root};

/// Held by the dashboard while it runs.
pub struct Presence {
    path: PathBuf,
    _file: File,
}

#[derive(PartialEq)]
pub struct Running {
    pub pid: Pid,
    pub address: SocketAddr,
}

pub fn announce(root: &Root, address: SocketAddr) -> Result<Presence> {
    let folder = folder(root)?;
    // With the id, since one that is ending may still hold its lock when the next has the port.
    let path = folder.join(format!("{address}@{}", std::process::id()));
    let lock = || -> std::io::Result<File> {
        std::fs::create_dir_all(&folder)?;
        let file = File::create(&path)?;
        fcntl_lock(&file, FlockOperation::NonBlockingLockExclusive)?;
        Ok(file)
    };
    let file = lock().with_context(|| format!("cannot lock {}", path.display()))?;
    Ok(Presence { path, _file: file })
}

/// Not for a process that has announced itself: closing the file would let go of its own lock.
pub fn running(root: &Root) -> Result<Vec<Running>> {
    let files = std::fs::read_dir(folder(root)?).into_iter().flatten().flatten();
    let holders = files.filter_map(|file| {
        let address = file.file_name().to_str()?.split_once('@')?.0.parse().ok()?;
        let lock = fcntl_getlk(File::open(file.path()).ok()?, &Flock::from(FlockType::WriteLock)).ok()??;
        // A holder in another container or on another machine has no id here.
        Some(Running { pid: lock.pid?, address })
    });
    Ok(holders.collect())
}

fn folder(root: &Root) -> Result<PathBuf> {
    Ok(root.place(DEFAULT_PROFILE)?.path.join("locks/dashboards"))
}

impl Drop for Presence {
    fn drop(&mut self) {
        drop(std::fs::remove_file(&self.path));
    }
}
