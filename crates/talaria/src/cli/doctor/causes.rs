//! The usual reasons why a model fails, or works worse than it should, each with its cure.
//!
//! Invariant: every probe goes to the host that the user named.

use std::path::Path;

use anyhow::{Result, bail};
use talaria_models::{Cause, Endpoint, Learnt, list_models};
use talaria_net::{Http, is_loopback};
use talaria_protocol::{ModelError, text};

use super::proof::{Trial, call};
use crate::models::ConfiguredModels;

const NAMES_SHOWN: usize = 5;
/// Ollama's least default, which a few tool results fill.
const CRAMPED_WINDOW: u32 = 4096;

/// What is wrong with a setting, and the value that would mend it.
struct Fault {
    what: String,
    mend: Option<(&'static str, String)>,
}

/// The error, with the cure that trying the alternatives has found.
pub async fn of_failure(
    models: &ConfiguredModels,
    endpoint: &Endpoint,
    trial: Trial,
    error: &ModelError,
) -> String {
    let (http, message) = (models.http(), error.message.as_str());
    if Cause::of(message).is_some() {
        return with_container_hint(models, error);
    }
    let listed = list_models(http, endpoint).await;
    let fault = match wrong_v1(http, endpoint, trial, listed.is_ok()).await {
        None => listed.ok().and_then(|names| wrong_name(endpoint, &names)),
        fault => fault,
    };
    // The error's own guess gives way to what was found, and must not send the reader here.
    let guess = message.rsplit_once("; ").filter(|(_, cure)| cure.contains("`talaria doctor`"));
    let cause = guess.map_or(message, |(cause, _)| cause);
    match fault {
        Some(fault) => format!("{cause}\nhint: {}", fault.told(endpoint, trial)),
        None if guess.is_some() => {
            format!("{cause}; check the model's name and {}", endpoint.setting("base_url"))
        }
        None => cause.to_owned(),
    }
}

impl Fault {
    fn told(&self, endpoint: &Endpoint, trial: Trial) -> String {
        match &self.mend {
            Some((setting, value)) if trial.is_saved => {
                format!("{}; {}", self.what, endpoint.how_to_set(setting, value))
            }
            Some((_, value)) => format!("{}; try {value}", self.what),
            None => self.what.clone(),
        }
    }
}

/// The error, and for a server on `localhost` that cannot be reached from a container, why.
pub fn with_container_hint(models: &ConfiguredModels, error: &ModelError) -> String {
    let is_set = |name| (models.resolver().variable)(name).is_some();
    let marked = ["/.dockerenv", "/run/.containerenv"].iter().any(|mark| Path::new(mark).exists());
    let contained = marked || is_set("container") || is_set("KUBERNETES_SERVICE_HOST");
    if !(contained && matches!(Cause::of(&error.message), Some(Cause::Unreached(url)) if is_loopback(&url))) {
        return error.message.clone();
    }
    format!(
        "{error}\nhint: this is a container, whose localhost is not its host's; for a server on the host, use \
         host.docker.internal (Docker; on Linux add `--add-host host.docker.internal:host-gateway`) or \
         host.containers.internal (Podman), and make the server listen beyond 127.0.0.1"
    )
}

/// A listing at the other address counts only if this one has none: some servers list at both.
async fn wrong_v1(http: &Http, endpoint: &Endpoint, trial: Trial, lists_here: bool) -> Option<Fault> {
    let other = endpoint.with_other_v1();
    let works = match call(http, &other, trial).await {
        // A server that takes both may just have recovered.
        Ok(_) => call(http, endpoint, trial).await.is_err(),
        Err(_) => !lists_here && list_models(http, &other).await.is_ok(),
    };
    let (here, there) = (endpoint.place(), other.place());
    let fault = match (here.ends_with("/v1"), there.ends_with("/v1")) {
        (false, _) => "lacks /v1",
        (true, true) => "has /v1 twice",
        (true, false) => "has a /v1 that this server does not use",
    };
    works.then(|| Fault { what: format!("the address {fault}"), mend: Some(("base_url", there)) })
}

fn wrong_name(endpoint: &Endpoint, listed: &[String]) -> Option<Fault> {
    let name = &endpoint.info.name;
    if is_listed(name, listed) {
        return None;
    }
    let near = nearest(name, listed);
    let Some(best) = near.first() else {
        let what = "the server lists no chat model; load one there, as with `ollama pull`".to_owned();
        return Some(Fault { what, mend: None });
    };
    let which = if listed.len() > near.len() {
        format!("the nearest of its {} are", listed.len())
    } else {
        "it has".to_owned()
    };
    let what = format!("the server lists no `{name}`; {which} {}", near.join(", "));
    Some(Fault { what, mend: Some(("default", (*best).to_owned())) })
}

/// Ollama takes `name` for `name:latest`, and OpenRouter does not list `name:nitro`.
fn is_listed(name: &str, listed: &[String]) -> bool {
    let routed = [":nitro", ":floor", ":online"].iter().find_map(|suffix| name.strip_suffix(suffix));
    listed.iter().any(|one| one == routed.unwrap_or(name) || one.strip_suffix(":latest") == Some(name))
}

/// Pairs of letters are compared, so that a vendor's prefix or a tag does not hide a match.
fn nearest<'a>(name: &str, listed: &'a [String]) -> Vec<&'a str> {
    let fold = |name: &str| text::head(name, 200).to_lowercase();
    let mut scored: Vec<_> =
        listed.iter().map(|one| (strsim::sorensen_dice(&fold(name), &fold(one)), one)).collect();
    scored.sort_by(|a, b| b.0.total_cmp(&a.0));
    scored.into_iter().take(NAMES_SHOWN).map(|(_, one)| one.as_str()).collect()
}

