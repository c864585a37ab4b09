//! `talaria backup` and `talaria restore`. Neither reads the config, which may be what is broken.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use talaria_protocol::files::expand_tilde;
use talaria_protocol::text;

use super::output;
use crate::backup::{self, Archive, Extent};
use crate::home::{Home, Root};

const MAX_LABEL_CHARS: usize = 40;

#[derive(clap::Args)]
pub struct Args {
    /// The zip file to write, or a folder for it [default: backups/ in the home]
    #[arg(short, long, value_name = "PATH")]
    output: Option<PathBuf>,
    /// Only settings, keys, sessions, memory, jobs and pairings
    #[arg(short, long)]
    quick: bool,
    /// Words to put in the file's name
    #[arg(short, long, value_name = "TEXT")]
    label: Option<String>,
}

#[derive(clap::Args)]
pub struct RestoreArgs {
    /// A file that `talaria backup` wrote
    #[arg(value_name = "ZIP")]
    archive: PathBuf,
    /// Do not ask
    #[arg(short, long, visible_alias = "force", visible_short_alias = 'f')]
    yes: bool,
}

/// Of every profile, unless `-p` has `chosen` one.
pub fn run(root: &Root, chosen: Option<&str>, Args { output, quick, label }: Args) -> Result<()> {
    let homes = if chosen.is_some() { vec![root.home(chosen)?] } else { root.homes() };
    ensure!(
        homes.iter().all(|home| home.path.is_dir()),
        "there is no home to back up yet; run `talaria setup`, or set TALARIA_HOME"
    );
    let label = label.unwrap_or_default();
    let words = label.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    let label: String =
        words.flat_map(|word| "-".chars().chain(word.chars())).take(MAX_LABEL_CHARS).collect();
    let (extent, kind) =
        if quick { (Extent::Quick, "talaria-quick") } else { (Extent::Full, "talaria-backup") };
    let within = |folder: &Path| backup::fresh_path(folder, kind, &format!("{label}.zip"));
    let path = match output.as_deref().map(expand_tilde) {
        None => within(&backup::folder(root).map_err(|error| error.context("name another place with -o"))?),
        Some(folder) if folder.is_dir() || folder.as_os_str().as_encoded_bytes().ends_with(b"/") => {
            within(&folder)
        }
        Some(path) if path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("zip")) => path,
        Some(path) => path.with_added_extension("zip"),
    };
    // If this fails, so does the writing, which says why.
    drop(path.parent().map(std::fs::create_dir_all));
    write(&homes, extent, &path)?;
    Ok(output::print(path.display().to_string())?)
}

/// Says what the backup holds, and fails if it lacks something.
pub fn write(homes: &[Home], extent: Extent, path: &Path) -> Result<()> {
    let written = backup::write(homes, extent, path)?;
    written.notes.iter().for_each(|note| output::warning(note));
    written.missing.iter().for_each(|missing| output::warning(&format!("cannot read {missing}")));
    ensure!(
        written.missing.is_empty(),
        "{} lacks what could not be read; make that readable, and back up again",
        path.display()
    );
    let holds = match extent {
        Extent::Full | Extent::Quick => "The backup holds your keys, unencrypted.",
        Extent::Keyless => "It has no .env or login. A key in any other file, such as config.yaml, is in it.",
    };
    output::note(&format!(
        "Backed up {}: {} files in {}. {holds}",
        names(homes),
        written.files,
        text::size(written.bytes)
    ));
    Ok(())
}

pub fn run_restore(
    root: &Root,
    chosen: Option<&str>,
    RestoreArgs { archive, yes }: RestoreArgs,
) -> Result<()> {
    restore(root, chosen, Archive::open(&expand_tilde(&archive))?, yes)
}

/// Every profile that the archive has, unless `-p` has `chosen` one.
pub fn restore(root: &Root, chosen: Option<&str>, mut archive: Archive, yes: bool) -> Result<()> {
    let manifest = archive.manifest()?;
    let mut homes = manifest.profiles.iter().map(|name| root.place(name)).collect::<Result<Vec<_>>>()?;
    homes.sort_by(|a, b| a.path.cmp(&b.path));
    homes.dedup_by(|a, b| a.path == b.path);
    if let Some(chosen) = chosen.map(|name| root.place(name)).transpose()? {
        let all = names(&homes);
        homes.retain(|home| home.path == chosen.path);
        ensure!(!homes.is_empty(), "the backup has no profile `{}`, only {all}", chosen.profile);
    }
    let made = jiff::ZonedDateTime::new(manifest.made_at, jiff::tz::TimeZone::system());
    let what = format!("{} from the backup of {}", names(&homes), made.strftime("%Y-%m-%d %H:%M"));
    let is_in_use = |home: &Home| home.path.read_dir().is_ok_and(|mut entries| entries.next().is_some());
    if !yes && homes.iter().any(is_in_use) {
        ensure!(io::stdin().is_terminal(), "this would restore {what}, over what is there; add --yes");
        let question = format!("Restore {what}? What it replaces is kept.");
        ensure!(output::agrees(&question, false)?, "nothing was restored");
    }
    let restored = backup::restore(root, &mut archive, &manifest, &homes)?;
    for link in &restored.unlinked {
        output::warning(&format!(
            "{} was a link, and is now a copy; what it led to is unchanged",
            link.display()
        ));
    }
    output::print(format!("Restored {what}."))?;
    if let Some(aside) = restored.aside {
        output::print(format!("What it replaced is in {}", aside.display()))?;
    }
    if restored.restarts_daemon {
        output::print("The gateway is starting again.")?;
    }
    Ok(())
}

fn names(homes: &[Home]) -> String {
    let names: Vec<&str> = homes.iter().map(|home| home.profile.as_str()).collect();
    format!("the profile{} {}", if names.len() == 1 { "" } else { "s" }, names.join(", "))
}
