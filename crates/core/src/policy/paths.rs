//! Works out a call's path map. That would be most of a step's cost, so the latest maps are kept.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use talaria_protocol::{Access, Effect, Paths, Permissions, Right, Trust};

use super::Policy;
use super::vault::keeps_to_ladder;
use crate::Rules;

const KEPT: usize = 16;

/// The maps that were lately made from one [`Rules`].
#[derive(Default)]
pub struct PathMaps(Mutex<Vec<Arc<Made>>>);

impl Clone for PathMaps {
    /// A copy of the rules may be changed, so it starts with none.
    fn clone(&self) -> Self {
        Self::default()
    }
}

/// All that a map depends on, beside the rules.
#[derive(PartialEq)]
struct Terms {
    keeps_to_ladder: bool,
    is_owner: bool,
    is_influenced: bool,
    never_asks: bool,
    is_limited: bool,
    spill_dir: Option<PathBuf>,
    granted: Vec<Right>,
}

struct Made {
    terms: Terms,
    /// Before and after what no yes can change.
    open: Paths,
    closed: Paths,
}

impl Policy<'_> {
    /// The path map of a call with these effects that was also allowed `more`.
    pub fn paths(&self, effects: &[Effect], more: &[Right]) -> Paths {
        let made = self.made(Terms {
            keeps_to_ladder: keeps_to_ladder(effects),
            is_owner: self.door.origin.trust == Trust::Owner,
            is_influenced: self.influence().is_some(),
            never_asks: self.never_asks(),
            is_limited: self.level() < Permissions::Write,
            spill_dir: self.spill_dir.map(Path::to_owned),
            granted: self
                .granted()
                .filter(|right| matches!(right, Right::Read(_) | Right::Write(_)))
                .cloned()
                .collect(),
        });
        let more = more.iter().filter_map(|right| made.terms.opened_by(self.rules, right));
        if more.clone().all(|(path, access)| made.open.access(path) >= access) {
            return made.closed.clone();
        }
        let mut paths = made.open.clone();
        more.for_each(|(path, access)| paths.raise(path, access));
        made.terms.close(self.rules, paths)
    }

    fn made(&self, terms: Terms) -> Arc<Made> {
        let mut kept = self.rules.path_maps.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(made) = kept.iter().find(|made| made.terms == terms) {
            return Arc::clone(made);
        }
        let open = terms.open(self.rules);
        let made = Arc::new(Made { closed: terms.close(self.rules, open.clone()), open, terms });
        kept.truncate(KEPT - 1);
        kept.insert(0, Arc::clone(&made));
        made
    }
}

impl Terms {
    fn opened_by<'a>(&self, rules: &Rules, right: &'a Right) -> Option<(&'a Path, Access)> {
        let (path, access) = match right {
            Right::Read(path) => (path, Access::Read),
            Right::Write(path) => (path, Access::Write),
            _ => return None,
        };
        let vault = rules.vault.as_ref().filter(|_| !self.keeps_to_ladder);
        Some((path, vault.map_or(access, |vault| access.min(vault.limit(path)))))
    }

    fn open(&self, rules: &Rules) -> Paths {
        let (mut paths, vault) = match &rules.vault {
            Some(vault) if self.keeps_to_ladder => (vault.paths.clone(), None),
            vault => (rules.paths.clone(), vault.as_ref()),
        };
        if let Some(vault) = vault.filter(|_| !self.is_owner) {
            let open = vault.limits.iter().filter(|(_, limit)| *limit == Access::Write);
            open.for_each(|(folder, _)| paths.lower(folder, Access::Read));
        }
        self.spill_dir.iter().for_each(|folder| paths.raise(folder, Access::Read));
        let granted = self.granted.iter().filter_map(|right| self.opened_by(rules, right));
        granted.for_each(|(path, access)| paths.raise(path, access));
        if self.is_influenced {
            let unless_granted = rules.obeyed.iter().map(|path| Right::Write(path.clone()));
            unless_granted.filter(|own| !self.granted.contains(own)).for_each(|own| lower(&mut paths, &own));
        }
        rules.ask.iter().filter(|_| !self.never_asks).for_each(|right| lower(&mut paths, right));
        paths
    }

    fn close(&self, rules: &Rules, mut paths: Paths) -> Paths {
        rules.deny.iter().for_each(|right| lower(&mut paths, right));
        rules.sealed.iter().for_each(|path| paths.lower(path, Access::Hidden));
        if self.is_limited {
            paths.lower(Path::new("/"), Access::Read);
        }
        if !rules.write_roots.is_empty() {
            let mut most = Paths::default();
            rules.write_roots.iter().for_each(|root| most.raise(root, Access::Write));
            paths = paths.within(&most);
        }
        paths
    }
}

fn lower(paths: &mut Paths, right: &Right) {
    match right {
        Right::Read(path) => paths.lower(path, Access::Hidden),
        Right::Write(path) => paths.lower(path, Access::Read),
        _ => {}
    }
}
