//! `vault_write`, `vault_move`, `vault_delete` and `vault_check`.

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use jiff::civil::Date;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use talaria_protocol::{
    Action, Effect, Output, Tool, ToolCx, ToolError, ToolSchema, ToolSpec, parse_arguments, text,
};

use super::change::{Change, Request};
use super::{Caller, Desk, Edit, Fields, Move, Writer};
use crate::read::TOOLSET;

/// Write a note in the user's Obsidian vault. Where the user has not allowed that (by default, outside
/// Inbox/ and Logs/), the change is kept as a draft for them to promote.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct WriteArguments {
    /// create: a new note. append: to a note, which is made if missing. replace: `old`, or all under `heading`. set: `fields`
    action: Verb,
    /// From the top of the vault, as in Inbox/Idea
    #[serde(alias = "note")]
    path: Option<String>,
    /// In place of path: the daily note of this date, YYYY-MM-DD
    daily: Option<String>,
    /// Markdown
    content: Option<String>,
    heading: Option<String>,
    /// Text that occurs once
    old: Option<String>,
    /// Frontmatter, to set or for a new note; null removes a field
    #[serde(default)]
    fields: Fields,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Verb {
    Create,
    Append,
    Replace,
    Set,
}

/// Move, rename or file notes in the vault, and mend the links to them. Give all moves in one call: the
/// user approves them as one batch.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct MoveArguments {
    moves: Vec<Move>,
}

/// Move a note or attachment of the vault to its trash.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct DeleteArguments {
    #[serde(alias = "note")]
    path: String,
}

/// List the vault's broken links and missing frontmatter fields.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct CheckArguments {
    /// Only the notes below this
    folder: Option<String>,
}

impl Writer {
    pub fn tools(self: &Arc<Self>) -> Vec<Arc<dyn Tool>> {
        let tool = |schema, prepare| -> Arc<dyn Tool> {
            let spec = ToolSpec { schema, toolset: TOOLSET.to_owned(), core: false };
            Arc::new(VaultTool { spec, writer: self.clone(), prepare })
        };
        let tools = [
            Some(tool(ToolSchema::of::<WriteArguments>("vault_write"), write as Prepare)),
            Some(tool(ToolSchema::of::<MoveArguments>("vault_move"), move_files)),
            self.vault
                .settings
                .delete
                .then(|| tool(ToolSchema::of::<DeleteArguments>("vault_delete"), delete)),
            Some(tool(ToolSchema::of::<CheckArguments>("vault_check"), check)),
        ];
        tools.into_iter().flatten().collect()
    }
}

