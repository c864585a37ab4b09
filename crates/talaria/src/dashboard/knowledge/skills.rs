//! The skills, each with its source, its use and its text.

use anyhow::{Error, Result};
use serde::Deserialize;
use serde_json::{Value, json};
use talaria_knowledge::skills::{Catalogue, Record, Skill, Skills, slug};

use super::history::origin;
use crate::cli::skills::{source, status};
use crate::config::items;
use crate::dashboard::{Request, refuse};
use crate::{config, features};

const MOST_PROBLEMS: usize = 20;

fn describe(skills: &Skills, skill: &Skill, record: Option<&Record>) -> Value {
    json!({
        "name": skill.name, "description": skill.description, "category": skill.category,
        "source": source(skills, skill), "status": status(skills, skill),
        "uses": record.map_or(0, |record| record.use_count),
        "used_at_ms": record.and_then(|record| record.last_used_at).map(|at| at.as_millisecond()),
    })
}

fn find<'a>(catalogue: &'a Catalogue, name: &str) -> Result<&'a Skill> {
    catalogue.find(name).ok_or_else(|| refuse(404, "there is no such skill; it may have been archived"))
}

pub async fn list(request: Request) -> Result<Value> {
    let skills = features::skills::open(&*request.profile.loaded()?);
    let (catalogue, usage) = (skills.catalogue(), skills.usage().all().map_err(Error::msg)?);
    let (found, more) = super::page(&request, catalogue.skills(), |skill| {
        format!("{} {} {}", skill.name, skill.category, skill.description)
    })?;
    let items: Vec<Value> =
        found.iter().map(|skill| describe(&skills, skill, usage.get(&skill.name))).collect();
    Ok(json!({ "items": items, "more": more, "problems": skills.problems(&catalogue, MOST_PROBLEMS) }))
}

pub async fn show(request: Request) -> Result<Value> {
    let skills = features::skills::open(&*request.profile.loaded()?);
    let catalogue = skills.catalogue();
    let skill = find(&catalogue, &request.query("name").unwrap_or_default())?;
    let changes = skills.log().changes().map_err(Error::msg)?;
    let latest = changes.iter().rfind(|change| slug(&change.edit.skill) == skill.slug);
    let mut shown = describe(&skills, skill, Some(&skills.usage().of(&skill.name).map_err(Error::msg)?));
    let files = skill.files().map_err(Error::msg)?;
    shown["files"] = files.iter().map(|file| file.to_string_lossy()).collect();
    shown["text"] = talaria_tui::reveal(&skill.content().map_err(Error::msg)?.replace("\r\n", "\n")).into();
    shown["folder"] = json!(skill.folder.as_ref().map(|_| skill.place()));
    shown["installed_from"] = json!(skills.pin_of(skill).map_err(Error::msg)?.map(|pin| pin.identifier));
    shown["origin"] = json!(latest.map(|change| origin(change, "")));
    shown["needs"] = skills.needs(skill).into();
    shown["withheld"] = json!(skills.withheld(skill, "cli"));
    shown["is_on"] = skills.settings().disabling(&skill.slug, "").is_none().into();
    Ok(shown)
}

#[derive(Deserialize)]
struct Switch {
    name: String,
    on: bool,
}

/// By `skills.disabled`.
pub async fn switch(request: Request) -> Result<Value> {
    let (Switch { name, on }, loaded) = (request.json()?, request.profile.loaded()?);
    let (catalogue, path) = (features::skills::open(&loaded).catalogue(), loaded.home.config());
    let skill = find(&catalogue, &name)?;
    loaded.home.update(&path, |text| {
        let mut off = config::interpret(&path, text, loaded.env.clone())?.config.skills.disabled;
        off.retain(|name| slug(name) != skill.slug);
        off.extend((!on).then(|| skill.name.clone()));
        items::set(&path, text, "skills.disabled", Some(&json!(off)))
    })?;
    Ok(json!({}))
}
