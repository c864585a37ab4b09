//! `list`, `search`, `inspect` and `lint`, which change nothing.

use std::path::Path;

use anyhow::{Error, Result, ensure};
use serde_json::json;
use talaria_knowledge::skills::{Catalogue, Skill, Skills, Source, contents, hub, lint, search};
use talaria_protocol::text;

use super::{Shelf, install, output, share};

#[derive(clap::Args, Default)]
pub struct List {
    /// Leave out those that are switched off
    #[arg(long)]
    enabled_only: bool,
    /// Only those that were installed, are built in, or were written here
    #[arg(long, value_parser = ["all", "hub", "builtin", "local"])]
    source: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub struct Search {
    #[arg(required = true)]
    words: Vec<String>,
    /// The most matches shown
    #[arg(long, default_value_t = 10)]
    limit: usize,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn list(shelf: &Shelf, args: List) -> Result<()> {
    let (skills, catalogue) = (&shelf.skills, shelf.skills.catalogue());
    skills.problems(&catalogue, usize::MAX).iter().for_each(|problem| output::warning(problem));
    let is_from_there = |skill: &&Skill| match args.source.as_deref() {
        Some("hub") => skill.source == Source::Installed,
        Some("builtin") => skill.source == Source::Bundled,
        Some("local") => !matches!(skill.source, Source::Installed | Source::Bundled),
        _ => true,
    };
    let shown = catalogue.skills().filter(is_from_there);
    let shown = shown.filter(|skill| !args.enabled_only || skills.withheld(skill, "cli").is_none());
    if args.json {
        let entry = |skill: &Skill| {
            json!({
                "name": skill.name, "description": skill.description, "category": skill.category,
                "source": source(&shelf.skills, skill), "status": status(&shelf.skills, skill), "folder": skill.folder.as_ref().map(|_| skill.place()),
            })
        };
        return output::json(&shown.map(entry).collect::<Vec<_>>());
    }
    let row = |skill: &Skill| {
        let (source, about) =
            (source(&shelf.skills, skill).to_owned(), text::preview(&skill.description, 60));
        [skill.name.clone(), skill.category.clone(), source, status(&shelf.skills, skill).to_owned(), about]
    };
    Ok(output::table(["NAME", "CATEGORY", "SOURCE", "STATUS", "DESCRIPTION"], shown.map(row))?)
}

pub fn source(skills: &Skills, skill: &Skill) -> &'static str {
    if skills.agent_wrote(skill) { "agent" } else { skill.source.name() }
}

pub fn status(skills: &Skills, skill: &Skill) -> &'static str {
    let is_installed = skill.source == Source::Installed;
    match skills.withheld(skill, "cli") {
        Some(_) => "off",
        None if is_installed
            && skills.pin_of(skill).ok().flatten().is_some_and(|pin| pin.is_broken_by(skill)) =>
        {
            "edited"
        }
        None if !skills.needs(skill).is_empty() => "needs setup",
        None => "ready",
    }
}

pub async fn search(shelf: &Shelf, args: Search) -> Result<()> {
    let (own, tapped) = (shelf.skills.catalogue(), share::fetch_taps(shelf).await?);
    let theirs = tapped
        .iter()
        .flat_map(|(tap, fetched)| fetched.catalogue.skills().map(move |skill| (skill, tap.as_str())));
    let all: Vec<(&Skill, &str)> =
        own.skills().map(|skill| (skill, skill.source.name())).chain(theirs).collect();
    let skills: Vec<&Skill> = all.iter().map(|(skill, _)| *skill).collect();
    let ranked = search::rank(&skills, &args.words.join(" ")).into_iter().take(args.limit);
    let found: Vec<_> =
        ranked.filter_map(|found| all.iter().find(|(skill, _)| std::ptr::eq(*skill, found.skill))).collect();
    if args.json {
        let entry = |(skill, from): &&(&Skill, &str)| json!({ "name": skill.name, "description": skill.description, "source": from });
        return output::json(&found.iter().map(entry).collect::<Vec<_>>());
    }
    if found.is_empty() {
        output::note("no skill matches; `talaria skills tap add OWNER/REPO` adds a place to search");
        return Ok(());
    }
    let rows = found
        .iter()
        .map(|(skill, from)| [skill.name.clone(), (*from).to_owned(), text::preview(&skill.description, 80)]);
    Ok(output::table(["NAME", "SOURCE", "DESCRIPTION"], rows)?)
}

