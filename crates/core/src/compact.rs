//! Decides when and how far to shorten the history: old tool output goes first, then a summary.
//!
//! Invariant: a message leaves the history only for a summary that was really written.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use talaria_protocol::{Compaction, Entry, JournalError, Level, Seq, tokens};

use crate::caller::Caller;
use crate::summary;

/// What is left of an old result.
const OLD_RESULT_BYTES: usize = 150;
/// Trimming is enough if it gets this far below the threshold. Less would soon lose the cache again.
const TRIM_GOAL: f64 = 0.6;
/// A summary of less than this share of the room is not worth a request.
const WORTH_A_SUMMARY: f64 = 0.15;
/// Past this share of the room, even the newest results are cut.
const FULL: f64 = 0.9;
const SUMMARY_SHARE: f64 = 0.15;

/// The `compression` section of the config.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct CompressionSettings {
    /// Whether a long conversation is shortened by itself. `/compress` works in any case.
    pub enabled: bool,
    /// The share of the window, less the fixed prompt, at which it is shortened: 0.1 to 0.9.
    pub threshold: f64,
    /// The share of that threshold which the newest messages keep: 0.05 to 0.4.
    pub target_ratio: f64,
    /// This many of the newest messages are kept too, up to twice that share.
    pub protect_last_n: usize,
    /// The words of this many of the first messages are quoted in the summary, in as much room again as that has.
    pub protect_first_n: usize,
}

impl Default for CompressionSettings {
    fn default() -> Self {
        Self { enabled: true, threshold: 0.7, target_ratio: 0.2, protect_last_n: 20, protect_first_n: 0 }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Cause {
    /// A request is about to be made.
    Routine,
    /// The server has refused the history as it is.
    Overflow,
    Asked,
}

/// What was typed after `/compress`.
#[derive(Default)]
pub(crate) struct Wish {
    /// What the summary is to dwell on.
    pub focus: Option<String>,
    /// How many of the latest turns stay, if that is not left to their size. At least 1.
    pub turns: Option<usize>,
    /// Whether only to say what would go.
    pub preview: bool,
}

/// Serves one turn, or one `/compress`.
pub(crate) struct Compactor<'a> {
    caller: Caller<'a>,
    /// After one failed summary, no more are tried.
    summary_failed: bool,
    wish: Wish,
}

impl<'a> Compactor<'a> {
    pub fn new(caller: Caller<'a>) -> Self {
        Self::asked(caller, Wish::default())
    }

    pub fn asked(caller: Caller<'a>, wish: Wish) -> Self {
        Self { caller, summary_failed: false, wish }
    }

    /// What `/compress` would do.
    pub fn preview(&self) -> String {
        let room = self.room(Cause::Asked).unwrap_or_default();
        let limit = share(room, self.caller.session.agent.compression.threshold);
        let tail = self.tail(limit, Cause::Asked);
        let fold = self.caller.session.fold();
        let older = fold.history.to_summarise(tail, fold.request_seq());
        let sizes: Vec<u64> = older.map(|(message, _)| tokens::of_message(message)).collect();
        format!(
            "A summary would replace {} of {} messages, which have about {} of {} tokens. Nothing was changed.",
            sizes.len(),
            fold.history.messages.len(),
            sizes.iter().sum::<u64>(),
            fold.history.tokens
        )
    }

    /// Shortens the history if `cause` calls for that, and says whether it did.
    pub async fn make_room(&mut self, cause: Cause) -> Result<bool, JournalError> {
        let session = self.caller.session;
        let settings = &session.agent.compression;
        let Some(room) = self.room(cause).filter(|_| settings.enabled || cause == Cause::Asked) else {
            return Ok(false);
        };
        let (limit, before) = (share(room, settings.threshold), session.fold().prompt_tokens());
        if self.size() <= limit {
            return Ok(false);
        }

        let tail = self.tail(limit, cause);
        let mut done = Vec::new();
        let trimming_will_do = self.size_if_trimmed(tail, OLD_RESULT_BYTES) <= share(limit, TRIM_GOAL);
        // A summary replaces the old output too, and is the better for having seen it.
        if (!trimming_will_do || cause == Cause::Asked) && self.summarise(tail, room, cause).await? {
            done.push("summarised the older messages");
        } else if self.trim(tail, OLD_RESULT_BYTES)? {
            done.push("dropped old tool output");
        }
        let stuck = cause == Cause::Overflow && done.is_empty();
        if cause != Cause::Asked && (stuck || self.size() > share(room, FULL)) && self.trim_newest(limit)? {
            done.push("cut the newest tool output");
        }
        if done.is_empty() {
            return Ok(false);
        }
        let (done, after) = (done.join(" and "), session.fold().prompt_tokens());
        session.notice(
            Level::Info,
            format!("{done}: about {before} tokens are now {after}; the journal keeps all"),
        );
        Ok(true)
    }

