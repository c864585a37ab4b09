//! Has the agent or a workflow do a run, in a session of the run's own. After a crash or an outage it is that session
//! which goes on, so no call is made twice.

use std::collections::{HashSet, VecDeque};
use std::time::Duration;

use talaria_protocol::{Door, EndReason, Ending, Event, EventKind, Level, Link, Op, Seq, ToolStatus, text};
use tokio::time::Instant;

use super::{Runner, Setback, outage};
use crate::Job;
use crate::records::Run;

pub(crate) const ROLE: &str = "You are running as a scheduled job, and nobody is watching. Your final reply is \
    delivered to the owner as it is, so write the message itself and do not send it with a tool. If there is \
    nothing worth saying, reply with [SILENT] alone. To attach a file, put MEDIA: and its path on a line.";
const GO_ON: &str = "The run was interrupted. Go on from where it stopped, and repeat nothing that is done.";
const MAX_LISTED: usize = 10;

/// What the session's events have told so far.
#[derive(Default)]
struct Progress {
    has_input: bool,
    /// The latest turn, if it has ended: where, how and with what, and whether that was before this attempt.
    ended: Option<(Seq, Ending, String, bool)>,
    error: Option<String>,
    /// The call whose question is open.
    asking: Option<String>,
    /// The calls that run now. They have time limits of their own.
    calls: HashSet<String>,
}

impl Progress {
    fn take(&mut self, Event { seq, replayed, kind }: Event, run: &mut Run) {
        let list = |list: &mut Vec<String>, line: String| {
            list.extend((list.len() < MAX_LISTED && !list.contains(&line)).then_some(line));
        };
        match kind {
            EventKind::Input { steering: false, source: None, .. } => {
                (self.has_input, self.ended) = (true, None)
            }
            // A background command's notice may start another turn, which is not the run's.
            EventKind::Ended { ending, answer, .. } if self.ended.is_none() => {
                self.ended = Some((seq, ending, answer, replayed))
            }
            EventKind::Marked { source } => run.outside = run.outside.take().or(Some(source)),
            EventKind::Notice { level: Level::Error, text } => self.error = Some(text),
            EventKind::Asked { call, .. } => self.asking = Some(call).filter(|_| !replayed),
            EventKind::Answered { .. } => self.asking = None,
            EventKind::Drafted { id, .. } => list(&mut run.drafts, id),
            EventKind::ToolStarted { call, .. } if !replayed => drop(self.calls.insert(call)),
            EventKind::ToolFinished { call, tool, summary, status, .. } => {
                self.calls.remove(&call);
                self.asking.take_if(|asking| *asking == call);
                if status == ToolStatus::Denied {
                    list(&mut run.refused, format!("{tool} {}", text::preview(&summary, 120)));
                }
            }
            _ => {}
        }
    }
}

