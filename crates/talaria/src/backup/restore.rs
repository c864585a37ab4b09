//! Puts a backup in place. A daemon steps aside meanwhile, and any other process that has the journal prevents it.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use talaria_store::{BACKUPS, Closed, DATABASE, check_database};

use super::swap::Swap;
use super::{Archive, Manifest, fresh_path, make_folder, place_in_archive};
use crate::daemon;
use crate::home::{DEFAULT_PROFILE, Home, Root};

/// Locked during a restore. While files are being moved, it names the archive.
const LOCK: &str = "restore.lock";
const UNPACKED: &str = ".unpacked";
/// Longer than a graceful stop takes.
const STOP: Duration = Duration::from_secs(60);
/// For a command that is about to end.
const LETTING_GO: Duration = Duration::from_secs(3);
const BETWEEN_LOOKS: Duration = Duration::from_millis(50);

pub struct Restored {
    /// Holds what was replaced, if anything was.
    pub aside: Option<PathBuf>,
    pub unlinked: Vec<PathBuf>,
    pub restarts_daemon: bool,
}

/// `homes` are among the manifest's profiles.
pub fn restore(root: &Root, archive: &mut Archive, manifest: &Manifest, homes: &[Home]) -> Result<Restored> {
    let folder = super::folder(root)?;
    let unwritable =
        || format!("cannot write in {}; free some disk space, or make it writable", folder.display());
    let lock = File::options().append(true).create(true).open(folder.join(LOCK)).with_context(unwritable)?;
    lock.lock().with_context(unwritable)?;
    let unpacked = Scratch::new(folder.join(UNPACKED)).with_context(unwritable)?;
    let untouched = "nothing was restored";
    for home in homes {
        let into = unpacked.0.join(&home.profile);
        make_folder(&into).with_context(unwritable)?;
        archive
            .unpack(&place_in_archive(&home.profile), Some(Path::new("profiles")), &into)
            .context(untouched)?;
        if into.join(DATABASE).exists() {
            check_database(&into.join(DATABASE)).map_err(|error| {
                let name = format!("the {DATABASE} of the profile {} in the archive", home.profile);
                anyhow::anyhow!(
                    "{untouched}: {}",
                    error.0.replace(&into.join(DATABASE).display().to_string(), &name)
                )
            })?;
        }
    }

    let restarts_daemon = pause_daemons(homes).context(untouched)?;
    let _closed = homes.iter().map(close).collect::<Result<Vec<_>>>().context(untouched)?;
    let was_whole = lock.metadata()?.len() == 0;
    if was_whole {
        let name = std::path::absolute(&archive.path)?;
        (&lock)
            .write_all(name.as_os_str().as_encoded_bytes())
            .and_then(|()| lock.sync_all())
            .with_context(unwritable)?;
    }
    let (aside, mut swap) = (fresh_path(&folder, "before-restore", ""), Swap::default());
    let exchanged = homes.iter().try_for_each(|home| {
        let (new, old) = (unpacked.0.join(&home.profile), aside.join(place_in_archive(&home.profile)));
        swap.exchange(manifest.extent, &home.path, &new, &old)
    });
    if let Err(error) = exchanged {
        if let Err(second) = swap.take_back() {
            bail!(
                "{error:#}, and not all could be put back ({second}); the rest is in {}. Mend that, and restore again",
                aside.display()
            );
        }
        if was_whole {
            lock.set_len(0)?;
        }
        return Err(error.context(untouched));
    }
    lock.set_len(0).and_then(|()| lock.sync_all())?;
    Ok(Restored { aside: aside.exists().then_some(aside), unlinked: swap.unlinked, restarts_daemon })
}

fn lock_path(root: &Root) -> Result<PathBuf> {
    Ok(root.place(DEFAULT_PROFILE)?.path.join(BACKUPS).join(LOCK))
}

pub fn is_restoring(root: &Root) -> bool {
    let lock = lock_path(root).ok().and_then(|path| File::open(path).ok());
    lock.is_some_and(|lock| matches!(lock.try_lock_shared(), Err(std::fs::TryLockError::WouldBlock)))
}

/// For a daemon that starts: returns once no restore is under way, and fails if one was cut short.
pub fn wait_for_restore(root: &Root) -> Result<()> {
    let path = lock_path(root)?;
    let Ok(lock) = File::open(&path) else { return Ok(()) };
    lock.lock_shared().with_context(|| format!("cannot lock {}", path.display()))?;
    let archive = std::fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(
        archive.is_empty(),
        "the restore of {} was cut short; run `talaria restore` on it again, or delete {} to use the home as it is",
        String::from_utf8_lossy(&archive),
        path.display()
    );
    Ok(())
}

/// Whether any ran. Each starts again by itself, and then waits in [`wait_for_restore`].
fn pause_daemons(homes: &[Home]) -> Result<bool> {
    let (asked, deadline) = (daemon::restart(homes), Instant::now() + STOP);
    while let Some(pid) = homes.iter().find_map(daemon::running) {
        ensure!(
            Instant::now() < deadline,
            "the gateway, process {}, did not step aside; stop it with `talaria gateway stop`",
            pid.as_raw_nonzero()
        );
        std::thread::sleep(BETWEEN_LOOKS);
    }
    Ok(asked)
}

fn close(home: &Home) -> Result<Closed> {
    home.create()?;
    let closed =
        Closed::hold(&home.path).with_context(|| format!("cannot write in {}", home.path.display()))?;
    let deadline = Instant::now() + LETTING_GO;
    while let Some(pid) = closed.user() {
        ensure!(
            Instant::now() < deadline,
            "{} is open in process {}, such as a chat or the dashboard; close that first",
            home.path.join(DATABASE).display(),
            pid.as_raw_nonzero()
        );
        std::thread::sleep(BETWEEN_LOOKS);
    }
    Ok(closed)
}

/// A folder that is removed when dropped. Its name is fixed, so that what a killed process left is removed too.
struct Scratch(PathBuf);

impl Scratch {
    fn new(path: PathBuf) -> io::Result<Self> {
        if path.exists() {
            std::fs::remove_dir_all(&path)?;
        }
        make_folder(&path).map(|()| Self(path))
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        drop(std::fs::remove_dir_all(&self.0));
    }
}
