//! Tells whether a call still runs and, if its process died, when.
//!
//! Each call holds the lock on a file and keeps touching it. What changed after the last touch is not its work.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::node;

const INTERVAL: Duration = Duration::from_millis(100);
/// Covers the time to the next touch, and what the keeper takes to end the commands of a dead agent.
const SLACK_NANOS: i64 = 400_000_000;

pub struct Pulse {
    pub name: String,
    path: PathBuf,
    file: File,
}

impl Pulse {
    pub fn start(folder: &Path) -> io::Result<Self> {
        let name = format!("{:016x}", fastrand::u64(..));
        let path = folder.join(&name);
        let file = File::create_new(&path)?;
        file.lock()?;
        Ok(Self { name, path, file })
    }

    pub async fn beat(&self) {
        loop {
            tokio::time::sleep(INTERVAL).await;
            // A missed touch only makes an undo after a crash leave more files as they are.
            drop(self.file.set_modified(SystemTime::now()));
        }
    }

    pub fn end(&self) {
        drop(std::fs::remove_file(&self.path));
    }
}

/// The last moment at which the call can have changed anything, or `None` if it still runs.
pub fn died_at(folder: &Path, name: &str, began: i64) -> Option<i64> {
    let last = match File::open(folder.join(name)) {
        Ok(file) => {
            file.try_lock().ok()?;
            file.metadata().and_then(|about| about.modified()).map_or(began, node::nanos)
        }
        Err(_) => began,
    };
    Some(last.max(began).saturating_add(SLACK_NANOS))
}
