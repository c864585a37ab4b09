//! `talaria model bench`: five tests, scored by code, of whether a model is fit to route to.
//!
//! Invariants: only the chosen model answers, never a fallback, and nothing that it writes is run.

mod candidate;
mod key_points;
mod note;
mod patch;
mod report;
mod score;
mod ten_tasks;
mod tool_calls;

use std::num::NonZeroU32;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde::Serialize;
use talaria_protocol::{ModelChoice, ModelError, ModelErrorKind};

use super::config::load_aloud;
use super::{output, progress, single};
use crate::home::Home;
use candidate::Candidate;
use report::{Outcome, Report, Row, Verdict};
use score::Score;

#[derive(clap::Args)]
pub struct Args {
    /// The model to test; the default one when left out
    #[arg(short, long, value_name = "NAME")]
    model: Option<String>,
    /// The provider's id
    #[arg(long, value_name = "ID")]
    provider: Option<String>,
    /// The longest wait for one reply
    #[arg(long, value_name = "SECONDS", default_value = "600")]
    timeout: NonZeroU32,
    /// Print JSON, with every reply
    #[arg(long)]
    json: bool,
}

pub async fn run(home: &Home, Args { model, provider, timeout, json }: Args) -> Result<()> {
    let watch = progress::watcher();
    let choice = ModelChoice { provider, model, ..Default::default() };
    let model = single::open(home, &load_aloud(home)?, &choice, &watch).await?;
    let (mut rows, mut has_answered) = (Vec::new(), false);
    for (number, test) in (1..).zip(Test::ALL) {
        output::note(&format!("[{number}/{}] {}", Test::ALL.len(), test.title()));
        let mut candidate = Candidate::new(&*model, &watch, Duration::from_secs(timeout.get().into()));
        let outcome = test.run(&mut candidate).await;
        has_answered |= !candidate.replies.is_empty();
        rows.push(match outcome {
            Ok(score) => Row::scored(test, score, candidate.replies),
            Err(error) => {
                let error: ModelError = error.downcast()?;
                let result = match error.kind {
                    ModelErrorKind::Overflow { .. }
                    | ModelErrorKind::Images { .. }
                    | ModelErrorKind::Permanent => Outcome::Fail,
                    ModelErrorKind::Transient { .. } if has_answered => Outcome::Error,
                    ModelErrorKind::Transient { .. } | ModelErrorKind::Unusable => return Err(error.into()),
                };
                Row::unfinished(test, result, error.message, candidate.replies)
            }
        });
    }
    let mut report = Report::new(model.info(), rows);
    // Every request was refused, which is the fault of the settings and not of the model.
    if !has_answered {
        report.verdict = Verdict::Unknown;
    }
    if json {
        output::json(&report)?;
    } else {
        report.print()?;
    }
    ensure!(
        report.verdict != Verdict::Unknown,
        "too few tests were finished for a verdict; mend what the report names, and run the bench again"
    );
    Ok(())
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
enum Test {
    KeyPoints,
    Note,
    ToolCalls,
    Patch,
    TenTasks,
}

impl Test {
    const ALL: [Test; 5] = [Test::KeyPoints, Test::Note, Test::ToolCalls, Test::Patch, Test::TenTasks];

    fn title(self) -> &'static str {
        match self {
            Test::KeyPoints => "Chinese key points",
            Test::Note => "Note from sources",
            Test::ToolCalls => "Tool calls",
            Test::Patch => "Patch",
            Test::TenTasks => "Ten tasks",
        }
    }

    /// Whether it stands for one-off work on text, and not for an agent's.
    fn is_of_text(self) -> bool {
        matches!(self, Test::KeyPoints | Test::Note)
    }

    async fn run(self, candidate: &mut Candidate<'_>) -> Result<Score> {
        Ok(match self {
            Test::KeyPoints => key_points::run(candidate).await?,
            Test::Note => note::run(candidate).await?,
            Test::ToolCalls => tool_calls::run(candidate).await?,
            Test::Patch => patch::run(candidate).await?,
            Test::TenTasks => ten_tasks::run(candidate).await?,
        })
    }
}
