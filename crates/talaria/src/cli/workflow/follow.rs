//! The front door of a run: its output alone on stdout, and its progress and questions on stderr.

use std::collections::HashSet;
use std::io::{self, IsTerminal};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::json;
use talaria_protocol::text::preview;
use talaria_protocol::{EndReason, Ending, EventKind, Level, Link, Op, Question, ToolStatus};
use talaria_tui::{Relayed, sanitize};
use tokio::signal::unix::{SignalKind, signal};

use super::question::Keyboard;
use crate::cli::output;
use crate::cli::progress::DownloadBar;

/// `EX_TEMPFAIL`.
const WAITS: u8 = 75;
const STOPPED: u8 = 130;
/// With a question open and no event for so long, no other step is about to start.
const LULL: Duration = Duration::from_millis(300);
/// A `foreach` of so many gets a bar.
const LARGE: u64 = 20;

pub struct Following<'a> {
    /// Whether questions are put at the terminal.
    pub is_at_hand: bool,
    /// Whether it waits for an answer, rather than leave the question open.
    pub stays: bool,
    pub quiet: bool,
    pub json: bool,
    /// Is told that the session is open, before any step, and then that it no longer is.
    pub note: &'a dyn Fn(&str, bool) -> Result<()>,
}

#[derive(Default)]
struct Run {
    session: String,
    ended: Option<(Ending, String)>,
    error: Option<String>,
    question: Option<(String, Question)>,
    running: HashSet<String>,
    relayed: Relayed,
    is_shown: bool,
    bar: Option<ProgressBar>,
    download: DownloadBar,
}

/// Sends `call`, or with none follows the turn that the link carries on with.
pub async fn follow(
    Link { ops, mut events }: Link,
    mut call: Option<Op>,
    how: Following<'_>,
) -> Result<ExitCode> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let mut hangup = signal(SignalKind::hangup())?;
    let mut run = Run { is_shown: !how.quiet && io::stderr().is_terminal(), ..Run::default() };
    let (mut ops, mut keyboard, mut signalled) = (Some(ops), Keyboard::default(), false);
    // To leave is to put the run off, so that it can be resumed.
    loop {
        let question = run.question.as_ref().filter(|_| ops.is_some());
        let only_waits = question.is_some_and(|(asking, _)| {
            run.running.iter().all(|call| asking.strip_prefix(call).is_some_and(|key| key.starts_with('/')))
        });
        let typed = async {
            match question.filter(|_| how.is_at_hand) {
                Some((call, question)) => {
                    keyboard.answer(question).await.map(|answer| Op::Answer { call: call.clone(), answer })
                }
                None => std::future::pending().await,
            }
        };
        let event = tokio::select! {
            event = events.recv() => event,
            answer = typed => {
                match answer.zip(ops.as_ref()) {
                    Some((answer, ops)) => {
                        drop(ops.send(answer));
                        run.question = None;
                    }
                    None => ops = None,
                }
                continue;
            }
            () = tokio::time::sleep(LULL), if only_waits && !how.stays => {
                ops = None;
                continue;
            }
            _ = async { tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {}, _ = hangup.recv() => {} } } => {
                (ops, signalled) = (None, true);
                continue;
            }
        };
        match event.map(|event| event.kind) {
            None => break,
            Some(EventKind::Session { id, .. }) => {
                (how.note)(&id, true)?;
                run.session = id;
            }
            Some(EventKind::Idle) => match call.take().zip(ops.as_ref()) {
                Some((call, ops)) => drop(ops.send(call)),
                None => ops = None,
            },
            Some(EventKind::Ended { ending, answer, .. }) => {
                run.ended.get_or_insert((ending, answer));
                ops = None;
            }
            Some(EventKind::Asked { call, question }) => {
                run.clear();
                how.is_at_hand.then(|| keyboard.put(&question));
                run.question = Some((call, question));
            }
            Some(kind) => run.take(kind),
        }
    }
    run.clear();
    if run.ended.is_some() {
        (how.note)(&run.session, false)?;
    }
    run.finish(signalled, how.json)
}

