//! `talaria webhook`: the routes in `webhook_subscriptions.json`. A running gateway sees changes at once.

use anyhow::{Context, Error, Result, anyhow, bail, ensure};
use serde_json::{Map, Value, json};
use talaria_gateway::adapter::Setup;
use talaria_gateway::platforms::webhook::{
    Endpoint, Route, SUBSCRIPTIONS, check_name, new_secret, parse_subscriptions,
};
use talaria_net::Http;

use super::output;
use crate::config::{self, Loaded};
use crate::features::{messaging, skills};
use crate::home::Home;
use crate::models::ConfiguredModels;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Add or replace a route, and print its address and secret
    #[command(alias = "add")]
    Subscribe(Box<Subscription>),
    /// List the routes, those of the config too
    #[command(alias = "ls")]
    List,
    /// Remove a route
    #[command(alias = "rm")]
    Remove { name: String },
    /// Send a signed call to a route of the running gateway
    Test {
        name: String,
        /// The body, as JSON
        #[arg(long)]
        payload: Option<String>,
        /// The kind of event; by default the first that the route takes
        #[arg(long)]
        event: Option<String>,
    },
}

#[derive(clap::Args)]
struct Subscription {
    /// The end of its address, /webhooks/NAME
    name: String,
    /// What the agent is asked; {a.b} is a field of the payload, and {__raw__} its first 4,000 bytes
    #[arg(long)]
    prompt: Option<String>,
    /// The kinds of event to take, with commas between; all by default
    #[arg(long, value_delimiter = ',')]
    events: Vec<String>,
    /// A note for the list
    #[arg(long)]
    description: Option<String>,
    /// Skills to load, with commas between
    #[arg(long, value_delimiter = ',')]
    skills: Vec<String>,
    /// Where the answer goes, such as telegram or slack:#ops; nowhere by default
    #[arg(long, value_name = "TARGET")]
    deliver: Option<String>,
    /// The chat on that platform, if not its home channel
    #[arg(long, value_name = "ID", allow_hyphen_values = true)]
    deliver_chat_id: Option<String>,
    /// What calls are signed with; by default the route's present one, or a new one
    #[arg(long)]
    secret: Option<String>,
    /// Deliver the filled-in prompt itself, with no model
    #[arg(long)]
    deliver_only: bool,
    /// Only start the jobs that wait for this webhook
    #[arg(long)]
    jobs_only: bool,
    /// Take a body that has come before as a new call, although it may be a replay
    #[arg(long)]
    allow_repeats: bool,
    /// A file in the home's scripts that gets the payload first; it may change it, or print nothing to drop the call
    #[arg(long, value_name = "FILE")]
    script: Option<String>,
}

pub async fn run(home: &Home, args: Args) -> Result<()> {
    let loaded = config::load(home)?;
    let endpoint = endpoint(&loaded)?;
    match args.action.unwrap_or(Action::List) {
        Action::Subscribe(subscription) => subscribe(&loaded, &endpoint, *subscription)?,
        Action::List => list(&endpoint)?,
        Action::Remove { name } => return remove(home, &endpoint, &route_name(&name)?),
        Action::Test { name, payload, event } => {
            ensure!(endpoint.enabled, SWITCHED_OFF);
            test(&endpoint, &route_name(&name)?, payload, event).await?;
        }
    }
    if !endpoint.enabled {
        output::note(SWITCHED_OFF);
    }
    Ok(())
}

const SWITCHED_OFF: &str =
    "webhooks are off; switch them on with `talaria config set platforms.webhook.enabled true`";

pub fn endpoint(Loaded { config, env, home, .. }: &Loaded) -> Result<Endpoint> {
    let own = config.messaging.platforms.get("webhook").cloned().unwrap_or_default();
    let variable = &|name: &str| env.get(name);
    let setup = Setup { token: None, extra: &own.extra, variable, http: &Http::default(), home: &home.path };
    let mut endpoint = Endpoint::read(&setup).map_err(Error::msg)?;
    endpoint.enabled = own.enabled.unwrap_or(endpoint.enabled);
    Ok(endpoint)
}

fn route_name(typed: &str) -> Result<String> {
    check_name(&typed.trim().replace(' ', "-")).map_err(Error::msg)
}

