//! Copies of what calls change, for undo.
//!
//! `record` compares a `scan` before a call with one after it, `plan` compares that with the disk as
//! it is now, and `restore` acts. One process works on the store at a time, in one transaction.

mod disk;
mod listing;
mod node;
mod omit;
mod plan;
mod prune;
mod pulse;
mod record;
mod restore;
mod scan;
mod tables;
mod watch;

use std::fs::{DirBuilder, File};
use std::io;
use std::num::{NonZeroU32, NonZeroU64};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use async_trait::async_trait;
use rusqlite::{Connection, ErrorCode};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use talaria_protocol::{Footprint, JournalError, Recording, Reversal, Seq, Snapshots};
use tokio::task::JoinSet;

pub(crate) use listing::changes_between;
use pulse::Pulse;
use record::Memory;
use tables::Tables;

const MB: u64 = 1_000_000;
/// A file is held in memory whole, and SQLite takes no more than twice this.
const MAX_FILE_BYTES: u64 = 500 * MB;

/// The `checkpoints` section of the config.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct CheckpointSettings {
    /// Whether files are copied before they change, so that undo can bring them back.
    pub enabled: bool,
    /// For how many turns of a session the changes are kept. Turns that only read do not count.
    pub max_snapshots: NonZeroU32,
    /// The size of all snapshots together, in MB. One workspace may take half of it.
    pub max_total_size_mb: NonZeroU64,
    /// The largest file that is copied, in MB. More than 500 counts as 500.
    pub max_file_size_mb: NonZeroU64,
    /// The most files and folders in a workspace whose commands can be undone.
    pub max_files: NonZeroU64,
    /// What is left out of a workspace's snapshots, as lines of a `.gitignore`.
    pub exclude: Vec<String>,
    /// Whether snapshots are dropped after `retention_days`.
    pub auto_prune: bool,
    /// Days for which a snapshot is kept.
    pub retention_days: NonZeroU32,
}

impl Default for CheckpointSettings {
    fn default() -> Self {
        Self {
            enabled: true,
            max_snapshots: const { NonZeroU32::new(20).unwrap() },
            max_total_size_mb: const { NonZeroU64::new(500).unwrap() },
            max_file_size_mb: const { NonZeroU64::new(10).unwrap() },
            max_files: const { NonZeroU64::new(50_000).unwrap() },
            exclude: Vec::new(),
            auto_prune: true,
            retention_days: const { NonZeroU32::new(7).unwrap() },
        }
    }
}

impl CheckpointSettings {
    fn total_bytes(&self) -> u64 {
        self.max_total_size_mb.get().saturating_mul(MB)
    }

    fn folder_bytes(&self) -> u64 {
        self.total_bytes() / 2
    }

    fn file_bytes(&self) -> u64 {
        self.max_file_size_mb.get().saturating_mul(MB).min(MAX_FILE_BYTES)
    }
}

/// Which of the paths that tools work on are this machine's, beside those in the home.
#[derive(Debug, Clone, Copy, Default)]
pub enum Reach {
    #[default]
    Everything,
    /// As in a container.
    Workspace,
    Nothing,
}

/// `snapshots/` in a home. Nothing is opened or created until it is needed.
#[derive(Clone)]
pub struct SnapshotStore(Arc<Shared>);

struct Shared {
    home: PathBuf,
    folder: PathBuf,
    settings: CheckpointSettings,
    reach: Reach,
    state: Mutex<Option<(Connection, Memory)>>,
}

/// The store, while this process has it to itself.
struct Work<'a> {
    store: &'a Shared,
    tables: Tables<'a>,
    memory: &'a mut Memory,
}

/// Whether a commit has to survive a power cut.
#[derive(Clone, Copy, PartialEq)]
enum Flush {
    Now,
    Later,
}

#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Tables(#[from] rusqlite::Error),
    #[error("they were written by a newer Talaria")]
    Newer,
    #[error("there is too much to copy")]
    TooMuch,
    #[error("interrupted")]
    Stopped,
}

impl SnapshotStore {
    pub fn new(home: &Path, settings: CheckpointSettings, reach: Reach) -> Self {
        let home = home.canonicalize().unwrap_or_else(|_| home.to_owned());
        Self(Arc::new(Shared {
            folder: home.join("snapshots"),
            home,
            settings,
            reach,
            state: Mutex::default(),
        }))
    }

    /// Removes a session's snapshots for good, overwriting what no other session needs.
    pub fn forget(&self, session: &str) -> Result<(), JournalError> {
        if !self.0.folder.exists() {
            return Ok(());
        }
        self.0.with(Flush::Now, |work| {
            work.forget(session)?;
            Ok(work.tables.0.execute_batch("COMMIT; PRAGMA wal_checkpoint(TRUNCATE); BEGIN")?)
        })
    }

    /// Drops what is older or more than the settings allow, and says of how many turns that was.
    pub fn prune(&self) -> Result<i64, JournalError> {
        if !self.0.folder.exists() {
            return Ok(0);
        }
        self.0.with(Flush::Now, |work| {
            let dropped = work.prune()?;
            work.tables.0.execute_batch("COMMIT; PRAGMA wal_checkpoint(TRUNCATE); BEGIN")?;
            Ok(dropped)
        })
    }

