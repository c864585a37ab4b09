//! What the loop asks of plugins beside their tools: slash commands, warnings, and to be ready for a turn.

use std::sync::{Arc, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::join_all;
use serde_json::json;
use talaria_protocol::{Audience, Call, CommandHelp, Invoked, Knowledge, Trust, text};

use crate::{Plugin, Plugins, tools};

const LIST: &str = "plugins";
/// Less than a turn waits for what bears on its message.
const PATIENCE: Duration = Duration::from_secs(12);

#[async_trait]
impl Knowledge for Plugins {
    /// Loads the plugins that are new or edited, so that the turn has their skills and hooks.
    async fn recall(&self, audience: &Audience, _: &str) -> Result<Option<String>, String> {
        let is_chat = audience.trust == Trust::Owner && audience.door == "cli";
        let waiting = || self.shared.waiting.lock().unwrap_or_else(PoisonError::into_inner);
        if is_chat {
            waiting().get_or_insert_default();
        }
        let still_loading =
            |_| vec!["a plugin is still loading, so this turn may lack its skills".to_owned()];
        let problems = tokio::time::timeout(PATIENCE, self.load_due()).await.unwrap_or_else(still_loading);
        let problems = if audience.trust == Trust::Owner { self.untold(problems) } else { Vec::new() };
        if !problems.is_empty() {
            return Err(problems.join("\n"));
        }
        let messages = waiting().as_mut().filter(|_| is_chat).map(std::mem::take).unwrap_or_default();
        Ok((!messages.is_empty()).then(|| messages.join("\n\n")))
    }

    fn commands(&self, audience: &Audience) -> Vec<CommandHelp> {
        let list = CommandHelp {
            name: LIST.to_owned(),
            arguments: String::new(),
            about: "List the enabled plugins".to_owned(),
        };
        let own = self.commanded_by(audience).flat_map(|plugin| plugin.last_known().commands.clone());
        (audience.trust == Trust::Owner).then_some(list).into_iter().chain(own).collect()
    }

    fn command(&self, audience: &Audience, name: &str, argument: &str) -> Option<Result<Invoked, String>> {
        if name == LIST && audience.trust == Trust::Owner {
            let lines = self
                .enabled()
                .iter()
                .map(|plugin| format!("- {}", text::markdown_literal(&plugin.summary())));
            return Some(Ok(Invoked::Report(lines.collect::<Vec<_>>().join("\n"))));
        }
        // A command starts no recall, so it is here that an edit is noticed.
        self.commanded_by(audience).for_each(|plugin| _ = plugin.is_due());
        // Chat platforms allow no `-` in a command.
        let spelling = |plugin: &Arc<Plugin>| {
            plugin
                .last_known()
                .commands
                .iter()
                .map(|own| own.name.clone())
                .find(|own| crate::same_name(own, name))
        };
        let may_be_new = || self.commanded_by(audience).any(|plugin| plugin.known().is_none());
        let name = self
            .commanded_by(audience)
            .find_map(spelling)
            .or_else(|| may_be_new().then(|| name.to_owned()))?;
        Some(Ok(Invoked::Call(Call { tool: format!("/{name}"), arguments: json!({ "argument": argument }) })))
    }
}

impl Plugins {
    /// Loads those that are due, side by side. Gives what the owner has yet to be told of them.
    pub async fn prepare(&self) -> Vec<String> {
        self.untold(self.load_due().await)
    }

    fn untold(&self, mut problems: Vec<String>) -> Vec<String> {
        let mut told = self.told.lock().unwrap_or_else(PoisonError::into_inner);
        problems.retain(|problem| told.insert(problem.clone()));
        problems
    }

    async fn load_due(&self) -> Vec<String> {
        let due = self.enabled().iter().filter(|plugin| plugin.is_due());
        let loads = due.map(|plugin| async move {
            if let Some(cause) = plugin.hang() {
                return vec![cause];
            }
            let cached = plugin.known().map(|known| known.notes.clone()).unwrap_or_default();
            match plugin.connect().await {
                Ok(_) => {
                    let notes =
                        plugin.last_known().notes.clone().into_iter().filter(|note| !cached.contains(note));
                    notes.map(|note| format!("the plugin {}: {note}", plugin.name())).collect()
                }
                Err(cause) => vec![cause],
            }
        });
        join_all(loads).await.concat()
    }

    /// A sentence for each tool of the plugin's that an earlier plugin has too.
    pub fn clashes(&self, plugin: &Plugin) -> Vec<String> {
        let clash = |name: &String| {
            let first = self.shared.owner_of(name).filter(|first| first.name() != plugin.name())?;
            Some(format!("its tool `{name}` is hidden by that of the plugin {}", first.name()))
        };
        plugin.last_known().tools.iter().filter_map(|tool| clash(&tool.name)).collect()
    }

    fn commanded_by<'a>(&'a self, audience: &'a Audience) -> impl Iterator<Item = &'a Arc<Plugin>> {
        let is_offered = |plugin: &&Arc<Plugin>| {
            audience.trust == Trust::Owner && audience.offers(&tools::toolset(plugin))
        };
        self.enabled().iter().filter(is_offered)
    }
}

impl Plugin {
    /// Its name and what it adds, or why it cannot be loaded, on one line. It starts nothing.
    pub fn summary(&self) -> String {
        let Some(known) = self.known() else { return format!("{}: not loaded yet", self.name()) };
        let tools = known.tools.iter().filter(|tool| tool.hindrance.is_none()).map(|tool| tool.name.clone());
        let parts: [(&str, Vec<String>); 6] = [
            ("tools", tools.collect()),
            ("its own", known.replacements.iter().map(|tool| tool.name.clone()).collect()),
            ("skills", known.skills.iter().map(|skill| format!("{}:{}", self.name(), skill.name)).collect()),
            ("commands", known.commands.iter().map(|command| format!("/{}", command.name)).collect()),
            ("command line", known.cli_commands.iter().map(|name| format!("talaria {name}")).collect()),
            ("hooks", crate::hooks::PluginHooks::events(&known).map(str::to_owned).collect()),
        ];
        let parts = parts.iter().filter(|(_, names)| !names.is_empty());
        let parts: Vec<_> = parts.map(|(kind, names)| format!("{kind} {}", names.join(", "))).collect();
        let adds =
            if parts.is_empty() { "no tools, skills or commands".to_owned() } else { parts.join("; ") };
        self.failure().unwrap_or_else(|| format!("{}: {adds}", self.name()))
    }
}
