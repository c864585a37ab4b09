//! A call that changes the vault.
//!
//! It is planned once to declare its effects, and again under the lock when it runs, so that two appends at
//! once both land.

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use serde_json::json;
use talaria_protocol::{Action, Effect, Output, ToolCx, ToolError};

use super::plan::{Plan, under_the_ladder};
use super::{Caller, Desk, Edit, Move, Writer};
use crate::names::citation;

/// How many paths a result names.
const MAX_NAMED: usize = 20;

pub(super) enum Request {
    Edit { path: String, edit: Edit, template: String },
    Moves(Vec<Move>),
    Delete(String),
}

impl Request {
    fn plan(&self, desk: &Desk<'_>) -> Result<Plan, String> {
        match self {
            Request::Edit { path, edit, template } => desk.plan_edit(path, edit, template),
            Request::Moves(moves) => desk.plan_moves(moves),
            Request::Delete(path) => desk.plan_deletion(path),
        }
    }
}

#[derive(Clone)]
pub(super) struct Change {
    writer: Arc<Writer>,
    request: Arc<Request>,
    /// As it was when the effects were declared.
    plan: Arc<Plan>,
    beyond: Option<String>,
    summary: String,
}

impl Change {
    pub fn prepare(
        writer: &Arc<Writer>,
        desk: &Desk<'_>,
        verb: &str,
        request: Request,
    ) -> Result<Box<dyn Action>, ToolError> {
        let plan = request.plan(desk).map_err(ToolError::new)?;
        let summary = match (&request, &plan.moves[..]) {
            (Request::Edit { path, .. }, _) => format!("{verb} {path}"),
            (_, [(from, to)]) => format!("{verb} {from} → {to}"),
            (_, moves) => format!("{verb} {} files", moves.len()),
        };
        let (writer, beyond) = (writer.clone(), desk.beyond(&plan));
        Ok(Box::new(Self { writer, request: request.into(), plan: plan.into(), beyond, summary }))
    }

    fn carry_out(&self, caller: &Caller) -> Result<Plan, String> {
        let (desk, _lock) = (self.writer.desk(caller), self.writer.vault.write_lock()?);
        let plan = self.request.plan(&desk)?;
        // The owner may have been shown the first plan, and have taken a while to say yes.
        if !plan.paths().is_subset(&self.plan.paths()) || !plan.replaced().eq(self.plan.replaced()) {
            return Err("nothing was changed, as the vault has just changed; call it again".to_owned());
        }
        desk.carry_out(&plan).map(|()| plan)
    }
}

#[async_trait]
impl Action for Change {
    fn effects(&self) -> Vec<Effect> {
        let mut effects: Vec<_> =
            self.plan.paths().into_iter().map(|path| self.writer.vault.effect(path, true)).collect();
        effects.dedup();
        effects.extend(under_the_ladder(self.beyond.clone()));
        effects
    }

    fn summary(&self) -> String {
        self.summary.clone()
    }

    async fn preview(&self, _: &ToolCx) -> Result<Option<String>, ToolError> {
        Ok(Some(self.plan.diff()))
    }

    async fn run(&self, cx: &ToolCx) -> Result<Output, ToolError> {
        let (change, caller) = (self.clone(), Caller::of(cx));
        let plan =
            self.writer.vault.off_thread(move |_| change.carry_out(&caller)).await.map_err(ToolError::new)?;
        let mut content = match &*self.request {
            Request::Edit { path, .. } => json!({ "path": path, "link": citation(path, None) }),
            Request::Delete(_) => json!({ "trashed": plan.moves.first().map(|(_, to)| to) }),
            Request::Moves(_) => {
                let arrived: BTreeSet<_> = plan.moves.iter().take(MAX_NAMED).map(|(_, to)| to).collect();
                json!({ "moved": plan.moves.len(), "to": arrived, "notes_changed": plan.rewrites.len() })
            }
        };
        let mut detail = self.summary.clone();
        if !plan.left.is_empty() {
            let left = plan.left[..plan.left.len().min(MAX_NAMED)].join(", ");
            let warning = format!("links were not mended in what is unreadable or not UTF-8: {left}");
            detail = format!("{detail}\n{warning}");
            content["warning"] = warning.into();
        }
        let diff = Some(plan.diff()).filter(|diff| !diff.is_empty());
        Ok(Output { content, detail, diff, ..Output::default() })
    }
}
