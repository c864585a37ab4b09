//! The home's three logs, each rotated by size and safe for several processes at once.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result};
use talaria_core::RuleBook;
use talaria_protocol::Step;
use tracing::Level;
use tracing_subscriber::fmt::writer::MakeWriterExt;

use crate::config::{LogLevel, Logging};
use crate::home::Home;

pub const AGENT: &str = "agent.log";
pub const ERRORS: &str = "errors.log";
pub const EVENTS: &str = "events.jsonl";

/// Sends `tracing` to `agent.log` and `errors.log`, and returns what keeps `events.jsonl`.
pub fn start(
    home: &Home,
    settings: &Logging,
    rule_book: Arc<dyn RuleBook>,
) -> Result<impl Fn(&Step) + Send + Sync + use<>> {
    let open = |name: &str| {
        let path = home.logs().join(name);
        std::fs::create_dir_all(home.logs())
            .and_then(|()| Log::open(path.clone(), settings, Arc::clone(&rule_book)))
            .with_context(|| format!("cannot write {}", path.display()))
    };
    let level = match settings.level {
        LogLevel::Debug => Level::DEBUG,
        LogLevel::Info => Level::INFO,
        LogLevel::Warning => Level::WARN,
        LogLevel::Error => Level::ERROR,
    };
    let both = Mutex::new(open(AGENT)?)
        .with_max_level(level)
        .and(Mutex::new(open(ERRORS)?).with_max_level(Level::WARN));
    let subscriber = tracing_subscriber::fmt()
        .with_max_level(level.max(Level::WARN))
        .with_writer(both)
        .log_internal_errors(false);
    tracing::subscriber::set_global_default(subscriber.finish())?;

    let events = Mutex::new(open(EVENTS)?);
    Ok(move |step: &Step| {
        let Step { session_id: session, phase, status, duration_ms, input_summary, output_summary, .. } =
            step;
        let tool = step.tool.as_deref();
        tracing::info!(target: "talaria", %session, tool, %status, duration_ms, "{phase:?}");
        tracing::debug!(target: "talaria", %session, input_summary, output_summary, "{phase:?}");
        let line = serde_json::to_string(step).unwrap_or_default() + "\n";
        if let Err(error) = events.lock().unwrap_or_else(PoisonError::into_inner).write_all(line.as_bytes()) {
            tracing::warn!("cannot write {EVENTS}: {error}");
        }
    })
}

/// Each `write` is one whole line, which is masked.
struct Log {
    path: PathBuf,
    file: File,
    settings: Logging,
    rule_book: Arc<dyn RuleBook>,
}

impl Log {
    fn open(path: PathBuf, settings: &Logging, rule_book: Arc<dyn RuleBook>) -> io::Result<Self> {
        let file = OpenOptions::new().append(true).create(true).mode(0o600).open(&path)?;
        Ok(Self { path, file, settings: settings.clone(), rule_book })
    }

    /// A file that is full is either still to be rotated, or was by another process.
    fn rotate(&mut self) -> io::Result<()> {
        self.file.lock()?;
        let inode = self.file.metadata()?.ino();
        if self.path.metadata().is_ok_and(|named| named.ino() == inode) {
            let numbered = |number: u8| self.path.with_added_extension(number.to_string());
            for number in (1..self.settings.backup_count).rev().filter(|number| numbered(*number).exists()) {
                std::fs::rename(numbered(number), numbered(number + 1))?;
            }
            match self.settings.backup_count {
                0 => std::fs::remove_file(&self.path)?,
                _ => std::fs::rename(&self.path, numbered(1))?,
            }
        }
        *self = Self::open(self.path.clone(), &self.settings, Arc::clone(&self.rule_book))?;
        Ok(())
    }
}

impl Write for Log {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        if self.file.metadata()?.len() >= self.settings.max_size_mb.get().saturating_mul(1_000_000) {
            self.rotate().inspect_err(|_| drop(self.file.unlock()))?;
        }
        let masked = self.rule_book.mask().hide(&String::from_utf8_lossy(line)).into_owned();
        self.file.write_all(masked.as_bytes()).map(|()| line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
