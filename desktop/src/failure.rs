//! Why a Talaria could not be opened. The chooser has the words for each fault, in both languages.

use serde::Serialize;

pub type Result<T> = std::result::Result<T, Failure>;

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Failure {
    pub fault: Fault,
    /// What the system or the server said.
    pub detail: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Fault {
    /// What was typed is no address.
    Malformed,
    Unreachable,
    /// Something answers, and it is no dashboard.
    Stranger,
    Code,
    Key,
    OldApp,
    OldCore,
    /// The dashboard refused for a reason of its own.
    Refused,
    NotInstalled,
    /// This computer's core would not start, or has ended.
    Stopped,
    /// The app's own file cannot be used.
    Storage,
}

impl Fault {
    pub fn because(self, detail: impl ToString) -> Failure {
        Failure { fault: self, detail: detail.to_string().trim().chars().take(1000).collect() }
    }
}