fn subscribe(loaded: &Loaded, endpoint: &Endpoint, given: Subscription) -> Result<()> {
    let name = route_name(&given.name)?;
    let mut written = json!({
        "description": given.description.unwrap_or_default(),
        "events": given.events,
        "prompt": given.prompt.unwrap_or_default(),
        "skills": given.skills,
        "deliver": given.deliver.as_deref().unwrap_or("log"),
        "created_at": format!("{:.0}", jiff::Timestamp::now()),
    });
    let switches = [
        ("deliver_only", given.deliver_only),
        ("jobs_only", given.jobs_only),
        ("allow_repeats", given.allow_repeats),
    ];
    for (switch, _) in switches.into_iter().filter(|(_, on)| *on) {
        written[switch] = true.into();
    }
    if let Some(script) = given.script {
        let scripts = loaded.home.path.join("scripts");
        let is_there = [&scripts, &loaded.home.path].iter().any(|folder| folder.join(&script).is_file());
        ensure!(is_there, "there is no script `{script}` in {}; put it there", scripts.display());
        written["script"] = script.into();
    }
    if let Some(chat) = given.deliver_chat_id {
        written["deliver_extra"] = json!({ "chat_id": chat });
    }
    let mut secret = String::new();
    change(&loaded.home, endpoint, &name, |routes| {
        let present = routes.get(&name).and_then(|route| route["secret"].as_str()).map(str::to_owned);
        let chosen = given.secret.or(present).filter(|secret| !secret.trim().is_empty());
        secret = chosen.map_or_else(new_secret, Ok).map_err(Error::msg)?;
        written["secret"] = secret.as_str().into();
        let route = endpoint.check(&written).map_err(|flaw| anyhow!("`{name}` cannot be used: {flaw}"))?;
        check_target(loaded, &route)?;
        skills::check(loaded, &route.skills, "webhook")?;
        routes.insert(name.clone(), written);
        Ok(())
    })?;
    Ok(output::print(format!("URL:    {}\nSecret: {secret}", endpoint.url(&name)))?)
}

/// A chat that the payload names cannot be checked yet.
fn check_target(loaded: &Loaded, route: &Route) -> Result<()> {
    if route.deliver == "local" || route.place.iter().any(|part| part.contains('{')) {
        return Ok(());
    }
    let post = messaging::post(loaded, &ConfiguredModels::new(&loaded.home, loaded));
    post.resolve(&target(route), None).map(drop).map_err(Error::msg)
}

fn target(route: &Route) -> String {
    route.place.iter().fold(route.deliver.clone(), |target, part| format!("{target}:{part}"))
}

fn remove(home: &Home, endpoint: &Endpoint, name: &str) -> Result<()> {
    change(home, endpoint, name, |routes| {
        routes.shift_remove(name).map(drop).with_context(|| unknown(name))
    })?;
    Ok(output::print(format!("Removed {name}."))?)
}

fn change(
    home: &Home,
    endpoint: &Endpoint,
    name: &str,
    edit: impl FnOnce(&mut Map<String, Value>) -> Result<()>,
) -> Result<()> {
    ensure!(
        !endpoint.configured.contains_key(name),
        "`{name}` is a route of config.yaml; change it there, under `platforms.webhook.extra.routes`"
    );
    home.update(&home.path.join(SUBSCRIPTIONS), |text| {
        let mut routes = parse_subscriptions(text).map_err(Error::msg)?;
        edit(&mut routes)?;
        Ok(serde_json::to_string_pretty(&routes)? + "\n")
    })
}

fn list(endpoint: &Endpoint) -> Result<()> {
    let routes = endpoint.routes().map_err(Error::msg)?;
    if routes.is_empty() {
        return Ok(output::print("There are no routes. Add one with `talaria webhook subscribe NAME`.")?);
    }
    let rows = routes.into_iter().map(|(name, route)| {
        let (events, does, note) = match route {
            Ok(route) => {
                let does = match route {
                    Route { enabled: false, .. } => "closed: `enabled` is false".to_owned(),
                    Route { jobs_only: true, .. } => "starts jobs".to_owned(),
                    Route { deliver_only: true, .. } => format!("posts to {}", target(&route)),
                    _ => format!("answers to {}", target(&route)),
                };
                let events = if route.events.is_empty() { "all".to_owned() } else { route.events.join(",") };
                (events, does, route.description)
            }
            Err(flaw) => (String::new(), "closed".to_owned(), flaw),
        };
        [name.clone(), endpoint.url(&name), events, does, note]
    });
    Ok(output::table(["NAME", "URL", "EVENTS", "DOES", "NOTE"], rows)?)
}

async fn test(endpoint: &Endpoint, name: &str, payload: Option<String>, event: Option<String>) -> Result<()> {
    let route = endpoint.routes().map_err(Error::msg)?.remove(name).with_context(|| unknown(name))?;
    let route = route.map_err(|flaw| anyhow!("`{name}` is closed: {flaw}"))?;
    let event = event.or(route.events.first().cloned()).unwrap_or("test".to_owned());
    let usual =
        || json!({ "test": true, "message": "A test of this webhook.", "at": jiff::Timestamp::now() });
    let body = payload.unwrap_or_else(|| usual().to_string());
    match endpoint.try_out(name, &route, &event, body).await.map_err(Error::msg)? {
        (status @ 200..300, answer) => Ok(output::print(format!("{status} {answer}"))?),
        (status, answer) => bail!("the gateway answered {status} {answer}"),
    }
}

fn unknown(name: &str) -> String {
    format!("there is no route `{name}`; see `talaria webhook list`")
}
