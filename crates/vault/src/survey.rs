//! What the owner should know of a vault that is connected, for `init` and `doctor`.

use talaria_protocol::Paths;

use crate::{Vault, names};

const MAX_NAMED: usize = 10;

pub struct Survey {
    /// How many can be searched.
    pub notes: usize,
    pub warnings: Vec<String>,
}

impl Vault {
    /// Catches the index up, and tries the plugin if there is one.
    pub fn survey(&self) -> Result<Survey, String> {
        let (index, anywhere) = (self.index()?, Paths::everywhere());
        let shows = |path: &str| self.shows(path, &anywhere);
        let mut notes = index.files()?;
        notes.retain(|file| names::is_note(&file.path) && shows(&file.path));
        let mut skipped = self.storage().list("").map_err(|error| error.to_string())?.skipped;
        skipped.retain(|(path, _)| shows(path));
        skipped.extend(notes.iter().filter_map(|note| Some((note.path.clone(), note.flaw.clone()?))));
        skipped.sort();
        let named =
            skipped.iter().take(MAX_NAMED).map(|(path, cause)| format!("{path} is left out: {cause}"));
        let mut warnings: Vec<_> = named.collect();
        warnings.extend(
            (skipped.len() > MAX_NAMED).then(|| format!("{} more are left out", skipped.len() - MAX_NAMED)),
        );
        for name in &self.settings.index_notes {
            if index.find(name.trim_matches(['[', ']']), "", &shows)?.is_none() {
                warnings.push(format!("`vault.index_notes` has {name}, which is no note that can be read"));
            }
        }
        warnings.extend(self.folder().into_iter().flat_map(|top| self.settings.folders.idle_entries(top)));
        warnings.extend(self.rest().and_then(|rest| rest.probe().err()).map(|error| error.to_string()));
        Ok(Survey { notes: notes.iter().filter(|note| note.flaw.is_none()).count(), warnings })
    }
}
