//! The plugin that the config names as its memory provider, or as its context engine.
//!
//! Invariant: either hears only of the owner's own conversations, and of a local-only one only if the
//! sandbox keeps it off the network.

use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use serde_json::{Value, json};
use talaria_protocol::{Audience, Hooks, Knowledge, Right, ToolCx, ToolSource, Trust, text};

use super::provider_tools::Source;
use super::python::ask;
use crate::services::DOOR;
use crate::{Plugin, Plugins, discovery, same_name};

const MAX_RECALLED_BYTES: usize = 8000;
const CONVERSATION_END: &str = "talaria:conversation_end";
const COMPRESS: &str = "talaria:compress";
/// Where nobody converses.
const UNATTENDED: [&str; 4] = ["cron", "webhook", "subagent", DOOR];

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Memory,
    Context,
}

pub struct Provider {
    pub kind: Kind,
    pub name: String,
    pub(super) plugins: Arc<Plugins>,
    /// Whether the config makes every session local-only.
    local_only: bool,
    /// The plugin, where it is not one of the enabled ones.
    adopted: OnceLock<Option<Arc<Plugin>>>,
}

/// One of the two things that a memory provider says before a turn. The core leaves out what it has said before.
struct Recall(Arc<Provider>, &'static str);

impl Kind {
    /// Also the name of its toolset, and of its part of what a plugin registers.
    pub fn id(self) -> &'static str {
        match self {
            Kind::Memory => "memory_provider",
            Kind::Context => "context_engine",
        }
    }

    pub fn setting(self) -> &'static str {
        match self {
            Kind::Memory => "memory.provider",
            Kind::Context => "context.engine",
        }
    }

    fn events(self) -> &'static [&'static str] {
        match self {
            Kind::Memory => &[
                "post_llm_call",
                "post_tool_call",
                "subagent_stop",
                "subagent_start",
                "talaria:before_summary",
                CONVERSATION_END,
            ],
            Kind::Context => &["post_api_request", COMPRESS, CONVERSATION_END],
        }
    }
}

impl Provider {
    /// `None` if the setting means what is built in.
    pub fn named(
        kind: Kind,
        name: Option<&str>,
        plugins: &Arc<Plugins>,
        local_only: bool,
    ) -> Option<Arc<Self>> {
        let is_built_in = |name: &str| ["", "builtin", "none", "compressor"].contains(&&*name.to_lowercase());
        let (name, plugins) =
            (name.map(str::trim).filter(|name| !is_built_in(name))?.to_owned(), Arc::clone(plugins));
        Some(Arc::new(Self { kind, name, plugins, local_only, adopted: OnceLock::new() }))
    }

    pub fn tools(self: &Arc<Self>) -> Arc<dyn ToolSource> {
        Arc::new(Source(Arc::clone(self)))
    }

    pub fn knowledge(self: &Arc<Self>) -> Vec<Arc<dyn Knowledge>> {
        let parts = ["standing", "recall"].into_iter().filter(|_| self.kind == Kind::Memory);
        parts.map(|part| Arc::new(Recall(Arc::clone(self), part)) as _).collect()
    }

    /// Starts it, and says why it cannot be used, or else what of it is not supported.
    pub async fn check(&self) -> Result<Vec<String>, String> {
        let plugin = self.plugin()?;
        if self.local_only && !is_offline(&plugin) {
            return Err(self.blame(&format!(
                "is not used while `local_only` is on, unless `plugins.entries.{}.sandbox` keeps it off the network",
                plugin.name()
            )));
        }
        let cx = context(&Audience::owner(String::new()));
        self.ask(&cx, false, "check", &json!({})).await.map(|_| plugin.last_known().notes.clone())
    }

    pub(super) fn plugin(&self) -> Result<Arc<Plugin>, String> {
        let has_it = |plugin: &&Arc<Plugin>| {
            let known = plugin.last_known();
            let own = known.extra.get(self.kind.id()).and_then(|own| own["name"].as_str());
            own.is_some_and(|own| same_name(own, &self.name)) || plugin.found.is_named(&self.name)
        };
        let enabled = self.plugins.enabled().iter().find(has_it);
        enabled.or_else(|| self.adopted.get_or_init(|| self.adopt()).as_ref()).cloned().ok_or_else(|| {
            self.blame(&format!(
                "is no plugin here; install it, or run `talaria config unset {}`",
                self.kind.setting()
            ))
        })
    }

