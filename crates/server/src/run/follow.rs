//! Reads a run's log from any point, however late or slowly.
//!
//! A point is the last step's entry, and the length and hash of the text had of the next reply. So it means the
//! same after a restart, when that reply is written anew: if the new one begins alike, nothing is repeated.

use std::sync::Arc;

use futures_util::{Stream, stream};
use talaria_protocol::Seq;

use super::{Log, Outcome, Run, Step, StepKind};

/// The most text in one delta, which bounds what a connection holds.
const DELTA_BYTES: usize = 16_384;
const END: &str = "end";

pub enum Update {
    /// The deltas of a reply add up to its text, and come before its step.
    Delta(String),
    /// The deltas since the last step are void.
    Restart,
    Step(Step),
    /// The last one.
    End(Outcome),
}

pub struct Follower {
    run: Arc<Run>,
    point: Point,
    stops_it: bool,
}

#[derive(Default)]
struct Point {
    seq: Seq,
    length: usize,
    hash: u64,
    /// The text that is known to begin with what was had: a reply's entry, or else the number of a draft.
    checked: Option<(Seq, u64)>,
    has_ended: bool,
}

impl Follower {
    pub(super) fn new(run: Arc<Run>, stops_it: bool) -> Self {
        Self { run, point: Point::default(), stops_it }
    }

    /// Names the point just after the latest update.
    pub fn id(&self) -> String {
        match self.point {
            Point { has_ended: true, .. } => END.to_owned(),
            Point { seq, length: 0, .. } => seq.to_string(),
            Point { seq, length, hash, .. } => format!("{seq}.{length}.{hash:x}"),
        }
    }

    /// Goes to the point that [`Follower::id`] named. `None` if it is no such name.
    pub fn resume(&mut self, id: &str) -> Option<()> {
        let point = &mut self.point;
        match id.split('.').collect::<Vec<_>>()[..] {
            [END] => point.has_ended = true,
            [seq] => point.seq = seq.parse().ok()?,
            [seq, length, hash] => {
                (point.seq, point.length) = (seq.parse().ok()?, length.parse().ok()?);
                point.hash = u64::from_str_radix(hash, 16).ok()?;
            }
            _ => return None,
        }
        Some(())
    }

    pub fn has_ended(&self) -> bool {
        self.point.has_ended
    }

    pub async fn next(&mut self) -> Option<Update> {
        let mut log = self.run.log.subscribe();
        while !self.point.has_ended {
            if let Some(update) = self.point.advance(&log.borrow_and_update()) {
                return Some(update);
            }
            log.changed().await.ok()?;
        }
        None
    }

    /// What `render` makes of each update and its id, where that is anything.
    pub fn frames<R>(self, render: R) -> impl Stream<Item = String> + Send + 'static
    where
        R: FnMut(Update, &str) -> String + Send + 'static,
    {
        stream::unfold((self, render), |(mut follower, mut render)| async move {
            loop {
                let update = follower.next().await?;
                let frames = render(update, &follower.id());
                if !frames.is_empty() {
                    return Some((frames, (follower, render)));
                }
            }
        })
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        if self.stops_it {
            self.run.stop();
        }
    }
}

impl Point {
    fn advance(&mut self, log: &Log) -> Option<Update> {
        if let Some(step) = log.steps.get(log.steps.partition_point(|step| step.seq <= self.seq)) {
            if let StepKind::Reply { text, .. } = &step.kind {
                if let Some(update) = self.catch_up(text, (step.seq, 0)) {
                    return Some(update);
                }
                (self.length, self.hash) = (0, 0);
            }
            self.seq = step.seq;
            return Some(Update::Step(step.clone()));
        }
        if let Some(outcome) = &log.outcome {
            self.has_ended = true;
            return Some(Update::End(outcome.clone()));
        }
        // A shorter draft may yet come to the same words.
        (log.draft.len() >= self.length).then(|| self.catch_up(&log.draft, (0, log.drafts)))?
    }

    fn catch_up(&mut self, text: &str, which: (Seq, u64)) -> Option<Update> {
        if self.checked.replace(which) != Some(which)
            && text.get(..self.length).is_none_or(|start| hash(0, start) != self.hash)
        {
            (self.length, self.hash) = (0, 0);
            return Some(Update::Restart);
        }
        let more = talaria_protocol::text::head(text.get(self.length..)?, DELTA_BYTES);
        (self.length, self.hash) = (self.length + more.len(), hash(self.hash, more));
        (!more.is_empty()).then(|| Update::Delta(more.to_owned()))
    }
}

/// FNV-1a, which can be carried on from its last value.
fn hash(so_far: u64, text: &str) -> u64 {
    text.bytes().fold(so_far, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
}
