//! A form's changes, made on the text of `config.yaml` and `.env` as it is now.
//!
//! Invariants: only the changed settings' lines differ; a setting that was edited elsewhere since the page
//! showed it is never overwritten; and a new secret goes to `.env`.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Deserialize;
use serde_json::Value;
use talaria_core::Mask;

use super::field::{Field, Kind, plain, referred};
use super::form::{Form, Subject};
use super::veil::{self, Veil};
use crate::config::file::Invalid;
use crate::config::{self, Loaded, edit, items, key};
use crate::dashboard::refuse;
use crate::dotenv::{self, Env};
use crate::home::Home;
use crate::logins::slots::host_of;

const MAX_VALUE_BYTES: usize = 32_000;
const MAX_NAME_CHARS: usize = 64;
/// Below the size at which the files would no longer be read.
const MAX_FILE_BYTES: usize = 900_000;

#[derive(Deserialize)]
pub struct Edit {
    pub subject: Subject,
    #[serde(default)]
    pub name: String,
    /// The stamp of the entry as it was shown. `None` makes a new one.
    pub was: Option<String>,
    #[serde(default)]
    pub changes: BTreeMap<String, Change>,
}

#[derive(Deserialize)]
pub struct Change {
    was: String,
    value: Typed,
}

/// What is empty takes a setting out.
#[derive(Deserialize)]
#[serde(untagged)]
enum Typed {
    One(String),
    List(Vec<String>),
    Named(BTreeMap<String, String>),
}

pub struct Draft {
    pub before: Loaded,
    pub form: Form,
    /// The texts of `.env` and `config.yaml`.
    pub texts: [String; 2],
    /// The settings that were taken out, since they were for another server.
    pub dropped: Vec<String>,
    env: Env,
}

pub fn conflict(what: &str) -> anyhow::Error {
    refuse(
        409,
        format!(
            "{what} was changed elsewhere since this page showed it, so nothing was written; open it again"
        ),
    )
}

impl Draft {
    pub fn begin(home: &Home, texts: [&str; 2], edit: &Edit) -> Result<Self> {
        let before = config::interpret(&home.config(), texts[1], Env::load(home)?.0)?;
        let before = Loaded { home: home.clone(), ..before };
        let name = match (edit.subject, &edit.was) {
            (Subject::Fallback, None) => before.config.fallback_providers.len().to_string(),
            _ => edit.name.clone(),
        };
        let form = Form::new(&before, edit.subject, &name)?;
        match (&edit.was, form.written(&before)) {
            _ if !edit.subject.has_entries() => {}
            (None, Some(_)) => bail!("there is already one called `{name}`; choose another name"),
            (None, None) => ensure!(
                (1..=MAX_NAME_CHARS).contains(&name.chars().count())
                    && name.chars().all(|c| c.is_alphanumeric() || "-_".contains(c)),
                "a name has up to {MAX_NAME_CHARS} letters, digits, - and _"
            ),
            (Some(_), None) => return Err(conflict("the entry")),
            // Its place in the list may now be another's.
            (Some(was), Some(_)) if edit.subject == Subject::Fallback && *was != form.stamp(&before) => {
                return Err(conflict("the list of fallbacks"));
            }
            (Some(_), Some(_)) => {}
        }
        Ok(Self {
            env: before.env.clone(),
            before,
            form,
            texts: texts.map(str::to_owned),
            dropped: Vec::new(),
        })
    }

    /// Makes the changes and checks them. Gives the settings as they would be.
    pub fn apply(&mut self, edit: &Edit) -> Result<Loaded> {
        let fields = std::mem::take(&mut self.form.fields);
        if let Some(name) = edit.changes.keys().find(|name| fields.iter().all(|field| field.name != **name)) {
            bail!("this form has no setting `{name}`");
        }
        for (field, change) in fields.iter().filter_map(|field| Some((field, edit.changes.get(&field.name)?)))
        {
            if edit.was.is_some() && change.was != field.stamp(&self.before) {
                return Err(conflict(&format!("`{}`", field.name)));
            }
            self.change(field, &change.value).with_context(|| format!("`{}`", field.name))?;
        }
        self.form.fields = fields;
        self.drop_old_keys(edit)?;
        let after = self.outcome()?;
        let changed: Vec<&str> = edit.changes.keys().map(String::as_str).collect();
        match self.form.check(&self.before, &after, &changed) {
            Ok(()) => Ok(after),
            Err(flaw) => bail!(self.form.scrub(&after, &format!("{flaw:#}"))),
        }
    }

