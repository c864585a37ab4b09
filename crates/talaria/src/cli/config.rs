//! `talaria config`.

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::output;
use crate::config::file::{File, Invalid};
use crate::config::{self, Loaded, edit, key, secrets, spellings};
use crate::dotenv::{self, Env};
use crate::home::{Home, read_text};
use crate::{hermes, wiring};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Print every setting as it is in force, with secrets hidden
    Show,
    /// Print one setting, such as agent.max_turns
    Get { key: String },
    /// Change one line of config.yaml, or of .env for a key in CAPITALS
    Set {
        key: String,
        #[arg(allow_hyphen_values = true)]
        value: String,
        /// Do not warn of an unknown key
        #[arg(long)]
        force: bool,
    },
    /// Take a setting out, so that its default applies
    Unset { key: String },
    /// Open config.yaml in $VISUAL or $EDITOR, then check it
    Edit,
    /// Report errors, which fail, and warnings
    Check,
    /// Print where config.yaml is
    Path,
    /// Print where .env is
    EnvPath,
}

pub fn run(home: &Home, Args { action, json }: Args) -> Result<()> {
    match action.unwrap_or(Action::Show) {
        Action::Show => {
            let mut settings = in_force(&load_aloud(home)?)?;
            if !json {
                drop_unset(&mut settings, &[]);
            }
            show(&settings, json)
        }
        Action::Get { key } if dotenv::is_variable(&key) => {
            let value = Env::load(home)?.0.get(&key).with_context(|| format!("{key} is not set"))?;
            show(&value.into(), json)
        }
        Action::Get { key } => show(&get(home, &key)?, json),
        Action::Set { key, value, .. } if dotenv::is_variable(&key) => {
            change_variable(home, &key, Some(&value))
        }
        Action::Unset { key } if dotenv::is_variable(&key) => change_variable(home, &key, None),
        Action::Set { key, value, force } => {
            let key = if key == "model" && !value.starts_with('{') { "model.default" } else { &key };
            change(home, key, Some(&edit::value_for(key, &value)))?;
            if config::schema(key).is_none() && !force {
                output::warning(&format!("written, but with no effect: {}", unknown(key)));
            }
            Ok(output::print(format!("Set {key} in {}", home.config().display()))?)
        }
        Action::Unset { key } => {
            ensure!(config::schema(&key).is_some() || as_written(home, &key)?.is_some(), unknown(&key));
            change(home, &key, None)
        }
        Action::Edit => {
            home.create()?;
            let editor = editor();
            // The editor's name may carry options; the path goes as an argument, never as shell text.
            let status = std::process::Command::new("sh")
                .arg("-c")
                .arg(format!("{editor} \"$1\""))
                .arg("sh")
                .arg(home.config())
                .status()?;
            ensure!(status.success(), "the editor `{editor}` failed ({status}); name another in $EDITOR");
            check(home, json)
        }
        Action::Check => check(home, json),
        Action::Path => show(&home.config().to_string_lossy().into(), json),
        Action::EnvPath => show(&home.env().to_string_lossy().into(), json),
    }
}

/// Loads the config and prints its warnings.
pub fn load_aloud(home: &Home) -> Result<Loaded> {
    config::load(home).inspect(warn)
}

/// From then on, none of its secrets is printed.
pub fn warn(loaded: &Loaded) {
    output::keep_secret(crate::rules::keys::mask(&loaded.home, loaded));
    loaded.warnings.iter().for_each(|warning| output::warning(warning));
}

/// Sets or unsets one key, unless that would leave the file with an error that it did not have.
pub fn change(home: &Home, key: &str, value: Option<&Value>) -> Result<()> {
    let (path, (env, _)) = (home.config(), Env::load(home)?);
    home.update(&path, |text| {
        let edited = config::items::set(&path, text, key, value)?;
        let fault = |text: &str| config::interpret(&path, text, env.clone()).err();
        let Some(error) = fault(&edited) else { return Ok(edited) };
        // An older error may hide the new one, so the value is then judged by itself.
        let own = match fault(text) {
            None => fault(&edited),
            Some(_) => {
                let alone = key::in_first_item(&spellings::meaning(&key::split(key)));
                let is_its_own = |error: &anyhow::Error| {
                    error.downcast_ref::<Invalid>().is_some_and(|invalid| invalid.key.starts_with(&alone))
                };
                fault(&edit::set(&path, "", &key::join(&alone), value)?).filter(is_its_own)
            }
        };
        if let Some(own) = own {
            let problem = own.downcast_ref::<Invalid>().map_or(own.to_string(), |own| own.problem.clone());
            bail!("{problem}; nothing was changed");
        }
        output::warning(&error.to_string());
        Ok(edited)
    })
}

