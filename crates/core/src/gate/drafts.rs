//! Shows what a call would change, and keeps it as a draft in place of running it.

use talaria_protocol::{Access, Action, Effect, JournalError, Output, ToolCx, ToolError, ToolStatus};

use super::Gate;
use super::attempt::Outcome;
use crate::pending::{Draft, Matter, Pending};
use crate::policy::{Case, Stance, keeps_to_ladder};
use crate::{Rules, approvals, confine};

impl Gate<'_> {
    /// Stores the call for the owner to apply.
    pub(super) async fn draft(
        &self,
        action: &dyn Action,
        case: Case<'_>,
        rules: &Rules,
        reason: String,
    ) -> Result<Outcome, JournalError> {
        let session = self.turn.session;
        let is_hidden = |effect: &Effect| matches!(effect, Effect::Write { path } if self.cx.bounds.paths.access(path) == Access::Hidden);
        let diff = match self.preview(action, case, rules).await {
            Ok(diff) => diff,
            // An error can quote the file.
            Err(_) if case.effects.iter().any(is_hidden) => None,
            Err(error) => return Ok(Outcome::failure(ToolStatus::Failed, &error.message)),
        };
        let (id, tool, action) = (self.pending_id(), self.tool.clone(), self.summary.clone());
        let is_knowledge = |effect: &Effect| matches!(effect, Effect::Remember { .. });
        let is_anywhere = case.effects.iter().all(is_knowledge) || keeps_to_ladder(case.effects);
        let draft = Draft {
            call: self.call.call.clone(),
            cwd: self.cx.state.cwd.clone(),
            tool,
            action,
            reason,
            diff: diff.clone(),
            rights: case.rights(),
            place: if is_anywhere { String::new() } else { rules.place.clone() },
            role: self.cx.asker.audience.role.clone(),
            chat: self.cx.asker.audience.chat.clone(),
            author: self.cx.asker.author,
            outside: session.with_policy(rules, &self.stance, |policy| policy.influence().map(str::to_owned)),
        };
        let note = format!(
            "nothing has changed yet: this is stored as draft {id}, which the user can apply with /approve {id}"
        );
        let pending = Pending {
            id,
            session: session.root().info.id.clone(),
            at_ms: session.now_ms(),
            matter: Matter::Draft(draft.into()),
        };
        pending.put(&*session.agent.facts, None)?;
        session.emit(approvals::drafted(&pending));
        Ok(Outcome {
            status: ToolStatus::Drafted,
            output: Output { diff, ..Output::default() },
            transient: false,
        }
        .with("draft", &note))
    }

    pub(super) async fn preview(
        &self,
        action: &dyn Action,
        case: Case<'_>,
        rules: &Rules,
    ) -> Result<Option<String>, ToolError> {
        let session = self.turn.session;
        let stance = Stance { applying: true, ..self.stance.clone() };
        let bounds =
            session.with_policy(rules, &stance, |policy| confine::bounds(policy, Some(case), None).0);
        let diff = action.preview(&ToolCx { bounds, ..self.cx.clone() }).await?;
        Ok(diff.map(|diff| session.agent.rule_book.mask().hide(&diff).into_owned()))
    }

    /// Whether the call would now do other than the owner was shown. Lines that have only moved do not count.
    pub(super) async fn has_changed(&self, draft: &Draft, action: &dyn Action) -> bool {
        let edits = |diff: &Option<String>| -> Vec<String> {
            diff.iter()
                .flat_map(|diff| diff.lines())
                .filter(|line| line.starts_with(['+', '-']))
                .map(str::to_owned)
                .collect()
        };
        let (Some(effects), Ok(rules)) = (self.effects(), self.turn.session.rules()) else { return true };
        let case = Case { tool: &self.tool, action: &self.summary, effects };
        // If there is no preview, running it gives the true cause.
        draft.action != self.summary
            || !(draft.place.is_empty() || draft.place == rules.place)
            || !case.rights().iter().all(|right| draft.rights.contains(right))
            || self.preview(action, case, &rules).await.is_ok_and(|diff| edits(&diff) != edits(&draft.diff))
    }
}
