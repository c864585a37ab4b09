//! The `session_search` tool.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::{Value, json};
use talaria_protocol::{
    Action, Effect, Output, Tool, ToolCx, ToolError, ToolSchema, ToolSpec, parse_arguments, text,
};

use super::request::given;
use super::{Recall, Request, Seeker};

const NAME: &str = "session_search";
const PATIENCE: Duration = Duration::from_secs(20);

/// `profile` is the name of the one that `recall` searches.
pub fn tool(recall: Arc<Recall>, profile: String) -> Arc<dyn Tool> {
    let spec = ToolSpec { schema: ToolSchema::of::<Request>(NAME), toolset: NAME.into(), core: false };
    Arc::new(SessionSearch { spec, recall, profile })
}

struct SessionSearch {
    spec: ToolSpec,
    recall: Arc<Recall>,
    profile: String,
}

struct Call {
    recall: Arc<Recall>,
    request: Request,
}

impl Tool for SessionSearch {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn prepare(&self, mut arguments: Value, _: &ToolCx) -> Result<Box<dyn Action>, ToolError> {
        if let Some(fields) = arguments.as_object_mut() {
            fields.retain(|_, value| *value != "");
        }
        let request: Request = parse_arguments(arguments)?;
        if given(&request.profile).is_some_and(|profile| profile != self.profile) {
            return Err(ToolError::new(
                "profiles are kept apart; the user can search another with `talaria --profile NAME sessions search`",
            ));
        }
        Ok(Box::new(Call { recall: Arc::clone(&self.recall), request }))
    }
}

#[async_trait]
impl Action for Call {
    fn effects(&self) -> Vec<Effect> {
        Vec::new()
    }

    fn summary(&self) -> String {
        let Request { query, session_id, since, until, .. } = &self.request;
        let about = [query, session_id, since, until].into_iter().find_map(given);
        about.unwrap_or("recent sessions").to_owned()
    }

    async fn run(&self, cx: &ToolCx) -> Result<Output, ToolError> {
        let (filed_session, turn) = &cx.asker.filed;
        let seeker = Seeker {
            audience: cx.asker.audience.clone(),
            sees_local_only: cx.asker.audience.local_only,
            turn: (*filed_session == cx.session && *turn > 0).then_some(*turn),
            max_bytes: cx.output_limit,
            patience: PATIENCE,
            stop: cx.stop.clone(),
        };
        let answer = self.recall.answer(&self.request, seeker).await.map_err(ToolError::new)?;
        let warnings = answer.warnings.iter().map(|warning| text::preview(warning, 300));
        Ok(Output {
            detail: [answer.tally()].into_iter().chain(warnings).collect::<Vec<_>>().join("\n"),
            outside: answer.outside.as_ref().map(|session| format!("the history of session {session}")),
            content: json!(answer),
            ..Output::default()
        })
    }
}
