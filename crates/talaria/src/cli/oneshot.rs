//! The front door for scripts: one message in, one answer on stdout.

use std::io::{self, IsTerminal};
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use serde::Serialize;
use serde_json::json;
use talaria_protocol::files::expand_tilde;
use talaria_protocol::{EndReason, Ending, Event, EventKind, Level, Link, Op, ToolStatus, Usage, text};
use tokio::signal::unix::{SignalKind, signal};

use super::output;
use super::progress::DownloadBar;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    /// Plain text, with the Markdown marks taken out
    Text,
    /// The answer exactly as the model wrote it
    Markdown,
    /// One object: the answer, status, session, usage, cost and tool calls
    Json,
}

/// What goes to stderr beside warnings and errors; each adds to the one before.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Noise {
    Silent,
    Quiet,
    Tools,
    Phases,
}

/// What `--output json` prints.
#[derive(Default, Serialize)]
struct Outcome {
    session_id: Option<String>,
    status: Option<EndReason>,
    answer: String,
    error: Option<String>,
    model: Option<String>,
    usage: Usage,
    cost_usd: Option<f64>,
    tool_calls: Vec<CallOutcome>,
    #[serde(skip)]
    provider: Option<String>,
    #[serde(skip)]
    replies: u64,
}

#[derive(Serialize)]
struct CallOutcome {
    tool: String,
    summary: String,
    status: ToolStatus,
    duration_ms: u64,
}

struct Run {
    noise: Noise,
    session: String,
    outcome: Outcome,
    /// A reply's text, which is only commentary if a tool call follows.
    said: String,
    download: DownloadBar,
    /// Whether a turn has ended in this run. A later one is not reported.
    has_ended: bool,
    relayed: talaria_tui::Relayed,
}

/// Sends `message` and reports its turn. With no message, reports the resumed session's last turn.
pub async fn run(link: Link, message: Option<Op>, format: Option<Format>, noise: Noise) -> Result<ExitCode> {
    run_counted(link, message, format, noise, None).await
}

/// The same, writing what it has used to `usage_file`.
pub async fn run_counted(
    Link { ops, mut events }: Link,
    message: Option<Op>,
    format: Option<Format>,
    noise: Noise,
    usage_file: Option<&Path>,
) -> Result<ExitCode> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let mut run = Run {
        noise,
        session: String::new(),
        outcome: Outcome::default(),
        said: String::new(),
        download: DownloadBar::default(),
        has_ended: false,
        relayed: Default::default(),
    };
    let (mut ops, mut message, mut signalled) = (Some(ops), message, false);
    loop {
        let event = tokio::select! {
            event = events.recv() => event,
            by_a_person = async { tokio::select! { _ = interrupt.recv() => true, _ = terminate.recv() => false } } => {
                // With the turn over, only hooks can be holding the link open.
                if ops.is_none() && run.outcome.status.is_some() {
                    break;
                }
                // Only leaving keeps an open question for later.
                ops.iter().filter(|_| by_a_person).for_each(|ops| drop(ops.send(Op::Interrupt)));
                (ops, signalled) = (None, true);
                continue;
            }
        };
        match event {
            None => break,
            Some(Event { kind: EventKind::Idle, .. }) => {
                match (message.take().filter(|_| run.outcome.error.is_none()), &ops) {
                    (Some(input), Some(ops)) => drop(ops.send(input)),
                    _ => ops = None,
                }
            }
            Some(event) => {
                // Leaving now keeps a background command's notice from starting another turn.
                if matches!(event, Event { kind: EventKind::Ended { .. }, replayed: false, .. }) {
                    (ops, run.has_ended) = (None, true);
                }
                run.take(event);
            }
        }
    }
    let succeeded = run.finish(format, usage_file)?;
    Ok(ExitCode::from(match (succeeded, signalled) {
        (true, _) => 0,
        (false, true) => 130,
        (false, false) => 1,
    }))
}

/// Gives programs their due of a run that failed before it could report for itself.
pub fn report_early_failure(error: &anyhow::Error, format: Option<Format>, usage_file: Option<&Path>) {
    let outcome =
        Outcome { status: Some(EndReason::Failed), error: Some(format!("{error:#}")), ..Outcome::default() };
    usage_file.into_iter().for_each(|path| outcome.write_usage(path));
    if format == Some(Format::Json) {
        // The error itself is about to be reported, and matters more than one in printing it.
        let _ = serde_json::to_string(&outcome).map(output::print);
    }
}

impl Outcome {
    /// Under Hermes' field names. A failure to write must not hide the answer.
    fn write_usage(&self, path: &Path) {
        let Usage { input_tokens, cached_tokens, cache_write_tokens, output_tokens } = self.usage;
        let report = json!({
            "session_id": self.session_id, "model": self.model, "provider": self.provider, "api_calls": self.replies,
            "input_tokens": input_tokens, "output_tokens": output_tokens,
            "total_tokens": input_tokens.saturating_add(output_tokens),
            "cache_read_tokens": cached_tokens, "cache_write_tokens": cache_write_tokens,
            "estimated_cost_usd": self.cost_usd,
            "completed": self.error.is_none(), "failed": self.error.is_some(),
        });
        let path = expand_tilde(path);
        let folder = path.parent().map_or(Ok(()), std::fs::create_dir_all);
        if let Err(error) = folder.and_then(|()| std::fs::write(&path, format!("{report:#}\n"))) {
            output::warning(&format!("cannot write {}: {error}", path.display()));
        }
    }
}

