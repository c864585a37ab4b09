//! The tools that a session may use, and the bridge to those that are not sent whole.
//!
//! The bridge's two schemas never change, so adding tools leaves the cached prefix alone.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, LazyLock};

use async_trait::async_trait;
use futures_util::future::join_all;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use talaria_protocol::{
    Action, Audience, Door, Effect, Output, Tool, ToolCall, ToolCx, ToolError, ToolSchema, ToolSource,
    ToolSpec, parse_arguments, text,
};

use crate::arguments::{coerce, parse_object};
use crate::toolsets::{Selection, toolset_of};

pub(crate) const SEARCH: &str = "tool_search";
const CALL: &str = "tool_call";
const MAX_FOUND: usize = 5;
/// How long a search waits for a server or plugin that has never listed its tools.
const SEARCH_PATIENCE: std::time::Duration = std::time::Duration::from_secs(10);

/// Find more tools by name or purpose. Returns their parameters.
#[derive(Deserialize, JsonSchema)]
struct SearchArguments {
    query: String,
}

/// Call a tool that tool_search found.
#[derive(Deserialize, JsonSchema)]
struct CallArguments {
    name: String,
    #[serde(default)]
    #[schemars(schema_with = "open_object", required)]
    arguments: Option<Value>,
}

fn open_object(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({ "type": "object", "properties": {}, "additionalProperties": true })
}

#[derive(Clone)]
pub struct Toolbox {
    enabled: Arc<[Arc<dyn Tool>]>,
    /// Known only so that a call to one is told the true cause.
    disabled: Arc<[Arc<dyn Tool>]>,
    /// Those of which the selection may admit something.
    sources: Arc<[Arc<dyn ToolSource>]>,
    selection: Arc<Selection>,
    /// The names of the enabled tools, of their toolsets and of the sources.
    offered: Arc<[String]>,
}

/// Whether the tool is a slash command, which no model is told of.
pub(crate) fn is_command(tool: &str) -> bool {
    tool.starts_with('/')
}

impl Toolbox {
    pub(crate) fn new(
        tools: &[Arc<dyn Tool>],
        sources: &[Arc<dyn ToolSource>],
        selection: Selection,
    ) -> Self {
        let (enabled, disabled): (Vec<_>, Vec<_>) =
            tools.iter().cloned().partition(|tool| selection.admits(tool.spec(), &[]));
        let sources: Arc<[_]> =
            sources.iter().filter(|source| selection.may_admit(&***source)).cloned().collect();
        let names = |tool: &Arc<dyn Tool>| [tool.spec().schema.name.clone(), tool.spec().toolset.clone()];
        Self {
            offered: enabled
                .iter()
                .flat_map(names)
                .chain(sources.iter().flat_map(|source| selection.part_of(&**source)))
                .collect(),
            enabled: enabled.into(),
            disabled: disabled.into(),
            sources,
            selection: selection.into(),
        }
    }

    /// Those of these tools that are `chosen` and not `withheld`.
    pub(crate) fn narrowed(&self, chosen: Option<&[String]>, withheld: &[&str]) -> Self {
        let all: Vec<_> = self.enabled.iter().chain(&*self.disabled).cloned().collect();
        Self::new(&all, &self.sources, self.selection.narrowed(chosen, withheld))
    }

    /// The enabled tools of a source, as far as they are known.
    fn of_source(&self, source: &dyn ToolSource) -> Vec<Arc<dyn Tool>> {
        let (mut tools, names) = (source.tools(), source.names());
        tools.retain(|tool| self.selection.admits(tool.spec(), &names));
        tools
    }

    fn find(&self, name: &str) -> Option<Arc<dyn Tool>> {
        let is_it = |tool: &Arc<dyn Tool>| tool.spec().schema.name == name;
        self.enabled.iter().find(|tool| is_it(tool)).cloned().or_else(|| {
            self.sources.iter().find_map(|source| {
                source
                    .tools()
                    .into_iter()
                    .find(is_it)
                    .filter(|tool| self.selection.admits(tool.spec(), &source.names()))
            })
        })
    }

    /// The enabled tools with those of servers and plugins, as far as they are known without starting any.
    pub fn known(&self) -> Vec<ToolSpec> {
        let added = self.sources.iter().flat_map(|source| self.of_source(&**source));
        let added = added.map(|tool| ToolSpec { core: false, ..tool.spec().clone() });
        self.enabled().cloned().chain(added).filter(|spec| !is_command(&spec.schema.name)).collect()
    }

