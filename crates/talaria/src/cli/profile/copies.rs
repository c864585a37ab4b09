//! Copies of a profile: clones, exports and imports.

use std::fs::{self, File, Permissions};
use std::io::Read;
use std::os::unix::fs::{FileExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use talaria_protocol::files::expand_tilde;
use talaria_store::{DATABASE, check_database};
use tempfile::TempDir;

use super::unused;
use crate::backup::{self, Archive, Extent};
use crate::cli::{self, output};
use crate::features::mcp;
use crate::home::{Home, Root};

/// What `--clone` copies: who the agent is and what it knows, and none of its sessions or jobs.
const CLONED: &[&str] =
    &["config.yaml", ".env", "SOUL.md", "memories/MEMORY.md", "memories/USER.md", "skills"];
/// What `--clone-all` leaves out, beside the database and what no backup has. A login's refresh token
/// works once, so two homes cannot share it.
const NOT_CLONED: &[&str] = &["outputs", "history", "active_profile", "logins.json", mcp::FOLDER];
const GZIP: [u8; 2] = [0x1f, 0x8b];
/// Of Hermes' export, unpacked.
const MAX_BYTES: u64 = 20_000_000_000;

pub fn clone(source: &Home, home: &Home) -> Result<()> {
    CLONED.iter().try_for_each(|name| {
        let from = source.path.join(name);
        copy(&from, &home.path.join(name)).with_context(|| format!("cannot copy {}", from.display()))
    })
}

pub fn clone_all(source: &Home, home: &Home) -> Result<()> {
    for found in backup::walk(Extent::Full, &source.path, Path::new("")) {
        let (name, entry) = found?;
        let is_database = entry.depth() == 1 && name.to_string_lossy().starts_with(DATABASE);
        if is_database || NOT_CLONED.iter().any(|own| name.starts_with(own)) {
            continue;
        }
        let (from, to) = (entry.path(), home.path.join(name));
        let copied = match entry.file_type() {
            kind if kind.is_dir() => backup::make_folder(&to).map_err(anyhow::Error::from),
            // Through a link at the top, as into a folder of dotfiles, the two would share their settings.
            kind if kind.is_file() || (kind.is_symlink() && entry.depth() == 1) => copy(from, &to),
            kind if kind.is_symlink() => symlink(from.read_link()?, &to).map_err(anyhow::Error::from),
            _ => Ok(()),
        };
        copied.with_context(|| format!("cannot copy {}", from.display()))?;
    }
    Ok(())
}

/// Returns the file's path.
pub fn export(home: &Home, to: Option<PathBuf>) -> Result<String> {
    ensure!(home.path.is_dir(), "there is no home to export yet; run `talaria setup`");
    let name = PathBuf::from(format!("{}.zip", home.profile));
    let path = match to.as_deref().map(expand_tilde) {
        Some(file) if !file.is_dir() => file,
        folder => {
            let path = folder.unwrap_or_default().join(name);
            ensure!(!path.exists(), "{} exists; name it with -o to replace it", path.display());
            path
        }
    };
    cli::backup::write(std::slice::from_ref(home), Extent::Keyless, &path)?;
    Ok(path.display().to_string())
}

pub fn import(root: &Root, path: &Path, name: Option<&str>) -> Result<String> {
    let path = &expand_tilde(path);
    let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
    let mut start = [0; GZIP.len()];
    let home = match file.read_exact_at(&mut start, 0).is_ok() && start == GZIP {
        true => import_from_hermes(root, path, file, name)?,
        false => import_own(root, path, name)?,
    };
    Ok(format!("Created {}; give it its keys with `talaria -p {} setup`", home.path.display(), home.profile))
}

/// The profile appears whole or not at all.
fn import_own(root: &Root, path: &Path, name: Option<&str>) -> Result<Home> {
    let mut archive = Archive::open(path)?;
    let [profile] = &archive.manifest()?.profiles[..] else {
        bail!("{} is a backup of several profiles; put it back with `talaria restore`", path.display());
    };
    let (home, scratch) = (new_home(root, name.unwrap_or(profile))?, scratch(root)?);
    let inner = backup::place_in_archive(&root.place(profile)?.profile);
    archive.unpack(&inner, Some(Path::new("profiles")), scratch.path())?;
    let database = scratch.path().join(DATABASE);
    if database.exists() {
        check_database(&database)?;
    }
    fs::rename(scratch.path(), &home.path)
        .with_context(|| format!("cannot create {}", home.path.display()))?;
    output::warning(
        "its rules, jobs, hooks and plugins have the rights that its maker gave them; read them first",
    );
    Ok(home)
}

/// Hermes packs one folder, which has the profile's name.
fn import_from_hermes(root: &Root, path: &Path, file: File, name: Option<&str>) -> Result<Home> {
    let scratch = scratch(root)?;
    unpack_files(file, scratch.path()).with_context(|| {
        format!("cannot unpack {}; it must be whole, and hold under 20 GB", path.display())
    })?;
    let [folder] = &fs::read_dir(scratch.path())?.collect::<Result<Vec<_>, _>>()?[..] else {
        bail!("{} does not hold one profile; name a file that `profile export` wrote", path.display());
    };
    let home = new_home(root, name.unwrap_or(&folder.file_name().to_string_lossy()))?;
    cli::import::unpacked_profile(root, &home.profile, &folder.path(), path)?;
    Ok(home)
}

/// No link is made, since the import would follow it to files of this machine.
fn unpack_files(file: File, into: &Path) -> Result<()> {
    let mut archive = tar::Archive::new(flate2::read::MultiGzDecoder::new(file).take(MAX_BYTES));
    for entry in archive.entries()? {
        let mut entry = entry?;
        let kind = entry.header().entry_type();
        if !(kind.is_dir() || (kind.is_file() && entry.unpack_in(into)?)) {
            output::warning(&format!(
                "{:?} is left out: it is a link, or leads out of the profile",
                entry.path()?
            ));
        }
    }
    Ok(())
}

fn new_home(root: &Root, name: &str) -> Result<Home> {
    unused(root, name).context("give it a name with --name")
}

/// Beside the profiles, so that it can be moved into place.
fn scratch(root: &Root) -> Result<TempDir> {
    let folder = root.profiles();
    let mut builder = tempfile::Builder::new();
    builder.prefix(".importing-").permissions(Permissions::from_mode(0o700));
    backup::make_folder(&folder)
        .and_then(|()| builder.tempdir_in(&folder))
        .with_context(|| format!("cannot write in {}", folder.display()))
}

/// A file or a folder, if there is one.
fn copy(from: &Path, to: &Path) -> Result<()> {
    if from.is_dir() {
        return cli::plugins::copy_folder(from, to);
    }
    if from.exists() {
        to.parent().map_or(Ok(()), fs::create_dir_all)?;
        fs::copy(from, to)?;
    }
    Ok(())
}
