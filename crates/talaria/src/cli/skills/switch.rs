//! `config`, `opt-out` and `opt-in`, which write `skills.disabled`.

use anyhow::Result;
use serde_json::json;
use talaria_knowledge::skills::{Skill, Source, slug};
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
    match ask::tick("Skills to offer:", &catalogue.skills().map(option).collect::<Vec<_>>())? {
        Some(ticked) => switch(shelf, catalogue.skills().zip(ticked)),
        None => Ok(()),
    }
}

pub fn built_in(shelf: &Shelf, on: bool) -> Result<()> {
    let catalogue = shelf.skills.catalogue();
    switch(shelf, catalogue.skills().filter(|skill| skill.source == Source::Bundled).map(|skill| (skill, on)))
}

/// Other names in the list stay, whether or not there is such a skill.
fn switch<'a>(shelf: &Shelf, skills: impl Iterator<Item = (&'a Skill, bool)>) -> Result<()> {
    let mut disabled = shelf.skills.settings().disabled.clone();
    for (skill, on) in skills {
        disabled.retain(|name| slug(name) != skill.slug);
        disabled.extend((!on).then(|| skill.name.clone()));
    }
    change(&shelf.loaded.home, "skills.disabled", Some(&json!(disabled)).filter(|_| !disabled.is_empty()))?;
    Ok(output::print(format!("skills that are off: {}", disabled.len()))?)
}