    /// What it has of servers and plugins: the toolset of each that it has whole, or else single tools.
    pub fn added(&self) -> Vec<String> {
        let of_source = |source: &Arc<dyn ToolSource>| match self.selection.part_of(&**source) {
            all if all == source.names() => vec![toolset_of(&**source)],
            singles => singles,
        };
        self.sources.iter().flat_map(of_source).collect()
    }

    pub fn may_have(&self, tool: &str) -> bool {
        self.find(tool).is_some() || self.sources.iter().any(|source| source.may_have(tool))
    }

    /// Has the sources that `tool` may be from, or all, list their tools. Gives why any could not.
    pub async fn discover(&self, tool: Option<&str>) -> Vec<String> {
        let wanted = self.sources.iter().filter(|source| tool.is_none_or(|tool| source.may_have(tool)));
        join_all(wanted.map(|source| source.discover())).await.into_iter().filter_map(Result::err).collect()
    }

    pub(crate) async fn discover_for(&self, call: &ToolCall) -> Vec<String> {
        if self.sources.is_empty() {
            return Vec::new();
        }
        match unwrap_call(call, false) {
            Ok((name, _)) if name == SEARCH => {
                let patiently = |source: Arc<dyn ToolSource>| async move {
                    let late = |_| {
                        Err(format!(
                            "{} is still starting, so this search lacks its tools",
                            toolset_of(&*source)
                        ))
                    };
                    tokio::time::timeout(SEARCH_PATIENCE, source.discover()).await.unwrap_or_else(late).err()
                };
                join_all(Vec::from(&*self.sources).into_iter().map(patiently))
                    .await
                    .into_iter()
                    .flatten()
                    .collect()
            }
            Ok((name, _)) if self.find(&name).is_none() => self.discover(Some(&name)).await,
            _ => Vec::new(),
        }
    }

    pub fn audience(&self, door: &Door, session: String) -> Audience {
        Audience {
            session,
            trust: door.origin.trust,
            door: door.origin.door.clone(),
            chat: door.chat.clone(),
            correspondent: door.correspondent.clone(),
            role: door.role.clone(),
            offered: Arc::clone(&self.offered),
            local_only: door.model.local_only,
        }
    }

    pub fn enabled(&self) -> impl Iterator<Item = &ToolSpec> {
        self.enabled.iter().map(|tool| tool.spec())
    }

    pub fn disabled(&self) -> impl Iterator<Item = &ToolSpec> {
        self.disabled.iter().map(|tool| tool.spec())
    }

    /// How the prompt names what is not sent whole: the tools that are built in, and those of sources.
    pub(crate) fn on_demand(&self) -> [Vec<String>; 2] {
        let own = self.enabled().filter(|spec| !spec.core).map(|spec| spec.schema.name.clone());
        let hints = self.sources.iter().map(|source| source.hint()).filter(|hint| !hint.is_empty());
        [own.filter(|name| !is_command(name)).collect(), hints.collect()]
    }

    /// The schemas that go with every request.
    pub(crate) fn sent(&self) -> impl Iterator<Item = &ToolSchema> {
        static BRIDGE: LazyLock<[ToolSchema; 2]> = LazyLock::new(|| {
            [ToolSchema::of::<SearchArguments>(SEARCH), ToolSchema::of::<CallArguments>(CALL)]
        });
        let has_more = !self.sources.is_empty() || self.enabled().any(|spec| !spec.core);
        let bridge = has_more.then(|| &*BRIDGE).into_iter().flatten();
        self.enabled().filter(|spec| spec.core).map(|spec| &spec.schema).chain(bridge)
    }

    /// The name of the tool that `call` means, and its action. `cut_off` says that the output cap ended the call.
    pub(crate) fn prepare(
        &self,
        call: &ToolCall,
        cut_off: bool,
        cx: &ToolCx,
    ) -> (String, Result<Box<dyn Action>, ToolError>) {
        match unwrap_call(call, cut_off) {
            Ok((name, arguments)) => {
                let action = catch_unwind(AssertUnwindSafe(|| self.action(&name, arguments, cx)))
                    .unwrap_or_else(|_| {
                        Err(ToolError::new("the tool crashed on these arguments; this is a bug in Talaria"))
                    });
                (name, action)
            }
            Err(error) => (call.name.clone(), Err(error)),
        }
    }

