//! `talaria profile alias`: a script that stands for `talaria -p NAME`. It touches no file but its own.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use crate::home::{DEFAULT_PROFILE, Home, Root, user_folder};

const START: &str = "#!/bin/sh\n# Written by `talaria profile alias`.\n";
const MAX_SCRIPT_BYTES: u64 = 16 << 10;

pub fn write(root: &Root, home: &Home, name: &str) -> Result<String> {
    let folder = folder()?;
    let path = folder.join(name);
    let on_path: Vec<PathBuf> =
        std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect();
    let mut namesakes = on_path.iter().chain([&folder]).map(|folder| folder.join(name));
    if let Some(other) = namesakes.find(|file| file.symlink_metadata().is_ok() && read_ours(file).is_none()) {
        bail!("{} has that name already; choose another with --name", other.display());
    }
    let script = opening(root)? + &quoted(&std::env::current_exe()?)? + &ending(home);
    std::fs::create_dir_all(&folder)
        .and_then(|()| std::fs::write(&path, script))
        .and_then(|()| std::fs::set_permissions(&path, PermissionsExt::from_mode(0o755)))
        .with_context(|| format!("cannot write {}", path.display()))?;
    let advice = if on_path.contains(&folder) { "" } else { "; add its folder to PATH" };
    Ok(format!("Wrote {}{advice}", path.display()))
}

pub fn remove(name: &str) -> Result<String> {
    let path = folder()?.join(name);
    ensure!(
        read_ours(&path).is_some(),
        "{} is no alias that Talaria wrote; name the alias with --name",
        path.display()
    );
    std::fs::remove_file(&path).with_context(|| format!("cannot remove {}", path.display()))?;
    Ok(format!("Removed {}", path.display()))
}

/// Points a renamed profile's aliases at its new name. Those of a deleted one go with it.
pub fn follow(root: &Root, old: &Home, new: Option<&Home>) -> Result<()> {
    let Some(entries) = folder().ok().and_then(|folder| folder.read_dir().ok()) else { return Ok(()) };
    let (opening, ending) = (opening(root)?, ending(old));
    for path in entries.flatten().map(|entry| entry.path()) {
        let Some(script) = read_ours(&path).filter(|script| script.starts_with(&opening)) else { continue };
        let changed = match (script.strip_suffix(&ending), new) {
            (None, _) => continue,
            (Some(start), Some(new)) => std::fs::write(&path, start.to_owned() + &self::ending(new)),
            (Some(_), None) => std::fs::remove_file(&path),
        };
        changed.with_context(|| format!("the alias {} still names the old profile", path.display()))?;
    }
    Ok(())
}

fn folder() -> Result<PathBuf> {
    Ok(user_folder()?.join(".local/bin"))
}

/// A script is this, the program, and the [`ending`].
fn opening(root: &Root) -> Result<String> {
    Ok(format!("{START}TALARIA_HOME={} exec ", quoted(&root.place(DEFAULT_PROFILE)?.path)?))
}

fn ending(home: &Home) -> String {
    format!(" --profile {} \"$@\"\n", home.profile)
}

fn quoted(path: &Path) -> Result<String> {
    let word = path.to_str().and_then(|text| shlex::try_quote(text).ok().map(String::from));
    word.with_context(|| format!("a script cannot name {path:?}; use a path of plain text"))
}

fn read_ours(file: &Path) -> Option<String> {
    // The folder also holds whole programs.
    file.metadata().ok().filter(|about| about.is_file() && about.len() <= MAX_SCRIPT_BYTES)?;
    std::fs::read_to_string(file).ok().filter(|text| text.starts_with(START))
}
