//! The `vault_log` tool. The model gives its account, and the journal the facts.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use jiff::civil::Date;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use talaria_protocol::{
    Action, Call, Effect, Journal, JournalError, Output, Relayed, Tool, ToolCx, ToolError, ToolSchema,
    ToolSpec, ToolStatus, Work, parse_arguments, text,
};

use super::facts::{Facts, Kind};
use crate::read::TOOLSET;
use crate::write::Fields;

const NAME: &str = "vault_log";
const NOT_IN_NAMES: &str = r#"\/:*?"<>|#^[]."#;

/// Gives the journal, and the owner's date today.
pub type Opener = Arc<dyn Fn() -> Result<(Arc<dyn Journal>, Date), JournalError> + Send + Sync>;

/// Write the work log of what this session has done, as a note in the Obsidian vault, and get its link.
/// The date, sources, files changed and evidence are filled in from the record.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Arguments {
    /// A few words, which name the note
    task: String,
    /// What was found or decided, in Markdown
    summary: String,
    done: Option<Vec<String>>,
    risks: Option<Vec<String>>,
    next: Option<Vec<String>>,
    /// Lasting facts that may deserve a place in memory
    memory_candidates: Option<Vec<String>>,
    /// Procedures that may deserve a skill
    skill_candidates: Option<Vec<String>>,
    /// Logs by default
    folder: Option<String>,
    /// More frontmatter, where the folder requires it
    fields: Option<Fields>,
}

pub fn work_log(open: Opener) -> Arc<dyn Tool> {
    let spec = ToolSpec { schema: ToolSchema::of::<Arguments>(NAME), toolset: TOOLSET.into(), core: false };
    Arc::new(WorkLog { spec, open })
}

struct WorkLog {
    spec: ToolSpec,
    open: Opener,
}

struct Logging {
    arguments: Arguments,
    title: String,
    open: Opener,
}

impl Tool for WorkLog {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn prepare(&self, arguments: Value, _: &ToolCx) -> Result<Box<dyn Action>, ToolError> {
        let arguments: Arguments = parse_arguments(arguments)?;
        let words =
            arguments.task.split(|c: char| c.is_whitespace() || c.is_control() || NOT_IN_NAMES.contains(c));
        let title = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
        let title = text::head(&title, 120).trim_end().to_owned();
        if title.is_empty() || arguments.summary.trim().is_empty() {
            return Err(ToolError::new("give a `task` and a `summary`"));
        }
        Ok(Box::new(Logging { arguments, title, open: Arc::clone(&self.open) }))
    }
}

#[async_trait]
impl Action for Logging {
    fn effects(&self) -> Vec<Effect> {
        vec![Effect::Conduct]
    }

    fn summary(&self) -> String {
        self.title.clone()
    }

    /// An `ask` rule may have its write wait for the owner.
    fn timeout(&self) -> Option<Duration> {
        Some(Duration::MAX)
    }

    async fn run(&self, cx: &ToolCx) -> Result<Output, ToolError> {
        let failed = |error: JournalError| ToolError::new(error.0);
        let (journal, today) = (self.open)().map_err(failed)?;
        let facts = Facts::read(&*journal, &cx.session, NAME).map_err(failed)?;
        let Arguments { task, folder, fields, .. } = &self.arguments;
        let mut fields = fields.clone().unwrap_or_default();
        let own =
            [("type", "work-log"), ("date", &today.to_string()), ("task", task), ("session", &cx.session)];
        fields.extend(own.map(|(name, value)| (name.to_owned(), value.into())));
        let folder = folder.as_deref().map(str::trim).filter(|folder| !folder.is_empty()).unwrap_or("Logs");
        let path = format!("{}/{today} {}.md", folder.trim_end_matches('/'), self.title);
        let arguments =
            json!({ "action": "append", "path": path, "fields": fields, "content": self.text(&facts) });
        let write = Work::Tool(Call { tool: "vault_write".to_owned(), arguments });
        let done = cx.relay.call(Relayed::new("note", write)).await;
        let failed = !matches!(done.status, ToolStatus::Ok | ToolStatus::Drafted);
        Ok(Output { content: done.content, detail: done.detail, failed, ..Output::default() })
    }
}

impl Logging {
    fn text(&self, facts: &Facts) -> String {
        let Arguments { summary, done, risks, next, memory_candidates, skill_candidates, .. } =
            &self.arguments;
        let list = |bullet: &str, lines: &[String]| {
            let lines = lines.iter().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "));
            let lines: Vec<_> =
                lines.filter(|line| !line.is_empty()).map(|line| format!("{bullet} {line}")).collect();
            if lines.is_empty() { "None.".to_owned() } else { lines.join("\n") }
        };
        let given = |bullet, lines: &Option<Vec<String>>| list(bullet, lines.as_deref().unwrap_or_default());
        let sections = [
            ("Sources", list("-", &facts.all(Kind::Source))),
            ("Summary", summary.trim().to_owned()),
            ("Done", given("-", done)),
            ("Files changed", list("-", &facts.all(Kind::ChangedFile))),
            ("Evidence", list("-", &facts.all(Kind::Evidence))),
            ("Risks", given("-", risks)),
            ("Next", given("- [ ]", next)),
            ("Memory candidates", given("-", memory_candidates)),
            ("Skill candidates", given("-", skill_candidates)),
        ];
        let sections: String =
            sections.iter().map(|(name, text)| format!("\n## {name}\n\n{text}\n")).collect();
        format!("# {}\n{sections}", self.title)
    }
}
