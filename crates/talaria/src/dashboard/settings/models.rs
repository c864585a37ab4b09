//! The default model, which is chosen as `talaria setup` chooses it: a real call comes before any writing.

use anyhow::{Result, anyhow};
use serde::Deserialize;
use serde_json::{Value, json};
use talaria_models::PROVIDERS;

use super::draft::conflict;
use super::field::{plain, stamp};
use super::form::{Subject, auxiliary_tasks};
use super::veil::{self, Veil};
use super::{UNANSWERED, blank, forms, saved};
use crate::cli::auth;
use crate::cli::setup::Choice;
use crate::config::Loaded;
use crate::config::secrets::HIDDEN;
use crate::dashboard::{Request, refuse};
use crate::logins::slots::{Slot, State, configured_provider};

/// Of all that a choice may overwrite or take out.
fn stamp_of(loaded: &Loaded) -> String {
    stamp(&loaded.written["model"])
}

pub async fn show(request: Request) -> Result<Value> {
    let loaded = request.profile.loaded()?;
    let (config, model, veil) = (&loaded.config, &loaded.written["model"], Veil::of(&loaded));
    let provider = |slot: &Slot| {
        let known =
            PROVIDERS.iter().find(|it| it.id() == slot.id && !config.providers.contains_key(&slot.id));
        let key = slot.credentials(&loaded.home, &loaded)?.into_iter().find(|key| key.state == State::InUse);
        Ok(json!({
            "id": slot.id, "title": known.map(|it| it.title), "key": key.map(|key| key.source),
            "default_model": known.and_then(|it| it.default_model), "base_url": known.map(|it| it.base_url),
        }))
    };
    Ok(json!({
        "main": {
            "provider": configured_provider(config), "model": plain(&model["default"]),
            "base_url": veil.text(&plain(&model["base_url"])), "was": stamp_of(&loaded),
        },
        "providers": Slot::all(&loaded).iter().map(provider).collect::<Result<Vec<_>>>()?,
        "limits": forms(&loaded, Subject::Limits, [""])?.pop(),
        "fallbacks": forms(&loaded, Subject::Fallback, 0..config.fallback_providers.len())?,
        "auxiliary": forms(&loaded, Subject::Auxiliary, auxiliary_tasks())?,
        "own": forms(&loaded, Subject::Provider, config.providers.keys())?,
        "blank": { "fallback": blank(&loaded, Subject::Fallback)?, "provider": blank(&loaded, Subject::Provider)? },
    }))
}

/// What is empty is left to the provider, or stays as it is if the provider does.
#[derive(Deserialize, Default)]
#[serde(default)]
struct Chosen {
    provider: String,
    model: String,
    base_url: String,
    key: String,
    was: String,
    force: bool,
}

impl Chosen {
    fn choice(&self, loaded: &Loaded) -> Result<Choice> {
        let given = |text: &str| Some(text.trim().to_owned()).filter(|text| !text.is_empty());
        let base_url = given(veil::whole(&self.base_url)?);
        let mut choice =
            Choice::given(&loaded.config, given(&self.model), given(&self.provider), base_url, None)?;
        if let Some(key) = auth::checked(&self.key)? {
            choice.take_key(&loaded.home, key)?;
        }
        Ok(choice)
    }

    /// The new key is in no mask yet.
    fn explain(&self, loaded: &Loaded, error: &anyhow::Error) -> String {
        let (message, key) = (format!("{error:#}"), self.key.trim());
        Veil::of(loaded).text(&if key.is_empty() { message } else { message.replace(key, HIDDEN) })
    }
}

pub async fn choose(request: Request) -> Result<Value> {
    let (chosen, profile): (Chosen, _) = (request.json()?, &request.profile);
    let as_shown = || match profile.loaded()? {
        loaded if stamp_of(&loaded) == chosen.was => Ok(loaded),
        _ => Err(conflict("the model")),
    };
    let loaded = as_shown()?;
    let mut choice = chosen.choice(&loaded)?;
    if chosen.force {
        choice.draft(&loaded.home)?;
    } else if let Err(error) = choice.prove(&loaded.home).await {
        return Err(refuse(UNANSWERED, chosen.explain(&loaded, &error)));
    }
    // The call may have taken minutes.
    as_shown()?;
    choice.save(&loaded.home)?;
    let now = profile.loaded()?;
    let old = loaded.written["model"].as_object().into_iter().flatten().map(|(name, _)| name.clone());
    Ok(saved(&loaded.home, Vec::new(), old.filter(|name| now.written["model"][name].is_null()).collect()))
}

/// The models that a provider lists.
pub async fn names(request: Request) -> Result<Value> {
    let (chosen, loaded): (Chosen, _) = (request.json()?, request.profile.loaded()?);
    let listed = chosen.choice(&loaded)?.models(&loaded.home).await;
    let mut names = listed.map_err(|error| anyhow!(chosen.explain(&loaded, &error)))?;
    names.sort();
    names.dedup();
    Ok(json!({ "names": names }))
}
