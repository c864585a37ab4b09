//! `skills_list`: all skills, a category of them, or those that match a query.

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use talaria_protocol::{
    Action, Effect, Output, Tool, ToolCx, ToolError, ToolSchema, ToolSpec, parse_arguments,
};

use crate::skills::{Skill, Skills, search, slug};

const MAX_MATCHES: usize = 10;
const MAX_BYTES: usize = 16_000;

/// List skills, or search them by what they do.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Arguments {
    category: Option<String>,
    /// Words for the task. The best matches come first.
    query: Option<String>,
}

struct List(ToolSpec, Arc<Skills>);

pub fn tool(skills: &Arc<Skills>) -> Arc<dyn Tool> {
    Arc::new(List(super::spec(ToolSchema::of::<Arguments>("skills_list"), false), skills.clone()))
}

impl Tool for List {
    fn spec(&self) -> &ToolSpec {
        &self.0
    }

    fn prepare(&self, arguments: Value, _: &ToolCx) -> Result<Box<dyn Action>, ToolError> {
        let Arguments { category, query } = parse_arguments(arguments)?;
        Ok(Box::new(Listing {
            skills: self.1.clone(),
            category: super::given(category),
            query: super::given(query),
        }))
    }
}

struct Listing {
    skills: Arc<Skills>,
    category: Option<String>,
    query: Option<String>,
}

#[async_trait]
impl Action for Listing {
    fn effects(&self) -> Vec<Effect> {
        vec![super::in_order()]
    }

    fn summary(&self) -> String {
        self.query.as_ref().or(self.category.as_ref()).map_or("all".to_owned(), String::clone)
    }

    async fn run(&self, cx: &ToolCx) -> Result<Output, ToolError> {
        let (catalogue, room) = (self.skills.catalogue(), cx.output_limit.min(MAX_BYTES));
        let mut skills = self.skills.usable(&catalogue, &cx.asker.audience.door);
        let categories: BTreeSet<&str> =
            skills.iter().map(|skill| skill.category.as_str()).filter(|name| !name.is_empty()).collect();
        let categories = within(categories.into_iter().map(Value::from), room / 8);
        if let Some(wanted) = self.category.as_deref().map(slug) {
            skills.retain(|skill| format!("{}/", slug(&skill.category)).starts_with(&format!("{wanted}/")));
        }
        if let Some(query) = &self.query {
            skills =
                search::rank(&skills, query).into_iter().take(MAX_MATCHES).map(|found| found.skill).collect();
        }
        let row = |skill: &&Skill| json!({ "name": skill.name, "description": skill.description, "category": skill.category });
        let shown = within(skills.iter().map(row), room * 3 / 4);
        let mut content = json!({ "skills": shown, "categories": categories, "count": skills.len() });
        if shown.len() < skills.len() {
            content["note"] =
                format!("{} are not shown; narrow it with `query` or `category`", skills.len() - shown.len())
                    .into();
        } else if shown.is_empty() && self.query.is_some() {
            content["note"] = "none matches; try other words, also in English".into();
        }
        Ok(Output { content, detail: format!("{} found", skills.len()), ..Output::default() })
    }
}

/// The first items, as many as take `room` bytes.
pub fn within(items: impl Iterator<Item = Value>, mut room: usize) -> Vec<Value> {
    let fits = |item: Value| {
        room = room.checked_sub(item.to_string().len() + 1)?;
        Some(item)
    };
    items.map_while(fits).collect()
}
