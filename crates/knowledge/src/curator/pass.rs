//! One pass: ageing by code, and then merging.

use std::collections::HashSet;
use std::fs::File;
use std::pin::pin;
use std::sync::Arc;

use talaria_protocol::Held;
use talaria_protocol::Model;

use super::merge::{Member, Pair, Verdict};
use super::rollback::Trail;
use super::{Curator, State, Surveyed, overlap};
use crate::files;
use crate::skills;

/// So many failed passes in a row pause the curator.
const MAX_FAILURES: u32 = 3;
const MAX_JUDGED: usize = 2000;

#[derive(Debug, Clone, Copy)]
pub struct Pass {
    /// Nothing is changed, and no model is asked.
    pub dry_run: bool,
    pub consolidate: bool,
    /// Whether it gives way to another process that is making this pass, or has made it.
    pub only_if_due: bool,
}

#[derive(Debug, Default)]
pub struct Report {
    /// What was done, or would be.
    pub lines: Vec<String>,
    /// Why the pass did not finish.
    pub failure: Option<String>,
    /// For the owner, if this pass has paused the curator.
    pub alert: Option<String>,
}

impl Report {
    pub fn summary(&self) -> String {
        let failure = self.failure.iter().map(|cause| format!("Failed: {cause}"));
        let all: Vec<String> = self.lines.iter().cloned().chain(failure).collect();
        if all.is_empty() { "Nothing needed doing.".to_owned() } else { all.join(" ") }
    }
}

impl Curator {
    /// `model` is awaited only if there is something to ask it.
    pub async fn run(
        &self,
        pass: Pass,
        model: impl Future<Output = Result<Arc<dyn Model>, String>>,
    ) -> Result<Report, String> {
        let mut report = Report::default();
        let turn = (!pass.dry_run).then(|| self.take_turn()).transpose();
        if pass.only_if_due && (matches!(turn, Ok(Some(None))) || !self.is_due()?) {
            return Ok(report);
        }
        let _turn = turn?.map(|turn| turn.ok_or(BUSY)).transpose()?;
        let (began, mut trail) = (self.now(), self.new_trail());
        if !pass.dry_run {
            // First, so that a pass that kills its process is not made again at once.
            State::update(&self.skills.folder(), |state| state.last_run_at = Some(began))?;
        }
        let mut outcome = self.age(pass, &mut trail, &mut report.lines);
        if pass.consolidate && outcome.is_ok() {
            outcome = self.consolidate(pass, model, &mut trail, &mut report.lines).await;
        }
        report.failure = outcome.err();
        if !pass.dry_run {
            self.conclude(began, &trail, &mut report)?;
        }
        Ok(report)
    }

    /// `None` while another process is at work. Dropping it lets go.
    pub(super) fn take_turn(&self) -> Result<Option<Held>, String> {
        let path = self.skills.folder().join(".curator.lock");
        let opened = std::fs::create_dir_all(self.skills.folder()).and_then(|()| File::create(&path));
        let file = opened.map_err(|error| files::failure("lock", &path, error))?;
        Ok(Held::take(file).ok())
    }

    fn age(&self, pass: Pass, trail: &mut Trail, lines: &mut Vec<String>) -> Result<(), String> {
        let wording = |done: &'static str, would: &'static str| if pass.dry_run { would } else { done };
        for Surveyed { skill, record, .. } in self.survey()?.into_iter().filter(|one| one.spared.is_none()) {
            // With no date, its days are counted from this pass.
            let idle = self.idle_days(&record);
            let (name, days) = (&skill.name, idle.unwrap_or_default());
            let state = if days >= self.settings.stale_after_days.get().into() {
                skills::State::Stale
            } else {
                skills::State::Active
            };
            if days >= self.settings.archive_after_days.get().into() {
                if !pass.dry_run {
                    self.put_away(&skill, &format!("unused for {days} days"), trail)?;
                }
                lines.push(format!(
                    "{} {name}: unused for {days} days.",
                    wording("Archived", "Would archive")
                ));
            } else if state != record.state || idle.is_none() {
                if !pass.dry_run {
                    self.mark(name, state, trail)?;
                }
                let line = format!(
                    "{} {name} {}: unused for {days} days.",
                    wording("Marked", "Would mark"),
                    state.name()
                );
                lines.extend((state != record.state).then_some(line));
            }
        }
        Ok(())
    }

