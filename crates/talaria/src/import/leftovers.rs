//! Names all else in a Hermes home, so that nothing stays behind unmentioned.

use std::path::Path;

use anyhow::Result;
use rustix::process::{Pid, test_kill_process};
use serde_json::Value;
use talaria_gateway::platforms::PLATFORMS;
use talaria_gateway::platforms::webhook::SUBSCRIPTIONS;
use walkdir::WalkDir;

use super::Import;
use super::files::COPIED;
use crate::dotenv;
use crate::home::read_text;

/// Beside [`COPIED`].
const CARRIED: &[&str] = &[
    ".env",
    "active_profile",
    "auth.json",
    "config.yaml",
    "cron/jobs.json",
    "memories/MEMORY.md",
    "memories/USER.md",
    "pairing",
    "platforms/pairing",
    "profiles",
    SUBSCRIPTIONS,
];
/// Only some of what is in these is carried.
const MIXED: [&str; 3] = ["cron", "memories", "platforms"];
/// Hermes' program, and what it makes anew by itself.
const WORTHLESS: &[&str] = &[
    ".clean_shutdown",
    ".hermes_history",
    ".install_method",
    ".skills_prompt_snapshot.json",
    ".update_check",
    "bin",
    "channel_directory.json",
    "gateway_state.json",
    "hermes-agent",
    "node",
    "processes.json",
    "sandboxes",
];
const REASONS: &[(&str, &str)] = &[
    ("checkpoints", "undo begins with the turns that Talaria makes"),
    ("cron/executions.db", "`talaria cron runs` begins anew; the results and the runs' sessions are carried"),
    ("logs", "Talaria keeps logs of its own"),
    ("mcp-tokens", "log in again with `talaria mcp login NAME`"),
    ("response_store.db", "an API client's `previous_response_id` does not carry over; the sessions do"),
    ("sessions", "each chat begins a new session, and `/resume ID` goes back to an old one"),
];
/// The platforms that only Hermes has, each with the start of its variables.
const ABSENT_PLATFORMS: &[(&str, &str)] = &[
    ("msgraph_webhook", "MSGRAPH_WEBHOOK_"),
    ("photon", "PHOTON_"),
    ("raft", "RAFT_"),
    ("relay", "GATEWAY_RELAY_"),
    ("simplex", "SIMPLEX_"),
    ("whatsapp", "WHATSAPP_"),
    ("yuanbao", "YUANBAO_"),
];

impl Import {
    pub(super) fn list_leftovers(&mut self) -> Result<()> {
        let mut names = Vec::new();
        for folder in [""].into_iter().chain(MIXED).filter(|folder| self.from.join(folder).is_dir()) {
            for entry in std::fs::read_dir(self.from.join(folder))? {
                names.push(Path::new(folder).join(entry?.file_name()).display().to_string());
            }
        }
        names.sort();
        for name in names.iter().map(String::as_str) {
            let is_carried = CARRIED.contains(&name) || COPIED.iter().any(|(own, _)| *own == name);
            let is_worthless = WORTHLESS.contains(&name)
                || [".lock", ".pid", "-wal", "-shm", "cache", "cache.json", "cache.yaml"]
                    .iter()
                    .any(|end| name.ends_with(end))
                || ["state.db", "cron/ticker_"].iter().any(|start| name.starts_with(start));
            let is_empty =
                std::fs::read_dir(self.from.join(name)).is_ok_and(|mut inside| inside.next().is_none());
            if !(is_carried || is_worthless || is_empty || MIXED.contains(&name)) {
                let known = REASONS.iter().find(|(known, _)| *known == name);
                let why = known
                    .map_or("Talaria does not read it; copy it yourself if a script does", |(_, why)| why);
                self.report.left.push(format!("{name}: {why}"));
            }
        }
        Ok(())
    }

    /// What was installed in Hermes' own Python is not in its home.
    pub(super) fn list_plugins_to_install(&mut self) {
        let manifests =
            WalkDir::new(self.from.join("plugins")).follow_links(true).max_depth(3).into_iter().flatten();
        let manifests =
            manifests.filter(|file| file.file_name() == "plugin.yaml" || file.file_name() == "plugin.yml");
        let mut missing = self.loaded.config.plugins.enabled.clone();
        for manifest in manifests {
            let (path, folder) = (manifest.path(), manifest.path().parent().unwrap_or(manifest.path()));
            let fields: Value = serde_saphyr::from_str(&read_text(path).ok().flatten().unwrap_or_default())
                .unwrap_or_default();
            missing.retain(|name| fields["name"] != *name && !folder.ends_with(name));
            let has_needs = !fields["pip_dependencies"].is_null() || folder.join("requirements.txt").exists();
            if let Some(inner) = folder.strip_prefix(&self.from).ok().filter(|_| has_needs) {
                let own = self.home.path.join(inner);
                self.report.to_do.push(format!(
                    "a plugin needs packages; `talaria plugins install {}` adds them",
                    own.display()
                ));
            }
        }
        self.report.left.extend(missing.iter().map(|name| {
            format!("the plugin {name}: it is enabled, but not in plugins/; if it is a package, `talaria plugins install` it")
        }));
    }

    pub(super) fn list_absent_platforms(&mut self) {
        let text = read_text(&self.from.join(".env")).ok().flatten().unwrap_or_default();
        let is_set = |value: &str| !["", "false", "0"].contains(&value.to_lowercase().as_str());
        // `WHATSAPP_CLOUD_` is another platform's, which there is.
        let ours: Vec<String> = PLATFORMS.iter().flat_map(|platform| platform.prefixes()).collect();
        let mut variables = dotenv::lines(&text);
        variables.retain(|(name, value, _)| is_set(value) && !ours.iter().any(|own| name.starts_with(own)));
        let absent = ABSENT_PLATFORMS
            .iter()
            .filter(|(_, start)| variables.iter().any(|(name, ..)| name.starts_with(start)));
        self.report.left.extend(
            absent.map(|(id, _)| format!("the platform {id}: Talaria has none; its variables do nothing")),
        );
    }
}

pub fn is_platform(id: &str) -> bool {
    PLATFORMS.iter().any(|platform| platform.id == id)
}

/// The process of the Hermes gateway that serves this home, if one does.
pub fn running_gateway(home: &Path) -> Option<i32> {
    let record: Value = serde_json::from_str(&read_text(&home.join("gateway.pid")).ok()??).ok()?;
    let pid = i32::try_from(record["pid"].as_u64().or(record.as_u64())?).ok()?;
    // The file outlives a crash, and the number may be another program's by now.
    let is_another = std::fs::read(format!("/proc/{pid}/cmdline"))
        .is_ok_and(|words| !String::from_utf8_lossy(&words).contains("hermes"));
    (test_kill_process(Pid::from_raw(pid)?).is_ok() && !is_another).then_some(pid)
}
