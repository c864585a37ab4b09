//! The home's logs, each rotated by size and safe for several processes at once.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use anyhow::{Context, Result};
use talaria_core::RuleBook;
use talaria_protocol::Step;
use tracing::Level;
use tracing_subscriber::fmt::writer::{MakeWriter, MakeWriterExt};

use crate::config::{LogLevel, Logging};
use crate::home::Home;

pub const ACCESS: &str = "access.log";
pub const AGENT: &str = "agent.log";
pub const ERRORS: &str = "errors.log";
pub const EVENTS: &str = "events.jsonl";
pub const GATEWAY: &str = "gateway.log";

/// Masks the secrets in a line.
pub type Hide = Arc<dyn Fn(&str) -> String + Send + Sync>;

/// Sends `tracing` to the logs unless it goes there already, and returns what keeps `events.jsonl`.
pub fn start(
    home: &Home,
    settings: &Logging,
    rule_book: Arc<dyn RuleBook>,
) -> Result<impl Fn(&Step) + Send + Sync + use<>> {
    let hide: Hide = Arc::new(move |line| rule_book.mask().hide(line).into_owned());
    if !tracing::dispatcher::has_been_set() {
        trace(home, settings, &hide, io::sink)?;
    }
    let events = open(home, EVENTS, settings, &hide)?;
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

/// The daemon has a log of its own too, without the steps of turns.
pub fn start_for_daemon(home: &Home, settings: &Logging, hide: &Hide, verbosity: u8) -> Result<()> {
    let own = open(home, GATEWAY, settings, hide)?.with_filter(|about| about.target() != "talaria");
    let shown = Mutex::new(Shown(Arc::clone(hide))).with_filter(move |_| verbosity > 0);
    let level = match verbosity {
        0 => settings.level,
        1 if settings.level >= LogLevel::Info => LogLevel::Info,
        _ => LogLevel::Debug,
    };
    trace(home, &Logging { level, ..settings.clone() }, hide, own.and(shown))
}

/// What keeps the API's log, which is opened at its first line.
pub fn access(home: &Home, settings: &Logging, hide: &Hide) -> impl Fn(&str) + Send + Sync + use<> {
    let (home, settings, hide, log) = (home.clone(), settings.clone(), hide.clone(), OnceLock::new());
    move |line| {
        let opened =
            || open(&home, ACCESS, &settings, &hide).inspect_err(|error| tracing::warn!("{error:#}"));
        if let Ok(log) = log.get_or_init(opened)
            && let Err(error) = log.lock().unwrap_or_else(PoisonError::into_inner).write_all(line.as_bytes())
        {
            tracing::warn!("cannot write {ACCESS}: {error}");
        }
    }
}

fn trace(
    home: &Home,
    settings: &Logging,
    hide: &Hide,
    also: impl for<'a> MakeWriter<'a> + Send + Sync + 'static,
) -> Result<()> {
    let level = match settings.level {
        LogLevel::Debug => Level::DEBUG,
        LogLevel::Info => Level::INFO,
        LogLevel::Warning => Level::WARN,
        LogLevel::Error => Level::ERROR,
    };
    let errors = open(home, ERRORS, settings, hide)?.with_max_level(Level::WARN);
    let all = open(home, AGENT, settings, hide)?.and(also).with_max_level(level).and(errors);
    let subscriber = tracing_subscriber::fmt()
        .with_max_level(level.max(Level::WARN))
        .with_writer(all)
        // Temporal's SDK switches the library's colours on.
        .with_ansi(false)
        .log_internal_errors(false);
    Ok(tracing::subscriber::set_global_default(subscriber.finish())?)
}

fn open(home: &Home, name: &str, settings: &Logging, hide: &Hide) -> Result<Mutex<Log>> {
    let path = home.logs().join(name);
    std::fs::create_dir_all(home.logs())
        .and_then(|()| Log::open(path.clone(), settings, Arc::clone(hide)).map(Mutex::new))
        .with_context(|| format!("cannot write {}", path.display()))
}

/// The log on stderr.
struct Shown(Hide);

impl Write for Shown {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        crate::cli::output::note((self.0)(&String::from_utf8_lossy(line)).trim_end());
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Each `write` is one whole line, which is masked.
struct Log {
    path: PathBuf,
    file: File,
    settings: Logging,
    hide: Hide,
}

impl Log {
    fn open(path: PathBuf, settings: &Logging, hide: Hide) -> io::Result<Self> {
        let file = OpenOptions::new().append(true).create(true).mode(0o600).open(&path)?;
        Ok(Self { path, file, settings: settings.clone(), hide })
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
        *self = Self::open(self.path.clone(), &self.settings, Arc::clone(&self.hide))?;
        Ok(())
    }
}

impl Write for Log {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        if self.file.metadata()?.len() >= self.settings.max_size_mb.get().saturating_mul(1_000_000) {
            self.rotate().inspect_err(|_| drop(self.file.unlock()))?;
        }
        let masked = (self.hide)(&String::from_utf8_lossy(line));
        self.file.write_all(masked.as_bytes()).map(|()| line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
