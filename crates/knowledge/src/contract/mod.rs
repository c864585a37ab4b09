//! `CONTRACT.md`: the owner's standing rules, and the routine for the end of a conversation.
//!
//! Invariant: the agent changes it only by a proposal that the owner has accepted.

pub(crate) mod edit;
mod text;
mod tool;

use std::path::PathBuf;

use talaria_protocol::Knowledge;

pub use tool::Proposal;

pub const FILE: &str = "CONTRACT.md";
const MAX_BYTES: usize = 64_000;

#[derive(Clone)]
pub struct Contract {
    home: PathBuf,
}

impl Contract {
    /// It costs no I/O.
    pub fn new(home: PathBuf) -> Self {
        Self { home }
    }

    fn path(&self) -> PathBuf {
        self.home.join(FILE)
    }
}

impl Knowledge for Contract {
    fn contract(&self) -> Result<Option<String>, String> {
        match edit::read(&self.path())? {
            Some(rules) if rules.len() > MAX_BYTES => Err(format!(
                "{} is over {} kB, too long for every prompt; move procedures to skills",
                self.path().display(),
                MAX_BYTES / 1000
            )),
            rules => Ok(rules.filter(|rules| !rules.trim().is_empty())),
        }
    }

    fn closing_routine(&self) -> Option<String> {
        text::closing_routine(&self.contract().ok()??)
    }
}
