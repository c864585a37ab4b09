//! `publish` and `tap`: repositories of skills, one's own and those of others.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Error, Result, bail, ensure};
use talaria_knowledge::files;
use talaria_knowledge::skills::hub::{self, Fetched, Origin, Tap};
use talaria_knowledge::skills::{Skill, contents, lint};

use super::{Shelf, agreed, look, output};
use crate::rules;

#[derive(clap::Args)]
pub struct Publish {
    /// A name or a folder
    skill: String,
    /// Push it to `OWNER/REPO` or a git URL, as `skills/NAME` on a new branch
    #[arg(long, required_unless_present = "output", conflicts_with = "output")]
    repo: Option<String>,
    /// Write it to this .tar.gz instead
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
}

#[derive(clap::Args)]
pub struct Taps {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the taps
    List,
    /// Add `OWNER/REPO[/PATH]`, a git URL or a folder
    Add { source: String },
    /// Remove one; what was installed from it stays
    Remove { source: String },
}

pub async fn publish(shelf: &Shelf, args: Publish) -> Result<()> {
    let (own, at_path) = (shelf.skills.catalogue(), look::at_path(&args.skill));
    let skill =
        match at_path.as_ref().map(|found| (found.skills().collect::<Vec<_>>(), found.problems.first())) {
            None => shelf.find(&own, &args.skill)?,
            Some((skills, _)) if skills.len() == 1 => skills[0],
            Some((_, Some(problem))) => bail!("{problem}"),
            Some(_) => bail!("{} holds several skills; name the folder of one", args.skill),
        };
    lint::findings(skill).iter().for_each(|finding| output::warning(finding));
    let names = without_secrets(shelf, skill)?;
    if let Some(path) = args.output {
        let name = path.to_string_lossy().to_lowercase();
        ensure!(
            name.ends_with(".tar.gz") || name.ends_with(".tgz"),
            "it is packed as a .tar.gz; give the file that ending"
        );
        let packed = hub::pack(skill).map_err(Error::msg)?;
        let written = std::fs::File::create_new(&path).and_then(|mut file| file.write_all(&packed));
        written.with_context(|| format!("cannot write {}", path.display()))?;
        return Ok(output::print(format!("wrote {}", path.display()))?);
    }
    let typed = args.repo.unwrap_or_default();
    let url = match shelf.skills.origin(&typed) {
        Some(Origin::Git { url, revision: None, path }) if path.is_empty() => url,
        Some(Origin::Local(path)) => path.to_string_lossy().into_owned(),
        _ => bail!("`{typed}` is no repository; write OWNER/REPO or a git URL"),
    };
    output::print(format!("To {url}: {}", names.join(", ")))?;
    ensure!(agreed(&format!("Publish {}?", skill.name), args.yes)?, "nothing was published");
    let branch = hub::push(skill, &url).await.map_err(Error::msg)?;
    Ok(output::print(format!("pushed the branch {branch}; merge it, or open a pull request from it"))?)
}

/// The names of its files, unless one of them holds a key.
fn without_secrets(shelf: &Shelf, skill: &Skill) -> Result<Vec<String>> {
    let Some(folder) = &skill.folder else { return Ok(vec![contents::MAIN.to_owned()]) };
    let mask = rules::keys::mask(&shelf.loaded.home, &shelf.loaded);
    let check = |name: PathBuf| {
        let text = files::read_text(&folder.join(&name)).unwrap_or_default();
        let is_clean = !name.ends_with(".env") && mask.hide(&text) == text;
        ensure!(is_clean, "{} seems to hold a secret; take it out, then publish", name.display());
        Ok(name.display().to_string())
    };
    contents::list(folder).map_err(Error::msg)?.into_iter().map(check).collect()
}

pub async fn taps(shelf: &Shelf, args: Taps) -> Result<()> {
    let taps = shelf.skills.taps().map_err(Error::msg)?;
    let spelt = |typed: &str| match shelf.skills.origin(typed) {
        Some(Origin::Local(path)) => path.to_string_lossy().into_owned(),
        _ => typed.trim().trim_end_matches('/').to_owned(),
    };
    match args.command.unwrap_or(Command::List) {
        Command::List if taps.is_empty() => {
            output::note("no taps; add one with `talaria skills tap add OWNER/REPO`")
        }
        Command::List => taps.iter().try_for_each(|tap| output::print(tap.identifier()))?,
        Command::Add { source } => {
            let tap = Tap { repo: spelt(&source), path: String::new() };
            let count = fetch(shelf, &tap.repo).await?.catalogue.skills().count();
            ensure!(count > 0, "{source} holds no skill");
            shelf.loaded.home.create()?;
            let add = |taps: &mut Vec<Tap>| taps.extend((!taps.contains(&tap)).then(|| tap.clone()));
            shelf.skills.change_taps(add).map_err(Error::msg)?;
            output::print(format!("added {}; skills in it: {count}", tap.repo))?;
        }
        Command::Remove { source } => {
            let is_meant = |tap: &Tap| [&tap.repo, &tap.identifier()].contains(&&spelt(&source));
            ensure!(taps.iter().any(is_meant), "there is no tap `{source}`; see `talaria skills tap list`");
            shelf.skills.change_taps(|taps| taps.retain(|tap| !is_meant(tap))).map_err(Error::msg)?;
            output::print(format!("removed {source}"))?;
        }
    }
    Ok(())
}

/// Each tap that can be reached, by its name. The others are warned of.
pub async fn fetch_taps(shelf: &Shelf) -> Result<Vec<(String, Fetched)>> {
    let mut all = Vec::new();
    for tap in shelf.skills.taps().map_err(Error::msg)?.iter().map(Tap::identifier) {
        match fetch(shelf, &tap).await {
            Ok(fetched) => all.push((tap, fetched)),
            Err(error) => output::warning(&format!("{error:#}")),
        }
    }
    Ok(all)
}

async fn fetch(shelf: &Shelf, tap: &str) -> Result<Fetched> {
    let origin =
        shelf.skills.origin(tap).with_context(|| format!("`{tap}` is no OWNER/REPO, URL or folder"))?;
    shelf.fetch(&origin).await.with_context(|| format!("cannot get {tap}"))
}
