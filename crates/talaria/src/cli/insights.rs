//! `talaria insights`.

use anyhow::Result;
use serde_json::{Value, json};
use talaria_core::days_up_to;
use talaria_protocol::{Group, Journal, Ledger, Scope, Spent, text};

use super::config::load_aloud;
use super::output;
use crate::home::Home;
use crate::wiring;

/// The text shows this many rows of each table; the JSON has all.
const ROWS: usize = 15;

#[derive(clap::Args)]
pub struct Args {
    /// How many days to cover, today included
    #[arg(long, default_value_t = 30, value_parser = clap::value_parser!(u16).range(1..=3660))]
    days: u16,
    /// Only what this source spent, such as cli, cron or telegram
    #[arg(long, value_name = "LABEL")]
    source: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(home: &Home, Args { days, source, json }: Args) -> Result<()> {
    let now = load_aloud(home)?.config.now()?;
    let narrowed = |scope| match (scope, source.as_deref()) {
        (Scope::Between(start, end), Some(source)) => Scope::SourceBetween(source.trim(), start, end),
        _ => scope,
    };
    let (store, scope) = (wiring::store(home)?, narrowed(days_up_to(&now, days - 1)));
    let total = store.total(scope)?;
    let mut by_day = Vec::new();
    for (date, day) in each_day(&now, days)? {
        by_day.push((date, store.total(narrowed(day))?));
    }
    by_day.retain(|(_, spent)| spent.requests > 0);
    let mut by_session = store.breakdown(scope, Group::Session)?;
    by_session.retain(|(id, _)| !id.is_empty());
    let groups = [
        ("day", by_day),
        ("model", store.breakdown(scope, Group::Model)?),
        ("task", store.breakdown(scope, Group::Task)?),
        ("source", store.breakdown(scope, Group::Source)?),
        ("session", by_session),
    ];

    if json {
        let mut report = json!({ "days": days, "total": as_json("total", &total) });
        for (group, rows) in &groups {
            report[format!("by_{group}")] = rows.iter().map(|(name, spent)| as_json(name, spent)).collect();
        }
        return output::json(&report);
    }
    let period = if days == 1 { "today".to_owned() } else { format!("in the last {days} days") };
    if total.requests == 0 {
        return Ok(output::print(format!("No model was used {period}."))?);
    }
    let [requests, input, cached, out, cost] = total.cells();
    output::print(format!(
        "Requests {period}: {requests}. Tokens: {input} in, {cached} cached, {out} out. Cost: {cost}."
    ))?;
    for (group, rows) in groups.iter().filter(|(_, rows)| !rows.is_empty()) {
        let row = |(name, spent): &(String, Spent)| {
            let about = (*group == "session").then(|| {
                store.find(name).map_or("(deleted)".to_owned(), |info| {
                    text::preview(&info.title.unwrap_or(info.preview), 20)
                })
            });
            let [requests, input, cached, out, cost] = spent.cells();
            [
                text::preview(&format!("{name} {}", about.unwrap_or_default()), 60),
                requests,
                input,
                cached,
                out,
                cost,
            ]
        };
        output::print("")?;
        output::table(
            [&group.to_uppercase(), "REQUESTS", "IN", "CACHED", "OUT", "COST"],
            rows.iter().take(ROWS).map(row),
        )?;
        if rows.len() > ROWS {
            output::print(format!("and {} more; --json has all", rows.len() - ROWS))?;
        }
    }
    Ok(())
}

/// The date and the bounds of each of the last `days`, today first.
pub fn each_day(now: &jiff::ZonedDateTime, days: u16) -> Result<Vec<(String, Scope<'static>)>> {
    let day = |back| {
        let day = now.checked_sub(jiff::Span::new().days(back))?;
        Ok((day.date().to_string(), days_up_to(&day, 0)))
    };
    (0..days).map(day).collect()
}

pub fn as_json(name: &str, spent: &Spent) -> Value {
    let mut row = json!(spent);
    (row["name"], row["cost_usd"]) = (json!(name), json!(spent.cost_usd()));
    row
}
