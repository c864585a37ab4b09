//! `clarify`: a question for the user. The gate asks it; this only declares it and hands back the reply.

use std::sync::Arc;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use talaria_protocol::{
    Action, Effect, Output, Tool, ToolCx, ToolError, ToolSchema, ToolSpec, parse_arguments, text,
};

use crate::fit;

const MAX_QUESTION: usize = 2000;
const MAX_CHOICES: usize = 9;
const MAX_CHOICE: usize = 200;

pub fn tool() -> Arc<dyn Tool> {
    let schema = ToolSchema::of::<Question>("clarify");
    Arc::new(Clarify(ToolSpec { schema, toolset: "clarify".into(), core: false }))
}

struct Clarify(ToolSpec);

/// Ask the user a question and wait for the reply. Use it when a wrong guess would be costly.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Question {
    question: String,
    /// Answers to offer; the user may give another
    choices: Option<Vec<String>>,
}

impl Tool for Clarify {
    fn spec(&self) -> &ToolSpec {
        &self.0
    }

    fn prepare(&self, arguments: Value, _: &ToolCx) -> Result<Box<dyn Action>, ToolError> {
        let mut call: Question = parse_arguments(arguments)?;
        if !(1..=MAX_QUESTION).contains(&call.question.trim().chars().count()) {
            return Err(ToolError::new(format!("`question` must have 1 to {MAX_QUESTION} characters")));
        }
        let choices = call.choices.get_or_insert_default();
        choices.retain(|choice| !choice.trim().is_empty());
        if choices.len() > MAX_CHOICES || choices.iter().any(|choice| choice.chars().count() > MAX_CHOICE) {
            return Err(ToolError::new(format!(
                "offer at most {MAX_CHOICES} `choices` of {MAX_CHOICE} characters"
            )));
        }
        Ok(Box::new(call))
    }
}

#[async_trait]
impl Action for Question {
    fn effects(&self) -> Vec<Effect> {
        let choices = self.choices.clone().unwrap_or_default();
        vec![Effect::Ask { question: self.question.trim().to_owned(), choices }]
    }

    fn summary(&self) -> String {
        self.question.trim().to_owned()
    }

    async fn run(&self, cx: &ToolCx) -> Result<Output, ToolError> {
        let answer = cx.answer.as_deref().ok_or_else(|| {
            ToolError::new("nobody answered; go on with the safest assumption, and say which you made")
        })?;
        let shown = fit::head(answer, cx.output_limit.saturating_sub(100));
        let mut content = json!({ "user_response": shown });
        if shown.len() < answer.len() {
            content["truncated"] = true.into();
        }
        Ok(Output { content, detail: text::preview(answer, 200), ..Output::default() })
    }
}