    /// Where the messages begin that stay as they are.
    fn tail(&self, limit: u64, cause: Cause) -> Seq {
        let (settings, fold) = (&self.caller.session.agent.compression, self.caller.session.fold());
        if let Some(turns) = self.wish.turns {
            let mut asked = fold.starts.iter().filter(|start| start.by_person);
            return asked.nth_back(turns.saturating_sub(1)).map_or(0, |start| start.seq);
        }
        let protected = if cause == Cause::Asked { 0 } else { settings.protect_last_n };
        fold.history.tail(share(limit, settings.target_ratio), protected).unwrap_or(0)
    }

    /// The estimated tokens that the history may have.
    fn room(&self, cause: Cause) -> Option<u64> {
        let fold = self.caller.session.fold();
        let in_window = self.caller.model.window().map(|window| fold.room_in(window));
        match cause {
            Cause::Routine => in_window,
            // Whatever was believed of the window, what is there now is too much.
            Cause::Overflow | Cause::Asked => Some(in_window.unwrap_or(u64::MAX).min(fold.history.tokens)),
        }
    }

    async fn summarise(&mut self, before: Seq, room: u64, cause: Cause) -> Result<bool, JournalError> {
        let session = self.caller.session;
        let (replaced, job) = {
            let fold = session.fold();
            let replaced = fold.history.to_summarise(before, fold.request_seq());
            let replaced: u64 = replaced.map(|(message, _)| tokens::of_message(message)).sum();
            let worthwhile = cause != Cause::Routine || replaced >= share(room, WORTH_A_SUMMARY);
            if self.summary_failed || replaced == 0 || !worthwhile {
                return Ok(false);
            }
            let room = self.caller.model.window().map_or(u64::MAX, |window| fold.room_in(window));
            let protected = session.agent.compression.protect_first_n;
            (replaced, summary::Job::new(&fold, before, share(room, SUMMARY_SHARE), protected))
        };
        session.notice(Level::Info, format!("summarising about {replaced} tokens of older messages"));
        match job.write(self.caller, self.wish.focus.as_deref()).await {
            Ok(summary) => session.record(Some("agent"), Entry::Compacted(summary)).map(|_| true),
            Err(error) => {
                self.summary_failed = true;
                let warning =
                    format!("the conversation could not be summarised, so every message stays: {error}");
                session.notice(Level::Warning, warning);
                Ok(false)
            }
        }
    }

    /// Cuts all results, no further than it takes to reach `limit`.
    fn trim_newest(&self, limit: u64) -> Result<bool, JournalError> {
        let all = self.caller.session.fold().seq + 1;
        let mut sizes = std::iter::successors(Some(65_536), |bytes| Some(bytes * 3 / 4))
            .take_while(|bytes| *bytes > OLD_RESULT_BYTES);
        self.trim(
            all,
            sizes.find(|bytes| self.size_if_trimmed(all, *bytes) <= limit).unwrap_or(OLD_RESULT_BYTES),
        )
    }

    fn trim(&self, before: Seq, keep_bytes: usize) -> Result<bool, JournalError> {
        let helps = self.size_if_trimmed(before, keep_bytes) < self.size();
        if helps {
            self.caller
                .session
                .record(Some("agent"), Entry::Compacted(Compaction::Trim { before, keep_bytes }))?;
        }
        Ok(helps)
    }

    fn size(&self) -> u64 {
        self.caller.session.fold().history.tokens
    }

    fn size_if_trimmed(&self, before: Seq, keep_bytes: usize) -> u64 {
        let fold = self.caller.session.fold();
        fold.history.tokens_if_trimmed(before, keep_bytes, fold.request_seq())
    }
}

fn share(tokens: u64, ratio: f64) -> u64 {
    (tokens as f64 * ratio) as u64
}
