//! The owner's yes to a shell hook: to one command at one event, in the file that Hermes keeps for that.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Consents {
    approvals: Vec<Consent>,
}

#[derive(Serialize, Deserialize)]
struct Consent {
    event: String,
    command: String,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

pub fn path(home: &Path) -> PathBuf {
    home.join("shell-hooks-allowlist.json")
}

impl Consents {
    pub fn read(home: &Path) -> Result<Self, String> {
        match std::fs::read_to_string(path(home)) {
            Ok(text) => Self::parse(home, &text),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Self::default()),
            Err(error) => Err(format!("cannot read {}: {error}", path(home).display())),
        }
    }

    pub fn parse(home: &Path, text: &str) -> Result<Self, String> {
        match text.trim_start_matches('\u{feff}').trim() {
            "" => Ok(Self::default()),
            text => serde_json::from_str(text).map_err(|error| {
                let path = path(home);
                format!("cannot read {}: {error}; delete it, and run `talaria hooks accept`", path.display())
            }),
        }
    }

    pub fn has(&self, event: &str, command: &str) -> bool {
        self.approvals.iter().any(|own| own.event == event && own.command == command)
    }

    pub fn give(&mut self, event: &str, command: &str, now: &str) {
        if !self.has(event, command) {
            let rest = Map::from_iter([("approved_at".to_owned(), now.into())]);
            self.approvals.push(Consent { event: event.to_owned(), command: command.to_owned(), rest });
        }
    }

    /// Says whether the command had any.
    pub fn revoke(&mut self, command: &str) -> bool {
        self.approvals.extract_if(.., |own| own.command == command.trim()).count() > 0
    }
}