    async fn consolidate(
        &self,
        pass: Pass,
        opening: impl Future<Output = Result<Arc<dyn Model>, String>>,
        trail: &mut Trail,
        lines: &mut Vec<String>,
    ) -> Result<(), String> {
        let (members, judged) = (self.mergeable()?, self.state()?.judged);
        let profiles: Vec<_> = members.iter().map(Member::profile).collect();
        let (mut opening, mut model) = (pin!(opening), None::<Arc<dyn Model>>);
        let (mut merged, mut asked, mut unsound) = (HashSet::new(), 0, None);
        for (first, second) in overlap::likely_pairs(&profiles) {
            let pair = Pair { into: &members[first], from: &members[second] };
            let (into, from) = (&pair.into.skill.name, &pair.from.skill.name);
            if merged.contains(&first) || merged.contains(&second) || judged.contains(&pair.fingerprint()) {
                continue;
            }
            if asked == self.settings.max_merges {
                break;
            }
            if let Some(obstacle) = pair.obstacle() {
                lines.push(format!("{into} and {from} look alike, but stay apart: {obstacle}."));
                continue;
            }
            asked += 1;
            if pass.dry_run {
                lines.push(format!("Would ask a model whether to merge {from} into {into}."));
                continue;
            }
            let model = match &model {
                Some(model) => Arc::clone(model),
                None => Arc::clone(model.insert(opening.as_mut().await?)),
            };
            let verdict = pair.ask(&*model).await?;
            // The answer took time, in which either may have been edited, pinned or given to a job.
            let current = self.mergeable()?;
            let stands = |old: &Member| {
                current.iter().any(|new| (&new.folder, &new.digest) == (&old.folder, &old.digest))
            };
            if !(stands(pair.into) && stands(pair.from)) {
                lines.push(format!("{into} and {from} stay apart: one was changed meanwhile."));
                continue;
            }
            State::update(&self.skills.folder(), |state| {
                state.judged.push(pair.fingerprint());
                state.judged.drain(..state.judged.len().saturating_sub(MAX_JUDGED));
            })?;
            match verdict {
                Verdict::Apart { reason } => lines.push(format!("{into} and {from} stay apart: {reason}")),
                Verdict::Merged { reason, content } => {
                    self.fold(&pair, &content, &reason, trail)?;
                    merged.extend([first, second]);
                    lines.push(format!("Merged {from} into {into}: {reason}"));
                }
                Verdict::Unsound(flaw) => {
                    unsound = Some(format!(
                        "the model's merge of {into} and {from} was not used, as {flaw}; if that keeps happening, name a stronger \
                         model in `auxiliary.curator`"
                    ));
                }
            }
        }
        unsound.map_or(Ok(()), Err)
    }

    /// The most used first, as it is the one whose name should live on.
    fn mergeable(&self) -> Result<Vec<Member>, String> {
        let is_live = |one: &Surveyed| {
            let is_old = self.idle_days(&one.record) >= Some(self.settings.archive_after_days.get().into());
            one.spared.is_none() && !is_old && self.skills.settings().disabling(&one.skill.slug, "").is_none()
        };
        let mut tended: Vec<_> = self.survey()?.into_iter().filter(is_live).collect();
        tended.sort_by_key(|one| std::cmp::Reverse(one.record.use_count));
        tended.iter().map(|one| Member::read(&one.skill)).collect()
    }

    fn conclude(&self, began: jiff::Timestamp, trail: &Trail, report: &mut Report) -> Result<(), String> {
        let summary = talaria_protocol::text::preview(&report.summary(), 600);
        let path = self.home.join(format!("logs/curator/{}.md", trail.id));
        let items: String =
            report.lines.iter().chain(&report.failure).map(|line| format!("- {line}\n")).collect();
        let is_written = !items.is_empty() && files::replace(&path, items.as_bytes()).is_ok();
        let has_paused = State::update(&self.skills.folder(), |state| {
            state.run_count = state.run_count.saturating_add(1);
            state.last_run_duration_seconds = Some(self.now().duration_since(began).as_secs_f64());
            state.last_run_summary = Some(summary);
            state.last_report_path = is_written.then(|| path.display().to_string());
            state.failures = if report.failure.is_some() { state.failures.saturating_add(1) } else { 0 };
            state.failures >= MAX_FAILURES && !std::mem::replace(&mut state.paused, true)
        })?;
        report.alert = report.failure.as_ref().filter(|_| has_paused).map(|cause| {
            format!("The curator has paused after {MAX_FAILURES} failed passes: {cause}. `talaria curator resume` starts it again")
        });
        Ok(())
    }
}

pub(super) const BUSY: &str = "another process is curating; try again when it has finished";
