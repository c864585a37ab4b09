//! The vault's ladder, as far as the policy must know it.
//!
//! The tools that keep to the ladder themselves say so with an effect, and make a proposal of what goes
//! beyond it. Every other call is held to the limits here, which no grant and no yes raises.

use std::path::{Path, PathBuf};

use talaria_protocol::{Access, Effect, Paths};

#[derive(Clone)]
pub struct VaultRules {
    /// The most that may be done in each folder. The longest that matches decides.
    pub limits: Vec<(PathBuf, Access)>,
    /// In place of `Rules::paths`, for the calls that keep to the ladder themselves.
    pub paths: Paths,
}

impl VaultRules {
    pub fn limit(&self, path: &Path) -> Access {
        let covering = self.limits.iter().filter(|(folder, _)| path.starts_with(folder));
        covering.max_by_key(|(folder, _)| folder.iter().count()).map_or(Access::Write, |(_, limit)| *limit)
    }

    /// Completes "This call …".
    pub(super) fn refusal(&self, path: &Path, wanted: Access, effects: &[Effect]) -> Option<String> {
        let limit = self.limit(path);
        match limit {
            Access::Hidden => Some(format!("would open {}, which `vault.folders` closes", path.display())),
            _ if limit >= wanted || keeps_to_ladder(effects) => None,
            Access::Read | Access::Write => Some(format!(
                "would write to {}, which only vault_write, write_file and patch may change",
                path.display()
            )),
        }
    }
}

pub(crate) fn keeps_to_ladder(effects: &[Effect]) -> bool {
    effects.iter().any(|effect| matches!(effect, Effect::State { name } if name == "vault"))
        && !effects.iter().any(|effect| matches!(effect, Effect::Run { .. }))
}