pub async fn browse(shelf: &Shelf) -> Result<()> {
    let tapped = share::fetch_taps(shelf).await?;
    ensure!(!tapped.is_empty(), "there is no tap to browse; `talaria skills tap add OWNER/REPO` adds one");
    let rows = tapped.iter().flat_map(|(tap, fetched)| {
        fetched
            .catalogue
            .skills()
            .map(move |skill| [skill.name.clone(), tap.clone(), text::preview(&skill.description, 80)])
    });
    Ok(output::table(["NAME", "SOURCE", "DESCRIPTION"], rows)?)
}

pub async fn inspect(shelf: &Shelf, typed: &str, name: Option<&str>) -> Result<()> {
    let catalogue = shelf.skills.catalogue();
    let show = |skill: &Skill| {
        anyhow::Ok(output::print(hub::review(skill, usize::MAX).map_err(Error::msg)?.trim_end())?)
    };
    let Some(skill) = catalogue.find(typed).filter(|_| name.is_none()) else {
        let offer = install::Offer::of(shelf, typed, name).await?;
        offer.introduce(shelf)?;
        return show(offer.skill()?);
    };
    output::print(format!("{} ({}): {}", skill.name, source(&shelf.skills, skill), skill.place()))?;
    if let Some(pin) = shelf.skills.pin_of(skill).map_err(Error::msg)? {
        let edited = if pin.is_broken_by(skill) { ", and edited since" } else { "" };
        output::print(format!("From {}, pinned at {}{edited}", pin.identifier, pin.content_hash))?;
    }
    let withheld = shelf.skills.withheld(skill, "cli").map(|why| format!("It {why}."));
    withheld.into_iter().chain(shelf.skills.needs(skill)).try_for_each(output::print)?;
    show(skill)
}

/// It shows, and judges only the pin.
pub fn audit(shelf: &Shelf, name: Option<&str>, deep: bool) -> Result<()> {
    let (catalogue, mut edited) = (shelf.skills.catalogue(), Vec::new());
    for skill in install::named_or_installed(shelf, &catalogue, name)? {
        let standing = match shelf.skills.pin_of(skill).map_err(Error::msg)? {
            Some(pin) if pin.is_broken_by(skill) => {
                edited.push(skill.name.as_str());
                format!("differs from what was installed from {}", pin.identifier)
            }
            Some(pin) => format!("is as it was installed from {}", pin.identifier),
            None => "was not installed from elsewhere".to_owned(),
        };
        let review = hub::review(skill, if deep { usize::MAX } else { install::LINES_SHOWN });
        output::print(format!("{} {standing}.\n{}", skill.name, review.map_err(Error::msg)?))?;
    }
    ensure!(
        edited.is_empty(),
        "edited since they were installed: {}; `talaria skills update NAME --force` shows how, and renews one",
        edited.join(", ")
    );
    Ok(())
}

pub fn lint(shelf: &Shelf, named: &[String]) -> Result<()> {
    let catalogue = shelf.skills.catalogue();
    let (mut checked, mut findings) = (0, Vec::new());
    let mut check = |skills: Vec<&Skill>, problems: Vec<String>| {
        checked += skills.len();
        findings.extend(problems);
        for skill in skills {
            findings.extend(lint::findings(skill).iter().map(|finding| format!("{}: {finding}", skill.name)));
        }
    };
    if named.is_empty() {
        let own = catalogue.skills().filter(|skill| skill.source == Source::Home);
        check(own.collect(), shelf.skills.problems(&catalogue, usize::MAX));
    }
    for name in named {
        match at_path(name) {
            Some(found) => {
                check(found.skills().collect(), found.problems.iter().map(ToString::to_string).collect())
            }
            None => check(vec![shelf.find(&catalogue, name)?], Vec::new()),
        }
    }
    findings.iter().try_for_each(output::print)?;
    ensure!(findings.is_empty(), "findings: {}", findings.len());
    output::note(&format!("no findings; skills checked: {checked}"));
    Ok(())
}

/// The skills in a folder, or beside a `SKILL.md`, if that is what was typed.
pub fn at_path(typed: &str) -> Option<Catalogue> {
    let path = std::path::absolute(typed).ok()?;
    let folder: &Path = if path.ends_with(contents::MAIN) { path.parent()? } else { &path };
    let found = Catalogue::of_folder(&folder.canonicalize().ok().filter(|folder| folder.is_dir())?);
    let has_any = found.skills().next().is_some() || !found.problems.is_empty();
    has_any.then_some(found)
}
