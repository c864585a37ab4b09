//! `config`, `opt-out` and `opt-in`: which skills are offered.

use anyhow::{Context, Result};
use serde_json::json;
use talaria_knowledge::skills::{NO_BUILT_IN, Skill, slug};
use talaria_protocol::text;

use super::{Shelf, output};
use crate::cli::ask;
use crate::cli::config::change;

pub fn choose(shelf: &Shelf) -> Result<()> {
    ask::require_terminal("use `talaria config set skills.disabled NAME,NAME`")?;
    let catalogue = shelf.skills.catalogue();
    let option = |skill: &Skill| {
        let is_on = shelf.skills.settings().disabling(&skill.slug, "").is_none();
        (format!("{}  {}", skill.name, text::preview(&skill.description, 50)), is_on)
    };
    let options: Vec<_> = catalogue.skills().map(option).collect();
    let Some(ticked) = ask::tick("Skills to offer:", &options)? else { return Ok(()) };
    // Other names in the list stay, whether or not there is such a skill.
    let mut disabled = shelf.skills.settings().disabled.clone();
    for (skill, on) in catalogue.skills().zip(ticked) {
        disabled.retain(|name| slug(name) != skill.slug);
        disabled.extend((!on).then(|| skill.name.clone()));
    }
    change(&shelf.loaded.home, "skills.disabled", Some(&json!(disabled)).filter(|_| !disabled.is_empty()))?;
    Ok(output::print(format!("skills that are off: {}", disabled.len()))?)
}

/// A marker rather than a list of names, so that it covers the skills of later releases too.
pub fn built_in(shelf: &Shelf, on: bool) -> Result<()> {
    shelf.loaded.home.create()?;
    let marker = shelf.loaded.home.path.join(NO_BUILT_IN);
    let changed = match on {
        true if marker.exists() => std::fs::remove_file(&marker),
        true => Ok(()),
        false => std::fs::write(&marker, ""),
    };
    changed.with_context(|| format!("cannot change {}; check the folder's permissions", marker.display()))?;
    Ok(output::print(format!("built-in skills are {}", if on { "on" } else { "off" }))?)
}
