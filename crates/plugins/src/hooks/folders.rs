//! The gateway's hooks in `hooks/<name>/`: a `HOOK.yaml` that lists events, and a `handler.py`.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use serde_json::{Value, json};
use talaria_protocol::{Hooks, ToolCx};

use super::python::ask;
use crate::{Plugin, Plugins, discovery};

const EVENTS: [&str; 7] = [
    "gateway:startup",
    "session:start",
    "session:end",
    "session:reset",
    "agent:start",
    "agent:step",
    "agent:end",
];

/// They are read at the first of the gateway's events, and each gets a process at the first of its own.
pub struct Folders {
    plugins: Arc<Plugins>,
    found: OnceLock<Vec<Folder>>,
}

pub struct Folder {
    pub name: String,
    pub events: Vec<String>,
    /// What is wrong with it, and the cure.
    pub flaw: Option<String>,
    plugin: Arc<Plugin>,
}

impl Folders {
    pub fn new(plugins: Arc<Plugins>) -> Self {
        Self { plugins, found: OnceLock::new() }
    }

    pub fn all(&self) -> &[Folder] {
        self.found.get_or_init(|| {
            let folders = discovery::folders(&self.plugins.setup().home.join("hooks"));
            let is_hook =
                |folder: &Path| ["HOOK.yaml", "handler.py"].iter().any(|file| folder.join(file).exists());
            folders.iter().filter(|folder| is_hook(folder)).map(|folder| self.read(folder)).collect()
        })
    }

    fn read(&self, folder: &Path) -> Folder {
        let name = folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let manifest = discovery::read_manifest(&folder.join("HOOK.yaml"));
        let events: Vec<String> = match manifest.as_ref().ok().and_then(|manifest| manifest.get("events")) {
            Some(Value::Array(events)) => {
                events.iter().filter_map(Value::as_str).map(str::to_owned).collect()
            }
            Some(Value::String(event)) => vec![event.clone()],
            _ => Vec::new(),
        };
        let happens =
            |own: &&String| own.starts_with("command:") || EVENTS.iter().any(|event| covers(own, event));
        let flaw = match (manifest, events.iter().find(|own| !happens(own))) {
            (Err(cause), _) => Some(cause),
            _ if events.is_empty() => Some("its HOOK.yaml lists no `events`".to_owned()),
            _ if !folder.join("handler.py").is_file() => Some("it has no handler.py".to_owned()),
            (_, Some(event)) => {
                Some(format!("there is no event `{event}`; use {} or command:*", EVENTS.join(", ")))
            }
            (_, None) => None,
        };
        flaw.iter().for_each(|flaw| tracing::warn!("hooks/{name}: {flaw}"));
        let plugin = self.plugins.adopt_folder(&format!("hooks/{name}"), folder, "hook_folder");
        Folder { name, events, flaw, plugin }
    }

    fn listeners<'a>(&'a self, event: &'a str) -> impl Iterator<Item = &'a Folder> {
        let all = if event.starts_with("command:") || EVENTS.contains(&event) { self.all() } else { &[] };
        all.iter().filter(move |folder| folder.events.iter().any(|own| covers(own, event)))
    }
}

#[async_trait]
impl Hooks for Folders {
    fn listens(&self, event: &str) -> bool {
        self.listeners(event).next().is_some()
    }

    async fn fire(&self, event: &str, arguments: &Value, cx: &ToolCx) -> Vec<Result<Value, String>> {
        let (params, mut answers) = (json!({ "event": event, "context": arguments }), Vec::new());
        for Folder { plugin, .. } in self.listeners(event).collect::<Vec<_>>() {
            // To ask is to notice an edit, after which it gets a new process.
            plugin.is_due();
            answers.push(ask(plugin, cx, false, "handle", &params).await);
        }
        answers
    }
}

fn covers(written: &str, event: &str) -> bool {
    written == event
        || written.strip_suffix('*').is_some_and(|start| start.ends_with(':') && event.starts_with(start))
}
