//! Takes back whole turns, and puts them back again.
//!
//! An undo is journalled first (`Undone`), then its files are put back, and `Restored` closes it. One
//! that a crash cut short is therefore seen, and finished, by whoever opens the session next.

mod report;
mod timeline;

use std::num::NonZeroUsize;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use talaria_protocol::{
    Access, Bounds, Effect, EndReason, Ending, Entry, EventKind, Facts, Footprint, Journal, JournalError,
    Knowledge, Level, Recording, Right, Seq, SessionInfo, Snapshots, Trust,
};

use crate::policy::ORDINARY;
use crate::session::Session;
use crate::turn::Turn;
use crate::{Matter, Pending, Rules, errands};
use report::Tense;
pub use timeline::Timeline;
use timeline::{Past, Unfinished};

#[derive(Clone, Copy)]
pub enum Travel {
    /// Back to before this many of a person's messages.
    Undo(NonZeroUsize),
    Redo,
}

/// A session's past, as of one moment. The caller holds the session's claim, and appends the entries.
pub struct Undo<'a> {
    snapshots: &'a dyn Snapshots,
    knowledge: &'a [Arc<dyn Knowledge>],
    session: &'a SessionInfo,
    timeline: Timeline,
}

impl<'a> Undo<'a> {
    pub fn read(
        journal: &dyn Journal,
        snapshots: &'a dyn Snapshots,
        knowledge: &'a [Arc<dyn Knowledge>],
        session: &'a SessionInfo,
    ) -> Result<Self, JournalError> {
        Ok(Self { snapshots, knowledge, session, timeline: Timeline::read(journal, &session.id)? })
    }

    fn of(Session { agent, info, .. }: &'a Session) -> Result<Self, JournalError> {
        Self::read(&*agent.journal, &*agent.snapshots, &agent.knowledge, info)
    }

    pub fn last_entry(&self) -> Seq {
        self.timeline.last
    }

    /// In Markdown.
    pub async fn preview(&self, travel: Travel) -> Result<String, JournalError> {
        let turns = self.turns(travel)?;
        let (verb, steps, undone) = match (travel, self.timeline.undone.last()) {
            (Travel::Redo, Some(undone)) => ("This puts back", undone.steps(), &[][..]),
            _ => ("This takes back", timeline::steps_of(turns), turns),
        };
        let reversal = self.snapshots.preview(&self.session.id, &steps).await?;
        let files = report::files(&reversal, undone, &self.session.workspace, Tense::Will);
        let span = match (travel, self.timeline.undone.last()) {
            (Travel::Redo, Some(undone)) => undone.seq..undone.seq + 1,
            _ => turns.first().map_or(0..0, |first| first.seq..self.timeline.last + 1),
        };
        Ok(format!("{}\n\n{files}{}", report::turns(verb, turns), self.unlearn(span, None)?))
    }

    /// Takes back what was learnt in these steps, or with no `by` says what that would do.
    fn unlearn(&self, steps: Range<Seq>, by: Option<Seq>) -> Result<String, JournalError> {
        let mut lines = Vec::new();
        for source in self.knowledge {
            lines.extend(source.revert(&self.session.id, steps.clone(), by).map_err(JournalError)?);
        }
        Ok(report::knowledge(&lines))
    }

    /// The entries that decide it. [`Undo::finish`] does the rest, once they are on the disk.
    pub fn begin(&self, travel: Travel, facts: &dyn Facts, now_ms: i64) -> Result<Vec<Entry>, JournalError> {
        let turns = self.turns(travel)?;
        let mut entries = Vec::new();
        if self.timeline.is_open {
            // A turn that a crash left open ends here, and its question with it.
            entries.push(Entry::Ended(Ending::new(EndReason::Interrupted, "interrupted")));
            for pending in Pending::all(facts, now_ms)? {
                if pending.session == self.session.id && matches!(pending.matter, Matter::Question { .. }) {
                    Pending::remove(facts, &pending.id)?;
                }
            }
        }
        if let (Travel::Undo(_), Some(first)) = (travel, turns.first()) {
            errands::cancel(facts, &self.session.id, first.seq)?;
        }
        entries.extend(turns.first().map(|first| match travel {
            Travel::Undo(_) => Entry::Undone { turn: first.seq, turns: turns.len() },
            Travel::Redo => Entry::Redone { turns: turns.len() },
        }));
        Ok(entries)
    }

    /// Puts back the files of the undo or redo that has begun, if one has, and reports in Markdown.
    /// `Entry::Restored` is due next.
    pub async fn finish(&self) -> Result<Option<String>, JournalError> {
        let Some(Unfinished { by, steps, span }) = &self.timeline.unfinished else { return Ok(None) };
        let reversal = self.snapshots.revert(&self.session.id, steps, *by).await?;
        let (head, undone) = match self.timeline.undone.last().filter(|undone| undone.seq == *by) {
            Some(undone) => (report::turns("Took back", &undone.turns), &undone.turns[..]),
            None => ("Put back what was undone.".to_owned(), &[][..]),
        };
        Ok(Some(format!(
            "{head}\n\n{}{}",
            report::files(&reversal, undone, &self.session.workspace, Tense::Did),
            self.unlearn(span.clone(), Some(*by))?
        )))
    }