impl Run {
    fn take(&mut self, Event { kind, replayed, .. }: Event) {
        let shown = !replayed && self.noise >= Noise::Tools;
        let outcome = &mut self.outcome;
        outcome.replies += u64::from(!replayed && matches!(kind, EventKind::Reply { .. }));
        match kind {
            EventKind::Session { id, .. } => self.session = id,
            EventKind::Model { info } => {
                (outcome.model, outcome.provider) = (Some(info.name), Some(info.provider))
            }
            EventKind::Input { steering, .. } => {
                let session_id = Some(self.session.clone());
                let tool_calls = if steering { std::mem::take(&mut outcome.tool_calls) } else { Vec::new() };
                if replayed || !self.has_ended {
                    let Outcome { model, provider, replies, .. } = std::mem::take(outcome);
                    *outcome =
                        Outcome { session_id, tool_calls, model, provider, replies, ..Outcome::default() };
                }
            }
            EventKind::Reply { text, .. } if shown => self.said = text,
            EventKind::ToolStarted { call, tool, summary } if shown && self.relayed.is_early(&call) => {
                if !self.said.trim().is_empty() {
                    output::note(std::mem::take(&mut self.said).trim());
                }
                output::note(&format!("· {tool} {}", text::preview(&summary, 200)));
            }
            EventKind::ToolFinished { call, tool, summary, status, detail, duration_ms, .. } => {
                self.relayed.rest_of(&call).iter().filter(|_| shown).for_each(|rest| output::note(rest));
                // A refusal means that something which was asked for was left undone.
                if self.relayed.shows(&call, status)
                    && status != ToolStatus::Ok
                    && (shown || (!replayed && matches!(status, ToolStatus::Denied | ToolStatus::Drafted)))
                {
                    output::note(&format!(
                        "{} {} {}: {}",
                        if status == ToolStatus::Drafted { '✎' } else { '✗' },
                        text::preview(&tool, 64),
                        text::preview(&summary, 80),
                        text::preview(&detail, 600)
                    ));
                }
                outcome.tool_calls.push(CallOutcome { tool, summary, status, duration_ms });
            }
            EventKind::Step(step) if self.noise >= Noise::Phases => {
                output::note(&format!(
                    "  {:?} {} in {} ms: {}",
                    step.phase, step.status, step.duration_ms, step.output_summary
                ));
            }
            EventKind::Ended { ending: Ending { reason, message, .. }, answer, usage, cost_usd }
                if outcome.status.is_none() =>
            {
                (outcome.status, outcome.answer, outcome.usage) = (Some(reason), answer, usage);
                outcome.cost_usd = cost_usd;
                outcome.error = Some(message).filter(|_| reason != EndReason::Answered);
            }
            // As in a chat, a command that is built in wins over a skill of its name.
            EventKind::Report { markdown } if outcome.session_id.is_none() => {
                (outcome.status, outcome.answer) = (Some(EndReason::Answered), markdown);
            }
            EventKind::Notice { level: Level::Error, text } => outcome.error = Some(text),
            EventKind::Notice { level: Level::Warning, text } => output::warning(&text),
            EventKind::Notice { level: Level::Info, text } if shown => output::note(&text),
            EventKind::Learnt { text } => output::note(&text),
            EventKind::Download { name, done, total } => self.download.show(&name, done, total),
            _ => {}
        }
    }

    /// Prints the outcome, and says whether it is an answer.
    fn finish(self, format: Option<Format>, usage_file: Option<&Path>) -> Result<bool> {
        let mut outcome = self.outcome;
        if outcome.status.is_none() {
            outcome.error.get_or_insert_with(|| {
                "the run ended with no answer; give a request with -q TEXT".to_owned()
            });
        }
        if outcome.error.is_some() && outcome.status.is_none_or(|status| status == EndReason::Answered) {
            outcome.status = Some(EndReason::Failed);
        }
        usage_file.into_iter().for_each(|path| outcome.write_usage(path));
        let answer = outcome.answer.trim_end();
        let printed = match format {
            Some(Format::Json) => output::print(serde_json::to_string(&outcome)?),
            // A cut-off answer is worth having, though the run has failed.
            _ if outcome.error.is_some() && outcome.status != Some(EndReason::CutOff) => Ok(()),
            Some(Format::Markdown) => output::print(answer),
            Some(Format::Text) => output::print(talaria_tui::plain_text(answer).trim_end()),
            None => output::markdown(answer),
        };
        if let Some(error) = &outcome.error {
            output::error(error);
        }
        let wanted = self.noise == Noise::Quiet
            || (self.noise > Noise::Quiet && (outcome.error.is_some() || io::stderr().is_terminal()));
        if let Some(id) = outcome.session_id.filter(|_| wanted) {
            output::note(&format!("session_id: {id}"));
        }
        printed?;
        Ok(outcome.error.is_none())
    }
}
