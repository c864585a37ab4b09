//! `contract`: proposes to add, replace or remove one rule.

use std::sync::Arc;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use talaria_protocol::text::preview;
use talaria_protocol::{
    Action, Effect, Output, Tool, ToolCall, ToolCx, ToolError, ToolSchema, ToolSpec, Trust, Warrant,
    parse_arguments,
};

use super::edit::Edit;
use super::{Contract, text};
use crate::{files, unseen};

const NAME: &str = "contract";
/// Enough for a precedent's situation and decision.
const MAX_RULE: usize = 1_250;
/// The most that the agent may grow the file to, as it is in every prompt.
const MAX_GROWTH: usize = 8_000;
const WHY_ASKED: &str = "changes your standing rules";

/// Propose a change to the user's standing rules in CONTRACT.md. It waits for their yes.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Arguments {
    action: Verb,
    /// For add and replace: the rule, in one sentence
    rule: Option<String>,
    /// For replace and remove: a part of the old rule
    old_text: Option<String>,
    /// For add: it is a thing to do when a conversation ends
    closing: Option<bool>,
    reason: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Verb {
    Add,
    Replace,
    Remove,
}

/// A call that no model made, as the gate would have stored it.
pub struct Proposal {
    pub call: ToolCall,
    pub summary: String,
    /// Completes "This call …".
    pub why_asked: String,
    pub diff: String,
    /// One line for the owner.
    pub news: String,
}

struct ContractTool {
    spec: ToolSpec,
    contract: Contract,
}

struct Call {
    contract: Contract,
    summary: String,
    edit: Edit,
}

impl Contract {
    pub fn tool(&self) -> Arc<dyn Tool> {
        let spec =
            ToolSpec { schema: ToolSchema::of::<Arguments>(NAME), toolset: "precedents".into(), core: false };
        Arc::new(ContractTool { spec, contract: self.clone() })
    }

    pub(crate) fn proposal(&self, rule: &str, reason: &str, news: String) -> Result<Proposal, String> {
        let arguments = json!({ "action": "add", "rule": rule, "reason": reason });
        let Call { summary, edit, .. } =
            self.call(parse_arguments(arguments.clone()).map_err(|error| error.message)?)?;
        let call =
            ToolCall { name: NAME.to_owned(), arguments: arguments.to_string(), ..ToolCall::default() };
        Ok(Proposal { call, summary, why_asked: WHY_ASKED.to_owned(), diff: edit.diff(), news })
    }

    fn call(&self, Arguments { action, rule, old_text, closing, reason }: Arguments) -> Result<Call, String> {
        let rule = || match text::unmarked(&preview(rule.as_deref().unwrap_or_default(), MAX_RULE + 1)) {
            "" => Err("give the `rule`".to_owned()),
            rule if rule.chars().count() > MAX_RULE => {
                Err(format!("`rule` is over {MAX_RULE} characters; shorten it"))
            }
            rule => unseen::refuse("rule", rule).map(|()| rule.to_owned()),
        };
        let (old, part) = (files::read_if_any(&self.path())?, old_text.unwrap_or_default());
        let current = old.as_deref().unwrap_or_default();
        let (summary, new) = match action {
            Verb::Add => (
                format!("add the rule: {}", rule()?),
                text::with_rule(current, &rule()?, closing == Some(true))?,
            ),
            Verb::Replace => (
                format!("change a rule to: {}", rule()?),
                text::with_rule_changed(current, &part, Some(&rule()?))?,
            ),
            Verb::Remove => (
                format!("remove the rule with: {}", preview(&part, 200)),
                text::with_rule_changed(current, &part, None)?,
            ),
        };
        if new.len() > MAX_GROWTH.max(current.len()) {
            return Err(format!(
                "the contract would be over {MAX_GROWTH} bytes; shorten or remove a rule first"
            ));
        }
        let reason =
            Some(preview(&reason, 1_000)).filter(|reason| !reason.is_empty()).ok_or("give the `reason`")?;
        Ok(Call {
            contract: self.clone(),
            summary,
            edit: Edit { path: self.path(), old, new: Some(new), reason, by_lines: true },
        })
    }
}

impl Tool for ContractTool {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn prepare(&self, arguments: Value, cx: &ToolCx) -> Result<Box<dyn Action>, ToolError> {
        if cx.asker.audience.trust != Trust::Owner {
            return Err(ToolError::new("the contract is the owner's, and this is not the owner's session"));
        }
        Ok(Box::new(self.contract.call(parse_arguments(arguments)?).map_err(ToolError::new)?))
    }
}

#[async_trait]
impl Action for Call {
    fn effects(&self) -> Vec<Effect> {
        vec![Effect::Remember {
            what: "the contract".to_owned(),
            warrant: Warrant::Proposal(WHY_ASKED.to_owned()),
        }]
    }

    fn summary(&self) -> String {
        self.summary.clone()
    }

    async fn preview(&self, _cx: &ToolCx) -> Result<Option<String>, ToolError> {
        Ok(Some(self.edit.diff()))
    }

    async fn run(&self, cx: &ToolCx) -> Result<Output, ToolError> {
        // No rule, flag or level of the gate stands in for the owner's yes.
        if !cx.asker.accepted {
            return Err(ToolError::new("the contract changes only by a proposal that the user has accepted"));
        }
        self.contract.log().make(&self.edit, &self.summary, Some(&cx.asker)).map_err(ToolError::new)?;
        Ok(Output { content: json!({ "success": true }), diff: Some(self.edit.diff()), ..Output::default() })
    }
}
