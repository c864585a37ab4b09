//! One vault: its files, its rules and its index.
//!
//! A path is a `&str` from the top of the vault, with `/` between its names, spelled as on the disk.
//! Making a [`Vault`] costs no I/O. What touches files or the index blocks, so async code goes
//! through [`Vault::off_thread`].

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use talaria_protocol::{Access, Effect, Embedder, Paths, Permissions};

use crate::index::{Follower, Index};
use crate::ladder::names;
use crate::storage::{Disk, Rest, Storage};
use crate::write::Seen;
use crate::{Settings, note};

/// A note that holds this was written, in part, after outside text. Obsidian does not show it.
pub const OUTSIDE_MARK: &str = "<!-- talaria: from outside text -->";

pub type Mask = Box<dyn Fn(&str) -> String + Send + Sync>;

pub struct Setup {
    /// Its paths are absolute, with symlinks resolved.
    pub settings: Settings,
    /// Where the index is kept. It need not exist.
    pub cache: PathBuf,
    /// The plugin's key.
    pub rest_key: Option<String>,
    pub embedder: Option<Arc<dyn Embedder>>,
    /// Hides the secrets in a text before it is indexed, embedded or cut into pages.
    pub mask: Mask,
    /// Whether the process may search often, so that watching the folder pays.
    pub watch: bool,
}

pub struct Vault {
    pub settings: Settings,
    pub(crate) embedder: Option<Arc<dyn Embedder>>,
    pub(crate) cache: PathBuf,
    pub(crate) mask: Mask,
    pub(crate) seen: Seen,
    follower: Follower,
    storage: Arc<dyn Storage>,
    rest: Option<Arc<Rest>>,
    index: Mutex<Index>,
}

impl Vault {
    /// `None` if no vault is connected. With both a folder and the plugin, files go by the folder.
    pub fn new(setup: Setup) -> Option<Arc<Self>> {
        let Setup { settings, cache, rest_key, embedder, mask, watch } = setup;
        let rest = Rest::new(&settings, rest_key).map(Arc::new);
        let storage: Arc<dyn Storage> = match &settings.path {
            Some(folder) => Arc::new(Disk::new(folder.clone())),
            None => rest.clone()?,
        };
        let (follower, index) = (Follower::new(watch), Mutex::new(Index::new(&cache, &settings)));
        Some(Arc::new(Self {
            settings,
            embedder,
            cache,
            mask,
            seen: Seen::default(),
            follower,
            storage,
            rest,
            index,
        }))
    }

    /// `None` if the vault is only reached through the plugin.
    pub fn folder(&self) -> Option<&Path> {
        self.settings.path.as_deref()
    }

    /// It knows nothing of the ladder.
    pub fn storage(&self) -> &dyn Storage {
        &*self.storage
    }

    pub fn rest(&self) -> Option<&Rest> {
        self.rest.as_deref()
    }

    /// Where a path is on this machine.
    pub fn place(&self, path: &str) -> Option<PathBuf> {
        self.folder().map(|folder| if path.is_empty() { folder.to_owned() } else { folder.join(path) })
    }

    /// The path of a resolved place, if it is in the vault.
    pub fn path_of<'a>(&self, place: &'a Path) -> Option<&'a str> {
        place.strip_prefix(self.folder()?).ok()?.to_str()
    }

    /// What a call declares to read or change `path`; the empty path is the whole vault.
    pub fn effect(&self, path: &str, changes: bool) -> Effect {
        match self.place(path) {
            Some(path) if changes => Effect::Write { path },
            // The policy refuses a read of a closed top, though folders below it may be open.
            Some(_) if !self.settings.folders.may_read(path) && path.is_empty() => {
                Effect::State { name: "vault".into() }
            }
            Some(path) => Effect::Read { path },
            None => Effect::Use {
                service: "Obsidian".to_owned(),
                changes,
                reaches_out: false,
                level: Permissions::Write,
            },
        }
    }

    /// Whether a call with these bounds may learn of `path`.
    pub fn shows(&self, path: &str, bounds: &Paths) -> bool {
        !is_dotted(path)
            && self.settings.folders.may_read(path)
            && self.place(path).is_none_or(|place| bounds.access(&place) != Access::Hidden)
    }

    pub fn is_clipping(&self, path: &str) -> bool {
        let path = names(path);
        self.settings.clippings.iter().any(|folder| path.starts_with(&names(folder)))
    }

    /// Whether strangers may have written some of the note, whose whole text this is.
    pub fn is_outside(&self, path: &str, text: &str) -> bool {
        self.is_clipping(path) || is_marked(text)
    }

    /// A note as text to show, whatever its encoding, and masked. To edit one, take its bytes from the storage.
    pub fn text(&self, path: &str) -> Result<String, String> {
        let bytes = self.storage.read(path).map_err(|error| format!("cannot read {path}: {error}"))?;
        let bytes = bytes.ok_or_else(|| format!("{path} is no longer in the vault"))?;
        note::decode(bytes).map(|text| (self.mask)(&text)).ok_or_else(|| format!("{path} is not text"))
    }

    /// The index, up to date. Asking for it again while it is held would wait for ever.
    pub fn index(&self) -> Result<MutexGuard<'_, Index>, String> {
        let mut index = self.index_as_it_is();
        self.follower.catch_up(self, &mut index)?;
        Ok(index)
    }

    pub(crate) fn index_as_it_is(&self) -> MutexGuard<'_, Index> {
        self.index.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn shared_storage(&self) -> Arc<dyn Storage> {
        self.storage.clone()
    }

    /// Says that this process has written, moved or removed `path`.
    pub fn touched(&self, path: &str) {
        self.follower.touched(path);
    }

    pub async fn off_thread<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Vault) -> Result<T, String> + Send + 'static,
    ) -> Result<T, String> {
        let vault = self.clone();
        tokio::task::spawn_blocking(move || work(&vault)).await.map_err(|error| error.to_string())?
    }
}

/// Obsidian passes over such paths, as `.obsidian`, `.git` and `.trash`.
pub fn is_dotted(path: &str) -> bool {
    path.split('/').any(|name| name.starts_with('.'))
}

/// A channel's archive says so in a field.
pub(crate) fn is_marked(text: &str) -> bool {
    text.contains(OUTSIDE_MARK) || text.contains("\noutside_text: ")
}
