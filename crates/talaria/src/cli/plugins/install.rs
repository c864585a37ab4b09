//! `talaria plugins install`. A failure leaves the home as it was.

use std::ffi::{OsStr, OsString};
use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use talaria_plugins::discovery::{self, Found};
use talaria_plugins::{Setup, file_name};
use talaria_protocol::files::expand_tilde;
use tokio::process::Command;

use super::{Shelf, environment, switch};
use crate::cli::output;
use crate::home::read_text;

const MAX_FILES: usize = 20_000;
const MAX_DEPTH: usize = 30;
const LEFT_OUT: [&str; 4] = [".git", ".venv", "venv", "__pycache__"];

#[derive(clap::Args)]
pub struct Args {
    /// A folder, a wheel, a git URL, GitHub's `owner/name`, or a package such as `name==1.2`
    source: String,
    /// Enable it too, with your rights
    #[arg(long, conflicts_with = "no_enable")]
    enable: bool,
    /// Do not offer to enable it
    #[arg(long)]
    no_enable: bool,
    /// Replace the one that is installed
    #[arg(short, long)]
    force: bool,
}

pub async fn run(shelf: &Shelf, Args { source, enable, no_enable, force }: Args) -> Result<()> {
    let (setup, source) = (shelf.plugins.setup(), source.trim());
    let path = std::path::absolute(expand_tilde(source))?;
    let installed = if path.is_dir() {
        from_folder(setup, &path.canonicalize()?, force).await?
    } else if path.is_file() {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let Some((package, _)) = name.split_once('-').filter(|_| name.ends_with(".whl")) else {
            bail!("{source} is a file; name the plugin's folder, or a wheel");
        };
        from_package(setup, package, path.as_os_str(), force).await?
    } else if let Some(url) = git_url(source) {
        let scratch = tempfile::tempdir()?;
        let stem =
            url.trim_end_matches('/').rsplit(['/', ':']).next().unwrap_or_default().trim_end_matches(".git");
        let clone = scratch.path().join(if discovery::is_name(stem) { stem } else { "plugin" });
        let mut git = Command::new("git");
        git.args(["-c", "core.hooksPath=/dev/null", "clone", "--quiet", "--depth=1", "--", &url]).arg(&clone);
        git.env("GIT_TERMINAL_PROMPT", "0").env("GIT_ALLOW_PROTOCOL", "https:http:ssh:git:file");
        environment::run(&mut git).await.with_context(|| format!("cannot clone {url}"))?;
        from_folder(setup, &clone, force).await?
    } else {
        let package = source
            .split(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c))
            .next()
            .unwrap_or_default();
        ensure!(discovery::is_name(package) && !source.contains('/'), "there is no folder {source}");
        from_package(setup, package, source.as_ref(), force).await?
    };

    let origin = if path.exists() { path.to_string_lossy() } else { source.into() };
    for found in installed {
        let record = origin_file(shelf, &found);
        record.parent().map_or(Ok(()), std::fs::create_dir_all)?;
        shelf.loaded.home.update(&record, |_| Ok(origin.to_string()))?;
        let (name, shelf) = (&found.name, shelf.reopened()?);
        output::print(format!("Installed {name} {}", found.field("version")).trim_end())?;
        let question = "It will run with your rights, and its tools will not ask. Enable it?";
        let may_ask = !no_enable && std::io::stdin().is_terminal();
        if enable || found.is_enabled(&setup.settings) || (may_ask && output::agrees(question, false)?) {
            switch::enable(&shelf, name, Default::default()).await?;
        } else {
            output::print(format!(
                "It is not enabled. Read its code, then run: talaria plugins enable {name}"
            ))?;
        }
    }
    Ok(())
}

pub async fn update(shelf: &Shelf, name: &str) -> Result<()> {
    let found = shelf.find(name)?;
    let source = read_text(&origin_file(shelf, &found))?.with_context(|| {
        format!("Talaria does not know where {name} came from; run `talaria plugins install SOURCE --force`")
    })?;
    run(shelf, Args { source, enable: false, no_enable: true, force: true }).await
}

/// Holds what the plugin was installed from.
fn origin_file(shelf: &Shelf, found: &Found) -> PathBuf {
    shelf.plugins.setup().packages().with_file_name("origins").join(file_name(&found.name))
}

fn git_url(source: &str) -> Option<String> {
    if source.contains("://") || source.starts_with("git@") {
        return Some(source.trim_start_matches("git+").to_owned());
    }
    let (owner, name) = source.split_once('/')?;
    (discovery::is_name(owner) && discovery::is_name(name)).then(|| format!("https://github.com/{source}"))
}

