//! The frontmatter fields that the notes of a folder must have.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::ladder::names;
use crate::note::{Note, scalars};

/// The setting `vault.contracts`: the required fields of each folder, which hold below it too.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Contracts(pub BTreeMap<String, Vec<String>>);

impl Contracts {
    /// Those of every folder that holds `path`, each once.
    pub fn required(&self, path: &str) -> Vec<&str> {
        let (path, mut fields) = (names(path), Vec::new());
        let over = self.0.iter().filter(|(folder, _)| path.starts_with(&names(folder)));
        for field in over.flat_map(|(_, fields)| fields).map(|field| field.trim()) {
            fields.extend((!field.is_empty() && !fields.contains(&field)).then_some(field));
        }
        fields
    }

    /// Those that the note at `path` lacks, or has left empty. An empty list is an answer.
    pub fn missing(&self, path: &str, note: &Note) -> Vec<&str> {
        let is_given = |value: &Value| value.is_array() || !scalars(value).is_empty();
        self.required(path).into_iter().filter(|name| !note.field(name).is_some_and(is_given)).collect()
    }
}