    async fn with<T: Send + 'static>(
        &self,
        flush: Flush,
        job: impl FnOnce(&mut Work<'_>) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T, JournalError> {
        let store = Arc::clone(&self.0);
        let done = tokio::task::spawn_blocking(move || store.with(flush, job)).await;
        done.unwrap_or_else(|error| Err(self.0.explain(&Fault::Io(error.into()))))
    }
}

impl Shared {
    fn pulses(&self) -> PathBuf {
        self.folder.join("calls")
    }

    fn with<T>(
        &self,
        flush: Flush,
        job: impl FnOnce(&mut Work<'_>) -> Result<T, Fault>,
    ) -> Result<T, JournalError> {
        let attempt = || {
            let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
            if !self.pulses().is_dir() {
                DirBuilder::new().recursive(true).mode(0o700).create(self.pulses())?;
                *state = None;
            }
            let lock = File::options().append(true).create(true).open(self.folder.join("lock"))?;
            lock.lock()?;
            let (connection, memory) = match &mut *state {
                Some(open) => open,
                closed => closed.insert((tables::open(&self.folder)?, Memory::default())),
            };
            connection.busy_timeout(std::time::Duration::from_secs(60))?;
            connection.pragma_update(
                None,
                "synchronous",
                if flush == Flush::Now { "FULL" } else { "NORMAL" },
            )?;
            let transaction = connection.transaction()?;
            let outcome = job(&mut Work { store: self, tables: Tables(&transaction), memory })?;
            transaction.commit()?;
            Ok(outcome)
        };
        attempt().map_err(|fault| self.explain(&fault))
    }

    fn explain(&self, fault: &Fault) -> JournalError {
        let cure = match fault {
            Fault::Newer => "upgrade, or delete that folder",
            Fault::Tables(error) if error.sqlite_error_code() == Some(ErrorCode::DiskFull) => {
                "free some disk space"
            }
            _ => "check the disk, or delete that folder to start afresh",
        };
        JournalError(format!("cannot use the snapshots in {}: {fault}; {cure}", self.folder.display()))
    }
}

#[async_trait]
impl Snapshots for SnapshotStore {
    async fn before(&self, call: Footprint) -> Result<Box<dyn Recording>, JournalError> {
        let mut running =
            Running { store: self.clone(), pulse: None, beating: JoinSet::new(), warnings: Vec::new() };
        if self.0.settings.enabled {
            let (pulse, warnings) = self
                .with(Flush::Now, move |work| {
                    let pulse = Arc::new(Pulse::start(&work.store.pulses())?);
                    let warnings = work.begin(&pulse.name, &call).inspect_err(|_| pulse.end())?;
                    Ok((pulse, warnings))
                })
                .await?;
            (running.pulse, running.warnings) = (Some(Arc::clone(&pulse)), warnings);
            running.beating.spawn(async move { pulse.beat().await });
        }
        Ok(Box::new(running))
    }

    async fn preview(&self, session: &str, steps: &[Seq]) -> Result<Reversal, JournalError> {
        if steps.is_empty() || !self.0.folder.exists() {
            return Ok(Reversal { unknown: steps.to_vec(), ..Reversal::default() });
        }
        let (session, steps) = (session.to_owned(), steps.to_vec());
        self.with(Flush::Later, move |work| Ok(work.plan(&session, &steps)?.into_reversal())).await
    }

    async fn revert(&self, session: &str, steps: &[Seq], by: Seq) -> Result<Reversal, JournalError> {
        if steps.is_empty() || !self.0.folder.exists() {
            return self.preview(session, steps).await;
        }
        let (session, steps) = (session.to_owned(), steps.to_vec());
        self.with(Flush::Now, move |work| {
            let mut plan = work.plan(&session, &steps)?;
            let tables = &work.tables;
            let step = tables.step(&session, by)?.map_or_else(|| tables.add_step(&session, by, true), Ok)?;
            for (path, edit) in &plan.edits {
                tables.add_change(step, path, edit.now.as_ref(), edit.wanted.as_ref())?;
            }
            // The way forward again is on the disk before any file is touched.
            tables.0.execute_batch("COMMIT; BEGIN")?;
            restore::apply(&mut plan, tables);
            Ok(plan.into_reversal())
        })
        .await
    }
}

struct Running {
    store: SnapshotStore,
    /// `None` while snapshots are switched off.
    pulse: Option<Arc<Pulse>>,
    /// Stops when it is dropped.
    beating: JoinSet<()>,
    warnings: Vec<String>,
}

#[async_trait]
impl Recording for Running {
    fn warnings(&self) -> &[String] {
        &self.warnings
    }

    async fn finish(self: Box<Self>) -> Result<(), JournalError> {
        let Some(pulse) = &self.pulse else { return Ok(()) };
        let name = pulse.name.clone();
        self.store.with(Flush::Later, move |work| work.end(&name)).await?;
        pulse.end();
        Ok(())
    }
}
