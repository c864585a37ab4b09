//! `talaria update`.

use std::path::Path;

use anyhow::{Context, Result, bail};
use semver::Version;

use super::config::load_aloud;
use super::output;
use crate::backup::{self, Extent};
use crate::home::{Home, Root};
use crate::release::{Backup, Installed, Manager, Source};
use crate::{daemon, models};

const BACKUP_KIND: &str = "before-update";

#[derive(clap::Args)]
pub struct Args {
    /// Only say whether there is a newer release
    #[arg(long, conflicts_with_all = ["rollback", "force", "backup"])]
    check: bool,
    /// Go back to the program from before the last update
    #[arg(long, conflicts_with_all = ["force", "backup"])]
    rollback: bool,
    /// Install the release even if it is not newer
    #[arg(long)]
    force: bool,
    /// Make a full backup first, whatever `updates.pre_update_backup` says
    #[arg(long, conflicts_with = "no_backup")]
    backup: bool,
    /// Make no backup first
    #[arg(long)]
    no_backup: bool,
    /// Changes nothing, since nothing is asked
    #[arg(short, long, hide_short_help = true)]
    yes: bool,
    /// Refused: updates come from releases
    #[arg(long, hide = true, value_name = "NAME")]
    branch: Option<String>,
}

pub async fn run(root: &Root, home: &Home, args: Args) -> Result<()> {
    if args.branch.is_some() {
        bail!(
            "--branch is not supported; set `updates.url`, or use `cargo install --locked --git URL --branch NAME`"
        );
    }
    let installed = Installed::find()?;
    let deferral = Manager::of(&installed.program).map(|Manager { name, to_update, .. }| {
        format!("{} comes from {name}. To update it, {to_update}", installed.program.display())
    });
    if let Some(deferral) = deferral.as_ref().filter(|_| !args.check) {
        bail!("{deferral}");
    }
    if args.rollback {
        let _lock = installed.lock()?;
        let version = installed.roll_back().await?;
        return finish(root, &installed, &format!("Went back to {version}.")).await;
    }

    let loaded = load_aloud(home)?;
    let (settings, own) = (&loaded.config.updates, Version::parse(env!("CARGO_PKG_VERSION"))?);
    let source = Source::new(models::http(&loaded.env), settings.url.as_deref())?;
    let release = source.latest().await?;
    if release.version <= own && !args.force {
        return Ok(output::print(format!(
            "Talaria {own} is up to date; the latest release is {}.",
            release.version
        ))?);
    }
    if args.check {
        let how = deferral.unwrap_or_else(|| "Run `talaria update`".to_owned());
        return Ok(output::print(format!("Talaria {} is out, and this is {own}. {how}.", release.version))?);
    }

    let _lock = installed.lock()?;
    let new = installed.fetch(&source, &release).await.context("nothing was updated")?;
    let extent = match settings.pre_update_backup {
        _ if args.backup => Some(Extent::Full),
        _ if args.no_backup => None,
        Backup::Quick => Some(Extent::Quick),
        Backup::Full => Some(Extent::Full),
        Backup::Off => None,
    };
    if let Some(extent) = extent {
        back_up(root, extent, settings.backup_keep.get())
            .context("nothing was updated, as the backup failed (--no-backup does without)")?;
    }
    installed.replace(new)?;
    let done = format!("Updated {own} to {}. `talaria update --rollback` goes back.", release.version);
    finish(root, &installed, &done).await
}

fn back_up(root: &Root, extent: Extent, keep: usize) -> Result<()> {
    let folder = backup::folder(root)?;
    let path = backup::fresh_path(&folder, BACKUP_KIND, ".zip");
    super::backup::write(&root.homes(), extent, &path)?;
    output::print(format!("Backed up to {}", path.display()))?;
    let is_of_kind =
        |path: &Path| path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(BACKUP_KIND));
    let all = folder.read_dir()?.flatten().map(|entry| entry.path());
    let mut earlier: Vec<_> = all.filter(|other| is_of_kind(other) && *other != path).collect();
    earlier.sort();
    // One that cannot be removed only takes room.
    earlier.iter().rev().skip(keep - 1).for_each(|old| drop(std::fs::remove_file(old)));
    Ok(())
}

async fn finish(root: &Root, installed: &Installed, done: &str) -> Result<()> {
    output::print(done)?;
    if let Err(error) = installed.renew_manual().await {
        output::warning(&format!("{error:#}"));
    }
    let served: Vec<_> = root.homes().into_iter().filter(|home| daemon::running(home).is_some()).collect();
    let flaw = served.iter().find_map(daemon::flaw);
    match (daemon::restart(&served), flaw) {
        (false, _) => {}
        (true, None) => {
            output::print("The gateway is starting again. `talaria gateway status` shows how it fares.")?
        }
        (true, Some(flaw)) => output::warning(&format!(
            "the gateway cannot start with its config: {flaw}; mend that, and run `talaria gateway restart`"
        )),
    }
    Ok(())
}