    pub fn remove(&mut self, edit: &Edit) -> Result<()> {
        ensure!(edit.subject.has_entries(), "that cannot be removed");
        if edit.was != Some(self.form.stamp(&self.before)) {
            return Err(conflict("the entry"));
        }
        self.set(&self.form.section.clone(), None)?;
        self.outcome().map(drop)
    }

    fn outcome(&self) -> Result<Loaded> {
        ensure!(self.texts.iter().all(|text| text.len() < MAX_FILE_BYTES), "the settings would pass 900 kB");
        let home = self.before.home.clone();
        match config::interpret(&home.config(), &self.texts[1], self.env.clone()) {
            Ok(after) => Ok(Loaded { home, ..after }),
            Err(error) => Err(match error.downcast::<Invalid>() {
                Ok(invalid) => anyhow!(invalid.problem),
                Err(other) => other,
            }),
        }
    }

    fn change(&mut self, field: &Field, typed: &Typed) -> Result<()> {
        match (field.kind, typed) {
            (Kind::Secret, Typed::One(secret)) => self.secret(field, line(secret)?),
            (Kind::Secrets, Typed::Named(named)) => {
                named.iter().try_for_each(|(name, secret)| self.named_secret(field, name, line(secret)?))
            }
            (Kind::List, Typed::List(typed)) => {
                let typed =
                    typed.iter().map(|item| line(item).map(str::to_owned)).collect::<Result<Vec<_>>>()?;
                let old = field.items(&self.before);
                let items = veil::restored(&typed, &old, &field.shown_items(&old, &Veil::of(&self.before)))?;
                self.put(field, &items.join(","), items.into())
            }
            (Kind::Prose, Typed::One(text)) => {
                ensure!(text.len() <= MAX_VALUE_BYTES, "it may have {MAX_VALUE_BYTES} bytes");
                ensure!(!Mask::is_in(text), "it holds a masked secret, which would be lost; take it out");
                self.put(field, text.trim(), text.trim().into())
            }
            (Kind::Text, Typed::One(text)) => {
                let text = veil::whole(line(text)?)?;
                self.put(field, text, text.into())
            }
            (Kind::Switch, Typed::One(word)) => {
                ensure!(["", "true", "false"].contains(&word.as_str()), "it must be true or false");
                self.put(field, word, (word == "true").into())
            }
            (Kind::Choice, Typed::One(word)) => {
                ensure!(
                    word.is_empty() || field.choices.contains(word),
                    "it must be one of: {}",
                    field.choices.join(", ")
                );
                self.put(field, word, word.as_str().into())
            }
            (Kind::Number, Typed::One(text)) => {
                let (text, key) = (line(text)?, field.key.as_deref().map(key::join).unwrap_or_default());
                self.put(field, text, edit::value_for(&key, text))
            }
            _ => bail!("that is the wrong kind of value"),
        }
    }

    /// Writes it where it stands: as `text` in a variable, or as `value` in the file.
    fn put(&mut self, field: &Field, text: &str, value: Value) -> Result<()> {
        let set: Vec<&str> = field.set_variables(&self.before).into_iter().map(|(name, _)| name).collect();
        let is_written = !field.written(&self.before).is_null();
        // The file's list and the variables' are joined, so what was shown as one becomes one.
        let prefers_file = is_written && (field.kind == Kind::List || field.name == "enabled");
        let only_place = field.variables.first().map(String::as_str).filter(|_| field.key.is_none());
        let variable =
            set.first().copied().filter(|_| !prefers_file).or(only_place).filter(|_| !text.is_empty());
        set.iter()
            .filter(|name| Some(**name) != variable)
            .try_for_each(|name| self.set_variable(name, ""))?;
        match (variable, &field.key) {
            (Some(name), _) => self.set_variable(name, text),
            (None, Some(key)) => self.set(key, (!text.is_empty()).then_some(&value)),
            (None, None) => Ok(()),
        }
    }

