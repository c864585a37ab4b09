//! Lets a stranger in by a code that they are sent and the owner types. The files are Hermes'.
//!
//! Only a salted hash of a code is kept. A file that cannot be read is never written over.

use std::fs::{DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use ring::digest::{SHA256, digest};
use ring::rand::{SystemRandom, generate};
use serde::Serialize;
use serde_json::{Map, Value, json};
use talaria_protocol::text::hex;
use talaria_protocol::{Trust, text};

use crate::platforms::proof::from_hex;

/// Without the letters and digits that look alike.
const ALPHABET: &[u8; 32] = b"ABCDEFGHJKLMNPQRSTUVWXYZ23456789";
const MAX_PENDING: usize = 3;
const MAX_FAILURES: u64 = 5;
/// In seconds: how long a code or a lockout lasts, and how often one person is sent a code.
const HOUR: f64 = 3600.0;
const BETWEEN_CODES: f64 = 600.0;
const LIMITS: &str = "_rate_limits.json";

/// Errors are the cause and the cure.
pub struct Pairing {
    folder: PathBuf,
    /// Seconds since 1970.
    now: f64,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Person {
    pub platform: String,
    pub user_id: String,
    pub user_name: String,
    /// `owner`, `guest` or `pending`.
    pub standing: &'static str,
}

type Entries = Map<String, Value>;

/// A character for each random byte, to be read out and typed.
pub fn spell(random: &[u8]) -> String {
    random.iter().map(|byte| char::from(ALPHABET[usize::from(byte % 32)])).collect()
}

impl Pairing {
    pub fn new(home: &Path, now_ms: i64) -> Self {
        let (usual, older) = (home.join("platforms/pairing"), home.join("pairing"));
        Self {
            folder: if older.is_dir() && !usual.is_dir() { older } else { usual },
            now: now_ms as f64 / 1e3,
        }
    }

    pub fn trust(&self, platform: &str, user: &str) -> Result<Option<Trust>, String> {
        let approved = self.read(&approved(platform))?;
        Ok(approved.get(user).map(|entry| if entry["owner"] == true { Trust::Owner } else { Trust::Guest }))
    }

    pub fn has_owner(&self, platform: &str) -> Result<bool, String> {
        Ok(self.read(&approved(platform))?.values().any(|entry| entry["owner"] == true))
    }

    /// A new code, unless a limit stands in the way.
    pub fn offer(&self, platform: &str, user: &str, name: &str) -> Result<Option<String>, String> {
        let _lock = self.lock()?;
        let (mut limits, mut waiting) = (self.read(LIMITS)?, self.waiting(platform)?);
        let asked = format!("{platform}:{user}");
        limits.retain(|key, at| key.starts_with('_') || self.is_within(at, BETWEEN_CODES));
        if self.is_locked(&limits, platform) || limits.contains_key(&asked) || waiting.len() >= MAX_PENDING {
            return Ok(None);
        }
        let random: [u8; 32] =
            generate(&SystemRandom::new()).map_err(|_| "there is no source of random numbers")?.expose();
        let (id, salt) = (&random[..8], &random[8..24]);
        let code = spell(&random[24..]);
        let entry = json!({
            "hash": hash(salt, &code), "salt": hex(salt),
            "user_id": user, "user_name": text::preview(name, 80), "created_at": self.now,
        });
        waiting.insert(hex(id), entry);
        limits.insert(asked, self.now.into());
        self.write(&pending(platform), &waiting)?;
        self.write(LIMITS, &limits).map(|()| Some(code))
    }

    pub fn approve(&self, platform: &str, code: &str, as_owner: bool) -> Result<Person, String> {
        let _lock = self.lock()?;
        let (mut limits, mut waiting) = (self.read(LIMITS)?, self.waiting(platform)?);
        if self.is_locked(&limits, platform) {
            return Err(format!(
                "pairing on {platform} is locked for an hour after {MAX_FAILURES} wrong codes; \
                 `talaria pairing clear-pending` lifts that"
            ));
        }
        let code: String = code.to_uppercase().chars().filter(char::is_ascii_alphanumeric).collect();
        let fits = |entry: &Value| {
            entry["salt"].as_str().and_then(from_hex).is_some_and(|salt| entry["hash"] == hash(&salt, &code))
        };
        let found = waiting.iter().find(|(_, entry)| fits(entry)).map(|(id, _)| id.clone());
        let failed = format!("_failures:{platform}");
        let failures = limits.remove(&failed).and_then(|count| count.as_u64()).unwrap_or(0) + 1;
        let Some(entry) = found.and_then(|id| waiting.remove(&id)) else {
            match failures {
                MAX_FAILURES.. => limits.insert(format!("_lockout:{platform}"), (self.now + HOUR).into()),
                _ => limits.insert(failed, failures.into()),
            };
            self.write(LIMITS, &limits)?;
            return Err(format!(
                "no such code waits on {platform}; a code lasts an hour, so have them write again"
            ));
        };
        let person = person(platform, &entry["user_id"], &entry, if as_owner { "owner" } else { "guest" });
        let mut known = self.read(&approved(platform))?;
        let entry = json!({ "user_name": person.user_name, "approved_at": self.now, "owner": as_owner });
        known.insert(person.user_id.clone(), entry);
        self.write(&approved(platform), &known)?;
        self.write(&pending(platform), &waiting)?;
        self.write(LIMITS, &limits).map(|()| person)
    }

    /// Says whether they were paired.
    pub fn revoke(&self, platform: &str, user: &str) -> Result<bool, String> {
        let _lock = self.lock()?;
        let mut known = self.read(&approved(platform))?;
        let was_known = known.remove(user).is_some();
        self.write(&approved(platform), &known).map(|()| was_known)
    }

    /// Voids the platform's codes and lifts its limits. Says how many codes there were.
    pub fn clear_pending(&self, platform: &str) -> Result<usize, String> {
        let _lock = self.lock()?;
        let (mut limits, count) = (self.read(LIMITS)?, self.waiting(platform)?.len());
        limits.retain(|key, _| !key.split(':').take(2).any(|part| part == platform));
        self.write(LIMITS, &limits)?;
        self.write(&pending(platform), &Entries::new()).map(|()| count)
    }

    pub fn people(&self, platform: &str) -> Result<Vec<Person>, String> {
        let known = self.read(&approved(platform))?.into_iter().map(|(id, entry)| {
            person(platform, &id.into(), &entry, if entry["owner"] == true { "owner" } else { "guest" })
        });
        let waiting = self.waiting(platform)?.into_iter();
        Ok(known
            .chain(waiting.map(|(_, entry)| person(platform, &entry["user_id"], &entry, "pending")))
            .collect())
    }

    fn waiting(&self, platform: &str) -> Result<Entries, String> {
        let mut entries = self.read(&pending(platform))?;
        entries.retain(|_, entry| self.is_within(&entry["created_at"], HOUR));
        Ok(entries)
    }

    fn is_within(&self, at: &Value, seconds: f64) -> bool {
        at.as_f64().is_some_and(|at| self.now - at < seconds)
    }

    fn is_locked(&self, limits: &Entries, platform: &str) -> bool {
        limits.get(&format!("_lockout:{platform}")).is_some_and(|until| self.is_within(until, 0.0))
    }

    fn lock(&self) -> Result<File, String> {
        let made = DirBuilder::new().recursive(true).mode(0o700).create(&self.folder);
        let folder = made.and_then(|()| File::open(&self.folder));
        let locked = folder.and_then(|folder| folder.lock().map(|()| folder));
        locked.map_err(|error| format!("cannot use {}: {error}", self.folder.display()))
    }

    fn read(&self, name: &str) -> Result<Entries, String> {
        let path = self.folder.join(name);
        let flaw = |cause: &dyn std::fmt::Display| {
            format!("cannot read {}: {cause}; mend or delete it", path.display())
        };
        match std::fs::read_to_string(&path) {
            Ok(text) => {
                serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| flaw(&error))
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Entries::new()),
            Err(error) => Err(flaw(&error)),
        }
    }

    fn write(&self, name: &str, entries: &Entries) -> Result<(), String> {
        let path = self.folder.join(name);
        let replace = || -> io::Result<()> {
            let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
            file.write_all(&serde_json::to_vec_pretty(entries)?)?;
            file.as_file().sync_all()?;
            file.persist(&path).map(drop).map_err(|error| error.error)
        };
        replace().map_err(|error| format!("cannot write {}: {error}", path.display()))
    }
}

fn approved(platform: &str) -> String {
    format!("{platform}-approved.json")
}

fn pending(platform: &str) -> String {
    format!("{platform}-pending.json")
}

fn person(platform: &str, id: &Value, entry: &Value, standing: &'static str) -> Person {
    Person {
        platform: platform.to_owned(),
        user_id: id.as_str().map_or_else(|| id.to_string(), str::to_owned),
        user_name: entry["user_name"].as_str().unwrap_or_default().to_owned(),
        standing,
    }
}

fn hash(salt: &[u8], code: &str) -> String {
    hex(digest(&SHA256, &[salt, code.as_bytes()].concat()).as_ref())
}

/// Sixteen hex digits that stand for `text`, the same in every run.
pub(crate) fn fingerprint(text: &str) -> String {
    hex(&digest(&SHA256, text.as_bytes()).as_ref()[..8])
}
