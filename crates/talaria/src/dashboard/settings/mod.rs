//! Models, platforms, channels, MCP servers, plugins and pairing, as forms.
//!
//! Invariant: nothing is written until the settings as they would be have passed every check.

mod draft;
mod field;
mod form;
mod models;
mod pairing;
mod veil;

use anyhow::{Result, anyhow};
use serde::Deserialize;
use serde_json::{Value, json};
use talaria_gateway::platforms::PLATFORMS;

use super::{Request, Route, refuse};
use crate::cli::{mcp, plugins};
use crate::config::Loaded;
use crate::home::{Home, read_text};
use crate::{daemon, wiring};
use draft::{Draft, Edit};
use form::{Form, Subject};
use veil::Veil;

/// The settings passed their checks, but what they name did not answer. `force` writes them all the same.
const UNANSWERED: u16 = 424;
/// The settings that decide whether an MCP server starts.
const STARTING: [&str; 6] = ["command", "args", "env", "cwd", "url", "headers"];

pub fn routes() -> Vec<Route> {
    vec![
        Route::new("POST /settings", save),
        Route::new("POST /settings/remove", remove),
        Route::new("GET /settings/models", models::show),
        Route::new("POST /settings/models", models::choose),
        Route::new("POST /settings/models/names", models::names),
        Route::new("GET /settings/channels", channels),
        Route::new("GET /settings/mcp", servers),
        Route::new("POST /settings/mcp/{name}/test", test_server),
        Route::new("GET /settings/plugins", list_plugins),
        Route::new("POST /settings/plugins/{name}", switch_plugin),
        Route::new("GET /settings/pairing", pairing::list),
        Route::new("POST /settings/pairing", pairing::act),
    ]
}

fn forms(
    loaded: &Loaded,
    subject: Subject,
    names: impl IntoIterator<Item = impl ToString>,
) -> Result<Vec<Value>> {
    let veil = Veil::of(loaded);
    names
        .into_iter()
        .map(|name| Ok(Form::new(loaded, subject, &name.to_string())?.describe(loaded, &veil)))
        .collect()
}

/// The form for a new entry.
fn blank(loaded: &Loaded, subject: Subject) -> Result<Value> {
    let nothing = Loaded::default();
    let name = if subject == Subject::Fallback { "0" } else { "new" };
    let mut form = Form::new(loaded, subject, name)?.describe(&nothing, &Veil::of(loaded));
    (form["name"], form["was"]) = ("".into(), Value::Null);
    Ok(form)
}

/// What a page needs to say when a change takes effect.
fn saved(home: &Home, warnings: Vec<String>, dropped: Vec<String>) -> Value {
    json!({ "is_gateway_running": daemon::running(home).is_some(), "warnings": warnings, "dropped": dropped })
}

/// Without the file and line, which an edit moves.
fn warnings(loaded: &Loaded) -> Vec<String> {
    let path = loaded.home.config().display().to_string();
    let bare = |warning: &String| {
        let rest = warning.strip_prefix(&path).and_then(|rest| rest.split_once(": "));
        rest.map_or(warning.as_str(), |(_, rest)| rest).to_owned()
    };
    let of_gateway = daemon::view(loaded, None).ok().zip(wiring::toolsets(loaded).ok());
    let of_gateway = of_gateway.map(|(view, toolsets)| daemon::warnings(loaded, &view, &toolsets));
    loaded.warnings.iter().map(bare).chain(of_gateway.unwrap_or_default()).collect()
}

#[derive(Deserialize)]
struct Saving {
    #[serde(flatten)]
    edit: Edit,
    #[serde(default)]
    force: bool,
}

async fn save(request: Request) -> Result<Value> {
    let (Saving { edit, force }, home) = (request.json()?, &request.profile.home);
    if edit.subject == Subject::Mcp && !force && STARTING.iter().any(|name| edit.changes.contains_key(*name))
    {
        try_out(home, &edit).await?;
    }
    let mut made = None;
    home.update_settings(|texts| {
        let mut draft = Draft::begin(home, texts, &edit)?;
        let (after, texts) = (draft.apply(&edit)?, draft.texts.clone());
        made = Some((draft, after));
        Ok(texts)
    })?;
    let (draft, after) = made.ok_or_else(|| anyhow!("nothing was written"))?;
    let known = warnings(&draft.before);
    let news = warnings(&after).into_iter().filter(|warning| !known.contains(warning));
    Ok(saved(home, news.map(|warning| draft.form.scrub(&after, &warning)).collect(), draft.dropped))
}

