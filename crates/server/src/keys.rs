//! The keys that may call the API. Only their hashes are stored, and a change counts from the next request.

use std::collections::HashMap;
use std::num::NonZeroU32;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use ring::rand::{SecureRandom, SystemRandom};
use serde::{Deserialize, Serialize};
use talaria_protocol::{CancellationToken, Permissions, text};

use crate::{ApiError, Caller, Result};

/// In the home.
pub const FILE: &str = "api_keys.json";
/// The name of `API_SERVER_KEY`.
pub const MAIN: &str = "main";

/// An unknown field is refused: a misspelt limit would leave the key with none.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Key {
    pub name: String,
    /// Owns its sessions and runs, so that a later key of the same name does not.
    pub id: String,
    pub sha256: String,
    pub permissions: Permissions,
    /// `None` for those of the config.
    pub toolsets: Option<Vec<String>>,
    pub requests_per_minute: Option<NonZeroU32>,
    pub created_at_ms: i64,
}

impl Key {
    /// A full key, and its secret, which begins in a way that the mask knows.
    pub fn generate(name: &str) -> Result<(Self, String), String> {
        let mut bytes = [0; 28];
        SystemRandom::new().fill(&mut bytes).map_err(|_| "the system gave no random numbers")?;
        let secret = format!("sk-talaria-{}", text::hex(&bytes[4..]));
        let (name, id) = (name.to_owned(), format!("{name}-{}", text::hex(&bytes[..4])));
        Ok((
            Self { name, id, sha256: hash(&secret), created_at_ms: crate::now_ms(), ..Self::default() },
            secret,
        ))
    }

    /// Whether it has all of the owner's rights. Any other is narrowed.
    pub fn is_full(&self) -> bool {
        self.permissions == Permissions::Write && self.toolsets.is_none()
    }
}

/// The keys in the text of [`FILE`].
pub fn parse(text: &str) -> Result<Vec<Key>, String> {
    match text.trim_start_matches('\u{feff}').trim() {
        "" => Ok(Vec::new()),
        text => serde_json::from_str(text).map_err(|error| {
            format!("{FILE} is damaged ({error}); mend it, or delete it and add the keys again")
        }),
    }
}

pub fn read(home: &Path) -> Result<Vec<Key>, String> {
    match std::fs::read_to_string(home.join(FILE)) {
        Ok(text) => parse(&text),
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(Vec::new()),
        Err(error) => Err(format!("cannot read {FILE}: {error}")),
    }
}

fn hash(secret: &str) -> String {
    text::hex(ring::digest::digest(&ring::digest::SHA256, secret.as_bytes()).as_ref())
}

pub(crate) struct Keyring {
    home: PathBuf,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    main: Option<Key>,
    /// The file as it was last read: its inode, length and time of change. `None` if it must be read again.
    stamp: Option<[i64; 4]>,
    by_hash: HashMap<String, Known>,
}

struct Known {
    caller: Caller,
    /// A leaky bucket: how many requests count against the limit, as of when.
    used: (f64, Instant),
}

impl Keyring {
    pub fn new(home: &Path, main: Option<&str>) -> Self {
        let keyring = Self { home: home.to_owned(), state: Mutex::default() };
        keyring.set_main(main);
        keyring
    }

    pub fn set_main(&self, secret: Option<&str>) {
        let key = |secret| Key { name: MAIN.into(), id: MAIN.into(), sha256: hash(secret), ..Key::default() };
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        (state.main, state.stamp) = (secret.map(key), None);
    }

    /// It is looked up by its hash, so the time taken says nothing about a secret.
    pub fn recognise(&self, secret: &str) -> Option<Caller> {
        self.current().by_hash.get(&hash(secret)).map(|known| known.caller.clone())
    }

    pub fn by_id(&self, id: &str) -> Option<Caller> {
        self.current().by_hash.values().map(|known| &known.caller).find(|it| it.key.id == id).cloned()
    }

    /// Counts a request against its key's rate.
    pub fn charge(&self, Caller { key, .. }: &Caller) -> Result<()> {
        let Some(limit) = key.requests_per_minute else { return Ok(()) };
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let Some(Known { used, .. }) = state.by_hash.get_mut(&key.sha256) else { return Ok(()) };
        let (most, now) = (f64::from(limit.get()), Instant::now());
        let level = (used.0.min(most) - (now - used.1).as_secs_f64() * most / 60.0).max(0.0) + 1.0;
        if level > most {
            let (name, seconds) = (&key.name, ((level - most) * 60.0 / most).ceil() as u64);
            let message = format!("the key `{name}` may make {limit} requests a minute; wait {seconds} s");
            return Err(ApiError::too_many(message, seconds));
        }
        *used = (level, now);
        Ok(())
    }

    /// Takes in a change of the file, and so stops the work of keys whose rights have changed.
    pub fn refresh(&self) {
        drop(self.current());
    }

    fn current(&self) -> MutexGuard<'_, State> {
        let about = self.home.join(FILE).metadata();
        let stamp =
            about.map_or([0; 4], |it| [it.ino() as i64, it.len() as i64, it.ctime(), it.ctime_nsec()]);
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        if state.stamp == Some(stamp) {
            return state;
        }
        // The edit that broke the file may have been meant to take a key back.
        let stored =
            read(&self.home).inspect_err(|flaw| tracing::error!("none of its keys is let in: {flaw}"));
        let mut old = std::mem::take(&mut state.by_hash);
        for key in stored.unwrap_or_default().into_iter().chain(state.main.clone()) {
            let is_same = |known: &Known| {
                let was = &known.caller.key;
                (&was.id, was.permissions, &was.toolsets) == (&key.id, key.permissions, &key.toolsets)
            };
            let kept = old.get(&key.sha256).is_some_and(is_same).then(|| old.remove(&key.sha256)).flatten();
            let (changed, used) = match kept {
                Some(Known { caller, used }) => (caller.changed, used),
                None => (CancellationToken::new(), (0.0, Instant::now())),
            };
            state
                .by_hash
                .insert(key.sha256.clone(), Known { caller: Caller { key: Arc::new(key), changed }, used });
        }
        old.values().for_each(|known| known.caller.changed.cancel());
        state.stamp = Some(stamp);
        state
    }
}
