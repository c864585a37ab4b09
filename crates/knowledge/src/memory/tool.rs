//! The `memory` tool.

use std::sync::Arc;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use talaria_protocol::{
    Action, Asker, Effect, Output, Tool, ToolCx, ToolError, ToolSchema, ToolSpec, Trust, Warrant,
    parse_arguments, text,
};

use super::Memory;
use super::file::{Edit, Target, size};
use super::plan::{Operation, Plan, Verb};

const NAME: &str = "memory";
/// Begins the scope of a memory that only one guest is told.
const GUESTS: &str = "guest-";

/// Keep a short, lasting fact for later sessions: about the user and what they prefer (user), or about
/// their machine and work (memory). Not for a task's progress.
#[derive(Deserialize, JsonSchema)]
struct Arguments {
    target: Target,
    action: Option<Verb>,
    content: Option<String>,
    /// Part of the entry to replace or remove
    old_text: Option<String>,
    /// Several changes as one
    operations: Option<Vec<Operation>>,
    reason: Option<String>,
    /// Leave it for the user to accept
    propose: Option<bool>,
}

struct MemoryTool {
    spec: ToolSpec,
    memory: Memory,
}

struct Call {
    memory: Memory,
    edit: Edit,
    warrant: Warrant,
}

/// A call that changes nothing, and only has something to say.
struct Reply(Output);

impl Memory {
    pub fn tool(&self) -> Option<Arc<dyn Tool>> {
        let spec = ToolSpec { schema: ToolSchema::of::<Arguments>(NAME), toolset: NAME.into(), core: true };
        (!self.shelves(None).is_empty()).then(|| Arc::new(MemoryTool { spec, memory: self.clone() }) as _)
    }

    fn warrant(&self, asker: &Asker, is_owners: bool) -> Warrant {
        let audience = &asker.audience;
        let is_guests_own = audience.trust == Trust::Guest
            && audience.role.memory.as_ref().is_some_and(|scope| scope.starts_with(GUESTS));
        match (self.settings.write_approval, is_owners || is_guests_own) {
            (true, _) => {
                Warrant::Proposal("changes the memory, and `memory.write_approval` is on".to_owned())
            }
            (false, true) => Warrant::Vouched,
            (false, false) => Warrant::Model,
        }
    }

    fn outcome(&self, target: Target, entries: &[String], said: Result<&str, String>) -> Output {
        let usage = format!("{} of {} characters", size(entries), self.limit(target));
        let mut content = json!({ "success": said.is_ok(), "target": target, "usage": usage, "entry_count": entries.len() });
        match &said {
            Ok(message) => content["message"] = json!(message),
            Err(cause) => (content["error"], content["current_entries"]) = (json!(cause), json!(entries)),
        }
        Output { content, failed: said.is_err(), detail: said.err().unwrap_or(usage), ..Output::default() }
    }
}

impl Tool for MemoryTool {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn prepare(&self, arguments: Value, cx: &ToolCx) -> Result<Box<dyn Action>, ToolError> {
        let Arguments { target, action, content, old_text, operations, reason, propose } =
            parse_arguments(arguments)?;
        let (memory, asker) = (&self.memory, &cx.asker);
        let shelf = memory.shelves_of(&asker.audience).into_iter().find(|shelf| shelf.target == target);
        let shelf =
            shelf.ok_or_else(|| ToolError::new("this session has no such memory; go on without it"))?;
        let operations = match (operations.filter(|list| !list.is_empty()), action) {
            (Some(_), _) if [&content, &old_text].into_iter().flatten().any(|text| !text.is_empty()) => {
                return Err(ToolError::new("give either `operations` or a single change, not both"));
            }
            (Some(operations), _) => operations,
            (None, Some(action)) => vec![Operation { action, content, old_text }],
            (None, None) => return Err(ToolError::new("give an `action`: add, replace or remove")),
        };
        let reply =
            |entries: &[String], said| Ok(Box::new(Reply(memory.outcome(target, entries, said))) as _);
        let Plan { before, mut edit, is_owners } = match memory.plan(shelf.clone(), &operations, asker) {
            Ok(plan) => plan,
            Err(cause) => return reply(&shelf.read(&memory.folder).map_err(ToolError::new)?, Err(cause)),
        };
        if edit.added.is_empty() && edit.removed.is_empty() {
            return reply(&before, Ok("it says that already"));
        }
        if edit.on(&before).is_none() {
            let cure = "nothing was written, as that would pass the limit. In one call with `operations`, merge or \
                        remove entries and add this. What you remove can still be found with session_search";
            return reply(&before, Err(cure.to_owned()));
        }
        let prompted =
            || asker.said.last().filter(|_| !asker.accepted).map(|said| format!("the user had said: {said}"));
        let reason = reason.filter(|reason| !reason.trim().is_empty()).or_else(prompted);
        edit.reason = text::preview(reason.as_deref().unwrap_or("no reason was given"), 200);
        let warrant = match propose {
            Some(true) => Warrant::Proposal("suggests a change to the memory".to_owned()),
            _ => memory.warrant(asker, is_owners),
        };
        Ok(Box::new(Call { memory: memory.clone(), warrant, edit }))
    }
}

#[async_trait]
impl Action for Call {
    fn effects(&self) -> Vec<Effect> {
        vec![Effect::Remember { what: "the memory".to_owned(), warrant: self.warrant.clone() }]
    }

    fn summary(&self) -> String {
        self.edit.summary()
    }

    async fn preview(&self, _: &ToolCx) -> Result<Option<String>, ToolError> {
        Ok(Some(self.edit.diff()))
    }

    async fn run(&self, cx: &ToolCx) -> Result<Output, ToolError> {
        let Self { memory, edit, .. } = self;
        memory.log().make(edit, &edit.summary(), Some(&cx.asker)).map_err(ToolError::new)?;
        let entries = edit.shelf.read(&memory.folder).map_err(ToolError::new)?;
        let message = format!("later sessions will know: {}", edit.summary());
        Ok(Output { diff: Some(edit.diff()), ..memory.outcome(edit.shelf.target, &entries, Ok(&message)) })
    }
}

#[async_trait]
impl Action for Reply {
    fn effects(&self) -> Vec<Effect> {
        Vec::new()
    }

    fn summary(&self) -> String {
        "no change".to_owned()
    }

    async fn run(&self, _: &ToolCx) -> Result<Output, ToolError> {
        Ok(self.0.clone())
    }
}