async fn from_package(setup: &Setup, package: &str, wanted: &OsStr, force: bool) -> Result<Vec<Found>> {
    let place = setup.packages().join(package.to_lowercase().replace(['_', '.'], "-"));
    ensure!(force || !place.exists(), "{package} is installed already; add --force to replace it");
    output::note(&format!("Installing {} with pip…", wanted.display()));
    let check = || {
        let found = discovery::packaged(&place);
        ensure!(
            !found.is_empty(),
            "{package} is no plugin: it has no entry point in the group `hermes_agent.plugins`"
        );
        Ok(found)
    };
    environment::fill(setup, &place, &[wanted], check).await
}

async fn from_folder(setup: &Setup, folder: &Path, force: bool) -> Result<Vec<Found>> {
    let (package, needed) = environment::project(setup, folder).await?;
    let is_plugin = discovery::manifest_in(folder).is_some() && folder.join("__init__.py").is_file();
    if !is_plugin && let Some(package) = package.as_deref().filter(|name| discovery::is_name(name)) {
        return from_package(setup, package, folder.as_os_str(), force).await;
    }
    ensure!(
        is_plugin,
        "it is no plugin: it needs a plugin.yaml and an __init__.py, or a pyproject.toml with a name"
    );
    let found = Found::in_folder(setup, folder, &folder.file_name().unwrap_or_default().to_string_lossy());
    if let Some(flaw) = &found.flaw {
        bail!("{flaw}");
    }
    ensure!(
        discovery::is_name(&found.name),
        "give it a `name` in plugin.yaml, which {}",
        discovery::NAME_RULE
    );

    let earlier = discovery::discover(setup)
        .named(&found.name)
        .filter(|own| own.source == discovery::Source::Home)
        .cloned();
    let place = earlier.and_then(|own| own.folder).unwrap_or_else(|| setup.folder().join(&found.name));
    // One that is in its place only lacks its dependencies.
    let is_in_place = place.canonicalize().is_ok_and(|real| real == folder);
    let is_taken = place.symlink_metadata().is_ok();
    ensure!(
        force || is_in_place || !is_taken,
        "{} is installed already; add --force to replace it",
        found.name
    );
    std::fs::create_dir_all(setup.folder())
        .with_context(|| format!("cannot create {}", setup.folder().display()))?;
    let scratch = tempfile::tempdir_in(setup.folder())?;
    let copied = scratch.path().join("new");
    if !is_in_place {
        copy_folder(folder, &copied)?;
    }

    let wanted = dependencies(&found, folder, needed)?;
    if !wanted.is_empty() {
        output::note("Installing its dependencies with pip…");
        let wanted: Vec<_> = wanted.iter().map(OsString::as_os_str).collect();
        environment::fill(setup, &setup.environments().join(file_name(&found.name)), &wanted, || Ok(()))
            .await?;
    }
    if !is_in_place {
        if is_taken {
            std::fs::rename(&place, scratch.path().join("old"))?;
        }
        std::fs::rename(&copied, &place).with_context(|| format!("cannot write {}", place.display()))?;
    }
    Ok(vec![found])
}

/// pip's arguments for what a folder's plugin needs.
fn dependencies(found: &Found, folder: &Path, of_project: Vec<String>) -> Result<Vec<OsString>> {
    let mut named = ["pip_dependencies", "python_dependencies"].map(|list| found.names(list)).concat();
    named.extend(of_project);
    if let Some(option) = named.iter().find(|name| name.trim_start().starts_with('-')) {
        bail!("it names `{option}` as a dependency, which is no package");
    }
    let listed = Some(folder.join("requirements.txt")).filter(|file| file.is_file());
    let listed = listed.into_iter().flat_map(|file| ["--requirement".into(), file.into()]);
    Ok(named.into_iter().map(Into::into).chain(listed).collect())
}

/// A link is copied as a link, so that nothing outside the folder is taken along.
pub fn copy_folder(from: &Path, to: &Path) -> Result<()> {
    copy(from, to, 0, &mut 0)
}

fn copy(from: &Path, to: &Path, depth: usize, count: &mut usize) -> Result<()> {
    std::fs::create_dir(to)?;
    for entry in from.read_dir().with_context(|| format!("cannot read {}", from.display()))? {
        let entry = entry?;
        let (kind, source, target) = (entry.file_type()?, entry.path(), to.join(entry.file_name()));
        *count += 1;
        ensure!(
            *count <= MAX_FILES && depth <= MAX_DEPTH,
            "it has over {MAX_FILES} files, or folders over {MAX_DEPTH} deep"
        );
        if LEFT_OUT.iter().any(|name| entry.file_name() == *name) {
            continue;
        } else if kind.is_symlink() {
            std::os::unix::fs::symlink(source.read_link()?, target)?;
        } else if kind.is_dir() {
            copy(&source, &target, depth + 1, count)?;
        } else if kind.is_file() {
            std::fs::copy(&source, target).with_context(|| format!("cannot copy {}", source.display()))?;
        }
    }
    Ok(())
}
