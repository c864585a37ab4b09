//! `todo`: the session's task list. It lives in the journal, so it survives a restart.

use std::sync::Arc;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use talaria_protocol::{
    Action, Change, Effect, Output, Todo, TodoStatus, Tool, ToolCx, ToolError, ToolSchema, ToolSpec,
    parse_arguments, text,
};

const MAX_ITEMS: usize = 100;
const MAX_ID: usize = 64;
const MAX_CONTENT: usize = 500;

pub fn tool() -> Arc<dyn Tool> {
    Arc::new(TodoTool(ToolSpec {
        schema: ToolSchema::of::<Call>("todo"),
        toolset: "todo".into(),
        core: false,
    }))
}

struct TodoTool(ToolSpec);

/// Keep a task list for work of several steps. Without arguments, read it.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Call {
    /// The whole list in order, or with merge only what changes
    todos: Option<Vec<Item>>,
    /// Update items by id and add new ones, instead of replacing the list
    merge: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Item {
    // Models write ids as numbers too.
    #[schemars(with = "String")]
    id: Value,
    content: Option<String>,
    status: Option<TodoStatus>,
}

impl Tool for TodoTool {
    fn spec(&self) -> &ToolSpec {
        &self.0
    }

    fn prepare(&self, arguments: Value, cx: &ToolCx) -> Result<Box<dyn Action>, ToolError> {
        let call: Call = parse_arguments(arguments)?;
        call.applied_to(&cx.state.todos).map_err(ToolError::new)?;
        Ok(Box::new(call))
    }
}

impl Call {
    fn applied_to(&self, old: &[Todo]) -> Result<Vec<Todo>, String> {
        let Some(items) = &self.todos else { return Ok(old.to_vec()) };
        let merge = self.merge.unwrap_or(false);
        let mut list = if merge { old.to_vec() } else { Vec::new() };
        for item in items {
            let id = match &item.id {
                Value::String(id) if (1..=MAX_ID).contains(&id.trim().len()) => id.trim().to_owned(),
                Value::Number(id) => id.to_string(),
                _ => return Err(format!("each `id` must be text of 1 to {MAX_ID} bytes")),
            };
            let content = item.content.as_deref().map(str::trim).filter(|content| !content.is_empty());
            if content.is_some_and(|content| content.chars().count() > MAX_CONTENT) {
                return Err(format!("item `{id}` is over {MAX_CONTENT} characters; shorten it"));
            }
            match (list.iter_mut().find(|todo| todo.id == id), content) {
                (Some(_), _) if !merge => {
                    return Err(format!("two items have the id `{id}`; give each its own"));
                }
                (Some(todo), content) => {
                    todo.content = content.unwrap_or(&todo.content).to_owned();
                    todo.status = item.status.unwrap_or(todo.status);
                }
                (None, Some(content)) => {
                    let status = item.status.unwrap_or(TodoStatus::Pending);
                    list.push(Todo { id, content: content.to_owned(), status });
                }
                (None, None) if merge => {
                    return Err(format!("there is no item `{id}`; give `content` to add it"));
                }
                (None, None) => {
                    return Err(format!("item `{id}` needs `content`; to update an item, set merge"));
                }
            }
            if list.len() > MAX_ITEMS {
                return Err(format!(
                    "the list may hold {MAX_ITEMS} items; replace it, without the finished ones"
                ));
            }
        }
        Ok(list)
    }
}

#[async_trait]
impl Action for Call {
    fn effects(&self) -> Vec<Effect> {
        vec![Effect::State { name: "todos".into() }]
    }

    fn summary(&self) -> String {
        match (&self.todos, self.merge) {
            (None, _) => "read the list",
            (Some(_), Some(true)) => "update the list",
            (Some(_), _) => "set the list",
        }
        .to_owned()
    }

    async fn run(&self, cx: &ToolCx) -> Result<Output, ToolError> {
        let todos = self.applied_to(&cx.state.todos).map_err(ToolError::new)?;
        let rows = todos.iter().map(|todo| {
            let mark = match todo.status {
                TodoStatus::Pending => ' ',
                TodoStatus::InProgress => '>',
                TodoStatus::Completed => 'x',
                TodoStatus::Cancelled => '-',
            };
            format!("[{mark}] {}", text::preview(&todo.content, 100))
        });
        Ok(Output {
            content: report(&todos, cx.output_limit),
            detail: rows.collect::<Vec<_>>().join("\n"),
            changes: Vec::from_iter((todos != cx.state.todos).then_some(Change::Todos { todos })),
            ..Output::default()
        })
    }
}

/// A list too long for `limit` is shown without its finished items, and then without its last.
fn report(todos: &[Todo], limit: usize) -> Value {
    let count = |status| todos.iter().filter(|todo| todo.status == status).count();
    let mut content = json!({
        "todos": todos,
        "summary": {
            "total": todos.len(),
            "pending": count(TodoStatus::Pending),
            "in_progress": count(TodoStatus::InProgress),
            "completed": count(TodoStatus::Completed),
            "cancelled": count(TodoStatus::Cancelled),
        },
    });
    let mut shown = todos.to_vec();
    while content.to_string().len() > limit && !shown.is_empty() {
        let finished = shown
            .iter()
            .position(|todo| matches!(todo.status, TodoStatus::Completed | TodoStatus::Cancelled));
        shown.remove(finished.unwrap_or(shown.len() - 1));
        content["todos"] = json!(shown);
        content["hint"] =
            format!("{} finished or later items are kept but not shown.", todos.len() - shown.len()).into();
    }
    content
}
