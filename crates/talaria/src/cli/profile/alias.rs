//! `talaria profile alias`: a script that stands for `talaria -p NAME`. It touches no file but its own.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use crate::home::{DEFAULT_PROFILE, Home, Root};

const START: &str = "#!/bin/sh\n# Written by `talaria profile alias`.\n";

pub fn write(root: &Root, home: &Home, name: &str) -> Result<String> {
    let (folder, path) = place(name)?;
    let on_path: Vec<PathBuf> =
        std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect();
    let mut namesakes = on_path.iter().chain([&folder]).map(|folder| folder.join(name));
    if let Some(other) = namesakes.find(|file| file.symlink_metadata().is_ok() && !is_ours(file)) {
        bail!("{} has that name already; choose another with --name", other.display());
    }
    let quoted = |path: PathBuf| {
        let word = path.to_str().and_then(|text| shlex::try_quote(text).ok().map(String::from));
        word.with_context(|| format!("a script cannot name {path:?}; use a path of plain text"))
    };
    let (homes, program) = (quoted(root.place(DEFAULT_PROFILE)?.path)?, quoted(std::env::current_exe()?)?);
    let script = format!("{START}TALARIA_HOME={homes} exec {program} --profile {} \"$@\"\n", home.profile);
    std::fs::create_dir_all(&folder)
        .and_then(|()| std::fs::write(&path, script))
        .and_then(|()| std::fs::set_permissions(&path, PermissionsExt::from_mode(0o755)))
        .with_context(|| format!("cannot write {}", path.display()))?;
    let advice = if on_path.contains(&folder) { "" } else { "; add its folder to PATH" };
    Ok(format!("Wrote {}{advice}", path.display()))
}

pub fn remove(name: &str) -> Result<String> {
    let (_, path) = place(name)?;
    ensure!(is_ours(&path), "{} is no alias that Talaria wrote; name the alias with --name", path.display());
    std::fs::remove_file(&path).with_context(|| format!("cannot remove {}", path.display()))?;
    Ok(format!("Removed {}", path.display()))
}

/// The folder, and the script in it.
fn place(name: &str) -> Result<(PathBuf, PathBuf)> {
    let folder =
        std::env::home_dir().context("cannot tell where your home folder is; set HOME")?.join(".local/bin");
    Ok((folder.clone(), folder.join(name)))
}

fn is_ours(file: &Path) -> bool {
    crate::home::read_text(file).is_ok_and(|text| text.is_some_and(|text| text.starts_with(START)))
}
