//! What the app remembers: the Talarias that it is paired with, their keys, and the one last opened.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use url::Url;

use crate::failure::{Fault, Result};

const FILE: &str = "paired.json";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Place {
    Local,
    Remote(Url),
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Saved {
    pub last: Option<Place>,
    pub local_key: Option<String>,
    /// The page keeps its theme and language by origin, so the core is asked for the same port again.
    pub local_port: u16,
    pub remotes: Vec<Remote>,
}

#[derive(Serialize, Deserialize)]
pub struct Remote {
    pub address: Url,
    pub key: String,
}

impl Saved {
    pub fn read() -> Result<Self> {
        let path = folder()?.join(FILE);
        let unusable =
            |error: &dyn std::fmt::Display| Fault::Storage.because(format!("{}: {error}", path.display()));
        match std::fs::read(&path) {
            Ok(bytes) => serde_json::from_slice(&bytes).map_err(|error| unusable(&error)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Self::default()),
            Err(error) => Err(unusable(&error)),
        }
    }

    /// All or nothing, with no other window doing so meanwhile. A file that cannot be read is left as it is.
    pub fn change(edit: impl FnOnce(&mut Self)) -> Result<()> {
        let folder = folder()?;
        let unusable = |error| Fault::Storage.because(format!("{}: {error}", folder.display()));
        let lock = std::fs::File::create(folder.join("paired.lock")).map_err(unusable)?;
        lock.lock().map_err(unusable)?;
        let mut saved = Self::read()?;
        edit(&mut saved);
        saved.write(&folder).map_err(unusable)
    }

    pub fn key_of(&self, address: &Url) -> Option<String> {
        self.remotes.iter().find(|remote| remote.address == *address).map(|remote| remote.key.clone())
    }

    pub fn forget(&mut self, address: &Url) {
        self.remotes.retain(|remote| remote.address != *address);
        self.last.take_if(|last| *last == Place::Remote(address.clone()));
    }

    fn write(&self, folder: &Path) -> io::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(&serde_json::to_vec_pretty(self)?)?;
        file.as_file().sync_all()?;
        file.persist(folder.join(FILE)).map(drop).map_err(|error| error.error)
    }
}

/// It also holds what the pages store. It is not the system's folder for data, since the agent's sandbox hides it
/// by this name.
pub fn folder() -> Result<PathBuf> {
    let base = std::env::home_dir().ok_or_else(|| Fault::Storage.because("there is no home folder"))?;
    let (path, mut builder) = (base.join(".talaria-desktop"), std::fs::DirBuilder::new());
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    let made = builder.recursive(true).create(&path);
    made.map_err(|error| Fault::Storage.because(format!("{}: {error}", path.display())))?;
    Ok(path)
}
