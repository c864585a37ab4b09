//! `skill_manage`: the agent's one way to change a skill.
//!
//! Invariant: a skill that the agent did not write changes only by a proposal that the owner accepts.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::{Value, json};
use talaria_protocol::{
    Action, Author, Effect, Output, Tool, ToolCx, ToolError, ToolSchema, ToolSpec, Trust, Warrant,
    parse_arguments,
};

use crate::skills::plan::{Deed, Plan, Request};
use crate::skills::{Skills, lint};

struct Manage(ToolSpec, Arc<Skills>);

pub fn tool(skills: &Arc<Skills>) -> Arc<dyn Tool> {
    Arc::new(Manage(super::spec(ToolSchema::of::<Request>("skill_manage"), false), skills.clone()))
}

impl Tool for Manage {
    fn spec(&self) -> &ToolSpec {
        &self.0
    }

    fn prepare(&self, arguments: Value, cx: &ToolCx) -> Result<Box<dyn Action>, ToolError> {
        let mut request: Request = parse_arguments(arguments)?;
        for text in [&mut request.file_path, &mut request.category, &mut request.absorbed_into] {
            *text = super::given(text.take());
        }
        if cx.asker.audience.trust != Trust::Owner {
            return Err(ToolError::new("only the owner's sessions can change skills"));
        }
        if request.action == Deed::Create && cx.asker.author == (Author::Review { may_create_skill: false }) {
            return Err(ToolError::new(
                "this procedure has not recurred yet, and the owner has not asked for a skill, so none is made",
            ));
        }
        let plan = self.1.plan(&request).map_err(ToolError::new)?;
        Ok(Box::new(Changing { skills: self.1.clone(), request, plan }))
    }
}

struct Changing {
    skills: Arc<Skills>,
    request: Request,
    plan: Plan,
}

impl Changing {
    /// Why it needs the owner's yes, if it does. It completes "This call …".
    fn objection(&self) -> Option<String> {
        let Plan { name, is_agents, .. } = &self.plan;
        if !is_agents {
            Some(format!("changes the skill {name}, which the agent did not write"))
        } else if !self.skills.secrets_of(name).is_empty() {
            Some(format!("changes the skill {name}, whose scripts are given a secret"))
        } else {
            let is_wanted = self.skills.settings().write_approval;
            is_wanted.then(|| format!("changes the skill {name}, and `skills.write_approval` is on"))
        }
    }

    fn apply(&self, cx: &ToolCx) -> Result<(), String> {
        let _lock = self.skills.lock()?;
        if self.skills.plan(&self.request)? != self.plan {
            return Err("the skill changed meanwhile; read it again".to_owned());
        }
        match self.objection().filter(|_| !cx.asker.accepted) {
            Some(reason) => Err(format!("this call {reason}, so it needs the owner's yes")),
            None => self.skills.apply(&self.plan, &cx.asker),
        }
    }
}

#[async_trait]
impl Action for Changing {
    fn effects(&self) -> Vec<Effect> {
        let warrant = self.objection().map_or(Warrant::Model, Warrant::Proposal);
        vec![Effect::Remember { what: format!("the skill {}", self.plan.name), warrant }, super::in_order()]
    }

    fn summary(&self) -> String {
        self.plan.summary.clone()
    }

    async fn preview(&self, _: &ToolCx) -> Result<Option<String>, ToolError> {
        Ok(Some(self.plan.diff()))
    }

    async fn run(&self, cx: &ToolCx) -> Result<Output, ToolError> {
        self.apply(cx).map_err(ToolError::new)?;
        let Plan { name, summary, folder, .. } = &self.plan;
        let mut content = json!({ "success": true, "message": format!("done: {summary}"), "path": folder.to_string_lossy() });
        let catalogue = self.skills.catalogue();
        let written =
            catalogue.find(name).filter(|_| matches!(self.request.action, Deed::Create | Deed::Edit));
        if let Some(advice) =
            written.map(|skill| lint::of_description(&skill.description)).filter(|all| !all.is_empty())
        {
            content["advice"] = advice.into();
        }
        Ok(Output { content, diff: Some(self.plan.diff()), ..Output::default() })
    }
}
