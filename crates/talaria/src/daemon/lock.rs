//! Gives a home one daemon at a time. The kernel lets go of the lock when its process dies.

use std::collections::HashSet;
use std::fs::{File, OpenOptions, TryLockError};
use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rustix::process::{Pid, Signal, kill_process};
use tokio::time::Instant;

use crate::home::Home;

/// Someone who only looks holds the lock for an instant.
const GLANCE: Duration = Duration::from_millis(500);
/// Longer than a graceful stop takes.
const HANDOVER: Duration = Duration::from_secs(60);

/// The process id of the daemon that serves this home, if one does.
pub fn running(home: &Home) -> Option<Pid> {
    let is_held = matches!(File::open(path(home)).ok()?.try_lock_shared(), Err(TryLockError::WouldBlock));
    Pid::from_raw(
        std::fs::read_to_string(path(home)).ok().filter(|_| is_held)?.parse().ok().filter(|pid| *pid > 0)?,
    )
}

/// Asks the daemons of these homes to stop gracefully and start again. Says whether there were any.
pub fn restart(homes: &[Home]) -> bool {
    // One daemon may serve several, and must be asked once.
    let daemons: HashSet<Pid> = homes.iter().filter_map(running).collect();
    daemons.into_iter().filter(|pid| kill_process(*pid, Signal::USR1).is_ok()).count() > 0
}

/// With `replace`, a daemon that holds it is asked to stop. Dropping the file lets go.
pub async fn take(home: &Home, replace: bool) -> Result<File> {
    home.create()?;
    let path = path(home);
    let unusable = || format!("cannot lock {}", path.display());
    let mut file = OpenOptions::new().append(true).create(true).open(&path).with_context(unusable)?;
    let (deadline, mut asked) = (Instant::now() + if replace { HANDOVER } else { GLANCE }, None);
    loop {
        match file.try_lock() {
            Ok(()) => break,
            Err(TryLockError::Error(error)) => return Err(error).with_context(unusable),
            Err(TryLockError::WouldBlock) => {}
        }
        let holder = running(home);
        if let Some(pid) = holder.filter(|_| replace && holder != asked) {
            // It may have ended by itself just now.
            let _ = kill_process(pid, Signal::TERM);
            asked = holder;
        }
        if Instant::now() >= deadline {
            let pid = holder.map_or(0, |pid| pid.as_raw_nonzero().get());
            let cure =
                if replace { "it did not stop when asked, so kill it" } else { "add --replace to take over" };
            bail!("a gateway already serves {} as process {pid}; {cure}", home.path.display());
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    file.set_len(0)
        .and_then(|()| file.write_all(std::process::id().to_string().as_bytes()))
        .with_context(unusable)?;
    Ok(file)
}

fn path(home: &Home) -> PathBuf {
    home.path.join("gateway.lock")
}
