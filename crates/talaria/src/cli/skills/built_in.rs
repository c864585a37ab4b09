//! `list-modified`, `diff` and `reset`: skills of the home that have a built-in one's name, and so stand in for it.

use anyhow::{Context, Error, Result, ensure};
use talaria_knowledge::skills::{Catalogue, Skill, hub};

use super::{Shelf, agreed, output};

pub fn list_modified(shelf: &Shelf, json: bool) -> Result<()> {
    let catalogue = shelf.skills.catalogue();
    let modified = catalogue.skills().filter(|skill| skill.hidden_built_in().is_some());
    let names: Vec<&str> = modified.map(|skill| skill.name.as_str()).collect();
    match (json, names.is_empty()) {
        (true, _) => output::json(&names)?,
        (false, true) => output::note("no skill stands in for a built-in one"),
        (false, false) => names.into_iter().try_for_each(output::print)?,
    }
    Ok(())
}

pub fn diff(shelf: &Shelf, name: &str) -> Result<()> {
    let catalogue = shelf.skills.catalogue();
    let (own, built_in) = both(shelf, &catalogue, name)?;
    Ok(output::print(hub::difference(built_in, own).map_err(Error::msg)?.trim_end())?)
}

pub fn reset(shelf: &Shelf, name: &str, yes: bool) -> Result<()> {
    let catalogue = shelf.skills.catalogue();
    let (own, _) = both(shelf, &catalogue, name)?;
    ensure!(agreed(&format!("Move {} to the archive?", own.place()), yes)?, "nothing was changed");
    let archived = shelf.skills.put_away(own).map_err(Error::msg)?;
    Ok(output::print(format!(
        "{} is the built-in skill again; yours is in {}",
        own.name,
        archived.display()
    ))?)
}

fn both<'a>(shelf: &Shelf, catalogue: &'a Catalogue, name: &str) -> Result<(&'a Skill, &'static Skill)> {
    let own = shelf.find(catalogue, name)?;
    let built_in = own.hidden_built_in().with_context(|| {
        format!(
            "`{}` stands in for no built-in skill; `talaria skills list-modified` shows those that do",
            own.name
        )
    })?;
    Ok((own, built_in))
}
