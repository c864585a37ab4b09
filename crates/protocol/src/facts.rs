//! What all processes of a home know in common, such as a model's window or that it is down.

use serde::Serialize;
use serde_json::Value;

use crate::JournalError;

pub trait Facts: Send + Sync {
    fn get(&self, key: &str) -> Result<Option<Value>, JournalError>;

    /// Every fact whose key starts with `prefix`.
    fn all(&self, prefix: &str) -> Result<Vec<Value>, JournalError>;

    /// Replaces a fact if it is still `old`, and says whether it was. `alert` is raised in the same
    /// transaction, so that of many processes which see one change, one tells the owner.
    fn swap(
        &self,
        key: &str,
        old: Option<&Value>,
        new: Option<&Value>,
        alert: Option<&str>,
    ) -> Result<bool, JournalError>;
}

/// Something that the owner must hear of, wherever they are.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Alert {
    pub at_ms: i64,
    pub text: String,
}