/// Starts an MCP server as it would be, with no lock held meanwhile.
async fn try_out(home: &Home, edit: &Edit) -> Result<()> {
    let texts = [read_text(&home.env())?, read_text(&home.config())?].map(Option::unwrap_or_default);
    let mut draft = Draft::begin(home, texts.each_ref().map(String::as_str), edit)?;
    let (after, name) = (draft.apply(edit)?, &edit.name);
    let settings = after.config.mcp_servers.get(name);
    // A login comes after the entry.
    if settings.is_none_or(|settings| !settings.enabled || settings.uses_oauth()) {
        return Ok(());
    }
    let Err(error) = mcp::try_server(&after, name).await else { return Ok(()) };
    if edit.was.is_none() {
        mcp::forget(&after, name)?;
    }
    Err(refuse(UNANSWERED, draft.form.scrub(&after, &format!("{error:#}"))))
}

async fn remove(request: Request) -> Result<Value> {
    let (edit, home): (Edit, _) = (request.json()?, &request.profile.home);
    let mut before = None;
    home.update_settings(|texts| {
        let mut draft = Draft::begin(home, texts, &edit)?;
        draft.remove(&edit)?;
        before = Some(draft.before);
        Ok(draft.texts)
    })?;
    if let Some(before) = before.filter(|_| edit.subject == Subject::Mcp) {
        mcp::forget(&before, &edit.name)?;
    }
    Ok(saved(home, Vec::new(), Vec::new()))
}

async fn channels(request: Request) -> Result<Value> {
    let loaded = request.profile.loaded()?;
    // A channel that cannot be used must still be open to mending.
    let (view, veil) = (daemon::view(&loaded, None), Veil::of(&loaded));
    let describe = |id: &str| {
        let (form, view) = (Form::new(&loaded, Subject::Platform, id)?, view.as_ref().ok());
        let flaw = view.and_then(|view| view.broken.iter().find(|(own, _)| *own == id));
        let state = match loaded.config.messaging.platforms.get(id).and_then(|own| own.enabled) {
            Some(false) => "off",
            _ if flaw.is_some() => "broken",
            _ if view.is_some_and(|view| view.platform(id).is_some()) => "ready",
            _ => "unset",
        };
        let problem = flaw.map(|(_, cause)| form.scrub(&loaded, cause));
        Ok(json!({ "state": state, "problem": problem, "form": form.describe(&loaded, &veil) }))
    };
    let of_view = view.as_ref().map_or_else(|error| vec![format!("{error:#}")], |view| view.warnings.clone());
    Ok(json!({
        "platforms": PLATFORMS.iter().map(|platform| describe(platform.id)).collect::<Result<Vec<_>>>()?,
        "channels": forms(&loaded, Subject::Channel, loaded.config.messaging.channels.keys())?,
        "blank": blank(&loaded, Subject::Channel)?,
        "warnings": of_view.iter().map(|warning| veil.text(warning)).collect::<Vec<_>>(),
        "is_gateway_running": daemon::running(&loaded.home).is_some(),
    }))
}

async fn servers(request: Request) -> Result<Value> {
    let loaded = request.profile.loaded()?;
    let forms = forms(&loaded, Subject::Mcp, loaded.config.mcp_servers.keys())?;
    let describe = |(state, form): (_, Value)| {
        let state = json!(state);
        json!({ "state": state["state"], "tools": state["tools"], "form": form })
    };
    let servers: Vec<Value> = mcp::states(&loaded)?.into_iter().zip(forms).map(describe).collect();
    Ok(json!({ "servers": servers, "blank": blank(&loaded, Subject::Mcp)? }))
}

async fn test_server(request: Request) -> Result<Value> {
    let (loaded, name) = (request.profile.loaded()?, request.param("name"));
    let form = Form::new(&loaded, Subject::Mcp, name)?;
    let tried = mcp::try_server(&loaded, name).await;
    let catalog = tried.map_err(|error| anyhow!(form.scrub(&loaded, &format!("{error:#}"))))?;
    let tools = catalog.offers.iter().map(|offer| {
        let about = talaria_protocol::text::preview(&offer.spec.schema.description, 300);
        json!({ "name": offer.own_name, "about": about, "runs": mcp::runs(offer, catalog.permissions) })
    });
    Ok(json!({ "tools": tools.collect::<Vec<_>>(), "warnings": catalog.warnings }))
}

async fn list_plugins(request: Request) -> Result<Value> {
    let loaded = request.profile.loaded()?;
    let (mut all, veil) = (plugins::described(Loaded::clone(&loaded)).await?, Veil::of(&loaded));
    for plugin in &mut all {
        let form = Form::new(&loaded, Subject::Plugin, plugin["name"].as_str().unwrap_or_default())?;
        plugin["form"] = form.describe(&loaded, &veil);
    }
    Ok(json!({ "plugins": all }))
}

#[derive(Deserialize)]
struct Switch {
    on: bool,
}

async fn switch_plugin(request: Request) -> Result<Value> {
    let (Switch { on }, loaded) = (request.json()?, request.profile.loaded()?);
    plugins::turn(Loaded::clone(&loaded), request.param("name"), on).await?;
    Ok(saved(&loaded.home, Vec::new(), Vec::new()))
}