impl Run {
    fn take(&mut self, kind: EventKind) {
        match kind {
            EventKind::ToolStarted { call, summary, .. } => {
                if !call.contains('/') {
                    self.show(&summary);
                }
                self.running.insert(call);
            }
            EventKind::ToolOutput { call, line } if !call.contains('/') => self.show(&line),
            EventKind::Answered { .. } => self.question = None,
            EventKind::ToolFinished { call, tool, summary, status, detail, .. } => {
                self.running.remove(&call);
                self.question.take_if(|(asking, _)| *asking == call);
                let Some((_, step)) = call.split_once('/') else {
                    let rest = self.relayed.rest_of(&call);
                    return rest
                        .iter()
                        .filter(|rest| self.is_shown || rest.contains("did not"))
                        .for_each(|rest| self.say(rest));
                };
                let title = format!("{step}: {tool} {}", preview(&summary, 80));
                match status {
                    _ if !self.relayed.shows(&call, status) => {}
                    ToolStatus::Ok if self.is_shown && self.question.is_none() => {
                        self.say(&format!("✓ {title}"))
                    }
                    ToolStatus::Ok | ToolStatus::Interrupted => {}
                    ToolStatus::Drafted => self.say(&format!("✎ {title}: {}", preview(&detail, 600))),
                    _ => self.say(&format!("✗ {title}: {}", preview(&detail, 600))),
                }
            }
            EventKind::Notice { level: Level::Error, text } => self.error = Some(text),
            EventKind::Notice { level: Level::Warning, text } => self.say(&format!("warning: {text}")),
            EventKind::Download { name, done, total } => {
                self.clear();
                self.download.show(&name, done, total);
            }
            _ => {}
        }
    }

    /// The engine's latest line, as a bar if it counts many items.
    fn show(&mut self, line: &str) {
        if !self.is_shown || self.question.is_some() {
            return;
        }
        let count = count_in(line).filter(|(_, total)| *total >= LARGE);
        let bar = self.bar.get_or_insert_with(ProgressBar::new_spinner);
        let template =
            if count.is_some() { "{bar:24} {eta} left · {wide_msg}" } else { "{spinner} {wide_msg}" };
        bar.set_style(
            ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_spinner()),
        );
        if let Some((done, total)) = count {
            if bar.length() != Some(total) {
                bar.set_length(total);
                bar.set_position(done);
                bar.reset_eta();
            }
            bar.set_position(done);
        }
        bar.set_message(preview(&sanitize(line), 200));
        bar.enable_steady_tick(Duration::from_millis(150));
    }

    fn say(&self, line: &str) {
        match &self.bar {
            Some(bar) => bar.suspend(|| output::note(line)),
            None => output::note(line),
        }
    }

    fn clear(&mut self) {
        self.bar.take().iter().for_each(ProgressBar::finish_and_clear);
    }

    fn finish(self, signalled: bool, json: bool) -> Result<ExitCode> {
        let id = &self.session;
        let (status, code, output, error) = match (self.ended, self.error) {
            (Some((Ending { reason: EndReason::Answered, .. }, output)), _) => ("ok", 0, output, None),
            (Some((ending, _)), _) => {
                ("failed", 1, String::new(), Some(format!("{} (run {id})", ending.message)))
            }
            (None, Some(error)) => ("failed", 1, String::new(), Some(error)),
            (None, None) if self.question.is_some() && !signalled => ("waiting", WAITS, String::new(), None),
            (None, None) => ("cut short", STOPPED, String::new(), None),
        };
        if json {
            output::print(
                json!({ "session_id": id, "status": status, "output": output, "error": error }).to_string(),
            )?;
        } else if !output.is_empty() {
            output::print(output.trim_end_matches('\n'))?;
        }
        match (code, error) {
            (_, Some(error)) => output::error(&error),
            (0, _) if self.is_shown => output::note(&format!("run {id}")),
            (0, _) => {}
            _ => output::note(&format!("The run is not over. Go on with `talaria workflow resume {id}`.")),
        }
        Ok(code.into())
    }
}

/// The count at the end of such as `[2/3] details: 120 of 2000`.
fn count_in(line: &str) -> Option<(u64, u64)> {
    let (done, total) = line.rsplit_once(": ")?.1.split_once(" of ")?;
    done.parse().ok().zip(total.parse().ok())
}
