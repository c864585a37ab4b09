//! Reads from a journal which turns stand, which were undone, and what each did that lasts.

use std::collections::HashSet;
use std::ops::{Range, RangeInclusive};

use serde_json::Value;
use talaria_protocol::{
    Effect, Entry, Journal, JournalError, Record, Right, Seq, ToolCall, ToolStatus, text,
};

use crate::delegation::{DEEDS, Deeds};

const GIT_VERBS: &[&str] = &[
    "add",
    "am",
    "checkout",
    "cherry-pick",
    "commit",
    "merge",
    "pull",
    "push",
    "rebase",
    "reset",
    "revert",
    "stash",
    "switch",
    "tag",
];

#[derive(Default)]
pub struct Timeline {
    pub(super) last: Seq,
    pub(super) turns: Vec<Past>,
    /// The undos since the last message, which can be redone.
    pub(super) undone: Vec<Undone>,
    /// Whether the last turn has not ended.
    pub(super) is_open: bool,
    pub(super) unfinished: Option<Unfinished>,
    gone: Vec<RangeInclusive<Seq>>,
    /// The attempts that `/retry` has dropped, whose work passes to the turn that replaces them.
    retried: Vec<Past>,
    /// A fork's one turn can be taken back as a person's can, for the files that a closing routine wrote.
    is_fork: bool,
    /// The open turn's own first entry.
    step: Seq,
    in_background: HashSet<String>,
    /// The command that is running.
    command: Option<String>,
}

pub(super) struct Past {
    pub seq: Seq,
    pub request: String,
    pub by_person: bool,
    /// Under which its changes to files are filed.
    pub steps: Vec<Seq>,
    /// What no undo takes back, each with the command or address that it is about.
    pub lasting: Vec<(&'static str, String)>,
    pub ran_commands: bool,
}

/// An undo or redo whose files have yet to be put back.
pub(super) struct Unfinished {
    pub by: Seq,
    /// The steps that changed files.
    pub steps: Vec<Seq>,
    /// All the steps that it reverts.
    pub span: Range<Seq>,
}

pub(super) struct Undone {
    pub seq: Seq,
    from: Seq,
    pub turns: Vec<Past>,
}

impl Timeline {
    pub fn read(journal: &dyn Journal, session: &str) -> Result<Self, JournalError> {
        let mut timeline = Self::default();
        journal.replay(session, &mut |record| timeline.add(record))?;
        Ok(timeline)
    }

    /// The entries of the conversation as it now stands, with the marks that no undo takes back.
    pub fn standing(journal: &dyn Journal, session: &str) -> Result<Vec<Record>, JournalError> {
        let (timeline, mut records) = (Self::read(journal, session)?, Vec::new());
        journal.replay(session, &mut |record| {
            let lasts = matches!(
                record.entry,
                Entry::Setup(_) | Entry::Moved { .. } | Entry::Marked { .. } | Entry::Trusted
            );
            records.extend((lasts || timeline.keeps(record.seq)).then_some(record));
        })?;
        Ok(records)
    }

    /// Whether this entry is part of the conversation as it now stands. A summary that was made
    /// while an undone turn stood is not, and neither is one made while a redone turn did not.
    pub fn keeps(&self, seq: Seq) -> bool {
        !self.gone.iter().any(|range| range.contains(&seq))
            && !self.undone.iter().any(|undone| (undone.from..=undone.seq).contains(&seq))
    }

    fn add(&mut self, Record { seq, origin, entry, .. }: Record) {
        self.last = seq;
        match entry {
            Entry::Input { text, .. } if !self.is_open => self.begin(seq, &text, origin.source.is_none()),
            Entry::Reply(reply) => {
                self.in_background =
                    reply.calls.into_iter().filter(is_background).map(|call| call.id).collect();
            }
            Entry::ToolStarted { call, effects, .. } => {
                effects.into_iter().for_each(|effect| self.note(&call, effect))
            }
            Entry::Kept { key, value } if key == DEEDS => {
                serde_json::from_value(value).into_iter().for_each(|deeds| self.note_subagents(deeds))
            }
            Entry::Marked { source, .. } if self.command.is_some() => {
                self.lasts("What a command exchanged with", source)
            }
            Entry::ToolFinished { summary, result, .. } => {
                self.command = None;
                if result.status == ToolStatus::Drafted {
                    self.lasts("A draft, until you deny it:", summary);
                }
            }
            Entry::Ended(_) => (self.is_open, self.command) = (false, None),
            Entry::Rewound { turn } => {
                // A turn that is itself a retry begins earlier than its own first entry.
                let first = self.turns.iter().rposition(|past| past.seq <= turn).unwrap_or(self.turns.len());
                (self.retried, self.is_open) = (self.turns.split_off(first), false);
            }
            Entry::Undone { turn, .. } => {
                let turns = self.turns.split_off(self.turns.partition_point(|past| past.seq < turn));
                self.unfinished = Some(Unfinished { by: seq, steps: steps_of(&turns), span: turn..seq });
                self.undone.push(Undone { seq, from: turn, turns });
            }
            Entry::Redone { .. } => {
                let Some(undone) = self.undone.pop() else { return };
                self.unfinished =
                    Some(Unfinished { by: seq, steps: undone.steps(), span: undone.seq..undone.seq + 1 });
                self.gone.push(undone.seq..=seq);
                self.turns.extend(undone.turns);
            }
            Entry::Forked { .. } => self.is_fork = true,
            Entry::Restored => self.unfinished = None,
            _ => {}
        }
    }