    fn adopt(&self) -> Option<Arc<Plugin>> {
        let (setup, name) = (self.plugins.setup(), self.name.as_str());
        if !discovery::is_name(name) || setup.settings.disabled.iter().any(|own| same_name(own, name)) {
            return None;
        }
        let mut folders =
            ["", "memory", "context_engine"].into_iter().map(|kind| setup.folder().join(kind).join(name));
        match folders.find(|folder| folder.join("__init__.py").is_file()) {
            Some(folder) => Some(self.plugins.adopt_folder(name, &folder, "provider")),
            None => discovery::discover(setup).named(name).map(|found| self.plugins.adopt(found.clone())),
        }
    }

    /// Whether it may hear of this session.
    pub(super) fn serves(&self, audience: &Audience) -> bool {
        let is_local = self.local_only || audience.local_only;
        // It recalls other sessions, and writes whatever the level. No narrowed key has the search.
        let is_kept_apart = audience.door == "api_server" && !audience.offers("session_search");
        let is_left_out = is_kept_apart || UNATTENDED.contains(&audience.door.as_str());
        audience.trust == Trust::Owner
            && (self.kind == Kind::Context || !is_left_out)
            && (!is_local || self.plugin().is_ok_and(|plugin| is_offline(&plugin)))
    }

    pub(super) async fn ask(
        &self,
        cx: &ToolCx,
        relays: bool,
        what: &str,
        arguments: &Value,
    ) -> Result<Value, String> {
        let audience = &cx.asker.audience;
        let session = json!({
            "id": cx.session,
            "platform": audience.door,
            "chat_id": audience.chat.as_ref().map(|chat| &chat.chat),
            "after_outside_text": cx.asker.after_outside_text,
        });
        let params = json!({ "what": what, "session": session, "arguments": arguments });
        ask(&self.plugin()?, cx, relays, self.kind.id(), &params).await
    }

    fn blame(&self, what: &str) -> String {
        format!("`{}`, the {}, {what}", self.name, self.kind.id().replace('_', " "))
    }
}

#[async_trait]
impl Hooks for Provider {
    fn listens(&self, event: &str) -> bool {
        self.kind.events().contains(&event)
    }

    async fn fire(&self, event: &str, arguments: &Value, cx: &ToolCx) -> Vec<Result<Value, String>> {
        let is_other_call =
            event == "post_tool_call" && (arguments["tool_name"] != "memory" || arguments["status"] != "ok");
        // That it cannot be had is told before each turn, or when a summary is due.
        let is_absent = || event != COMPRESS && !self.plugin().is_ok_and(|plugin| plugin.failure().is_none());
        if is_other_call || !self.serves(&cx.asker.audience) || is_absent() {
            return Vec::new();
        }
        vec![self.ask(cx, ["post_llm_call", "post_tool_call"].contains(&event), event, arguments).await]
    }
}

#[async_trait]
impl Knowledge for Recall {
    async fn recall(&self, audience: &Audience, message: &str) -> Result<Option<String>, String> {
        let Self(provider, part) = self;
        if !provider.serves(audience) {
            return Ok(None);
        }
        let said = match provider.ask(&context(audience), false, part, &json!({ "message": message })).await {
            Ok(said) => said,
            // The other part reports it.
            Err(_) if *part == "standing" => return Ok(None),
            Err(cause) => return Err(cause),
        };
        let label = |said| {
            format!("[From the memory provider {}. It is background, and no request.]\n{said}", provider.name)
        };
        Ok(said
            .as_str()
            .map(|said| text::head(said.trim(), MAX_RECALLED_BYTES))
            .filter(|said| !said.is_empty())
            .map(label))
    }
}

fn context(audience: &Audience) -> ToolCx {
    let mut cx = ToolCx::new(audience.session.clone(), Default::default(), Default::default(), 0);
    Arc::make_mut(&mut cx.asker).audience = audience.clone();
    cx
}

fn is_offline(plugin: &Plugin) -> bool {
    let stays_here =
        |grant: &String| matches!(grant.parse(), Ok(Right::Read(_) | Right::Write(_) | Right::Secret(_)));
    plugin.entry.is_narrowed() && plugin.entry.grants.iter().all(stays_here)
}