type Prepared = Result<Box<dyn Action>, ToolError>;
type Prepare = fn(&Arc<Writer>, &Desk<'_>, Value) -> Prepared;

struct VaultTool {
    spec: ToolSpec,
    writer: Arc<Writer>,
    prepare: Prepare,
}

impl Tool for VaultTool {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn prepare(&self, mut arguments: Value, cx: &ToolCx) -> Prepared {
        // Models send null for a parameter that they mean to leave out.
        arguments.as_object_mut().into_iter().for_each(|object| object.retain(|_, value| !value.is_null()));
        (self.prepare)(&self.writer, &self.writer.desk(&Caller::of(cx)), arguments)
    }
}

fn write(writer: &Arc<Writer>, desk: &Desk<'_>, arguments: Value) -> Prepared {
    let WriteArguments { action, path, daily, content, heading, old, fields } = parse_arguments(arguments)?;
    let [path, daily, heading] =
        [path, daily, heading].map(|text| text.filter(|text| !text.trim().is_empty()));
    let has_text = content.as_ref().is_some_and(|content| !content.trim().is_empty());
    let refuse = |why: &str| Err(ToolError::new(why));
    let (verb, edit) = match (action, content, heading, old.filter(|old| !old.is_empty())) {
        (Verb::Create, content, None, None) => {
            ("create", Edit::Create { content: content.unwrap_or_default(), fields })
        }
        (Verb::Append, Some(content), heading, None) if has_text => {
            ("append to", Edit::Append { content, heading, fields })
        }
        (Verb::Replace, Some(new), None, Some(old)) if fields.is_empty() => {
            ("edit", Edit::ReplaceText { old, new })
        }
        (Verb::Replace, Some(content), Some(heading), None) if fields.is_empty() => {
            ("edit", Edit::ReplaceSection { heading, content })
        }
        (Verb::Set, _, None, None) if !has_text && !fields.is_empty() => ("set fields of", Edit::Set(fields)),
        (Verb::Create, ..) => return refuse("create takes `content` and `fields`"),
        (Verb::Append, ..) => return refuse("append needs `content`, and may have `heading` and `fields`"),
        (Verb::Replace, ..) => {
            return refuse("replace needs `content` and either `old` or `heading`, and no `fields`");
        }
        (Verb::Set, ..) => return refuse("set takes only `fields`"),
    };
    let locate = || match (path, daily) {
        (Some(path), None) => Ok((desk.locate(&path, &edit)?, String::new())),
        (None, Some(date)) => {
            let date: Date = date.trim().parse().map_err(|_| "`daily` must be a date, as in 2030-01-31")?;
            let daily = desk.vault.daily(date.to_datetime(desk.terms.now.time()))?;
            // The slash keeps a note of that name in another folder from being taken for it.
            let path = desk.locate(&format!("./{}", daily.path), &edit)?;
            let opening = desk.read(&path)?.is_none().then(|| daily.opening(desk.vault, &desk.caller.bounds));
            Ok((path, opening.transpose()?.unwrap_or_default()))
        }
        _ => Err("give either `path` or `daily`".to_owned()),
    };
    let (path, template) = locate().map_err(ToolError::new)?;
    Change::prepare(writer, desk, verb, Request::Edit { path, edit, template })
}

fn move_files(writer: &Arc<Writer>, desk: &Desk<'_>, arguments: Value) -> Prepared {
    Change::prepare(writer, desk, "move", Request::Moves(parse_arguments::<MoveArguments>(arguments)?.moves))
}

fn delete(writer: &Arc<Writer>, desk: &Desk<'_>, arguments: Value) -> Prepared {
    Change::prepare(
        writer,
        desk,
        "trash",
        Request::Delete(parse_arguments::<DeleteArguments>(arguments)?.path),
    )
}

fn check(writer: &Arc<Writer>, _: &Desk<'_>, arguments: Value) -> Prepared {
    let folder = parse_arguments::<CheckArguments>(arguments)?.folder.unwrap_or_default();
    Ok(Box::new(Check { writer: writer.clone(), folder }))
}

struct Check {
    writer: Arc<Writer>,
    folder: String,
}

#[async_trait]
impl Action for Check {
    fn effects(&self) -> Vec<Effect> {
        vec![self.writer.vault.effect("", false)]
    }

    fn summary(&self) -> String {
        text::preview(&self.folder, 200)
    }

    async fn run(&self, cx: &ToolCx) -> Result<Output, ToolError> {
        let (folder, bounds, mut room) =
            (self.folder.clone(), cx.bounds.paths.clone(), cx.output_limit.saturating_sub(100));
        let work = self.writer.vault.off_thread(move |vault| {
            let findings = vault.check(&folder, &bounds)?;
            let shown: Vec<_> = findings
                .iter()
                .take_while(|finding| {
                    room = room.saturating_sub(json!(finding.to_string()).to_string().len() + 1);
                    room > 0
                })
                .collect();
            // A finding quotes a link, which a stranger may have written.
            let paths: BTreeSet<_> = shown.iter().map(|finding| &finding.path).collect();
            let outside = paths.into_iter().find(|path| vault.is_outside(path, &vault.text(path).unwrap_or_default()));
            Ok(Output {
                content: json!({ "count": findings.len(), "problems": Vec::from_iter(shown.iter().map(ToString::to_string)) }),
                detail: format!("{} found", findings.len()),
                outside: outside.map(|path| format!("the note {path}")),
                ..Output::default()
            })
        });
        work.await.map_err(ToolError::new)
    }
}
