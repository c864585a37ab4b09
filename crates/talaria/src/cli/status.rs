//! `talaria status`: what is known to be wrong, without calling any model.

mod gateway;
mod in_use;

use anyhow::Result;
use serde::Serialize;
use serde_json::json;
use talaria_core::{Pending, days_up_to};
use talaria_models::{Health, Patient, Target};
use talaria_protocol::{Ledger, ModelChoice, ModelError, text};

use super::config::load_aloud;
use super::{insights, output};
use crate::features::jobs;
use crate::home::Home;
use crate::models::{ConfiguredModels, MAIN};

pub use gateway::Report;

const ALERTS: u32 = 10;
/// Of a long list, how many lines a person is shown.
const SHOWN: usize = 5;

#[derive(clap::Args)]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize, Default)]
struct Line {
    role: String,
    model: String,
    /// `ok`, `down` or `unused`.
    state: &'static str,
    cause: Option<String>,
    since_ms: Option<i64>,
    probe_at_ms: Option<i64>,
}

pub async fn run(home: &Home, Args { json }: Args) -> Result<()> {
    let loaded = load_aloud(home)?;
    let (config, models) = (&loaded.config, ConfiguredModels::new(home, &loaded));
    let (store, now) = (models.store()?, config.now()?);
    let health = Health::new(&*store);
    let mut lines = vec![line(&health, MAIN.to_owned(), models.resolve(&ModelChoice::default()).await)];
    let auxiliary = config.auxiliary.named().map(|(task, entry)| (format!("auxiliary.{task}"), entry));
    for (role, entry) in config.fallbacks().chain(auxiliary) {
        lines.push(line(&health, role, models.resolver().resolve_entry(entry).await));
    }
    let answering = lines.iter().take(1 + config.fallback_providers.len()).find(|line| line.state == "ok");
    let (today, alerts) = (store.total(days_up_to(&now, 0))?, store.alerts(ALERTS)?);
    let cap_reached = config.budget.day_reached(&today);
    let (gateway, jobs) = (Report::read(&loaded, &models)?, jobs::summary(&loaded, store.clone()));
    let approvals = Pending::all(&*store, now.timestamp().as_millisecond())?;
    let servers = super::mcp::states(&loaded)?;
    let plugins = crate::features::plugins::open(&loaded);
    let (hooks, in_use) = (super::hooks::list(&loaded, &plugins), in_use::InUse::read(&loaded, &plugins));
    let hook_problems: Vec<_> = hooks.iter().filter_map(super::hooks::Listed::complaint).collect();
    if json {
        let approval = |pending: &Pending| {
            let (tool, action) = pending.subject();
            json!({ "id": pending.id, "session": pending.session, "tool": tool, "action": action, "at_ms": pending.at_ms })
        };
        return output::json(&json!({
            "home": home.path.display().to_string(),
            "models": lines,
            "answering": answering.map(|line| &line.role),
            "local_only": config.local_only,
            "today": insights::as_json("today", &today),
            "cap_reached": cap_reached,
            "gateway": gateway,
            "jobs": jobs.map_or_else(|error| json!({ "error": format!("{error:#}") }), |jobs| json!(jobs)),
            "approvals": approvals.iter().map(approval).collect::<Vec<_>>(),
            "mcp_servers": servers,
            "in_use": in_use,
            "hook_problems": hook_problems,
            "alerts": alerts,
        }));
    }

    let time = |ms: Option<i64>| {
        let at = jiff::Timestamp::from_millisecond(ms?).ok()?;
        Some(jiff::ZonedDateTime::new(at, now.time_zone().clone()).strftime("%Y-%m-%d %H:%M").to_string())
    };
    output::print(format!(
        "Home: {}{}\n",
        home.path.display(),
        if config.local_only { " (local-only)" } else { "" }
    ))?;
    let row = |line: &Line| {
        let state = match (time(line.since_ms), time(line.probe_at_ms)) {
            (Some(since), Some(probe)) => format!("down since {since}; next try from {probe}"),
            _ if answering.is_some_and(|first| first.role == line.role) => "ok, answering".to_owned(),
            _ => line.state.to_owned(),
        };
        [line.role.clone(), line.model.clone(), state]
    };
    output::table(["ROLE", "MODEL", "STATE"], lines.iter().map(row))?;
    for Line { role, cause, .. } in &lines {
        cause.iter().try_for_each(|cause| output::print(format!("\n{role}: {cause}")))?;
    }
    let [requests, input, _, out, cost] = today.cells();
    output::print(format!("\nRequests today: {requests}. Tokens: {input} in, {out} out. Cost: {cost}."))?;
    cap_reached
        .iter()
        .try_for_each(|cap| output::print(format!("Work is stopped: today has used {cap}.")))?;
    output::print(format!("\n{gateway}"))?;
    match jobs {
        Ok(jobs) => output::print(format!("\n{}", jobs.to_string().trim_end()))?,
        Err(error) => output::print(format!("\nThe jobs cannot be read: {error:#}"))?,
    }
    if !servers.is_empty() {
        let states: Vec<_> =
            servers.iter().map(|server| format!("{} ({})", server.name, server.state)).collect();
        output::print(format!("\nMCP servers: {}.", states.join(", ")))?;
    }
    in_use.lines().try_for_each(|line| output::print(format!("\n{line}")))?;
    hook_problems.iter().try_for_each(|problem| output::print(format!("\n{problem}")))?;
    output::print(match approvals.len() {
        0 => "\nNothing waits for your approval.".to_owned(),
        count => format!("\nWaiting for your approval: {count}. See `talaria approvals`."),
    })?;
    for pending in approvals.iter().take(SHOWN) {
        let (tool, action) = pending.subject();
        output::print(format!("  {}  {tool}  {}", pending.id, text::preview(action, 70)))?;
    }
    output::print(if alerts.is_empty() { "\nNo alerts." } else { "\nAlerts, newest first:" })?;
    for alert in alerts {
        output::print(format!("{}  {}", time(Some(alert.at_ms)).unwrap_or_default(), alert.text))?;
    }
    Ok(())
}

fn line(health: &Health<'_>, role: String, target: Result<Target, ModelError>) -> Line {
    let with = |model: &str, state, cause: Option<&str>| Line {
        role: role.clone(),
        model: model.to_owned(),
        state,
        cause: cause.map(str::to_owned),
        ..Line::default()
    };
    match target {
        Ok(Target::Remote(endpoint)) => {
            let patient = Patient::remote(&role, &endpoint);
            health.outage(&patient).map_or(with(&patient.name, "ok", None), |outage| Line {
                since_ms: Some(outage.since_ms),
                probe_at_ms: Some(outage.probe_at_ms),
                ..with(&patient.name, "down", Some(&outage.cause))
            })
        }
        Ok(Target::BuiltIn(spec)) => {
            with(&format!("{} (built in)", spec.as_deref().unwrap_or("local")), "ok", None)
        }
        Ok(Target::Cloud(name)) => with(&name, "unused", Some("it is not local, and `local_only` is set")),
        Ok(Target::Nothing) => {
            with("none", "down", Some("no model is configured or found; run `talaria setup`"))
        }
        Err(error) => with("unknown", "down", Some(&error.message)),
    }
}
