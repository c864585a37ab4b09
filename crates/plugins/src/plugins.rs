//! The enabled plugins of a home. Making this costs no I/O, and none is started until it is needed.

use std::collections::HashSet;
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock, Weak};

use talaria_protocol::Tool;
use talaria_protocol::{Sessions, ToolSource};
use tokio::sync::Semaphore;

use crate::discovery::{self, Found};
use crate::replacement::Replacement;
use crate::{Plugin, Setup, registered, tools};

/// How many requests of plugins may be under way outside tool calls.
const MAX_OWN_SESSIONS: usize = 4;
/// Toolsets and tools of the loop's own, or that guests and webhooks may be offered some day.
const RESERVED: [&str; 10] =
    ["all", "none", "mcp", "safe", "vision", "image_gen", "memory", "messaging", "tool_search", "tool_call"];

pub struct Plugins {
    pub(crate) shared: Arc<Shared>,
    enabled: OnceLock<Vec<Arc<Plugin>>>,
    /// The problems of which the owner has been told.
    pub(crate) told: Mutex<HashSet<String>>,
}

pub(crate) struct Shared {
    pub setup: Setup,
    /// The names of the built-in tools and toolsets.
    reserved: OnceLock<Vec<String>>,
    enabled: OnceLock<Vec<Weak<Plugin>>>,
    pub sessions: OnceLock<Weak<dyn Sessions>>,
    pub own_sessions: Semaphore,
    /// Injected messages for the terminal chat's next turn, if there is such a chat.
    pub waiting: Mutex<Option<Vec<String>>>,
}

impl Plugins {
    pub fn new(setup: Setup) -> Arc<Self> {
        let shared = Shared {
            setup,
            reserved: OnceLock::new(),
            enabled: OnceLock::new(),
            sessions: OnceLock::new(),
            own_sessions: Semaphore::new(MAX_OWN_SESSIONS),
            waiting: Mutex::default(),
        };
        Arc::new(Self { shared: shared.into(), enabled: OnceLock::new(), told: Mutex::default() })
    }

    pub fn setup(&self) -> &Setup {
        &self.shared.setup
    }

    /// In the order of discovery, but the narrowed last, so that they take no name from the others.
    /// With none enabled, it looks at nothing.
    pub fn enabled(&self) -> &[Arc<Plugin>] {
        let settings = &self.setup().settings;
        self.enabled.get_or_init(|| {
            let found = if settings.enabled.is_empty() {
                Vec::new()
            } else {
                discovery::discover(self.setup()).found
            };
            let enabled = found.into_iter().filter(|found| found.is_enabled(settings));
            let mut enabled: Vec<_> = enabled.map(|found| self.adopt(found)).collect();
            enabled.sort_by_key(|plugin| plugin.entry.is_narrowed());
            self.shared.enabled.get_or_init(|| enabled.iter().map(Arc::downgrade).collect());
            enabled
        })
    }

    /// A plugin of its own process and cache, whether or not it is enabled.
    pub fn adopt(&self, found: Found) -> Arc<Plugin> {
        Plugin::new(&self.shared, found)
    }

    /// The same for a folder that is no ordinary plugin. `loader` names the Python host's way to load it.
    pub fn adopt_folder(&self, name: &str, folder: &Path, loader: &str) -> Arc<Plugin> {
        let found = Found::in_folder(self.setup(), folder, name);
        self.adopt(Found { name: name.to_owned(), loader: loader.to_owned(), ..found })
    }

    /// Their tools, which cannot take the names of the `built_in` tools and toolsets.
    pub fn sources(&self, built_in: Vec<String>) -> Vec<Arc<dyn ToolSource>> {
        self.shared.reserved.get_or_init(|| built_in);
        self.enabled().iter().map(|plugin| Arc::new(tools::Source::new(Arc::clone(plugin))) as _).collect()
    }

    /// What stands in the place of a built-in tool: itself, unless the owner has let a plugin take that.
    pub fn in_place_of(&self, built_in: Arc<dyn Tool>) -> Arc<dyn Tool> {
        let mut allowed = self.enabled().iter().filter(|plugin| plugin.entry.allow_tool_override);
        allowed.find_map(|plugin| Replacement::of(plugin, &built_in)).unwrap_or(built_in)
    }

    /// Lets plugins call tools and models outside a tool call.
    pub fn attach(&self, sessions: Weak<dyn Sessions>) {
        self.shared.sessions.get_or_init(|| sessions);
    }

    /// Drops what is cached of a plugin.
    pub fn forget(&self, plugin: &str) {
        registered::forget(self.setup(), plugin);
    }
}

impl Shared {
    /// The first enabled plugin that has a tool of this name, and so the one that is called.
    pub fn owner_of(&self, tool: &str) -> Option<Arc<Plugin>> {
        let mut enabled = self.enabled.get()?.iter().filter_map(Weak::upgrade);
        enabled.find(|plugin| plugin.last_known().tools.iter().any(|own| own.name == tool))
    }

    pub fn is_reserved(&self, name: &str) -> bool {
        let name = name.to_lowercase();
        RESERVED.contains(&name.as_str())
            || ["hermes-", "mcp__"].iter().any(|start| name.starts_with(start))
            || self.is_built_in(&name)
    }

    pub fn is_built_in(&self, name: &str) -> bool {
        self.reserved.get().is_some_and(|built_in| built_in.iter().any(|own| own == name))
    }
}
