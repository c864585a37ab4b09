//! Decides whether a call runs: by its past, by the policy, and by the owner's answer.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use talaria_protocol::{Action, Answer, Change, Effect, JournalError, Level, Question, Seq, ToolStatus};

use super::attempt::Outcome;
use super::{Cleared, Gate, NOT_RUN};
use crate::policy::{Case, Verdict};
use crate::{Mask, Rules, asking, hooks};

/// A call that only reads is started this often, in case it is what kills the agent.
const MAX_STARTS: u32 = 3;
/// The same for one that waits on others, and may well meet a few restarts meanwhile.
const MAX_CONDUCTING_STARTS: u32 = 20;

impl Gate<'_> {
    pub(super) async fn route(&self) -> Result<Result<Cleared<'_>, Outcome>, JournalError> {
        let session = self.turn.session;
        let refuse = |status, reason: &str| Ok(Err(Outcome::failure(status, reason)));
        if let Some(reason) = session.errand.as_ref().and_then(|errand| errand.refusal(session, &self.tool)) {
            return refuse(ToolStatus::Denied, &reason);
        }
        match self.unread_skills() {
            Ok(None) => {}
            Ok(Some(outcome)) => return Ok(Err(outcome)),
            Err(cause) => return refuse(ToolStatus::Denied, &cause),
        }
        let (action, effects) = match self.ready() {
            Ok(ready) => ready,
            Err((status, reason)) => return refuse(status, reason),
        };
        let (case, applying) = (
            Case { tool: &self.tool, action: &self.summary, effects },
            self.turn.applying.filter(|_| self.stance.applying),
        );
        let mut approved = None;
        // The rules may change while a question is open, so a yes is followed by a second look.
        loop {
            let rules = match session.rules() {
                Ok(rules) => rules,
                Err(cause) => return refuse(ToolStatus::Denied, &cause),
            };
            let cleared = |answer| Ok(Ok(Cleared { action, case, rules: Arc::clone(&rules), answer }));
            // It was cleared before the restart, and nothing that is decided now can hold it back.
            if action.rejoins() {
                return cleared(None);
            }
            let mut question = match session.with_policy(&rules, &self.stance, |policy| policy.judge(case)) {
                Verdict::Allow => match applying {
                    Some(draft) if self.has_changed(draft, action).await => {
                        return refuse(
                            ToolStatus::Failed,
                            "what it would do has changed since it was drafted; ask for it again",
                        );
                    }
                    _ => return cleared(None),
                },
                Verdict::Deny(reason) => {
                    return refuse(
                        ToolStatus::Denied,
                        &format!("refused: this call {reason}. Do not work around it; tell the user"),
                    );
                }
                Verdict::Draft(reason) => return self.draft(action, case, &rules, reason).await.map(Err),
                Verdict::Ask(question) => question,
            };
            if let Question::Approval { action: shown, .. } = &mut question
                && let Ok(Some(diff)) = self.preview(action, case, &rules).await
            {
                shown.extend(["\n", diff.trim_end()]);
            }
            if approved.as_ref() == Some(&question) {
                return cleared(None);
            }
            let answer = match self.answer_to(&question, case, &rules).await? {
                Ok(answer) => answer,
                Err((status, reason)) => return refuse(status, &reason),
            };
            match (&question, answer) {
                (Question::Approval { .. }, Answer::Once | Answer::Session) => {}
                (Question::Approval { grants, .. }, Answer::Always) => {
                    if let Err(cause) = session.agent.rule_book.allow_always(grants) {
                        session
                            .notice(Level::Warning, format!("the yes holds only for this session: {cause}"));
                    }
                }
                (Question::Approval { .. }, Answer::Deny) => {
                    return refuse(
                        ToolStatus::Denied,
                        "the user refused this call; do not try to do the same another way",
                    );
                }
                (Question::Approval { .. }, Answer::Text { text }) => {
                    return refuse(
                        ToolStatus::Denied,
                        &format!("the user refused this call, saying: {text}"),
                    );
                }
                (Question::Clarify { .. }, Answer::Text { text }) => return cleared(Some(text)),
                (Question::Clarify { .. }, _) => {
                    return refuse(ToolStatus::Denied, "the user chose not to answer");
                }
            }
            approved = Some(question);
        }
    }

    /// Hands over, in place of a result, the skills that the tool requires and the model had not read.
    fn unread_skills(&self) -> Result<Option<Outcome>, String> {
        let (session, audience) = (self.turn.session, &self.cx.asker.audience);
        // Only a model can read them.
        if self.call.starts > 0 || self.stance.applying || self.depth > 0 || session.fold().is_directed() {
            return Ok(None);
        }
        let mut read = audience.role.skills.clone();
        let earlier = |(seq, skill): &(Seq, String)| (*seq < self.reply).then(|| skill.clone());
        read.extend(session.fold().lessons.iter().filter_map(earlier));
        let mut lessons = Vec::new();
        for source in &session.agent.knowledge {
            lessons.extend(source.required_by(audience, &self.tool, &read)?);
        }
        if lessons.is_empty() {
            return Ok(None);
        }
        let names = lessons.iter().map(|lesson| lesson.skill.as_str()).collect::<Vec<_>>().join(", ");
        let reason =
            format!("not run yet: it requires the skill {names}, given here. Call it again as that says");
        let mut outcome = Outcome::failure(ToolStatus::Interrupted, &reason);
        outcome.output.content["skills"] = lessons.iter().map(|lesson| lesson.text.as_str()).collect();
        outcome.output.changes =
            lessons.into_iter().map(|lesson| Change::Loaded { skill: lesson.skill }).collect();
        Ok(Some(outcome))
    }

    /// The action, unless something other than the policy stands in its way.
    pub(super) fn ready(&self) -> Result<(&dyn Action, &[Effect]), (ToolStatus, &str)> {
        if let Ok((action, effects)) = &self.action
            && action.rejoins()
            && self.call.starts < MAX_CONDUCTING_STARTS
            && !self.stop.is_cancelled()
        {
            return Ok((&**action, effects));
        }
        let max_starts = if self.call.conducts() { MAX_CONDUCTING_STARTS } else { MAX_STARTS };
        if self.call.is_spent() || self.call.starts >= max_starts {
            let reason = "interrupted, outcome unknown: the agent stopped while this call was running. \
                          It may or may not have taken effect, so check before repeating it";
            return Err((ToolStatus::Unknown, reason));
        }
        if self.stop.is_cancelled() {
            return Err((ToolStatus::Interrupted, NOT_RUN));
        }
        // The message may well take the call back, but not one that is half done.
        if self.depth == 0 && !self.call.conducts() && self.turn.session.fold().has_unread_message() {
            return Err((
                ToolStatus::Interrupted,
                "not run: the user wrote first; read that, and call again if it still fits",
            ));
        }
        let (action, effects) =
            self.action.as_ref().map_err(|error| (ToolStatus::Failed, error.message.as_str()))?;
        let arguments =
            || serde_json::from_str::<Value>(&self.call.call.arguments).unwrap_or_default().to_string();
        if !effects.iter().all(Effect::is_repeatable) && Mask::is_in(&arguments()) {
            let reason = "nothing was run: the arguments hold a mask, which would take the place of the real secret. \
                          Leave such lines as they are, by patching only around them";
            return Err((ToolStatus::Failed, reason));
        }
        Ok((&**action, effects))
    }

    async fn answer_to(
        &self,
        question: &Question,
        case: Case<'_>,
        rules: &Rules,
    ) -> Result<Result<Answer, (ToolStatus, String)>, JournalError> {
        let (session, call, id) = (self.turn.session, &self.call.call.id, self.pending_id());
        // An answer given before a restart holds, but only for the very same question.
        if let Some(answer) =
            self.call.answer.as_ref().filter(|_| self.call.question.as_ref() == Some(question))
        {
            return Ok(Ok(answer.clone()));
        }
        let unaskable = session.with_policy(rules, &self.stance, |policy| policy.unaskable(question, case));
        if let Some(reason) = unaskable
            && asking::left_answer(session, &id, question)?.is_none()
        {
            return Ok(Err((ToolStatus::Denied, reason)));
        }
        let own =
            session.agent.settings.clarify_timeout.filter(|_| matches!(question, Question::Clarify { .. }));
        let patience = own.map(|seconds| Duration::from_secs(seconds.get())).or(rules.patience);
        let asked = async {
            let _only_question = self.turn.asking.lock().await;
            hooks::approval_asked(session, question);
            let answer = asking::ask(session, &id, call, question, patience).await;
            answer.inspect(|answer| hooks::approval_answered(session, question, answer.as_ref()))
        };
        Ok(match self.stop.run_until_cancelled(asked).await.transpose()? {
            Some(Some(answer)) => Ok(answer),
            Some(None) => Err((ToolStatus::Denied, "refused: the owner did not answer in time".to_owned())),
            None => Err((ToolStatus::Interrupted, NOT_RUN.to_owned())),
        })
    }
}