    fn secret(&mut self, field: &Field, secret: &str) -> Result<()> {
        let is_reference = referred(secret).is_some() && field.key.is_some();
        match (field.variables.first(), &field.key) {
            (Some(variable), key) => {
                self.set_variable(variable, if is_reference { "" } else { secret })?;
                key.iter().try_for_each(|key| self.set(key, is_reference.then_some(&secret.into())))
            }
            (None, Some(key)) => self.store(key, &field.name, secret),
            (None, None) => Ok(()),
        }
    }

    fn named_secret(&mut self, field: &Field, name: &str, secret: &str) -> Result<()> {
        ensure!(
            secret.is_empty()
                || (name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
                    && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))),
            "a name there has ASCII letters, digits, - and _"
        );
        field.key.iter().try_for_each(|key| self.store(&key::below(key, name), name, secret))
    }

    /// Puts a secret in a variable of this entry's own, and that variable's name at `key`.
    fn store(&mut self, key: &[String], what: &str, secret: &str) -> Result<()> {
        let owner = match self.form.subject {
            Subject::Fallback => "fallback".to_owned(),
            Subject::Mcp => format!("mcp_{}", self.form.name),
            Subject::Provider => format!("custom_{}", self.form.name),
            _ => self.form.section.join("_"),
        };
        // The last word tells every mask that it is a secret.
        let ending =
            if config::secrets::names_a_secret(what) && what.contains(['_', '-']) { "" } else { "_secret" };
        let spell = |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_uppercase() } else { '_' };
        let stem: String = format!("{owner}_{what}{ending}").chars().map(spell).collect();
        let written = key::get(&self.before.written, key).map(plain).unwrap_or_default();
        let is_own = |name: &&str| {
            name.starts_with(&stem) && self.texts[1].matches(&format!("${{{name}}}")).count() == 1
        };
        if let Some(old) = referred(&written).filter(is_own) {
            self.set_variable(old, "")?;
        }
        if secret.is_empty() || referred(secret).is_some() {
            return self.set(key, (!secret.is_empty()).then_some(&secret.into()));
        }
        let numbered = (2..).map(|number| format!("{stem}_{number}"));
        let mut names = [stem.clone()].into_iter().chain(numbered);
        let name = names.find(|name| self.env.get(name).is_none()).unwrap_or_default();
        self.set_variable(&name, secret)?;
        self.set(key, Some(&format!("${{{name}}}").into()))
    }

    /// A key that was given for one server must not reach another.
    fn drop_old_keys(&mut self, edit: &Edit) -> Result<()> {
        if !edit.subject.is_a_model() || edit.was.is_none() {
            return Ok(());
        }
        let server = |loaded: &Loaded| {
            let entry = self.form.written(loaded).cloned().unwrap_or_default();
            (plain(&entry["provider"]), host_of(&loaded.env.expand(&plain(&entry["base_url"])).0))
        };
        if server(&self.before) == server(&self.outcome()?) {
            return Ok(());
        }
        for name in ["api_key", "key_env", "extra_headers"] {
            let key = key::below(&self.form.section, name);
            if !edit.changes.contains_key(name) && key::get(&self.before.written, &key).is_some() {
                self.set(&key, None)?;
                self.dropped.push(name.to_owned());
            }
        }
        Ok(())
    }

    fn set(&mut self, key: &[String], value: Option<&Value>) -> Result<()> {
        self.texts[1] = items::set(&self.before.home.config(), &self.texts[1], &key::join(key), value)?;
        Ok(())
    }

    fn set_variable(&mut self, name: &str, value: &str) -> Result<()> {
        // Only an empty line in `.env` can hide a variable of the process.
        let stays = !value.is_empty() || std::env::var_os(name).is_some();
        self.texts[0] = dotenv::edit(&self.texts[0], name, stays.then_some(value))?;
        self.env.set(name, value);
        Ok(())
    }
}

fn line(typed: &str) -> Result<&str> {
    ensure!(typed.len() <= MAX_VALUE_BYTES, "it may have {MAX_VALUE_BYTES} bytes");
    ensure!(!typed.trim().contains(char::is_control), "it must be one line");
    Ok(typed.trim())
}
