//! `config.yaml`: whole where there is none yet, and otherwise each setting that the owner has not made.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, Result, anyhow};
use serde_json::Value;

use super::Import;
use super::ledger::Item;
use crate::config::file::{File, Invalid};
use crate::config::key::{self, Key};
use crate::config::{self, Loaded, edit};
use crate::daemon;
use crate::dotenv::Env;
use crate::home::read_text;

const FILE: &str = "config.yaml";
/// Each entry of these goes whole. Mixed with the owner's, one's key could be sent to the other's address.
const LISTS_OF_SERVERS: [&str; 3] = ["providers", "auxiliary", "mcp_servers"];
const SERVERS: [&str; 5] = ["model", "embedding", "image_gen", "stt", "tts"];
/// It follows an error in a config, and is no cure for one in Hermes'.
const CURE: &str = "; mend it with `talaria config edit`";

impl Import {
    pub(super) fn carry_config(&mut self) -> Result<()> {
        let (from, path) = (self.from.join(FILE), self.home.config());
        let theirs = self.usable(&from, read_text(&from)?.unwrap_or_default())?;
        let settings = File::parse(&from, &theirs)?.settings.value;
        let text = self.rewrite(FILE, |import, old| {
            let is_first = old.trim().is_empty() && import.recall(FILE)?.is_none();
            let (ours, units) = (File::parse(&path, old)?.settings.value, units(Key::new(), &settings));
            let name = |key: &Key| format!("`{}` in {FILE}", key.join("."));
            let own = |key: &Key| key::get(&ours, key).filter(|own| !key::is_blank(own));
            let mut wanted = Vec::new();
            for (key, value) in units.iter().filter(|_| !is_first) {
                let item = Item { part: "settings", name: &name(key), theirs: value, ours: own(key) };
                wanted.extend(import.judge(&item)?.writes().then(|| (key.clone(), *value)));
            }
            let env = import.loaded.env.clone();
            let mut draft = Draft {
                path: &path,
                text: if is_first { &theirs } else { old }.to_owned(),
                env: config::interpret(&path, old, env.clone()).is_ok().then_some(env),
                refused: HashMap::new(),
            };
            draft.write(&wanted);
            for (key, value) in &units {
                let name = name(key);
                import.look_for_old_path(&name, &value.to_string());
                let item = Item { part: "settings", name: &name, theirs: value, ours: own(key) };
                let carried = import.carry(item, || draft.refused.remove(key).map_or(Ok(()), Err));
                import.report.left.extend(carried.err().map(|error| format!("{name}: {error:#}")));
            }
            import.remember(FILE, true.into());
            Ok(draft.text)
        })?;
        self.take_config(&text)
    }

    /// Says what of the config and the variables has no effect here.
    pub(super) fn check_config(&mut self) -> Result<()> {
        let view = daemon::view(&self.loaded, None)?;
        self.report.has_daemon_work |= !view.platforms.is_empty();
        self.report.to_do.extend(self.loaded.warnings.iter().cloned().chain(view.warnings));
        self.report
            .to_do
            .extend(view.broken.iter().map(|(id, cause)| format!("{id} cannot be opened: {cause}")));
        for open in &view.platforms {
            let access = &open.access;
            if access.allowed.len() > 1 && access.owners.is_empty() {
                self.report.to_do.push(format!(
                    "{0} allows several people, and all are guests until you run \
                     `talaria config set platforms.{0}.allow_admin_from YOUR_ID`",
                    open.id
                ));
            }
        }
        self.report.left.extend(crate::hermes::settings::unsupported(&self.loaded));
        self.list_absent_platforms();
        Ok(())
    }

    fn take_config(&mut self, text: &str) -> Result<()> {
        let loaded = config::interpret(&self.home.config(), text, self.loaded.env.clone())?;
        self.loaded = Loaded { home: self.home.clone(), ..loaded };
        Ok(())
    }

    /// Hermes' text less the settings with which Talaria would not start.
    fn usable(&mut self, path: &Path, mut text: String) -> Result<String> {
        loop {
            let Err(error) = config::interpret(path, &text, self.loaded.env.clone()) else { return Ok(text) };
            let Some(Invalid { key, problem, .. }) = error.downcast_ref() else {
                return Err(anyhow!(
                    "{}; mend it, and import again",
                    error.to_string().trim_end_matches(CURE)
                ));
            };
            let without = |depth: usize| {
                let key = &key[..depth];
                let shorter = edit::set(path, &text, &key::join(key), None).ok()?;
                (shorter.len() < text.len()).then(|| (key.join("."), shorter))
            };
            // A setting that a variable makes is not in the file. Loading the config then names it.
            let is_written =
                File::parse(path, &text).is_ok_and(|file| key::get(&file.settings.value, key).is_some());
            let found = (1..=key.len()).rev().filter(|_| is_written).find_map(without);
            let Some((name, shorter)) = found else { return Ok(text) };
            self.report.left.push(format!("`{name}` in {FILE}: here, {problem}"));
            text = shorter;
        }
    }
}

/// The owner's config, while Hermes' settings go into it.
struct Draft<'a> {
    path: &'a Path,
    text: String,
    /// `None` if it had an error before, so that no edit can be checked.
    env: Option<Env>,
    refused: HashMap<Key, anyhow::Error>,
}

impl Draft<'_> {
    /// All at once, since a check costs as much for one as for hundreds. Halving finds those that fail.
    fn write(&mut self, settings: &[(Key, &Value)]) {
        let edited = match settings {
            [] => return,
            [(key, value)] => edit::set(self.path, &self.text, &key::join(key), Some(value)),
            _ => edit::set_all(self.path, &self.text, settings).context("they cannot be set together"),
        };
        let checked = edited.and_then(|edited| match &self.env {
            Some(env) => config::interpret(self.path, &edited, env.clone()).map(|_| edited),
            None => Ok(edited),
        });
        match (checked, settings) {
            (Ok(edited), _) => self.text = edited,
            (Err(error), [(key, _)]) => drop(self.refused.insert(key.clone(), error)),
            (Err(_), _) => settings.chunks(settings.len().div_ceil(2)).for_each(|half| self.write(half)),
        }
    }
}

/// The settings that are carried one by one.
fn units(key: Key, value: &Value) -> Vec<(Key, &Value)> {
    let is_whole = match &key[..] {
        [section] => SERVERS.contains(&section.as_str()),
        [section, _] => LISTS_OF_SERVERS.contains(&section.as_str()) || section == "secrets",
        _ => false,
    };
    match value {
        _ if key::is_blank(value) || key == ["_config_version"] => Vec::new(),
        Value::Object(fields) if !is_whole => {
            fields.iter().flat_map(|(name, value)| units(key::below(&key, name), value)).collect()
        }
        _ => vec![(key, value)],
    }
}
