//! What the vault's ladder means for the path map.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use talaria_core::VaultRules;
use talaria_protocol::{Access, Paths};
use talaria_vault::Settings;
use talaria_vault::ladder::Rung;
use talaria_vault::storage::PLUGIN_DATA;

use super::places::Places;
use super::resolve;

/// Holds `places` to the ladder. `top` is the vault's folder, resolved.
pub fn add(places: &mut Places, settings: &Settings, top: &Path, workspace: &Path) -> VaultRules {
    let real = |path: &Path| resolve(workspace, path).unwrap_or_else(|_| path.to_owned());
    places.sealed.push(real(&top.join(PLUGIN_DATA)));
    let mut limits = Vec::new();
    for (place, rung) in settings.folders.places(top) {
        // What a closed symlink leads to is closed too. No symlink opens anything.
        match (rung, real(&place)) {
            (Rung::None, target) => limits.push((target, Access::Hidden)),
            (_, target) if target != place => {}
            // The sandbox makes what is missing: a folder for a final slash. An unmounted vault must stay missing.
            (Rung::Update, _) if place.exists() => limits.push((place, Access::Write)),
            (Rung::Update, _) if top.is_dir() && place.extension().is_none() => {
                limits.push((place.join(""), Access::Write));
            }
            _ => limits.push((place, Access::Read)),
        }
    }
    let mut open = places.paths.clone();
    // A private folder may hold the vault, but is never opened whole by being named as one.
    if open.access(top) > Access::Hidden
        || top.parent().is_some_and(|above| open.access(above) == Access::Hidden)
    {
        open.raise(top, Access::Write);
    }
    let inner = open.boundaries().into_iter().map(|(path, _)| path.to_owned()).chain([real(workspace)]);
    let mut points: BTreeSet<PathBuf> = limits.iter().map(|(place, _)| place.clone()).collect();
    points.extend(inner.filter(|path| path.starts_with(top)));

    let rules = VaultRules { limits, paths: Paths::default() };
    let capped = |cap: fn(Access) -> Access| {
        points.iter().fold(open.clone(), |mut paths, point| {
            let access = open.access(point).min(cap(rules.limit(point)));
            paths.lower(point, access);
            paths.raise(point, access);
            paths
        })
    };
    places.paths = capped(|limit| limit);
    let paths = capped(|limit| if limit == Access::Hidden { limit } else { Access::Write });
    VaultRules { paths, ..rules }
}
