//! `talaria trace`: where a session's time went, and what failed.

pub mod spans;
pub mod step;

use anyhow::{Context, Result};
use jiff::tz::TimeZone;
use serde_json::json;
use talaria_protocol::{Journal, text};

use super::output;
use super::transcript::local_time;
use crate::home::Home;
use crate::{rules, wiring};
use spans::Span;

#[derive(clap::Args)]
pub struct Args {
    /// The session [default: your latest]
    #[arg(value_name = "ID_OR_TITLE")]
    session: Option<String>,
    /// Print the tree of steps as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(home: &Home, Args { session, json }: Args) -> Result<()> {
    let (loaded, store) = (super::config::load_aloud(home)?, wiring::store(home)?);
    output::keep_secret(rules::keys::mask(home, &loaded));
    let session = match session {
        Some(name) => store.find(&name)?,
        None => talaria_core::latest_by_hand(&store, None, 1)?.pop().context("there is no session yet")?,
    };
    let spans = spans::read(&store, &session.id)?;
    if json {
        return output::json(&json!({ "session_id": session.id, "title": session.title, "steps": spans }));
    }
    let zone = loaded.config.time_zone()?;
    output::print(format!("Session {}, from {}", session.id, session.source))?;
    spans.iter().try_for_each(|span| print_turn(span, &zone))?;
    let turns = || spans.iter().filter(|span| span.kind == "turn");
    let in_models = turns().flat_map(|turn| &turn.steps).filter(|step| step.kind == "model");
    Ok(output::print(format!(
        "\nTurns: {}. Time: {}, of which {} for the model. Failures: {}.",
        turns().count(),
        duration(turns().filter_map(|turn| turn.duration_ms).sum()),
        duration(in_models.filter_map(|step| step.duration_ms).sum()),
        failures(&spans),
    ))?)
}

fn print_turn(span: &Span, zone: &TimeZone) -> Result<()> {
    output::print(format!("\n{}", local_time(span.started_at_ms, zone)))?;
    print(span, span.started_at_ms, 0)
}

fn print(span: &Span, zero_ms: i64, depth: usize) -> Result<()> {
    let offset = format!("+{}", duration((span.started_at_ms - zero_ms).max(0).unsigned_abs()));
    let took = span.duration_ms.filter(|_| span.kind != "note").map(duration).unwrap_or_default();
    let words = [
        Some(span.kind.to_owned()).filter(|_| !["tool", "note"].contains(&span.kind)),
        Some(text::preview(&span.name, 64)),
        Some(text::preview(&span.summary, 70)),
        span.usage.map(|usage| format!("({} in, {} out)", usage.input_tokens, usage.output_tokens)),
        span.worker.as_ref().map(|worker| format!("on {worker}")),
        (!["ok", "answered"].contains(&span.status)).then(|| format!("[{}]", span.status)),
    ];
    let words: Vec<_> = words.into_iter().flatten().filter(|word| !word.is_empty()).collect();
    let (mark, indent) = (if span.has_failed() { '✗' } else { ' ' }, "  ".repeat(depth));
    output::print(format!("{offset:>10} {took:>9} {mark} {indent}{}", words.join("  ")))?;
    if let Some(error) = &span.error {
        output::print(format!("{:23}{indent}  {}", "", text::preview(error, 600)))?;
    }
    span.steps.iter().try_for_each(|step| print(step, zero_ms, depth + 1))
}

fn failures(spans: &[Span]) -> usize {
    spans.iter().map(|span| usize::from(span.has_failed()) + failures(&span.steps)).sum()
}

fn duration(ms: u64) -> String {
    match ms {
        ..1000 => format!("{ms} ms"),
        1000..120_000 => format!("{:.1} s", ms as f64 / 1000.0),
        _ => format!("{:.1} min", ms as f64 / 60_000.0),
    }
}
