//! Notices that `config.yaml` or `.env` has changed, however it was saved.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::Duration;

use crate::home::Home;

const POLL: Duration = Duration::from_secs(2);
/// An editor may empty a file before it writes it.
const SETTLE: Duration = Duration::from_millis(200);

pub type Stamps = [Option<(u64, u64, i64, i64)>; 2];

pub struct Watch {
    paths: [PathBuf; 2],
    known: Stamps,
}

impl Watch {
    /// Its first look counts as a change, since the files may have changed since they were loaded.
    pub fn new(home: &Home) -> Self {
        Self { paths: [home.config(), home.env()], known: [None; 2] }
    }

    pub async fn changed(&mut self) {
        loop {
            let seen = self.look();
            tokio::time::sleep(if seen == self.known { POLL } else { SETTLE }).await;
            if seen != self.known && seen == self.look() {
                self.known = seen;
                return;
            }
        }
    }

    pub fn look(&self) -> Stamps {
        let stamp = |about: std::fs::Metadata| (about.ino(), about.len(), about.ctime(), about.ctime_nsec());
        self.paths.each_ref().map(|path| path.metadata().ok().map(stamp))
    }
}
