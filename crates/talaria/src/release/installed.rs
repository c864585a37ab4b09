//! The program's own file, and the one before it.
//!
//! Invariant: the path always holds a whole program that has been seen to start.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use talaria_protocol::text;
use tempfile::TempPath;

use super::fetch::{Release, Source};

const PREVIOUS: &str = "previous";
const DRAFT: &str = ".talaria-update-";
const PATIENCE: Duration = Duration::from_secs(60);

pub struct Installed {
    pub program: PathBuf,
}

impl Installed {
    /// The previous program may be the one that runs, to take back an update that does not work.
    pub fn find() -> Result<Self> {
        let running = std::env::current_exe().and_then(|path| path.canonicalize());
        let mut program = running.context("cannot find Talaria's own program")?;
        if program.extension().is_some_and(|ending| ending == PREVIOUS) {
            program.set_extension("");
        }
        Ok(Self { program })
    }

    pub fn previous(&self) -> PathBuf {
        self.program.with_added_extension(PREVIOUS)
    }

    /// The folder of its man pages, if they were unpacked with it.
    pub fn manual(&self) -> Option<PathBuf> {
        Some(self.folder().parent()?.join("share/man/man1"))
            .filter(|folder| folder.join("talaria.1").exists())
    }

    /// One update at a time, for as long as the file is kept. Clears up after one that was killed.
    pub fn lock(&self) -> Result<File> {
        let folder = File::open(self.folder()).with_context(|| self.unwritable())?;
        ensure!(folder.try_lock().is_ok(), "another update is under way; wait for it");
        for entry in self.folder().read_dir()?.flatten() {
            if entry.file_name().to_string_lossy().starts_with(DRAFT) {
                drop(fs::remove_file(entry.path()));
            }
        }
        Ok(folder)
    }

    /// The release's program, beside this one, and known to run here.
    pub async fn fetch(&self, source: &Source, release: &Release) -> Result<TempPath> {
        let mut draft = drafts().tempfile_in(self.folder()).with_context(|| self.unwritable())?;
        let scratch = tempfile::tempfile_in(self.folder()).with_context(|| self.unwritable())?;
        source.download(release, scratch, draft.as_file_mut()).await?;
        draft.as_file().set_permissions(self.program.metadata()?.permissions())?;
        draft.as_file().sync_all().with_context(|| self.unwritable())?;
        // A file that is open for writing cannot be run.
        let draft = draft.into_temp_path();
        let version = version_of(&draft).await.context("the new program does not run on this machine")?;
        ensure!(
            version == release.version.to_string(),
            "the archive of {} holds version {version}; tell its publisher",
            release.version
        );
        Ok(draft)
    }

    /// Puts `new` in the program's place, and keeps the present one as the previous.
    pub fn replace(&self, new: TempPath) -> Result<()> {
        let replace = || {
            self.twin(&self.program)?.persist(self.previous())?;
            new.persist(&self.program)?;
            anyhow::Ok(File::open(self.folder())?.sync_all()?)
        };
        replace().with_context(|| self.unwritable())
    }

    /// Exchanges the program and the previous one, and returns the version that is then in place.
    pub async fn roll_back(&self) -> Result<String> {
        let previous = self.previous();
        ensure!(previous.is_file(), "there is no {} to go back to; an update leaves one", previous.display());
        let version =
            version_of(&previous).await.with_context(|| format!("{} does not run", previous.display()))?;
        self.replace(self.twin(&previous).with_context(|| self.unwritable())?)?;
        Ok(version)
    }

    /// Has the program that is now in place write its own man pages.
    pub async fn renew_manual(&self) -> Result<()> {
        let Some(folder) = self.manual() else { return Ok(()) };
        let written = output_of(tokio::process::Command::new(&self.program).arg("man").arg(&folder)).await;
        written.map(drop).with_context(|| format!("the man pages in {} are the old ones", folder.display()))
    }

    /// A second name for `file`, or a copy on a disk that has no hard links.
    fn twin(&self, file: &Path) -> std::io::Result<TempPath> {
        let make = |path: &Path| {
            fs::hard_link(file, path)
                .or_else(|_| fs::copy(file, path).and_then(|_| File::open(path)?.sync_all()))
        };
        Ok(drafts().make_in(self.folder(), make)?.into_temp_path())
    }

    fn folder(&self) -> &Path {
        self.program.parent().unwrap_or(&self.program)
    }

    fn unwritable(&self) -> String {
        format!("cannot write in {}; run this as its owner, or free some disk space", self.folder().display())
    }
}

fn drafts() -> tempfile::Builder<'static, 'static> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(DRAFT);
    builder
}

async fn version_of(program: &Path) -> Result<String> {
    let said = output_of(tokio::process::Command::new(program).arg("--version")).await?;
    let version = said.strip_prefix("talaria ").and_then(|rest| rest.split_whitespace().next());
    Ok(text::preview(version.context("it is not Talaria")?, 100))
}

async fn output_of(command: &mut tokio::process::Command) -> Result<String> {
    let ran = tokio::time::timeout(PATIENCE, command.stdin(Stdio::null()).kill_on_drop(true).output()).await;
    let ran = ran.context("it does not end")??;
    ensure!(
        ran.status.success(),
        "{}: {}",
        ran.status,
        text::preview(&String::from_utf8_lossy(&ran.stderr), 400)
    );
    Ok(String::from_utf8_lossy(&ran.stdout).into_owned())
}