impl Runner {
    /// The agent's answer.
    pub(super) async fn run_agent(&self, job: &Job, run: &mut Run, door: Door) -> Result<String, Setback> {
        let Link { ops, mut events } =
            self.sessions.clone().connect(door).map_err(|error| Setback::Stuck(error.0))?;
        let seconds = job.timeout_seconds.unwrap_or(self.jobs.ground.settings.agent_timeout_seconds).get();
        let (mut progress, mut left) = (Progress::default(), Duration::from_secs(seconds));
        let mut to_send: Option<VecDeque<Op>> = None;
        let worker = if job.has_agent() { "agent" } else { "workflow" };
        let outcome = loop {
            let (since, is_asking) = (Instant::now(), progress.asking.is_some());
            let idle = self.jobs.ground.idle_timeout.filter(|_| !is_asking && progress.calls.is_empty());
            let event = tokio::select! {
                () = tokio::time::sleep(idle.unwrap_or_default()), if idle.is_some() => {
                    let seconds = idle.unwrap_or_default().as_secs();
                    break Err(Setback::Failed(format!("the agent was stopped after {seconds} s of silence; raise HERMES_CRON_TIMEOUT if it needs more")));
                }
                event = events.recv() => event,
                () = self.halt.cancelled() => break Err(Setback::Halted),
                () = tokio::time::sleep(left), if !is_asking => {
                    break Err(Setback::Failed(format!("the {worker} was stopped after {seconds} s; raise the job's timeout if it needs more")));
                }
            };
            left = left.saturating_sub(if is_asking { Duration::ZERO } else { since.elapsed() });
            let Some(event) = event else {
                break Err(Setback::Failed("the job's session closed early".to_owned()));
            };
            let is_idle = event.kind == EventKind::Idle;
            progress.take(event, run);
            let resume_at = match &progress.ended {
                // To send its call again would redo the steps that have finished.
                Some((seq, ending, answer, replayed)) if !job.has_agent() => {
                    match (self.is_worth_another_try(run, ending), replayed) {
                        (true, true) => Some(*seq),
                        (true, false) => break Err(Setback::Outage(ending.message.clone())),
                        // An earlier try's end is not the last word.
                        (false, true) if !is_idle => None,
                        (false, _) => break verdict(ending, answer),
                    }
                }
                Some((seq, ending, _, true)) if ending.outage || ending.reason == EndReason::Interrupted => {
                    Some(*seq)
                }
                Some((_, ending, answer, _)) => break verdict(ending, answer),
                None => None,
            };
            if !is_idle {
                continue;
            }
            if to_send.is_none() {
                to_send = Some(match resume_at {
                    None if progress.has_input => VecDeque::new(),
                    after if !job.has_agent() => self.direction(job, run, after.unwrap_or_default())?,
                    Some(seq) => [input(format!("go-on-{seq}"), GO_ON.to_owned())].into(),
                    None => self.opening(job, run).map_err(Setback::Stuck)?,
                });
            }
            // The session is idle again after each. If it is after the last, no turn could begin.
            match to_send.as_mut().and_then(VecDeque::pop_front) {
                Some(op) => drop(ops.send(op)),
                None => {
                    let error = progress
                        .error
                        .take()
                        .unwrap_or_else(|| "the job's session gave no answer".to_owned());
                    break Err(if outage::speaks_of_one(&error) {
                        Setback::Outage(error)
                    } else {
                        Setback::Failed(error)
                    });
                }
            }
        };
        // Leaving stops an agent's turn, but only puts a workflow off.
        if !job.has_agent() && matches!(outcome, Err(Setback::Failed(_))) {
            drop(ops.send(Op::Interrupt));
        }
        // The next attempt needs the session to be free.
        drop(ops);
        while let Some(event) = events.recv().await {
            progress.take(event, run);
        }
        match &outcome {
            Ok(answer) => {
                run.told = self.already_told(run, answer).map_err(Setback::Stuck)?;
                if job.has_agent() {
                    run.habit = self.habit_of(run).map_err(Setback::Stuck)?;
                }
            }
            Err(Setback::Halted) => self.jobs.records.save(run).await.map_err(Setback::Stuck)?,
            Err(_) => {}
        }
        outcome
    }

    /// The notes, and then the prompt.
    fn opening(&self, job: &Job, run: &Run) -> Result<VecDeque<Op>, String> {
        let notes = self.contexts(job)?.into_iter().chain(self.findings(job, run)).enumerate();
        let notes = notes.map(|(index, note)| note.into_op(index));
        let prompt = match job.prompt.trim() {
            "" => format!("Do the work of these skills: {}.", job.skills.join(", ")),
            prompt => prompt.to_owned(),
        };
        Ok(notes.chain([input("prompt".to_owned(), prompt)]).collect())
    }
}

fn input(key: String, text: String) -> Op {
    Op::Input { key, text, images: Vec::new() }
}

fn verdict(ending: &Ending, answer: &str) -> Result<String, Setback> {
    match ending.reason {
        EndReason::Answered => Ok(answer.to_owned()),
        EndReason::CutOff if !answer.trim().is_empty() => Ok(format!("{answer}\n\n({})", ending.message)),
        _ if ending.outage => Err(Setback::Outage(ending.message.clone())),
        reason if ending.message.is_empty() => {
            Err(Setback::Failed(format!("the turn ended as {}", reason.name())))
        }
        _ => Err(Setback::Failed(ending.message.clone())),
    }
}
