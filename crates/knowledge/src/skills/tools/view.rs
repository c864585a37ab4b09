//! `skill_view`: one skill, or one of its files.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use talaria_protocol::{
    Action, Author, Change, Effect, Output, Tool, ToolCx, ToolError, ToolSchema, ToolSpec, parse_arguments,
    text,
};

use crate::files;
use crate::skills::{Skill, Skills, contents, lesson};

/// Read a skill, or one of its files.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Arguments {
    name: String,
    /// Within the skill.
    file_path: Option<String>,
    /// The last result's next_offset.
    offset: Option<usize>,
}

struct View(ToolSpec, Arc<Skills>);

pub fn tool(skills: &Arc<Skills>) -> Arc<dyn Tool> {
    Arc::new(View(super::spec(ToolSchema::of::<Arguments>("skill_view"), true), skills.clone()))
}

impl Tool for View {
    fn spec(&self) -> &ToolSpec {
        &self.0
    }

    fn prepare(&self, arguments: Value, cx: &ToolCx) -> Result<Box<dyn Action>, ToolError> {
        let Arguments { name, file_path, offset } = parse_arguments(arguments)?;
        let (skills, catalogue) = (self.1.clone(), self.1.catalogue());
        let skill = skills.named(&catalogue, &name, &cx.asker.audience.door).map_err(ToolError::new)?.clone();
        let file =
            super::given(file_path).map(|file| skill.own_path(&file)).transpose().map_err(ToolError::new)?;
        let file = file.filter(|file| file != Path::new(contents::MAIN));
        let path = match (&skill.folder, &file) {
            (Some(folder), Some(file)) => Some(contents::within(folder, file).map_err(ToolError::new)?),
            (_, None) if skill.text.is_some() => None,
            (Some(folder), None) => folder.join(skill.main).canonicalize().ok(),
            (None, Some(_)) => return Err(ToolError::new(format!("the skill `{name}` has no other files"))),
            (None, None) => None,
        };
        Ok(Box::new(Read { skills, skill, file, path, offset: offset.unwrap_or_default() }))
    }
}

struct Read {
    skills: Arc<Skills>,
    skill: Skill,
    /// `None` for the skill itself.
    file: Option<PathBuf>,
    path: Option<PathBuf>,
    offset: usize,
}

#[async_trait]
impl Action for Read {
    fn effects(&self) -> Vec<Effect> {
        self.path.clone().map(|path| Effect::Read { path }).into_iter().chain([super::in_order()]).collect()
    }

    fn summary(&self) -> String {
        let file = self.file.as_ref().map(|file| format!(" {}", file.display()));
        format!("{}{}", self.skill.name, file.unwrap_or_default())
    }

    async fn run(&self, cx: &ToolCx) -> Result<Output, ToolError> {
        let Self { skills, skill, .. } = self;
        let (audience, listed) = (&cx.asker.audience, lesson::listed_files(skill));
        let mut content = json!({ "name": skill.name });
        let whole = match self.file.as_ref().zip(self.path.as_ref()) {
            Some((file, path)) => files::read_text(path).map_err(|cause| {
                ToolError::new(format!(
                    "{}; the skill's files are [{}]",
                    files::failure("read", file, cause),
                    listed.join(", ")
                ))
            })?,
            None => skills.filled(skill, &skill.content().map_err(ToolError::new)?, audience),
        };
        if self.file.is_none() && self.offset == 0 {
            let is_ready = skills.needs(skill).is_empty();
            content["readiness_status"] = if is_ready { "available" } else { "setup_needed" }.into();
            let notes = skills.notes(skill, &whole, &listed, audience);
            for (key, items) in [("linked_files", listed), ("notes", notes)] {
                let items = super::list::within(items.into_iter().map(Value::from), cx.output_limit / 4);
                if !items.is_empty() {
                    content[key] = items.into();
                }
            }
            if let Some(folder) = &skill.folder {
                content["skill_dir"] = folder.to_string_lossy().into();
            }
            // A review looks at a skill, which is no sign that it is still of use.
            if cx.asker.author == Author::Conversation {
                skills.note_use(skill);
            }
        }
        let start = whole.floor_char_boundary(self.offset);
        let page = page(&whole[start..], cx.output_limit.saturating_sub(content.to_string().len() + 50));
        content["content"] = page.into();
        let is_last = start + page.len() == whole.len();
        if !is_last {
            content["next_offset"] = (start + page.len()).into();
        }
        // Only so is all of it known to be in the history.
        let loaded = (self.file.is_none() && is_last && start == 0)
            .then(|| Change::Loaded { skill: skill.name.clone() });
        Ok(Output { content, changes: Vec::from_iter(loaded), ..Output::default() })
    }
}

/// The longest start that takes no more than `room` as JSON, ending with a line if it is cut. Never empty for want of room.
fn page(text: &str, room: usize) -> &str {
    let mut page = text::head(text, room.max(200));
    while let excess @ 1.. = Value::from(page).to_string().len().saturating_sub(room.max(200)) {
        page = text::head(page, page.len() - excess.min(page.len() / 2));
    }
    match page.rfind('\n').filter(|end| page.len() < text.len() && *end > page.len() / 2) {
        Some(end) => &page[..=end],
        None => page,
    }
}
