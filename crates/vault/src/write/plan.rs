//! A change that has been worked out: what it needs of the ladder, how it looks, and carrying it out.
//!
//! Each file changes in one step. Contents change first and names last, so after a crash every note is
//! there once and whole, and asking for the same move again finishes it.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::time::Duration;

use similar::TextDiff;
use talaria_protocol::{Effect, Warrant, text};

use super::{Desk, edit};
use crate::ladder::Rung;
use crate::storage::digest;

pub(super) const TRASH: &str = ".trash/";
const MAX_DIFF_BYTES: usize = 20_000;

#[derive(Default)]
pub(super) struct Plan {
    pub rewrites: Vec<Rewrite>,
    pub moves: Vec<(String, String)>,
    /// Notes whose links should change and cannot.
    pub left: Vec<String>,
}

pub(super) struct Rewrite {
    pub path: String,
    pub old: Option<Vec<u8>>,
    pub new: Vec<u8>,
    pub needs: Rung,
    /// Whether it gets the mark of outside text. The diff leaves that out, as it differs by session.
    pub marks: bool,
    /// What a new note starts as. The diff leaves that out, as it may hold the time.
    pub template: String,
}

impl Rewrite {
    fn content(&self) -> Cow<'_, [u8]> {
        if self.marks { edit::marked(self.new.clone()).into() } else { (&self.new).into() }
    }
}

impl Plan {
    /// Each path that it touches, with the rung that this takes.
    fn needs(&self) -> impl Iterator<Item = (&str, Rung)> {
        let moves = self.moves.iter().flat_map(|(from, to)| {
            [
                (from.as_str(), Rung::Update),
                (to, if to.starts_with(TRASH) { Rung::None } else { Rung::Create }),
            ]
        });
        moves.chain(self.rewrites.iter().map(|rewrite| (rewrite.path.as_str(), rewrite.needs)))
    }

    pub fn paths(&self) -> BTreeSet<&str> {
        self.needs().map(|(path, _)| path).collect()
    }

    /// The contents that it does more than add to.
    pub fn replaced(&self) -> impl Iterator<Item = &Option<Vec<u8>>> {
        self.rewrites.iter().filter(|rewrite| rewrite.needs == Rung::Update).map(|rewrite| &rewrite.old)
    }

    /// Every move is listed. Of edits that are too long to show, a digest is, so that a draft is still
    /// found out if they have changed.
    pub fn diff(&self) -> String {
        let mut edits = String::new();
        for Rewrite { path, old, new, template, .. } in &self.rewrites {
            let plain = |bytes: &[u8]| String::from_utf8_lossy(bytes).replace("\r\n", "\n");
            let name = if old.is_some() { format!("a/{path}") } else { "/dev/null".to_owned() };
            let (old, new) = (plain(old.as_deref().unwrap_or(template.as_bytes())), plain(new));
            let diff =
                TextDiff::configure().timeout(Duration::from_secs(2)).diff_lines(old.as_str(), new.as_str());
            edits += &diff.unified_diff().context_radius(2).header(&name, &format!("b/{path}")).to_string();
        }
        if edits.len() > MAX_DIFF_BYTES {
            let all = digest(edits.lines().filter(|line| line.starts_with(['+', '-'])).flat_map(str::bytes));
            edits =
                format!("{}\n+… (diff cut; the whole is {all:016x})\n", text::head(&edits, MAX_DIFF_BYTES));
        }
        let moves: String = self.moves.iter().map(|(from, to)| format!("-{from}\n+{to}\n")).collect();
        [if moves.is_empty() { "" } else { "@@ moves @@\n" }, &moves, &edits].concat()
    }
}

/// Tells the policy that the call keeps to the ladder itself, and keeps two such calls from overlapping.
pub(super) fn under_the_ladder(beyond: Option<String>) -> Vec<Effect> {
    let proposal =
        |reason| Effect::Remember { what: "the vault".to_owned(), warrant: Warrant::Proposal(reason) };
    [Effect::State { name: "vault".to_owned() }].into_iter().chain(beyond.map(proposal)).collect()
}

impl Desk<'_> {
    /// Why the plan is only a draft, if it is. It completes "This call …".
    pub(super) fn beyond(&self, plan: &Plan) -> Option<String> {
        let (path, needs) = plan.needs().find(|(path, needs)| self.rung(path) < *needs)?;
        let (needs, has) = (needs.name(), self.rung(path).name());
        Some(format!("needs {needs} for {path}, where vault.folders gives {has}"))
    }

    /// The caller holds the lock. If a step fails, those before it are taken back.
    pub(super) fn carry_out(&self, plan: &Plan) -> Result<(), String> {
        if let Some(reason) = self.beyond(plan).filter(|_| !self.caller.accepted) {
            return Err(format!("nothing was changed: this {reason}"));
        }
        let (mut rewritten, mut moved) = (Vec::new(), Vec::new());
        let mut steps = || {
            for rewrite in plan.rewrites.iter().filter(|rewrite| rewrite.old.as_ref() != Some(&rewrite.new)) {
                self.swap(&rewrite.path, rewrite.old.as_deref(), &rewrite.content())?;
                rewritten.push(rewrite);
            }
            plan.moves
                .iter()
                .try_for_each(|(from, to)| self.rename(from, to).map(|()| moved.push((from, to))))
        };
        let Err(cause) = steps() else { return Ok(()) };
        let back = moved.into_iter().rev().map(|(from, to)| self.rename(to, from));
        let restored = rewritten.into_iter().map(|rewrite| {
            self.swap(&rewrite.path, Some(&rewrite.content()), rewrite.old.as_deref().unwrap_or_default())
        });
        match back.chain(restored).filter_map(Result::err).collect::<Vec<_>>().first() {
            None if plan.paths().len() > 1 => Err(format!("{cause}. The other files are as they were")),
            None => Err(cause),
            Some(stuck) => Err(format!("{cause}. Not all could be taken back: {stuck}")),
        }
    }

    fn swap(&self, path: &str, old: Option<&[u8]>, new: &[u8]) -> Result<(), String> {
        if self.read(path)?.as_deref() != old {
            return Err(format!("{path} was edited at this very moment, and is left so; read it again"));
        }
        let written = self.vault.storage().write(path, new);
        self.vault.touched(path);
        written.map_err(|error| format!("cannot write {path}: {error}"))?;
        if self.read(path)?.as_deref() != Some(new) {
            return Err(format!(
                "{path} was written, but reads back differently; read it to see what it holds"
            ));
        }
        self.vault.seen.follow(&self.caller.session, path, old, new);
        Ok(())
    }

    fn rename(&self, from: &str, to: &str) -> Result<(), String> {
        let storage = self.vault.storage();
        let listed = storage.rename(from, to).and_then(|()| storage.list(to));
        [from, to].into_iter().for_each(|path| self.vault.touched(path));
        match listed.map_err(|error| format!("cannot move {from} to {to}: {error}"))? {
            listing if listing.files.is_empty() && !to.starts_with(TRASH) => {
                Err(format!("{from} was moved, but is not found at {to}; list both folders"))
            }
            _ => Ok(()),
        }
    }
}