/// A setting as it is in force, or an unknown key as it is written.
fn get(home: &Home, typed: &str) -> Result<Value> {
    let (settings, path) = (in_force(&config::load(home)?)?, key::split(typed));
    let meant = spellings::meaning(&path);
    match key::get(&settings, &meant).filter(|_| !spellings::is_in_old_list(&path)) {
        Some(value) => Ok(value.clone()),
        None => as_written(home, typed)?.with_context(|| match config::schema(typed) {
            Some(_) => format!("`{typed}` is not set"),
            None => unknown(typed),
        }),
    }
}

pub fn as_written(home: &Home, typed: &str) -> Result<Option<Value>> {
    let (path, key) = (home.config(), key::split(typed));
    let text = read_text(&path)?.unwrap_or_default();
    let file = File::parse(&path, &text)?;
    let mut value = key::get(&file.raw, &file.settings.origin(&key)).cloned();
    value.iter_mut().for_each(|value| secrets::hide(value, &Value::Null, &key));
    Ok(value)
}

fn change_variable(home: &Home, name: &str, value: Option<&str>) -> Result<()> {
    home.update(&home.env(), |text| dotenv::edit(text, name, value))?;
    Ok(output::print(format!(
        "{} {name} in {}",
        if value.is_some() { "Set" } else { "Unset" },
        home.env().display()
    ))?)
}

/// Fails if any part could not use the config. Otherwise it has the warnings of them all.
pub fn load_checked(home: &Home) -> Result<Loaded> {
    let mut loaded = config::load(home)?;
    let toolsets = wiring::toolsets(&loaded)?;
    let unknown_tools = wiring::toolset_warnings(&loaded, &toolsets);
    let of_gateway = crate::daemon::check(&loaded, &toolsets)?;
    let of_hermes = hermes::settings::unsupported(&loaded);
    loaded.warnings.extend([unknown_tools, of_gateway, of_hermes].concat());
    Ok(loaded)
}

fn check(home: &Home, json: bool) -> Result<()> {
    let warnings = load_checked(home).map(|loaded| loaded.warnings);
    match &warnings {
        Ok(warnings) if json => output::json(&json!({ "ok": true, "error": null, "warnings": warnings }))?,
        Err(error) if json => {
            output::json(&json!({ "ok": false, "error": error.to_string(), "warnings": [] }))?
        }
        Ok(warnings) => {
            warnings.iter().for_each(|warning| output::warning(warning));
            output::print(format!("{} is usable; warnings: {}", home.config().display(), warnings.len()))?;
        }
        Err(_) => {}
    }
    warnings.map(drop)
}

fn unknown(key: &str) -> String {
    let meant = spellings::meaning(&key::split(key));
    match config::suggest(&key::split(key)).filter(|_| !hermes::settings::is_named(&meant)) {
        Some(near) => format!("unknown key `{key}`; did you mean `{}`?", key::join(&near)),
        None => hermes::settings::refusal(&meant)
            .unwrap_or_else(|| format!("unknown key `{key}`; `talaria config show` lists the known ones")),
    }
}

pub(super) fn in_force(loaded: &Loaded) -> Result<Value> {
    let mut settings = serde_json::to_value(&loaded.config)?;
    secrets::hide(&mut settings, &loaded.written, &[]);
    Ok(settings)
}

/// Only `model` lists its unset keys; every other model's section has the same ones.
fn drop_unset(value: &mut Value, key: &[String]) {
    match value {
        Value::Object(fields) if config::schema(&key::join(key)).is_some_and(config::is_model_section) => {
            fields.retain(|_, value| key == ["model"] || !(value.is_null() || *value == json!({})))
        }
        Value::Object(fields) => {
            fields.iter_mut().for_each(|(name, value)| drop_unset(value, &key::below(key, name)))
        }
        Value::Array(items) => items.iter_mut().for_each(|item| drop_unset(item, &key::below(key, 0))),
        _ => {}
    }
}

fn show(value: &Value, json: bool) -> Result<()> {
    match value {
        _ if json => output::json(value)?,
        Value::Null => {}
        Value::String(text) => output::print(text)?,
        other => output::print(serde_saphyr::to_string(other)?.trim_end())?,
    }
    Ok(())
}

/// The shell command of the user's editor.
pub(super) fn editor() -> String {
    let named = |name| std::env::var(name).ok().filter(|editor| !editor.is_empty());
    named("VISUAL").or_else(|| named("EDITOR")).unwrap_or_else(|| "vi".to_owned())
}
