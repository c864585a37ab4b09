//! `talaria config`.

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::output;
use crate::config::{self, Loaded, edit};
use crate::dotenv::{self, Env};
use crate::home::Home;
use crate::wiring;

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
        Action::Show => show(&in_force(&load_aloud(home)?)?, json),
        Action::Get { key } if dotenv::is_variable(&key) => {
            let value = Env::load(home)?.0.get(&key).with_context(|| format!("{key} is not set"))?;
            show(&value.into(), json)
        }
        Action::Get { key } => {
            let loaded = config::load(home)?;
            let pointer = format!("/{}", key.replace('.', "/"));
            let settings = in_force(&loaded)?;
            show(
                settings
                    .pointer(&pointer)
                    .or(loaded.written.pointer(&pointer))
                    .with_context(|| unknown(&key))?,
                json,
            )
        }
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
            let written =
                config::parse(&home.config(), &crate::home::read_text(&home.config())?.unwrap_or_default())?;
            ensure!(
                config::schema(&key).is_some()
                    || written.pointer(&format!("/{}", key.replace('.', "/"))).is_some(),
                unknown(&key)
            );
            change(home, &key, None)
        }
        Action::Edit => {
            home.create()?;
            let editor = ["VISUAL", "EDITOR"]
                .into_iter()
                .find_map(|name| std::env::var(name).ok().filter(|editor| !editor.is_empty()));
            let editor = editor.unwrap_or_else(|| "vi".to_owned());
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
    config::load(home).inspect(|loaded| loaded.warnings.iter().for_each(|warning| output::warning(warning)))
}

/// Sets or unsets one key, unless that would leave the file with an error that it did not have.
pub fn change(home: &Home, key: &str, value: Option<&Value>) -> Result<()> {
    let (path, (env, _)) = (home.config(), Env::load(home)?);
    home.update(&path, |text| {
        let edited = edit::set(&path, text, key, value)?;
        let alone = edit::set(&path, "", key, value)?;
        if config::interpret(&path, &alone, env.clone()).is_err() {
            bail!(
                "`{key}` {}; nothing was changed",
                config::expectation(key).unwrap_or_else(|| "cannot have this value".to_owned())
            );
        }
        if let Err(error) = config::interpret(&path, &edited, env) {
            output::warning(&error.to_string());
        }
        Ok(edited)
    })
}

fn change_variable(home: &Home, name: &str, value: Option<&str>) -> Result<()> {
    home.update(&home.env(), |text| dotenv::edit(text, name, value))?;
    Ok(output::print(format!(
        "{} {name} in {}",
        if value.is_some() { "Set" } else { "Unset" },
        home.env().display()
    ))?)
}

fn check(home: &Home, json: bool) -> Result<()> {
    let warnings = config::load(home).and_then(|Loaded { config, mut warnings, .. }| {
        warnings.extend(wiring::toolset_warnings(&wiring::toolsets(&config)?));
        Ok(warnings)
    });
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
    match config::suggest(key) {
        Some(near) => format!("unknown key `{key}`; did you mean `{near}`?"),
        None => format!("unknown key `{key}`; `talaria config show` lists the known ones"),
    }
}

fn in_force(loaded: &Loaded) -> Result<Value> {
    let mut settings = serde_json::to_value(&loaded.config)?;
    hide_secrets(&mut settings, &loaded.written, false);
    Ok(settings)
}

/// Shows `${NAME}` where the file has it, and hides the keys and headers that are written out.
fn hide_secrets(value: &mut Value, written: &Value, secret: bool) {
    match value {
        _ if written.as_str().is_some_and(|text| text.contains("${")) => *value = written.clone(),
        Value::Object(fields) => {
            for (name, value) in fields {
                hide_secrets(
                    value,
                    &written[name],
                    secret || ["api_key", "extra_headers"].contains(&name.as_str()),
                );
            }
        }
        Value::Array(items) => {
            items.iter_mut().enumerate().for_each(|(at, item)| hide_secrets(item, &written[at], secret))
        }
        Value::String(text) if secret => *text = "***".to_owned(),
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
