//! Memory, skills, precedents and the contract: what each holds, and where it came from.
//!
//! Invariant: an edit is a change in its history, made only to the text that was shown.

mod history;
mod skills;

use anyhow::{Error, Result, ensure};
use serde::Deserialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use talaria_core::Mask;
use talaria_knowledge::contract::{Contract, FILE};
use talaria_knowledge::memory::{Known, Shelf, size};
use talaria_knowledge::precedents::{Precedent, Precedents};
use talaria_protocol::{Knowledge, terms, text};

use super::{Request, Route, refuse};
use crate::config::Loaded;
use crate::models::ConfiguredModels;
use crate::{cli, features};
use history::origin;

const PAGE: usize = 50;
const CHANGED: &str = "it was changed elsewhere since this page showed it, so nothing was written; \
                       copy your text, and open it again";

pub fn routes() -> Vec<Route> {
    vec![
        Route::new("GET /knowledge/memory", memory),
        Route::new("POST /knowledge/memory", change_memory),
        Route::new("GET /knowledge/precedents", precedents),
        Route::new("DELETE /knowledge/precedents/{name}", remove_precedent),
        Route::new("GET /knowledge/contract", contract),
        Route::new("PUT /knowledge/contract", change_contract),
        Route::new("GET /knowledge/skills", skills::list),
        Route::new("GET /knowledge/skill", skills::show),
        Route::new("POST /knowledge/skill", skills::switch),
        Route::new("GET /knowledge/{kind}/history", history::list),
        Route::new("POST /knowledge/{kind}/history/{id}/revert", history::revert),
    ]
}

/// Names a text, which the page may only have seen masked.
fn version(text: &str) -> String {
    text::hex(&Sha256::digest(text)[..8])
}

fn unmasked(text: &str) -> Result<&str> {
    ensure!(
        !Mask::is_in(text),
        "the text holds a masked secret, which would be lost; take it out, or edit the file"
    );
    Ok(text)
}

/// The page of `all` that has every word of the query `q`, and whether more follow.
fn page<T>(
    request: &Request,
    all: impl Iterator<Item = T>,
    about: impl Fn(&T) -> String,
) -> Result<(Vec<T>, bool)> {
    let wanted = terms::fold(&request.query("q").unwrap_or_default());
    let fits = |item: &T| {
        wanted.is_empty() || {
            let about = terms::fold(&about(item));
            wanted.split_whitespace().all(|word| about.contains(word))
        }
    };
    let mut found = all.filter(fits).skip(request.number("offset")?.unwrap_or(0));
    Ok((found.by_ref().take(PAGE).collect(), found.next().is_some()))
}

async fn memory(request: Request) -> Result<Value> {
    let memory = features::memory::open(&*request.profile.loaded()?);
    let describe = |shelf: Shelf| {
        let known = memory.known(&shelf).map_err(Error::msg)?;
        let used = size(&known.iter().map(|known| known.text.clone()).collect::<Vec<_>>());
        let entry = |Known { text, origin: change, .. }: &Known| {
            let came = change.as_ref().map(|change| origin(change, &change.edit.reason));
            json!({ "version": version(text), "text": text, "origin": came })
        };
        Ok(json!({
            "scope": shelf.scope, "target": shelf.target, "file": shelf.path().to_string_lossy(),
            "used": used, "limit": memory.limit(shelf.target), "entries": known.iter().map(entry).collect::<Vec<_>>(),
        }))
    };
    Ok(
        json!({ "shelves": cli::memory::shelves(&memory)?.into_iter().map(describe).collect::<Result<Vec<_>>>()? }),
    )
}

#[derive(Deserialize)]
struct EntryChange {
    #[serde(flatten)]
    shelf: Shelf,
    /// The entry to reword or remove.
    version: Option<String>,
    text: Option<String>,
}

async fn change_memory(request: Request) -> Result<Value> {
    let EntryChange { shelf, version: shown, text } = request.json()?;
    let memory = features::memory::open(&*request.profile.loaded()?);
    ensure!(
        cli::memory::shelves(&memory)?.contains(&shelf),
        "there is no such memory, or it is switched off"
    );
    let known = memory.known(&shelf).map_err(Error::msg)?;
    let old = known.iter().map(|known| known.text.as_str()).find(|text| Some(version(text)) == shown);
    if old.is_none() && shown.is_some() {
        return Err(refuse(409, CHANGED));
    }
    memory.put(&shelf, old, text.as_deref().map(unmasked).transpose()?).map_err(Error::msg)?;
    Ok(json!({}))
}

fn open_precedents(loaded: &Loaded) -> Precedents {
    features::precedents::open(loaded, &ConfiguredModels::new(&loaded.home, loaded), None)
}

async fn precedents(request: Request) -> Result<Value> {
    let precedents = open_precedents(&*request.profile.loaded()?);
    let (listing, changes) = (precedents.shelf.list(), precedents.shelf.log().changes().map_err(Error::msg)?);
    let (found, more) = page(&request, listing.precedents(), |it| {
        format!("{} {} {} {}", it.name, it.situation, it.decision, it.reason)
    })?;
    let describe = |precedent: &Precedent| {
        let brought = changes.iter().rfind(|change| {
            change.reverts.is_none()
                && change.edit.new.is_some()
                && change.edit.path.file_stem() == Some(precedent.name.as_ref())
        });
        let mut shown = json!(precedent);
        shown["applied"] = precedents.shelf.applications(&precedent.name).len().into();
        shown["origin"] = json!(brought.map(|change| origin(change, &change.edit.reason)));
        shown
    };
    let items: Vec<Value> = found.into_iter().map(describe).collect();
    Ok(json!({ "items": items, "more": more, "problems": listing.problems }))
}

async fn remove_precedent(request: Request) -> Result<Value> {
    let (precedents, name) = (open_precedents(&*request.profile.loaded()?), request.param("name"));
    // `remove` would also take a name's beginning.
    if !precedents.shelf.list().precedents().any(|precedent| precedent.name == name) {
        return Err(refuse(404, "that precedent is gone already"));
    }
    precedents.shelf.remove(name).map(|_| json!({})).map_err(Error::msg)
}

async fn contract(request: Request) -> Result<Value> {
    let home = &request.profile.home;
    let contract = Contract::new(home.path.clone());
    let (text, rules) = (contract.text().map_err(Error::msg)?.unwrap_or_default(), contract.why(""));
    let described = rules.iter().flatten().map(|rule| {
        let came = rule.change.as_ref().map(|change| origin(change, &change.edit.reason));
        json!({ "text": rule.rule, "origin": came })
    });
    Ok(json!({
        "file": home.path.join(FILE).to_string_lossy(), "version": version(&text), "text": text,
        "rules": described.collect::<Vec<_>>(), "closing_routine": contract.closing_routine(),
        "problem": rules.as_ref().err(),
    }))
}

#[derive(Deserialize)]
struct Rewrite {
    version: String,
    text: String,
}

async fn change_contract(request: Request) -> Result<Value> {
    let Rewrite { version: shown, text } = request.json()?;
    let contract = Contract::new(request.profile.home.path.clone());
    let old = contract.text().map_err(Error::msg)?;
    if version(old.as_deref().unwrap_or_default()) != shown {
        return Err(refuse(409, CHANGED));
    }
    contract.rewrite(old, unmasked(&text)?).map(|()| json!({})).map_err(Error::msg)
}