/// A server of one's own may answer to any name with whichever model it has loaded, as llama.cpp does.
pub async fn stand_in(http: &Http, endpoint: &Endpoint, trial: Trial) -> Option<String> {
    let listed = if endpoint.is_local() { list_models(http, endpoint).await.ok()? } else { return None };
    let fault = wrong_name(endpoint, &listed).filter(|_| !listed.is_empty())?;
    Some(format!("another model may have answered, since {}", fault.told(endpoint, trial)))
}

/// A warning about the window, or a failure where prompts are being cut unseen.
pub fn window(endpoint: &Endpoint, learnt: &Learnt) -> Result<Option<String>> {
    let (name, setting) = (&endpoint.info.name, endpoint.setting("context_length"));
    let configured = endpoint.settings.context_length.map(u32::from);
    let Some(served) = learnt.window else {
        return Ok(configured.is_none().then(|| {
            let cure = endpoint.how_to_set("context_length", "TOKENS");
            format!("the server does not give its window, so a conversation is compacted only once it overflows; {cure}")
        }));
    };
    let cuts = format!("Ollama gives {name} a window of {served} tokens and silently cuts a longer prompt");
    let raise =
        |tokens| format!("start Ollama with OLLAMA_CONTEXT_LENGTH={tokens} and run `talaria doctor` again");
    let lower = endpoint.how_to_set("context_length", &served.to_string());
    Ok(match configured.filter(|tokens| *tokens > served) {
        Some(tokens) if learnt.assumed => Some(format!(
            "{setting} is {tokens}, but the server does not confirm it and may give only {served}; check its own setting"
        )),
        Some(tokens) if learnt.truncates => {
            bail!("{cuts}, but {setting} is {tokens}\nhint: {}, or {lower}", raise(tokens))
        }
        Some(tokens) => Some(format!("{setting} is {tokens}, but the server gives {served}; {lower}")),
        None if learnt.truncates && served <= CRAMPED_WINDOW => {
            Some(format!("{cuts}, so Talaria keeps within that; for more room, {}", raise(32768)))
        }
        None => None,
    })
}
