//! `.env`, a variable at a time, and the keys in `auth.json`. No value is ever shown.

use anyhow::Result;
use serde_json::{Value, json};
use talaria_models::Provider;

use super::Import;
use super::ledger::Item;
use super::records::read_json;
use crate::dotenv::{self, Env};
use crate::home::read_text;

const FILE: &str = ".env";
/// It would lead scripts and plugins back to the old home.
const HOME: &str = "HERMES_HOME";

impl Import {
    pub(super) fn carry_variables(&mut self) -> Result<()> {
        let path = self.from.join(FILE);
        let written = read_text(&path)?.unwrap_or_default();
        self.report.left.extend(Env::of(&written, &path).1);
        let theirs = dotenv::edit(&written, HOME, None)?;
        if theirs != written {
            self.report.left.push(format!("{HOME} in .env: Talaria sets it for scripts, to its own home"));
        }
        let text = self.rewrite(FILE, |import, old| {
            // A first file is taken whole, with its comments.
            let is_first = old.trim().is_empty() && import.recall(FILE)?.is_none();
            let (mut text, ours) = (if is_first { &theirs } else { old }.to_owned(), dotenv::lines(old));
            for (name, value, line) in dotenv::lines(&theirs) {
                let own = ours.iter().find(|(own, ..)| *own == name).map(|(_, value, _)| json!(value));
                let label = format!("{name} in .env");
                import.look_for_old_path(&label, &value);
                let item =
                    Item { part: "variables", name: &label, theirs: &json!(value), ours: own.as_ref() };
                import.carry(item, || {
                    if !is_first {
                        text = dotenv::with_line(&text, name, line)?;
                    }
                    Ok(())
                })?;
            }
            import.remember(FILE, true.into());
            Ok(text)
        })?;
        self.loaded.env = Env::of(&text, &path).0;
        Ok(())
    }

    pub(super) fn carry_keys(&mut self) -> Result<()> {
        let Some(auth) = read_json(&self.from.join("auth.json"))? else { return Ok(()) };
        let section = |name: &str| auth[name].as_object().into_iter().flatten();
        let mut logins: Vec<&String> = section("providers").map(|(provider, _)| provider).collect();
        for (provider, pool) in section("credential_pool") {
            let pool = pool.as_array().map_or(&[][..], Vec::as_slice);
            logins.extend(pool.iter().any(|entry| entry["auth_type"] == "oauth").then_some(provider));
            // The others only mirror a variable or the config.
            let is_own_key = |entry: &&Value| {
                entry["auth_type"] != "oauth"
                    && entry["source"].as_str().is_some_and(|source| source.starts_with("manual"))
            };
            let keys = pool.iter().filter(is_own_key).filter_map(|entry| entry["access_token"].as_str());
            for (place, key) in keys.enumerate() {
                if place > 0 || !self.carry_key(provider, key)? {
                    self.report.left.push(format!(
                        "key {} of {provider} in auth.json: a provider has one key here; `talaria auth add` sets it",
                        place + 1
                    ));
                }
            }
        }
        logins.sort();
        logins.dedup();
        self.report.left.extend(logins.into_iter().map(|provider| {
            format!(
                "the login to {provider} in auth.json: renewing it here would log Hermes out; see `talaria auth --help`"
            )
        }));
        Ok(())
    }

    /// Says whether the key has a variable to go to.
    fn carry_key(&mut self, provider: &str, key: &str) -> Result<bool> {
        let Some(name) = Provider::named(provider).and_then(|known| known.key_variables.first()) else {
            return Ok(false);
        };
        let text = self.rewrite(FILE, |import, old| {
            let own = dotenv::lines(old).into_iter().find(|(own, ..)| own == name);
            let own = own.map(|(_, value, _)| json!(value)).filter(|value| value != "");
            let (mut text, label) = (old.to_owned(), format!("the key of {provider} in auth.json"));
            let item = Item { part: "variables", name: &label, theirs: &json!(key), ours: own.as_ref() };
            import.carry(item, || dotenv::edit(old, name, Some(key)).map(|edited| text = edited))?;
            Ok(text)
        })?;
        if self.is_dry {
            self.loaded.env.set(name, key);
        } else {
            self.loaded.env = Env::of(&text, &self.home.env()).0;
        }
        Ok(true)
    }
}
