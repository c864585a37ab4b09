//! The results of a bench, its verdict, and how they are printed.

use std::io;

use serde::Serialize;
use talaria_protocol::{ModelInfo, Usage, text};

use super::Test;
use super::candidate::{Timed, median};
use super::score::Score;
use crate::cli::output;

#[derive(Serialize)]
pub struct Report {
    provider: String,
    model: String,
    pub verdict: Verdict,
    passed: usize,
    #[serde(flatten)]
    speed: Speed,
    tests: Vec<Row>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Fit,
    TextOnly,
    ToolsOnly,
    Unfit,
    /// A test could not be finished, and the verdict hangs on it.
    Unknown,
}

#[derive(Serialize)]
pub struct Row {
    test: Test,
    result: Outcome,
    /// `None` if the test was not finished.
    #[serde(flatten)]
    score: Option<Score>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    #[serde(flatten)]
    speed: Speed,
    replies: Vec<Timed>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Pass,
    Fail,
    /// The provider failed, which says nothing of the model.
    Error,
}

#[derive(Serialize)]
struct Speed {
    seconds: f64,
    /// Of reply, over the whole wait. `None` if the provider counts no tokens.
    tokens_per_second: Option<f64>,
    first_token_seconds: Option<f64>,
    usage: Usage,
    cost_usd: Option<f64>,
}

impl Speed {
    fn of<'a>(replies: impl Iterator<Item = &'a Timed> + Clone) -> Self {
        let seconds = replies.clone().fold(0.0, |sum, reply| sum + reply.seconds);
        let mut usage = Usage::default();
        replies.clone().for_each(|reply| usage += reply.usage);
        Self {
            seconds,
            tokens_per_second: (usage.output_tokens > 0).then(|| usage.output_tokens as f64 / seconds),
            first_token_seconds: median(replies.clone().filter_map(|reply| reply.first_token_seconds)),
            usage,
            cost_usd: replies.map(|reply| reply.cost_usd).reduce(|sum, cost| Some(sum? + cost?)).flatten(),
        }
    }
}

impl Row {
    pub fn scored(test: Test, mut score: Score, replies: Vec<Timed>) -> Self {
        if !score.passed && replies.iter().any(|reply| reply.cut_off) {
            score.faults.push("reached its output cap, `model.max_tokens`".to_owned());
        }
        let result = if score.passed { Outcome::Pass } else { Outcome::Fail };
        Self { test, result, score: Some(score), error: None, speed: Speed::of(replies.iter()), replies }
    }

    pub fn unfinished(test: Test, result: Outcome, error: String, replies: Vec<Timed>) -> Self {
        Self { test, result, score: None, error: Some(error), speed: Speed::of(replies.iter()), replies }
    }

    fn cells(&self) -> [String; 6] {
        let figure = |value: Option<f64>| value.map_or("-".to_owned(), |value| format!("{value:.1}"));
        let result = match self.result {
            Outcome::Pass => "pass",
            Outcome::Fail => "FAIL",
            Outcome::Error => "ERROR",
        };
        [
            self.test.title().to_owned(),
            result.to_owned(),
            self.score.as_ref().map_or("-".to_owned(), |score| format!("{}/{}", score.points, score.out_of)),
            figure((!self.replies.is_empty()).then_some(self.speed.seconds)),
            figure(self.speed.first_token_seconds),
            figure(self.speed.tokens_per_second),
        ]
    }

    /// What went wrong, on one line.
    fn remark(&self) -> Option<String> {
        const SHOWN: usize = 3;
        let faults = self.score.as_ref().map_or(self.error.as_slice(), |score| &score.faults);
        let mut shown: Vec<_> = faults.iter().take(SHOWN).map(|fault| text::preview(fault, 700)).collect();
        shown.extend((faults.len() > SHOWN).then(|| format!("and {} more", faults.len() - SHOWN)));
        (!shown.is_empty()).then(|| format!("{}: {}", self.test.title(), shown.join("; ")))
    }
}

impl Report {
    pub fn new(info: &ModelInfo, tests: Vec<Row>) -> Self {
        let verdict_if = |passes: fn(Outcome) -> bool| {
            let all = |text| tests.iter().all(|row| row.test.is_of_text() != text || passes(row.result));
            match (all(true), all(false)) {
                (true, true) => Verdict::Fit,
                (true, false) => Verdict::TextOnly,
                (false, true) => Verdict::ToolsOnly,
                (false, false) => Verdict::Unfit,
            }
        };
        let worst = verdict_if(|result| result == Outcome::Pass);
        let best = verdict_if(|result| result != Outcome::Fail);
        Self {
            provider: info.provider.clone(),
            model: info.name.clone(),
            verdict: if worst == best { worst } else { Verdict::Unknown },
            passed: tests.iter().filter(|row| row.result == Outcome::Pass).count(),
            speed: Speed::of(tests.iter().flat_map(|row| &row.replies)),
            tests,
        }
    }

    pub fn print(&self) -> io::Result<()> {
        let head = ["TEST", "RESULT", "SCORE", "SECONDS", "FIRST TOKEN", "TOKENS/S"];
        output::table(head, self.tests.iter().map(Row::cells))?;
        let remarks: Vec<_> = self.tests.iter().filter_map(Row::remark).collect();
        if !remarks.is_empty() {
            output::print(format!("\n{}", remarks.join("\n")))?;
        }
        let Speed { seconds, usage, cost_usd, .. } = self.speed;
        let cost = cost_usd.map_or("cost unknown".to_owned(), |cost| format!("${cost:.4}"));
        let verdict = match self.verdict {
            Verdict::Fit => "fit to route to",
            Verdict::TextOnly => "fit for text only, such as summaries and titles",
            Verdict::ToolsOnly => "fit for work with tools, but not for summaries or notes",
            Verdict::Unfit => "not fit to route to",
            Verdict::Unknown => "unknown",
        };
        output::print(format!(
            "\n{} ({}) passed {} of {} in {seconds:.1} s; {} tokens in, {} out; {cost}\nVerdict: {verdict}",
            self.model,
            self.provider,
            self.passed,
            self.tests.len(),
            usage.input_tokens,
            usage.output_tokens
        ))
    }
}