    fn begin(&mut self, seq: Seq, said: &str, by_person: bool) {
        self.gone.extend(self.undone.drain(..).map(|undone| undone.from..=undone.seq));
        (self.is_open, self.step, self.unfinished) = (true, seq, None);
        let retried = std::mem::take(&mut self.retried);
        self.turns.push(Past {
            seq: retried.first().map_or(seq, |attempt| attempt.seq),
            request: text::preview(said, 80),
            // The agent writes down that the user applies a draft.
            by_person: by_person || self.is_fork || said.starts_with(crate::conversation::APPLIES),
            steps: steps_of(&retried),
            ran_commands: retried.iter().any(|attempt| attempt.ran_commands),
            lasting: retried.into_iter().flat_map(|attempt| attempt.lasting).collect(),
        });
    }

    fn note(&mut self, call: &str, effect: Effect) {
        let Some(turn) = self.turns.last_mut() else { return };
        if changes_files(&effect) && turn.steps.last() != Some(&self.step) {
            turn.steps.push(self.step);
        }
        match effect {
            Effect::Run { command, opaque, .. } => {
                turn.ran_commands |= opaque;
                if self.in_background.contains(call) {
                    self.lasts("A background command, and what it changed between calls:", command.clone());
                }
                if changes_git(&command) {
                    self.lasts("What git committed, staged or pushed in", command.clone());
                }
                self.command = Some(command);
            }
            Effect::Send { url } => self.lasts("The request that was sent to", url),
            Effect::Browse { url, deed } if deed.acts() => self.lasts("What was done in the browser at", url),
            Effect::Deliver { to, .. } => self.lasts("The message that was sent to", to),
            Effect::Use { service, changes: true, .. } => self.lasts("What was changed through", service),
            Effect::Schedule { job } => self.lasts("What was done to the job", job),
            Effect::Need { right: Right::Host(host), .. } => {
                self.lasts("What a command exchanged with", host)
            }
            _ => {}
        }
    }

    /// One in the background may work for a turn that is no longer the last.
    fn note_subagents(&mut self, Deeds { turn, effects }: Deeds) {
        let later = self.turns.split_off(self.turns.partition_point(|past| past.seq <= turn));
        let own = (std::mem::replace(&mut self.step, turn), self.command.take());
        effects.into_iter().for_each(|effect| self.note("", effect));
        (self.step, self.command) = own;
        self.turns.extend(later);
    }

    fn lasts(&mut self, what: &'static str, about: String) {
        let item = (what, text::preview(&about, 120));
        if let Some(turn) = self.turns.last_mut().filter(|turn| !turn.lasting.contains(&item)) {
            turn.lasting.push(item);
        }
    }
}

impl Undone {
    /// What a redo reverts.
    pub fn steps(&self) -> Vec<Seq> {
        Vec::from_iter(self.turns.iter().any(|turn| !turn.steps.is_empty()).then_some(self.seq))
    }
}

pub(super) fn steps_of(turns: &[Past]) -> Vec<Seq> {
    turns.iter().flat_map(|turn| &turn.steps).copied().collect()
}

pub(super) fn changes_files(effect: &Effect) -> bool {
    matches!(effect, Effect::Write { .. } | Effect::Run { opaque: true, .. })
}

fn is_background(call: &ToolCall) -> bool {
    call.arguments.contains("background")
        && serde_json::from_str::<Value>(&call.arguments)
            .is_ok_and(|arguments| arguments["background"] == true || arguments["background"] == "true")
}

/// Only a list depends on this, so a rough reading will do.
fn changes_git(command: &str) -> bool {
    command.split([';', '&', '|', '\n']).any(|simple| {
        let mut words = simple.split_whitespace();
        words.any(|word| word.ends_with("git")) && words.any(|word| GIT_VERBS.contains(&word))
    })
}
