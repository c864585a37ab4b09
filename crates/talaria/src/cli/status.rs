//! `talaria status`: what is known to be wrong, without calling any model.

mod gateway;
mod in_use;

use anyhow::Result;
use jiff::tz::TimeZone;
use serde::Serialize;
use serde_json::{Value, json};
use talaria_automation::Summary;
use talaria_core::{Pending, days_up_to};
use talaria_models::{Health, Patient, Target};
use talaria_protocol::{Alert, Ledger, ModelChoice, ModelError, Spent, text};

use super::config::load_aloud;
use super::{insights, output};
use crate::config::Loaded;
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

/// All that is known to be wrong, and to be well.
pub struct Status {
    home: String,
    local_only: bool,
    lines: Vec<Line>,
    /// The role of the first model of the chain that is not down.
    answering: Option<String>,
    today: Spent,
    cap_reached: Option<String>,
    gateway: Report,
    jobs: Result<Summary>,
    approvals: Vec<Pending>,
    servers: Vec<super::mcp::State>,
    in_use: in_use::InUse,
    hook_problems: Vec<String>,
    alerts: Vec<Alert>,
}

impl Status {
    pub async fn read(loaded: &Loaded) -> Result<Self> {
        let (config, models) = (&loaded.config, ConfiguredModels::new(&loaded.home, loaded));
        let (store, now) = (models.store()?, config.now()?);
        let health = Health::new(&*store);
        let mut lines = vec![line(&health, MAIN.to_owned(), models.resolve(&ModelChoice::default()).await)];
        let auxiliary = config.auxiliary.named().map(|(task, entry)| (format!("auxiliary.{task}"), entry));
        for (role, entry) in config.fallbacks().chain(auxiliary) {
            lines.push(line(&health, role, models.resolver().resolve_entry(entry).await));
        }
        let answering =
            lines.iter().take(1 + config.fallback_providers.len()).find(|line| line.state == "ok");
        let (today, plugins) = (store.total(days_up_to(&now, 0))?, crate::features::plugins::open(loaded));
        let hooks = super::hooks::list(loaded, &plugins);
        Ok(Self {
            home: loaded.home.path.display().to_string(),
            local_only: config.local_only,
            answering: answering.map(|line| line.role.clone()),
            lines,
            today,
            cap_reached: config.budget.day_reached(&today),
            gateway: Report::read(loaded, &models)?,
            jobs: jobs::summary(loaded, store.clone()),
            approvals: Pending::all(&*store, now.timestamp().as_millisecond())?,
            servers: super::mcp::states(loaded)?,
            in_use: in_use::InUse::read(loaded, &plugins),
            hook_problems: hooks.iter().filter_map(super::hooks::Listed::complaint).collect(),
            alerts: store.alerts(ALERTS)?,
        })
    }

    pub fn as_json(&self) -> Value {
        let approval = |pending: &Pending| {
            let (tool, action) = pending.subject();
            json!({ "id": pending.id, "session": pending.session, "tool": tool, "action": action, "at_ms": pending.at_ms })
        };
        let jobs = self.jobs.as_ref();
        json!({
            "home": self.home,
            "models": self.lines,
            "answering": self.answering,
            "local_only": self.local_only,
            "today": insights::as_json("today", &self.today),
            "cap_reached": self.cap_reached,
            "gateway": self.gateway,
            "jobs": jobs.map_or_else(|error| json!({ "error": format!("{error:#}") }), |jobs| json!(jobs)),
            "approvals": self.approvals.iter().map(approval).collect::<Vec<_>>(),
            "mcp_servers": self.servers,
            "in_use": self.in_use,
            "hook_problems": self.hook_problems,
            "alerts": self.alerts,
        })
    }
}

pub async fn run(home: &Home, Args { json }: Args) -> Result<()> {
    let loaded = load_aloud(home)?;
    let status = Status::read(&loaded).await?;
    if json { output::json(&status.as_json()) } else { print(status, &loaded.config.time_zone()?) }
}

fn print(status: Status, zone: &TimeZone) -> Result<()> {
    let Status { home, local_only, lines, answering, today, cap_reached, gateway, jobs, .. } = status;
    let Status { approvals, servers, in_use, hook_problems, alerts, .. } = status;
    let time = |ms: Option<i64>| {
        let at = jiff::Timestamp::from_millisecond(ms?).ok()?;
        Some(jiff::ZonedDateTime::new(at, zone.clone()).strftime("%Y-%m-%d %H:%M").to_string())
    };
    output::print(format!("Home: {home}{}\n", if local_only { " (local-only)" } else { "" }))?;
    let row = |line: &Line| {
        let state = match (time(line.since_ms), time(line.probe_at_ms)) {
            (Some(since), Some(probe)) => format!("down since {since}; next try from {probe}"),
            _ if answering.as_ref() == Some(&line.role) => "ok, answering".to_owned(),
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
