//! `talaria doctor`: tries the home, the config and every configured model, and names what is wrong.
//!
//! A check is a function that adds findings to the [`Report`]; `examine` lists them all.

mod browser;
mod causes;
mod desktop;
mod home;
mod hooks;
mod images;
mod models;
mod plugins;
mod proof;
mod speech;
mod vault;
mod web;

use anyhow::{Result, ensure};
use serde::Serialize;
use serde_json::json;

use super::output;
use crate::home::Home;
pub use proof::{Trial, prove, prove_built_in};

#[derive(clap::Args)]
pub struct Args {
    /// Close key files that are open to other users. All else is left to you
    #[arg(long)]
    fix: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Verdict {
    Ok,
    Skipped,
    Warning,
    Failed,
}

#[derive(Serialize)]
struct Finding {
    verdict: Verdict,
    subject: String,
    text: String,
}

struct Report {
    findings: Vec<Finding>,
    /// Whether each finding is printed as it is made, since a model may be slow.
    live: bool,
}

pub async fn run(home: &Home, Args { fix, json }: Args) -> Result<()> {
    let mut report = Report { findings: Vec::new(), live: !json };
    examine(home, fix, &mut report).await;
    let failed = report.findings.iter().filter(|finding| finding.verdict == Verdict::Failed).count();
    if json {
        output::json(&json!({ "ok": failed == 0, "checks": report.findings }))?;
    }
    ensure!(failed == 0, "{failed} of {} checks failed", report.findings.len());
    Ok(())
}

async fn examine(home: &Home, fix: bool, report: &mut Report) {
    report.outcome("home", home::is_usable(home));
    home::keeps_secrets(home, fix, report);
    let Some(loaded) = home::config(home, report) else { return };
    for cause in
        crate::features::workflows::open(&loaded).list().iter().filter_map(|saved| saved.valid().err())
    {
        report.add(Verdict::Warning, "workflows", cause);
    }
    vault::check(&loaded, report).await;
    speech::check(&loaded, report);
    models::check_all(home, &loaded, report).await;
    images::check(&loaded, report).await;
    web::check(&loaded, report).await;
    browser::check(&loaded, report).await;
    desktop::check(&loaded, report).await;
    plugins::check_all(&loaded, report).await;
    hooks::check_all(&loaded, report).await;
    for (name, _) in loaded.config.mcp_servers.iter().filter(|(_, settings)| settings.enabled) {
        let (subject, tried) = (format!("mcp {name}"), super::mcp::try_server(&loaded, name).await);
        for warning in tried.iter().flat_map(|catalog| &catalog.warnings) {
            report.add(Verdict::Warning, &subject, warning);
        }
        report.outcome(&subject, tried.map(|catalog| format!("it answers; tools: {}", catalog.offers.len())));
    }
}

impl Report {
    fn add(&mut self, verdict: Verdict, subject: &str, text: impl Into<String>) {
        let text = text.into();
        if self.live {
            let mark = match verdict {
                Verdict::Ok => "ok",
                Verdict::Skipped => "skipped",
                Verdict::Warning => "warning",
                Verdict::Failed => "FAILED",
            };
            let lines: Vec<&str> = text.lines().filter(|line| !line.is_empty()).collect();
            // A reader that has left must not change the exit code.
            let _ = output::print(format!("{mark:<8} {subject}: {}", lines.join("\n         ")));
        }
        self.findings.push(Finding { verdict, subject: subject.to_owned(), text });
    }

    fn outcome(&mut self, subject: &str, outcome: Result<String>) {
        match outcome {
            Ok(text) => self.add(Verdict::Ok, subject, text),
            Err(error) => self.add(Verdict::Failed, subject, format!("{error:#}")),
        }
    }
}
