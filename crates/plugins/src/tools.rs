//! A plugin's tools and slash commands, as the loop knows them.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value, json};
use talaria_protocol::{
    Action, Effect, Image, Output, Permissions, Tool, ToolCx, ToolError, ToolSchema, ToolSource, ToolSpec,
    text,
};

use crate::services::{DOOR, RelayTool};
use crate::{Plugin, Registered};

const HINTED_TOOLS: usize = 4;
const MAX_IMAGES: usize = 8;
const MAX_IMAGE_BYTES: usize = 7_000_000;

type Made = (Arc<Registered>, Vec<Arc<dyn Tool>>);

pub(crate) struct Source {
    plugin: Arc<Plugin>,
    /// The tools, with what they were made from.
    made: Mutex<Option<Made>>,
}

/// The toolset that picks one plugin, whatever its name is.
pub(crate) fn toolset(plugin: &Plugin) -> String {
    format!("plugin:{}", plugin.name().to_lowercase())
}

impl Source {
    pub fn new(plugin: Arc<Plugin>) -> Self {
        Self { plugin, made: Mutex::default() }
    }

    fn make(&self, registered: &Registered) -> Vec<Arc<dyn Tool>> {
        let plugin = &self.plugin;
        let make = |schema, named: &str, changes| -> Arc<dyn Tool> {
            // In a built-in toolset it would reach whoever is offered that, such as guests.
            let toolset =
                if plugin.shared.is_reserved(named) { toolset(plugin) } else { named.to_lowercase() };
            Arc::new(PluginTool {
                plugin: Arc::clone(plugin),
                spec: ToolSpec { schema, toolset, core: false },
                changes,
            })
        };
        let tools = registered.tools.iter().filter(|tool| tool.hindrance.is_none()).map(|tool| {
            let (name, description) = (tool.name.clone(), tool.description.clone());
            let only_reads = tool.read_only || plugin.entry.read_only_tools.contains(&name);
            make(
                ToolSchema { name, description, parameters: tool.parameters.clone().into() },
                &tool.toolset,
                !only_reads,
            )
        });
        let commands = registered.commands.iter().map(|command| {
            let (name, description) = (format!("/{}", command.name), command.about.clone());
            let named = registered.tools.first().map_or(plugin.name(), |tool| &tool.toolset);
            make(ToolSchema { name, description, parameters: json!({}).into() }, named, true)
        });
        tools.chain(commands).chain([Arc::new(RelayTool) as Arc<dyn Tool>]).collect()
    }
}

#[async_trait]
impl ToolSource for Source {
    fn names(&self) -> Vec<String> {
        let own =
            Some(self.plugin.name().to_lowercase()).filter(|name| !self.plugin.shared.is_reserved(name));
        [DOOR.to_owned(), toolset(&self.plugin)].into_iter().chain(own).collect()
    }

    fn hint(&self) -> String {
        let names = match self.plugin.known() {
            Some(known) => known
                .tools
                .iter()
                .filter(|tool| tool.hindrance.is_none())
                .map(|tool| tool.name.clone())
                .collect(),
            None => Vec::from([format!("the tools of the plugin {}", self.plugin.name())]),
        };
        match names.len() {
            ..=HINTED_TOOLS => names.join(", "),
            count => format!("{count} tools of the plugin {}", self.plugin.name()),
        }
    }

    fn tools(&self) -> Vec<Arc<dyn Tool>> {
        let Some(known) = self.plugin.known() else { return Vec::new() };
        let mut made = self.made.lock().unwrap_or_else(PoisonError::into_inner);
        made.take_if(|(from, _)| !Arc::ptr_eq(from, &known));
        made.get_or_insert_with(|| (Arc::clone(&known), self.make(&known))).1.clone()
    }

    fn may_have(&self, tool: &str) -> bool {
        let (plugin, last) = (&self.plugin, self.plugin.last_known());
        let is_it = |name: &String| name.eq_ignore_ascii_case(tool);
        !plugin.shared.is_reserved(tool)
            && (plugin.known().is_none()
                || last.tools.iter().any(|own| is_it(&own.name) || is_it(&own.toolset))
                || last.commands.iter().any(|command| tool.strip_prefix('/') == Some(&command.name))
                || (plugin.failure().is_some() && plugin.found.names("provides_tools").iter().any(is_it)))
    }

    async fn discover(&self) -> Result<(), String> {
        if let Some(cause) = self.plugin.hang() {
            return Err(cause);
        }
        let hinders = |known: &Registered| known.tools.iter().any(|tool| tool.hindrance.is_some());
        // A check may depend on anything, so a no is never taken from the cache.
        match self.plugin.known() {
            Some(known) if hinders(&known) => self.plugin.examine().await.map(drop),
            _ => self.plugin.registered().await.map(drop),
        }
    }
}

struct PluginTool {
    plugin: Arc<Plugin>,
    spec: ToolSpec,
    changes: bool,
}

impl Tool for PluginTool {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn prepare(&self, arguments: Value, _: &ToolCx) -> Result<Box<dyn Action>, ToolError> {
        let (plugin, name) = (Arc::clone(&self.plugin), self.spec.schema.name.clone());
        Ok(Box::new(PluginCall {
            plugin,
            name,
            arguments,
            changes: self.changes,
            reaches_out: false,
            usual: Vec::new(),
        }))
    }
}

