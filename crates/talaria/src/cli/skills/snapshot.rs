//! `talaria skills snapshot`: the installed skills and the taps as a list, in Hermes' shape with a hash more.

use std::path::PathBuf;

use anyhow::{Context, Error, Result, ensure};
use serde::{Deserialize, Serialize};
use talaria_knowledge::skills::hub::Tap;

use super::install::{self, Install};
use super::{Shelf, output};
use crate::home::read_text;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Write the list to a file, or with `-` print it
    Export { output: PathBuf },
    /// Add its taps, and install each of its skills that is missing, as `install` does
    Import {
        input: PathBuf,
        /// Also take a skill that has changed at its source, and replace one of its name
        #[arg(long)]
        force: bool,
        /// Do not ask
        #[arg(short, long)]
        yes: bool,
    },
}

#[derive(Serialize, Deserialize)]
struct Snapshot {
    skills: Vec<Listed>,
    #[serde(default)]
    taps: Vec<Tap>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Listed {
    name: String,
    source: String,
    identifier: String,
    category: String,
    content_hash: Option<String>,
}

pub async fn run(shelf: &Shelf, args: Args) -> Result<()> {
    match args.command.unwrap_or(Command::Export { output: "-".into() }) {
        Command::Export { output } if output == *"-" => output::json(&taken(shelf)?),
        Command::Export { output } => {
            let snapshot = taken(shelf)?;
            std::fs::write(&output, format!("{:#}\n", serde_json::json!(snapshot)))
                .with_context(|| format!("cannot write {}", output.display()))?;
            Ok(output::print(format!("wrote {}; skills in it: {}", output.display(), snapshot.skills.len()))?)
        }
        Command::Import { input, force, yes } => {
            let text = read_text(&input)?.with_context(|| format!("there is no file {}", input.display()))?;
            let snapshot = serde_json::from_str(&text).with_context(|| {
                format!("{} is not what `skills snapshot export` writes", input.display())
            })?;
            import(shelf, snapshot, force, yes).await
        }
    }
}

fn taken(shelf: &Shelf) -> Result<Snapshot> {
    let mut skills = Vec::new();
    for skill in shelf.skills.catalogue().skills() {
        skills.extend(shelf.skills.pin_of(skill).map_err(Error::msg)?.map(|pin| Listed {
            name: skill.name.clone(),
            category: skill.category.clone(),
            source: pin.source,
            identifier: pin.identifier,
            // Hermes' own pins have a shorter hash, of another kind.
            content_hash: Some(pin.content_hash).filter(|hash| hash.len() > 64),
        }));
    }
    Ok(Snapshot { skills, taps: shelf.skills.taps().map_err(Error::msg)? })
}

async fn import(shelf: &Shelf, Snapshot { skills, taps }: Snapshot, force: bool, yes: bool) -> Result<()> {
    shelf.loaded.home.create()?;
    let mut failed = Vec::new();
    let known = shelf.skills.taps().map_err(Error::msg)?;
    for tap in taps.into_iter().filter(|tap| !known.contains(tap)) {
        if shelf.skills.origin(&tap.identifier()).is_none() {
            failed.push(format!("the tap `{}`", tap.identifier()));
            continue;
        }
        if !super::agreed(&format!("Add the tap {}?", tap.identifier()), yes)? {
            continue;
        }
        let add = |own: &mut Vec<Tap>| own.extend((!own.contains(&tap)).then(|| tap.clone()));
        shelf.skills.change_taps(add).map_err(Error::msg)?;
        output::print(format!("{} is a tap", tap.identifier()))?;
    }
    for Listed { name, identifier, category, content_hash, .. } in skills {
        if !force && shelf.skills.catalogue().find(&name).is_some_and(|own| own.folder.is_some()) {
            output::print(format!("{name} is here already"))?;
            continue;
        }
        let (hash, category) = (content_hash.filter(|_| !force), Some(category));
        let args = Install { source: identifier, name: Some(name.clone()), category, hash, force, yes };
        if let Err(error) = install::install(shelf, args).await {
            output::error(&format!("{name}: {error:#}"));
            failed.push(name);
        }
    }
    ensure!(failed.is_empty(), "not installed: {}", failed.join(", "));
    Ok(())
}
