//! The JSON files that both programs go on writing, a record at a time: pairings, webhooks, and the skills'
//! usage and pins.

use std::path::{Component, Path};

use anyhow::{Context, Result, ensure};
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};
use talaria_gateway::platforms::webhook::SUBSCRIPTIONS;
use talaria_knowledge::skills::contents;
use talaria_protocol::text;

use super::Import;
use super::ledger::{Item, Verdict};
use super::leftovers::is_platform;
use crate::home::read_text;

pub const USAGE: &str = "skills/.usage.json";
pub const PINS: &str = "skills/.hub/lock.json";
const APPROVED: &str = "-approved.json";
/// The second is the older place.
const PAIRING: [&str; 2] = ["platforms/pairing", "pairing"];

impl Import {
    pub(super) fn carry_records(&mut self) {
        self.attempt(PINS, Self::carry_pins);
        self.attempt(USAGE, Self::carry_usage);
        self.attempt(SUBSCRIPTIONS, |import| {
            let Some(routes) = read_json(&import.from.join(SUBSCRIPTIONS))? else { return Ok(()) };
            import.carry_map("webhooks", SUBSCRIPTIONS, None, &routes).map(drop)
        });
        // Hermes reads the older folder for as long as that has anything in it.
        let lists = PAIRING.iter().rev().map(|folder| {
            let entries = std::fs::read_dir(self.from.join(folder)).into_iter().flatten().flatten();
            entries.map(|entry| entry.path()).collect::<Vec<_>>()
        });
        let mut lists = lists.into_iter().find(|files| !files.is_empty()).unwrap_or_default();
        lists.sort();
        for path in lists {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            self.attempt(&name, |import| import.carry_pairings(&path, &name));
        }
    }

    fn carry_pairings(&mut self, path: &Path, name: &str) -> Result<()> {
        let Some(platform) = name.strip_suffix(APPROVED) else {
            if name.ends_with("-pending.json") && read_json(path)?.is_some_and(|codes| codes != json!({})) {
                self.report.left.push(format!("{name}: pairing codes that wait; those people can ask again"));
            }
            return Ok(());
        };
        let Some(people) = read_json(path)?.filter(|people| *people != json!({})) else { return Ok(()) };
        let [usual, older] = PAIRING.map(|folder| self.home.path.join(folder).is_dir());
        let folder = PAIRING[usize::from(older && !usual)];
        let is_any_new = self.carry_map("pairings", &format!("{folder}/{name}"), None, &people)?;
        if is_any_new && is_platform(platform) {
            self.report.to_do.push(format!(
                "people who were paired on {platform} are guests here; if you are one of them, run \
                 `talaria config set platforms.{platform}.allow_admin_from YOUR_ID`"
            ));
        }
        Ok(())
    }

    fn carry_pins(&mut self) -> Result<()> {
        let Some(mut lock) = read_json(&self.from.join(PINS))? else { return Ok(()) };
        let Some(pins) = lock.get_mut("installed").and_then(Value::as_object_mut) else { return Ok(()) };
        for pin in pins.values_mut() {
            // The two hash a folder differently. A skill that was edited keeps a hash that fits nothing.
            let place = pin["install_path"].as_str().map(Path::new);
            let place =
                place.filter(|place| place.components().all(|part| matches!(part, Component::Normal(_))));
            let Some(folder) = place.map(|place| self.from.join("skills").join(place)) else { continue };
            if hash_as_hermes(&folder).is_some_and(|hash| pin["content_hash"] == hash)
                && let Ok(own) = contents::digest_of(&folder)
            {
                pin["content_hash"] = own.into();
            }
        }
        self.carry_map("skill pins", PINS, Some("installed"), &lock["installed"]).map(drop)
    }

    /// By the field, since every use changes a record, and a pin must come over all the same.
    fn carry_usage(&mut self) -> Result<()> {
        let Some(Value::Object(theirs)) = read_json(&self.from.join(USAGE))? else { return Ok(()) };
        let change = |import: &mut Self, ours: &mut Map<String, Value>| {
            for (skill, fields) in &theirs {
                for (field, value) in fields.as_object().into_iter().flatten() {
                    let name = format!("`{field}` of {skill} in {USAGE}");
                    let own = ours.get(skill).and_then(|own| own.get(field)).cloned();
                    let item = Item { part: "skill pins", name: &name, theirs: value, ours: own.as_ref() };
                    // Counts and times drift apart as a matter of course, which is not worth a word.
                    let verdict = match field == "pinned" && (*value == true || own == Some(true.into())) {
                        true => import.carry(item, || Ok(()))?,
                        false => import.judge(&item)?,
                    };
                    if verdict.writes() || verdict == Verdict::Same {
                        import.remember(&name, super::ledger::digest(value));
                        let record = ours.entry(skill).or_insert_with(|| json!({})).as_object_mut();
                        record.map(|record| record.insert(field.clone(), value.clone()));
                    }
                }
            }
            Ok(())
        };
        self.rewrite_json(USAGE, change)
    }

    /// Says whether any record is new.
    fn carry_map(
        &mut self,
        part: &'static str,
        file: &str,
        within: Option<&str>,
        theirs: &Value,
    ) -> Result<bool> {
        let mut is_any_new = false;
        self.rewrite_json(file, |import, whole| {
            for (key, value) in theirs.as_object().into_iter().flatten() {
                let ours = match within {
                    Some(name) => whole.entry(name).or_insert_with(|| json!({})).as_object_mut(),
                    None => Some(&mut *whole),
                };
                let ours = ours.context("the one here is damaged; mend or delete it")?;
                let (name, own) = (format!("{key} in {file}"), ours.get(key).cloned());
                let verdict =
                    import.carry(Item { part, name: &name, theirs: value, ours: own.as_ref() }, || {
                        ours.insert(key.clone(), value.clone());
                        Ok(())
                    })?;
                is_any_new |= verdict == Verdict::Add;
            }
            Ok(())
        })?;
        Ok(is_any_new)
    }

    fn rewrite_json(
        &mut self,
        file: &str,
        change: impl FnOnce(&mut Self, &mut Map<String, Value>) -> Result<()>,
    ) -> Result<()> {
        let rewritten = self.rewrite(file, |import, old| {
            let before: Map<String, Value> =
                serde_json::from_str(if old.trim().is_empty() { "{}" } else { old })
                    .ok()
                    .context("the one here is damaged; mend or delete it")?;
            let mut after = before.clone();
            change(import, &mut after)?;
            Ok(if after == before { old.to_owned() } else { format!("{:#}\n", Value::Object(after)) })
        });
        rewritten.map(drop)
    }
}

/// An object, or `None` if the file is missing or blank.
pub fn read_json(path: &Path) -> Result<Option<Value>> {
    let Some(text) = read_text(path)?.filter(|text| !text.trim().is_empty()) else { return Ok(None) };
    let value: Value = serde_json::from_str(&text)
        .with_context(|| format!("{} is not valid JSON; mend it, and import again", path.display()))?;
    ensure!(value.is_object(), "{} must hold a JSON object; mend it, and import again", path.display());
    Ok(Some(value))
}

fn hash_as_hermes(folder: &Path) -> Option<String> {
    let mut hash = Sha256::new();
    for name in contents::list(folder).ok()? {
        hash.update([name.as_os_str().as_encoded_bytes(), b"\0"].concat());
        super::files::hash_into(&mut hash, &folder.join(name)).ok()?;
    }
    Some(format!("sha256:{}", text::hex(&hash.finalize()[..8])))
}