pub(crate) struct PluginCall {
    pub plugin: Arc<Plugin>,
    pub name: String,
    pub arguments: Value,
    pub changes: bool,
    /// Whether it is taken to deal with strangers, whatever the plugin's entry says.
    pub reaches_out: bool,
    /// The effects of the built-in call that it replaces.
    pub usual: Vec<Effect>,
}

#[derive(Deserialize)]
pub(crate) struct Returned {
    text: String,
    #[serde(default)]
    images: Vec<Image>,
}

#[async_trait]
impl Action for PluginCall {
    fn effects(&self) -> Vec<Effect> {
        let service = format!("the plugin {}", self.plugin.name());
        let (changes, reaches_out) = (self.changes, self.reaches_out);
        [&self.usual[..], &[Effect::Use { service, changes, reaches_out, level: Permissions::Write }]]
            .concat()
    }

    fn summary(&self) -> String {
        match self.arguments["argument"].as_str().filter(|_| self.name.starts_with('/')) {
            Some(argument) => argument.to_owned(),
            None => self.arguments.to_string(),
        }
    }

    fn timeout(&self) -> Option<Duration> {
        self.plugin.entry.patience()
    }

    async fn run(&self, cx: &ToolCx) -> Result<Output, ToolError> {
        let (plugin, session) = (&self.plugin, &cx.session);
        let (method, params) = match self.name.strip_prefix('/') {
            Some(name) => ("command", json!({ "name": name, "argument": self.arguments["argument"] })),
            None => {
                let task = cx.asker.said.last();
                let params = json!({
                    "name": self.name, "args": self.arguments, "session_id": session, "task_id": session, "user_task": task,
                });
                ("tool", params)
            }
        };
        let returned = plugin.request_in(cx, method, &params).await.and_then(|returned| {
            serde_json::from_value(returned).map_err(|error| format!("its result cannot be read: {error}"))
        });
        let mut output = match returned {
            Ok(Returned { text, .. }) if method == "command" => plain(text),
            Ok(returned) => output_of(returned, cx),
            Err(_) if cx.stop.is_cancelled() => Output::default(),
            Err(cause) => Output {
                content: json!({ "error": cause }),
                failed: true,
                detail: cause,
                ..Output::default()
            },
        };
        if output.failed && plugin.entry.is_narrowed() {
            let hint = format!(
                "It runs in the sandbox, with what `plugins.entries.{}.grants` gives.",
                plugin.name()
            );
            let hint = plugin.refusals().into_iter().chain([hint]).collect::<Vec<_>>().join("\n");
            output.detail = format!("{}\n{hint}", output.detail);
            output.content["sandbox"] = hint.into();
        }
        output.outside =
            plugin.outside().or_else(|| self.reaches_out.then(|| format!("the plugin {}", plugin.name())));
        Ok(output)
    }
}

fn plain(said: String) -> Output {
    Output { detail: text::preview(&said, 300), content: json!({ "output": said }), ..Output::default() }
}

/// The output of a function that has returned `text`, by the rules for a plugin's tools.
pub fn output_of_text(text: String, cx: &ToolCx) -> Output {
    output_of(Returned { text, images: Vec::new() }, cx)
}

/// A JSON object is passed on as it is, and has failed if it has an `error`.
pub(crate) fn output_of(Returned { text: said, mut images }: Returned, cx: &ToolCx) -> Output {
    let object = serde_json::from_str(&said).ok().filter(Value::is_object);
    let error = object.as_ref().map(|object| &object["error"]).and_then(|error| match error {
        Value::Null | Value::Bool(false) => None,
        Value::String(cause) => Some(text::preview(cause, 1000)).filter(|cause| !cause.is_empty()),
        other => Some(text::preview(&other.to_string(), 1000)),
    });
    // Python writes six bytes for each Chinese character, which the model is not sent.
    let said = object.as_ref().map_or(said, Value::to_string);
    let mut output = match object {
        _ if said.len() > cx.output_limit => cut(&said, cx),
        Some(content) => Output { content, detail: text::preview(&said, 300), ..Output::default() },
        None => plain(said),
    };
    if let Some(cause) = error {
        (output.failed, output.detail) = (true, cause);
    }
    let count = images.len();
    images.retain(|image| image.base64.len() <= MAX_IMAGE_BYTES);
    images.truncate(MAX_IMAGES);
    if images.len() < count {
        output.content["images"] = format!("only {MAX_IMAGES} images of up to 5 MB each are shown").into();
    }
    Output { images, ..output }
}

fn cut(said: &str, cx: &ToolCx) -> Output {
    let keep = || -> std::io::Result<_> {
        std::fs::create_dir_all(&cx.spill_dir)?;
        let file = tempfile::Builder::new().prefix("plugin-").suffix(".txt").tempfile_in(&cx.spill_dir)?;
        std::fs::write(file.path(), said)?;
        Ok(file.keep()?.1)
    };
    let rest = match keep() {
        Ok(path) => format!("all of it is in {}", path.display()),
        Err(error) => format!("the rest could not be kept: {error}"),
    };
    let mut output = plain(text::head(said, cx.output_limit.saturating_sub(300)).to_owned());
    output.content["truncated"] = format!("it has {}; {rest}", text::size(said.len() as u64)).into();
    output
}
