//! `talaria uninstall`.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};

use super::{man, output, service};
use crate::home::{DEFAULT_PROFILE, Home, Root};
use crate::release::{Installed, Manager};

#[derive(clap::Args)]
pub struct Args {
    /// Also delete the home, with every profile, key, session and backup in it
    #[arg(long)]
    full: bool,
    /// Only list what would be removed
    #[arg(long)]
    dry_run: bool,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
    /// Refused: the desktop app is a program of its own
    #[arg(long, hide = true, alias = "gui-summary")]
    gui: bool,
}

pub fn run(root: &Root, chosen: Option<&str>, Args { full, dry_run, yes, gui }: Args) -> Result<()> {
    if gui {
        bail!("--gui is not supported; the desktop app is the one file `talaria-desktop`, so delete that");
    }
    ensure!(
        chosen.is_none(),
        "this removes Talaria for every profile; for one, use `talaria profile delete`"
    );
    let (installed, home) = (Installed::find()?, root.place(DEFAULT_PROFILE)?);
    let manager = Manager::of(&installed.program);
    let files = if manager.is_none() { own_files(&installed) } else { Vec::new() };
    let deletes_home = full && home.path.exists();
    if deletes_home {
        check_is_only_a_home(&home)?;
    }

    let (pages, programs): (Vec<_>, Vec<_>) =
        files.iter().partition(|file| file.extension().is_some_and(|it| it == "1"));
    let services = root.homes().into_iter().filter_map(|other| service::file(&home.path, &other));
    let mut lines: Vec<String> = services.map(|file| format!("the service {}", file.display())).collect();
    lines.extend(programs.iter().map(|file| file.display().to_string()));
    lines.extend(
        installed
            .manual()
            .filter(|_| !pages.is_empty())
            .map(|folder| format!("{} man pages in {}", pages.len(), folder.display())),
    );
    lines.extend(deletes_home.then(|| format!("{} and all in it, backups too", home.path.display())));
    if !lines.is_empty() {
        output::print(format!("This stops the gateway, and removes:\n  {}", lines.join("\n  ")))?;
    }
    if !dry_run && !lines.is_empty() {
        output::confirm("Remove these?", yes)?;
        root.homes().iter().try_for_each(|other| service::remove(&home.path, other))?;
        let undeletable = |path: &PathBuf| format!("cannot remove {}; run this as its owner", path.display());
        // The program first: where that is not ours to remove, the home stays too.
        files.iter().try_for_each(|file| std::fs::remove_file(file).with_context(|| undeletable(file)))?;
        if deletes_home {
            let real = home.path.canonicalize()?;
            std::fs::remove_dir_all(&real).with_context(|| undeletable(&real))?;
        }
        output::print("Removed.")?;
    }
    if !full && home.path.exists() {
        output::print(format!("Your data stays in {}.", home.path.display()))?;
    }
    if let Some(Manager { name, to_remove, .. }) = manager {
        output::print(format!(
            "{} comes from {name}. To remove it, {to_remove}.",
            installed.program.display()
        ))?;
    }
    Ok(())
}

/// What a release archive and updates have put there.
fn own_files(installed: &Installed) -> Vec<PathBuf> {
    let prefix = installed.program.ancestors().nth(2);
    let licence = prefix.map(|prefix| prefix.join("share/licenses/talaria/LICENSE"));
    let files = [installed.program.clone(), installed.previous()].into_iter().chain(licence);
    let pages = installed.manual().map(|folder| man::installed_in(&folder)).unwrap_or_default();
    files.filter(|file| file.exists()).chain(pages).collect()
}

/// `TALARIA_HOME` may name a folder that holds much else.
fn check_is_only_a_home(home: &Home) -> Result<()> {
    let real = home.path.canonicalize()?;
    let holds_user =
        std::env::home_dir().is_some_and(|user| user.canonicalize().unwrap_or(user).starts_with(&real));
    ensure!(
        !holds_user
            && real.file_name().is_some_and(|name| name.to_string_lossy().to_lowercase().contains("talaria")),
        "{} may hold more than Talaria's home; leave out --full, and delete what you mean by hand",
        real.display()
    );
    Ok(())
}