    fn turns(&self, travel: Travel) -> Result<&[Past], JournalError> {
        let Travel::Undo(count) = travel else {
            let nothing = "there is nothing to redo; an undo can be redone until the next message";
            return self
                .timeline
                .undone
                .last()
                .map(|undone| &undone.turns[..])
                .ok_or(JournalError(nothing.to_owned()));
        };
        let turns = &self.timeline.turns;
        let asked = || (0..turns.len()).rev().filter(|index| turns[*index].by_person);
        asked().nth(count.get() - 1).map(|first| &turns[first..]).ok_or_else(|| {
            JournalError(match asked().count() {
                0 => "there is nothing to undo in this session".to_owned(),
                have => format!("this session has only {have} to undo; give a number up to that"),
            })
        })
    }
}

/// `/undo [N] [yes]` and `/redo [yes]`. Without the yes they only preview.
pub(crate) async fn command(session: &Session, redo: bool, argument: &str) -> Result<(), JournalError> {
    if session.door.origin.trust != Trust::Owner {
        return Err(JournalError("only the owner can do that".to_owned()));
    }
    let is_yes = |word: &&str| ["yes", "y"].contains(&word.trim_start_matches('-').to_lowercase().as_str());
    let (yes, rest): (Vec<_>, Vec<_>) = argument.split_whitespace().partition(is_yes);
    let (travel, confirmation) = match (redo, &rest[..]) {
        (true, []) => (Travel::Redo, "/redo yes".to_owned()),
        (true, _) => return Err(JournalError("use /redo to see what it does, then /redo yes".to_owned())),
        (false, []) => (Travel::Undo(NonZeroUsize::MIN), "/undo yes".to_owned()),
        (false, [count]) if let Ok(count) = count.parse() => {
            (Travel::Undo(count), format!("/undo {count} yes"))
        }
        (false, _) => {
            return Err(JournalError("use /undo, or /undo N with a number of turns from 1".to_owned()));
        }
    };
    session.emit(EventKind::Busy);
    if session.fold().is_restoring {
        return finish(session).await;
    }
    let agent = &session.agent;
    let undo = Undo::of(session)?;
    // Also with a yes, so that snapshots which cannot be used are found out before anything is decided.
    let preview = undo.preview(travel).await?;
    if yes.is_empty() {
        session.emit(EventKind::Report {
            markdown: format!("{preview}\n\nTo go ahead, send `{confirmation}`."),
        });
        return Ok(());
    }
    session.commit(None, undo.begin(travel, &*agent.facts, session.now_ms())?).await?;
    session.fold().mend(&*agent.journal, &session.info)?;
    crate::delegation::Children::forsake(session).await;
    finish(session).await
}

/// Finishes the undo or redo that has begun, if one has.
pub(crate) async fn finish(session: &Session) -> Result<(), JournalError> {
    if !session.fold().is_restoring {
        return Ok(());
    }
    let report = Undo::of(session)?.finish().await?;
    session.commit(Some("agent"), vec![Entry::Restored]).await?;
    report.into_iter().for_each(|markdown| session.emit(EventKind::Report { markdown }));
    Ok(())
}

/// Has what the call may change copied. `usual` are the bounds of any call, and `own` this call's.
/// A snapshot that fails is reported, and does not stop the call.
pub(crate) async fn before_call(
    turn: &Turn<'_>,
    rules: &Rules,
    effects: &[Effect],
    [usual, own]: [&Bounds; 2],
) -> Option<Box<dyn Recording>> {
    if !effects.iter().any(timeline::changes_files) {
        return None;
    }
    let session = turn.session;
    let is_opaque = effects.iter().any(|effect| matches!(effect, Effect::Run { opaque: true, .. }));
    let writable = |right: &Right| if let Right::Write(path) = right { Some(path.clone()) } else { None };
    let declared = effects.iter().filter_map(|effect| match effect {
        Effect::Write { path } => Some(path.clone()),
        Effect::Need { right, .. } => writable(right),
        _ => None,
    });
    let mut paths: Vec<PathBuf> = declared.collect();
    if is_opaque {
        paths.push(session.info.workspace.clone());
        let in_vault = rules.vault.iter().flat_map(|vault| &vault.limits);
        paths.extend(in_vault.filter(|(_, limit)| *limit == Access::Write).map(|(folder, _)| folder.clone()));
        paths.extend(session.with_policy(rules, &ORDINARY, |policy| {
            policy.granted().filter_map(writable).collect::<Vec<_>>()
        }));
    }
    let is_visible = |path: &PathBuf| own.paths.access(path) != Access::Hidden;
    paths.retain(is_visible);
    paths.sort();
    paths.dedup();
    let boundaries = [usual, own].into_iter().flat_map(|bounds| bounds.paths.boundaries());
    let (root, step) = session.filed_under(turn.seq);
    let footprint = Footprint {
        session: root.info.id.clone(),
        step,
        workspace: session.info.workspace.clone(),
        paths,
        hidden: boundaries
            .filter(|(_, access)| *access == Access::Hidden)
            .map(|(path, _)| path.to_owned())
            .collect(),
        stop: turn.stop.clone(),
    };
    let recording = session.agent.snapshots.before(footprint).await;
    match &recording {
        Ok(recording) => {
            recording.warnings().iter().for_each(|warning| session.notice(Level::Warning, warning))
        }
        Err(_) if turn.stop.is_cancelled() => {}
        Err(error) => session.notice(Level::Warning, format!("this call cannot be undone: {error}")),
    }
    recording.ok()
}

pub(crate) async fn after_call(session: &Session, recording: Option<Box<dyn Recording>>) {
    let Some(recording) = recording else { return };
    if let Err(error) = recording.finish().await {
        session.notice(Level::Warning, format!("this call may not be undone whole: {error}"));
    }
}
