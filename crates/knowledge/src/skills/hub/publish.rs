//! Hands a skill to others: as an archive, or as a branch of a repository.

use std::path::Path;

use super::git;
use super::unpack::Unpacker;
use crate::files::failure;
use crate::skills::Skill;
use crate::skills::contents;

/// A `.tar.gz` whose one folder is the skill.
pub fn pack(skill: &Skill) -> Result<Vec<u8>, String> {
    let scratch = super::scratch()?;
    copy(skill, &scratch.path().join(&skill.slug))?;
    let mut archive =
        tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default()));
    archive.mode(tar::HeaderMode::Deterministic);
    let names = contents::list(scratch.path())?;
    let added =
        names.iter().try_for_each(|name| archive.append_path_with_name(scratch.path().join(name), name));
    added.and_then(|()| archive.into_inner()?.finish()).map_err(|error| format!("cannot pack it: {error}"))
}

/// Commits it as `skills/NAME` on a new branch, pushes that, and returns the branch's name.
pub async fn push(skill: &Skill, url: &str) -> Result<String, String> {
    let scratch = super::scratch()?;
    let git = async |arguments: &[&str]| git::run(scratch.path(), arguments).await;
    git(&["clone", "--quiet", "--depth=1", "--config", "core.symlinks=false", "--", url, "."]).await?;
    let path = format!("skills/{}", skill.slug);
    let folder = scratch.path().join(&path);
    if folder.exists() {
        std::fs::remove_dir_all(&folder).map_err(|error| failure("replace", Path::new(&path), error))?;
    }
    copy(skill, &folder)?;
    git(&["add", "--all", "--force", "--", &path]).await?;
    if git(&["diff", "--cached", "--quiet"]).await.is_ok() {
        return Err("the repository has this very version already".to_owned());
    }
    git(&["commit", "--quiet", "--message", &format!("Publish the skill {}", skill.name)]).await?;
    let digest = contents::digest_of(&folder)?;
    let branch = format!("skill/{}-{}", skill.slug, &digest["sha256:".len()..][..8]);
    git(&["push", "--quiet", "origin", &format!("HEAD:refs/heads/{branch}")]).await?;
    Ok(branch)
}

pub fn copy(skill: &Skill, to: &Path) -> Result<(), String> {
    let mut unpacker = Unpacker::new(to);
    match &skill.folder {
        Some(folder) => unpacker.folder(folder)?,
        None => unpacker.bytes(skill.content()?.as_bytes())?,
    }
    unpacker
        .unfit
        .first()
        .map_or(Ok(()), |link| Err(format!("{} is a link; put the file in its place", link.display())))
}
