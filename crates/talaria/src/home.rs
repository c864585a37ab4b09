//! Finds the home folder of the chosen profile, and reads and replaces the small files in it.

use std::fs::{DirBuilder, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use talaria_protocol::files::expand_tilde;

/// The profile whose home is the root itself.
pub const DEFAULT_PROFILE: &str = "default";
const MAX_FILE_BYTES: u64 = 1_000_000;

#[derive(Clone, Default)]
pub struct Home {
    pub path: PathBuf,
    pub profile: String,
}

/// `$TALARIA_HOME`, which holds the profiles.
pub struct Root(PathBuf);

impl Root {
    pub fn find() -> Result<Self> {
        Self::of_user(std::env::home_dir())
    }

    /// Given that user's home folder.
    pub fn of_user(folder: Option<PathBuf>) -> Result<Self> {
        let path = match std::env::var_os("TALARIA_HOME").filter(|path| !path.is_empty()) {
            Some(path) => expand_tilde(&path),
            None => {
                folder.context("cannot tell where your home folder is; set TALARIA_HOME")?.join(".talaria")
            }
        };
        Ok(Self(std::path::absolute(path)?))
    }

    /// The home that a profile of this name has, or would have.
    pub fn place(&self, name: &str) -> Result<Home> {
        let profile = name.trim().to_lowercase();
        let allowed = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
        ensure!(
            profile.len() <= 64
                && profile.starts_with(|c: char| c.is_ascii_alphanumeric())
                && profile.chars().all(allowed),
            "`{name}` cannot name a profile; use up to 64 of a-z, 0-9, `_` and `-`, starting with a letter or digit"
        );
        let path = if profile == DEFAULT_PROFILE { self.0.clone() } else { self.profiles().join(&profile) };
        Ok(Home { path, profile })
    }

    /// The named profile, or else the one that `profile use` chose.
    pub fn home(&self, name: Option<&str>) -> Result<Home> {
        let home = self.place(&name.map_or_else(|| self.active(), |name| Ok(name.to_owned()))?)?;
        if home.profile != DEFAULT_PROFILE && !home.path.is_dir() {
            bail!(
                "there is no profile `{0}`; create it with `talaria profile create {0}`, or see `talaria profile list`",
                home.profile
            );
        }
        Ok(home)
    }

    /// The default profile, and then the others by name.
    pub fn homes(&self) -> Vec<Home> {
        let folders = std::fs::read_dir(self.profiles()).into_iter().flatten().flatten();
        let mut names: Vec<String> = folders.filter_map(|it| it.file_name().into_string().ok()).collect();
        names.retain(|name| name != DEFAULT_PROFILE);
        names.sort();
        names.insert(0, DEFAULT_PROFILE.to_owned());
        names.iter().filter_map(|name| self.home(Some(name)).ok()).collect()
    }

    pub fn active(&self) -> Result<String> {
        let chosen = read_text(&self.active_file())?.filter(|name| !name.trim().is_empty());
        Ok(chosen.map_or(DEFAULT_PROFILE.to_owned(), |name| name.trim().to_lowercase()))
    }

    pub fn active_file(&self) -> PathBuf {
        self.0.join("active_profile")
    }

    pub fn profiles(&self) -> PathBuf {
        self.0.join("profiles")
    }
}

impl Home {
    /// The home in this very folder, which may be a profile's.
    pub fn at(folder: &Path) -> Result<Self> {
        let path = std::path::absolute(expand_tilde(folder)).context("the home's path cannot be used")?;
        let is_profile = path.parent().is_some_and(|parent| parent.ends_with("profiles"));
        let profile = path.file_name().and_then(|name| name.to_str()).filter(|_| is_profile);
        Ok(Self { profile: profile.unwrap_or(DEFAULT_PROFILE).to_owned(), path })
    }

    /// Only the owner may look inside: it holds keys and conversations.
    pub fn create(&self) -> Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.path).map_err(|error| {
            anyhow!(
                "cannot create {}: {error}; point TALARIA_HOME at a folder that you can write to",
                self.path.display()
            )
        })
    }

    pub fn config(&self) -> PathBuf {
        self.path.join("config.yaml")
    }

    pub fn env(&self) -> PathBuf {
        self.path.join(".env")
    }

    pub fn logins(&self) -> PathBuf {
        self.path.join("logins.json")
    }

    pub fn logs(&self) -> PathBuf {
        self.path.join("logs")
    }

    /// Holds each session's overlong tool output.
    pub fn outputs(&self) -> PathBuf {
        self.path.join("outputs")
    }

    /// Rewrites a file of this home from its present text, with no other Talaria doing so meanwhile.
    pub fn update(&self, path: &Path, change: impl FnOnce(&str) -> Result<String>) -> Result<()> {
        self.create()?;
        let folder = File::open(&self.path)?;
        folder.lock()?;
        let old = read_whole(path)?.unwrap_or_default();
        let (bom, text) = old.split_at(old.len() - without_bom(&old).len());
        let new = format!("{bom}{}", change(text)?);
        replace(path, &new).with_context(|| format!("cannot write {}", path.display()))
    }

    /// The same for `.env` and `config.yaml` at once, in that order, so that no setting names a missing variable.
    pub fn update_settings(&self, change: impl FnOnce([&str; 2]) -> Result<[String; 2]>) -> Result<()> {
        self.create()?;
        let folder = File::open(&self.path)?;
        folder.lock()?;
        let paths = [self.env(), self.config()];
        let read =
            || anyhow::Ok([read_whole(&paths[0])?, read_whole(&paths[1])?].map(Option::unwrap_or_default));
        let old = read()?;
        let new = change(old.each_ref().map(|text| without_bom(text)))?;
        // An editor takes no lock.
        ensure!(read()? == old, "the settings were edited just now, so nothing was written; try again");
        for ((path, old), new) in paths.iter().zip(&old).zip(new) {
            let (bom, text) = old.split_at(old.len() - without_bom(old).len());
            if text == new {
                continue;
            }
            let unwritable = || format!("cannot write {}", path.display());
            if *path == self.env() && path.exists() {
                std::fs::set_permissions(path, Permissions::from_mode(0o600)).with_context(unwritable)?;
            }
            replace(path, &format!("{bom}{new}")).with_context(unwritable)?;
        }
        Ok(())
    }
}