    /// The arguments as the tool will read them, so that a guard judges the same.
    pub(crate) fn as_read(&self, name: &str, mut arguments: Value) -> Value {
        self.find(name).into_iter().for_each(|tool| coerce(&mut arguments, &tool.spec().schema.parameters));
        arguments
    }

    fn action(&self, name: &str, mut arguments: Value, cx: &ToolCx) -> Result<Box<dyn Action>, ToolError> {
        if name == SEARCH {
            let SearchArguments { query } = parse_arguments(arguments)?;
            return Ok(Box::new(Found { tools: self.search(&query), query }));
        }
        if let Some(tool) = self.find(name) {
            coerce(&mut arguments, &tool.spec().schema.parameters);
            return tool.prepare(arguments, cx);
        }
        if let Some(spec) = self.disabled().find(|spec| spec.schema.name == name) {
            let toolset = &spec.toolset;
            return Err(ToolError::new(format!(
                "`{name}` is switched off in this session; the user can enable the toolset `{toolset}`"
            )));
        }
        let known = self.known();
        let names = || known.iter().map(|spec| spec.schema.name.as_str());
        let cure = match closest(name, names()) {
            Some(near) => format!("did you mean `{near}`?"),
            None => format!("the tools are: {}", text::preview(&names().collect::<Vec<_>>().join(", "), 600)),
        };
        Err(ToolError::new(format!("unknown tool `{}`; {cure}", text::preview(name, 64))))
    }

    /// The best matches for the query's words; with none, the first few, as the query may be in another language.
    fn search(&self, query: &str) -> Vec<ToolSchema> {
        let query = text::head(query, 1000).to_lowercase();
        let words: Vec<&str> =
            query.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| word.len() > 1).collect();
        let known = self.known();
        let mut scored: Vec<(usize, &ToolSchema)> = known
            .iter()
            .filter(|spec| !spec.core)
            .map(|spec| &spec.schema)
            .map(|schema| {
                let (name, about) = (schema.name.to_lowercase(), schema.description.to_lowercase());
                let score = |word: &&str| {
                    8 * usize::from(name == *word)
                        + 3 * usize::from(name.contains(word))
                        + usize::from(about.contains(word))
                };
                (words.iter().map(score).sum(), schema)
            })
            .collect();
        if scored.iter().any(|(score, _)| *score > 0) {
            scored.retain(|(score, _)| *score > 0);
        }
        scored.sort_by_key(|(score, _)| std::cmp::Reverse(*score));
        scored.into_iter().take(MAX_FOUND).map(|(_, schema)| schema.clone()).collect()
    }
}

/// The tool's name and arguments, looking through the bridge.
pub(crate) fn unwrap_call(call: &ToolCall, cut_off: bool) -> Result<(String, Value), ToolError> {
    let mut fields = parse_object(&call.arguments, cut_off)?;
    if call.name != CALL {
        return Ok((call.name.clone(), fields.into()));
    }
    let CallArguments { name, arguments } = parse_arguments(fields.clone().into())?;
    match arguments {
        Some(Value::String(json)) => Ok((name, parse_object(&json, false)?.into())),
        Some(arguments) => Ok((name, arguments)),
        // Models often write the arguments beside the name.
        None => {
            fields.retain(|key, _| key != "name" && key != "arguments");
            Ok((name, fields.into()))
        }
    }
}

/// The candidate that `name` is most likely a slip for.
pub fn closest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let name = text::head(name, 100).to_lowercase();
    let scored = candidates.into_iter().map(|candidate| (strsim::jaro_winkler(&name, candidate), candidate));
    scored
        .filter(|(score, _)| *score > 0.85)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
}

struct Found {
    query: String,
    tools: Vec<ToolSchema>,
}

#[async_trait]
impl Action for Found {
    fn effects(&self) -> Vec<Effect> {
        Vec::new()
    }

    fn summary(&self) -> String {
        self.query.clone()
    }

    async fn run(&self, _: &ToolCx) -> Result<Output, ToolError> {
        let detail = self.tools.iter().map(|tool| tool.name.as_str()).collect::<Vec<_>>().join(", ");
        Ok(Output { content: json!({ "tools": self.tools }), detail, ..Output::default() })
    }
}
