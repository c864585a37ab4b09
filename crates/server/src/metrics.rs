//! `/metrics`, in Prometheus' text format. It counts since the daemon started, and holds nothing that was said.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::{Mutex, MutexGuard, PoisonError};

use axum::response::Response;
use talaria_protocol::{Group, Phase, Scope, Step};

use crate::routes::Route;
use crate::{Request, Result, now_ms, reply};

const TEXT: &str = "text/plain; version=0.0.4; charset=utf-8";
const BUCKETS_MS: [u64; 11] = [10, 50, 100, 250, 500, 1000, 2500, 10_000, 30_000, 120_000, 600_000];
/// A model can make up any number of names. Further ones are counted as `other`.
const MAX_TOOL_SERIES: usize = 500;

pub struct Metrics {
    started_at_ms: i64,
    counts: Mutex<Counts>,
}

#[derive(Clone, Default)]
struct Counts {
    turns: BTreeMap<String, u64>,
    model_requests: BTreeMap<String, u64>,
    calls: BTreeMap<(String, String), u64>,
    responses: BTreeMap<u16, u64>,
    turn_times: Histogram,
    model_times: Histogram,
    call_times: Histogram,
}

#[derive(Clone, Default)]
struct Histogram {
    within: [u64; BUCKETS_MS.len()],
    count: u64,
    sum_ms: u64,
}

impl Default for Metrics {
    fn default() -> Self {
        Self { started_at_ms: now_ms(), counts: Mutex::default() }
    }
}

impl Metrics {
    pub fn count_step(&self, step: &Step) {
        let (counts, status) = (&mut *self.counts(), step.status.clone());
        let mut count_call = |status| {
            let mut key = (step.tool.clone().unwrap_or_default(), status);
            if counts.calls.len() >= MAX_TOOL_SERIES && !counts.calls.contains_key(&key) {
                key.0 = "other".to_owned();
            }
            *counts.calls.entry(key).or_default() += 1;
        };
        match step.phase {
            Phase::Route if status != "ok" => count_call(status),
            Phase::Execute => {
                count_call(status);
                counts.call_times.add(step.duration_ms);
            }
            Phase::Plan => {
                *counts.model_requests.entry(status).or_default() += 1;
                counts.model_times.add(step.duration_ms);
            }
            Phase::Terminate => {
                *counts.turns.entry(status).or_default() += 1;
                counts.turn_times.add(step.duration_ms);
            }
            Phase::Identify | Phase::Route | Phase::Reflect => {}
        }
    }

    pub(crate) fn count_response(&self, status: u16) {
        *self.counts().responses.entry(status).or_default() += 1;
    }

    fn counts(&self) -> MutexGuard<'_, Counts> {
        self.counts.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Histogram {
    fn add(&mut self, ms: u64) {
        self.within.iter_mut().zip(BUCKETS_MS).for_each(|(count, most)| *count += u64::from(ms <= most));
        (self.count, self.sum_ms) = (self.count + 1, self.sum_ms.saturating_add(ms));
    }
}

pub fn routes() -> Vec<Route> {
    vec![
        Route::new("GET /metrics", "metrics", "Counts for Prometheus", metrics)
            .gives_other(200, "text/plain"),
    ]
}

async fn metrics(Request { api, .. }: Request) -> Result<Response> {
    let (started_at_ms, counts) = (api.ground.metrics.started_at_ms, api.ground.metrics.counts().clone());
    let spent = api.ground.shelf.ledger().breakdown(Scope::Between(started_at_ms, i64::MAX), Group::Model)?;
    let mut page = Page::default();
    page.family("turns_total", "counter", "Turns, by how they ended.");
    counts.turns.iter().for_each(|(status, count)| page.sample("", &[("status", status)], count));
    page.histogram("turn_duration_seconds", "How long turns took.", &counts.turn_times);
    page.family("model_requests_total", "counter", "Replies that turns asked a model for.");
    counts.model_requests.iter().for_each(|(status, count)| page.sample("", &[("status", status)], count));
    page.histogram("model_duration_seconds", "How long they took, with retries.", &counts.model_times);
    page.family("tool_calls_total", "counter", "Tool calls, the refused ones too.");
    for ((tool, status), count) in &counts.calls {
        page.sample("", &[("tool", tool), ("status", status)], count);
    }
    page.histogram("tool_duration_seconds", "How long those that ran took.", &counts.call_times);
    page.family("tokens_total", "counter", "Tokens. Those that were cached are among the input too.");
    for (model, spent) in &spent {
        let usage = spent.usage;
        for (kind, count) in
            [("input", usage.input_tokens), ("cached", usage.cached_tokens), ("output", usage.output_tokens)]
        {
            page.sample("", &[("model", model), ("kind", kind)], count);
        }
    }
    page.family("cost_usd_total", "counter", "The cost of the requests whose price is known.");
    spent.iter().for_each(|(model, spent)| page.sample("", &[("model", model)], spent.known_cost_usd));
    page.family("http_responses_total", "counter", "Answers of the API. 499 is a client that left.");
    counts.responses.iter().for_each(|(code, count)| page.sample("", &[("code", &code.to_string())], count));
    page.gauge("api_runs", "Turns of the API that run or wait.", api.runs.count());
    page.gauge("api_sockets", "Sessions that are held for WebSockets.", api.lines.count());
    // A broken jobs.json is reported elsewhere, and must not blind the rest.
    if let Ok((jobs, problems)) = api.ground.jobs.list() {
        let active = jobs.iter().filter(|job| job["enabled"] == true).count();
        let failing = jobs.iter().filter(|job| !job["last_error"].is_null()).count() + problems.len();
        page.gauge("jobs_active", "Jobs that are not paused or done.", active);
        page.gauge("jobs_failing", "Jobs whose last run failed, or that cannot be read.", failing);
    }
    page.gauge("start_time_seconds", "When the daemon started, in Unix time.", started_at_ms / 1000);
    Ok(reply::typed(200, TEXT, page.text))
}

#[derive(Default)]
struct Page {
    text: String,
    family: &'static str,
}

impl Page {
    fn family(&mut self, name: &'static str, kind: &str, help: &str) {
        self.family = name;
        self.text += &format!("# HELP talaria_{name} {help}\n# TYPE talaria_{name} {kind}\n");
    }

    fn sample(&mut self, suffix: &str, labels: &[(&str, &str)], value: impl Display) {
        let label = |(name, value): &(&str, &str)| {
            format!("{name}=\"{}\"", value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"))
        };
        let labels = labels.iter().map(label).collect::<Vec<_>>().join(",");
        let labels = if labels.is_empty() { labels } else { format!("{{{labels}}}") };
        self.text += &format!("talaria_{}{suffix}{labels} {value}\n", self.family);
    }

    fn gauge(&mut self, name: &'static str, help: &str, value: impl Display) {
        self.family(name, "gauge", help);
        self.sample("", &[], value);
    }

    fn histogram(&mut self, name: &'static str, help: &str, Histogram { within, count, sum_ms }: &Histogram) {
        self.family(name, "histogram", help);
        for (most, count) in BUCKETS_MS.iter().zip(within) {
            self.sample("_bucket", &[("le", &(*most as f64 / 1000.0).to_string())], count);
        }
        self.sample("_bucket", &[("le", "+Inf")], count);
        self.sample("_sum", &[], *sum_ms as f64 / 1000.0);
        self.sample("_count", &[], count);
    }
}