/// A small text file's content, or `None` if there is no such file.
pub fn read_text(path: &Path) -> Result<Option<String>> {
    Ok(read_whole(path)?.map(|text| without_bom(&text).to_owned()))
}

fn read_whole(path: &Path) -> Result<Option<String>> {
    let name = path.display();
    let mut text = String::new();
    match path.metadata() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        Ok(about) if !about.is_file() => bail!("{name} is not a file; move it away"),
        Ok(about) if about.len() > MAX_FILE_BYTES => bail!("{name} is larger than 1 MB; shorten it"),
        _ => {}
    }
    match File::open(path).and_then(|mut file| file.read_to_string(&mut text)) {
        Ok(_) => Ok(Some(text)),
        Err(error) if error.kind() == io::ErrorKind::InvalidData => {
            bail!("{name} is not UTF-8 text; save it as UTF-8")
        }
        Err(error) => bail!("cannot read {name}: {error}"),
    }
}

fn without_bom(text: &str) -> &str {
    text.strip_prefix('\u{feff}').unwrap_or(text)
}

/// All or nothing, through a symlink, keeping the mode. A new file is for the owner alone.
fn replace(path: &Path, text: &str) -> io::Result<()> {
    let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
    if let Ok(old) = path.metadata() {
        file.as_file().set_permissions(old.permissions())?;
    }
    file.write_all(text.as_bytes())?;
    file.as_file().sync_all()?;
    file.persist(path).map(drop).map_err(|error| error.error)
}

/// The account's own folder, not Talaria's.
pub fn user_folder() -> Result<PathBuf> {
    std::env::home_dir().context("cannot tell where your home folder is; set HOME")
}
