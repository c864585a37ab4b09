//! A menu of the settings in one section of the config, made from its schema.

use anyhow::Result;
use serde_json::Value;
use talaria_protocol::text;

use crate::cli::config::{change, in_force};
use crate::cli::{ask, output};
use crate::config::{self, edit, key};
use crate::home::Home;

pub fn edit(home: &Home, section: &str) -> Result<()> {
    ask::require_terminal(&format!(
        "see `talaria config get {section}`, and use `talaria config set KEY VALUE`"
    ))?;
    output::note("Each change is saved at once, and `talaria doctor` then tries it.\n");
    loop {
        let settings = in_force(&config::load(home)?)?;
        let present = |name: &str| match key::get(&settings, &key::split(name)) {
            None | Some(Value::Null) => String::new(),
            Some(Value::String(text)) => text.clone(),
            Some(other) => other.to_string(),
        };
        let labelled = |name: String| (format!("{name}  {}", text::preview(&present(&name), 50)), Some(name));
        let options =
            [("Done".to_owned(), None)].into_iter().chain(keys_in(section).into_iter().map(labelled));
        let Some(name) = ask::select("Setting:", options.collect())?.flatten() else { return Ok(()) };
        if let Some(typed) = new_value(&name, &present(&name))?
            && let Err(error) = change(home, &name, Some(&edit::value_for(&name, &typed)))
        {
            output::error(&format!("{error:#}"));
        }
    }
}

/// Keys have their place in `.env`, and are not typed where they would be seen.
fn keys_in(section: &str) -> Vec<String> {
    match config::schema(section).and_then(|schema| schema["properties"].as_object()) {
        Some(fields) => fields.keys().flat_map(|name| keys_in(&format!("{section}.{name}"))).collect(),
        None if section.ends_with(".api_key") => Vec::new(),
        None => vec![section.to_owned()],
    }
}

fn new_value(name: &str, present: &str) -> Result<Option<String>> {
    let (schema, question) = (config::schema(name).unwrap_or(&Value::Null), format!("{name}:"));
    schema["description"].as_str().into_iter().for_each(|about| output::note(&about.replace('\n', " ")));
    let choices: Vec<&str> = match schema["enum"].as_array() {
        Some(choices) => choices.iter().filter_map(Value::as_str).collect(),
        None if schema["type"] == "boolean" => vec!["true", "false"],
        None => return Ok(ask::text(&question, present)?.filter(|typed| typed != present)),
    };
    ask::select(&question, choices.into_iter().map(|choice| (choice.to_owned(), choice.to_owned())).collect())
}
