//! Hermes' settings and variables: those that stand for ours, and those that have no effect.

use serde_json::{Value, json};

use super::table::{self, Part, Row, Treatment};
use crate::config::{self, Loaded, key};
use crate::dotenv::Env;

/// Whether the table has this very key. One that only a final `*` covers may be a slip instead.
pub fn is_named(key: &[String]) -> bool {
    row_of(key).is_some_and(|(_, is_named)| is_named)
}

/// What to say of a key that nothing reads, if it is one of Hermes'.
pub fn refusal(key: &[String]) -> Option<String> {
    row_of(key).map(|(row, _)| row.refusal(&key.join(".")))
}

/// The row of the key or of its section, and whether it ends in a name.
fn row_of(key: &[String]) -> Option<(&'static Row, bool)> {
    table::find(Part::Settings, |name| {
        let fits = name.split('.').zip(key).all(|(wanted, own)| wanted == "*" || wanted == own);
        (fits && key.len() >= name.split('.').count()).then(|| !name.ends_with('*'))
    })
}

/// Those that are set, and whose names begin so.
fn variables(env: &Env, start: &str) -> Vec<String> {
    let names = env.all().map(|(name, _)| name);
    let mut names: Vec<_> = names.filter(|name| name.starts_with(start) && env.get(name).is_some()).collect();
    names.sort();
    names.dedup();
    names
}

fn row_of_variable(variable: &str) -> Option<&'static Row> {
    let fits =
        |name: &String| name.strip_suffix('*').map_or(name == variable, |start| variable.starts_with(start));
    table::rows(Part::Variables).find(|row| row.names.iter().any(fits))
}

/// Writes the variables that stand for settings into `written`, and warns of each whose value cannot be used.
pub fn add_variables(written: &mut Value, env: &Env) -> Vec<String> {
    let mut warnings = Vec::new();
    for variable in variables(env, "HERMES_") {
        let (name, wins) = match row_of_variable(&variable).map(|row| row.treatment) {
            Some(Treatment::Sets(name)) => (name, false),
            Some(Treatment::Overrides(name)) => (name, true),
            _ => continue,
        };
        let key = key::split(name);
        if !wins && key::get(written, &key).is_some_and(|own| !key::is_blank(own)) {
            continue;
        }
        match value_for(&key, env.get(&variable).unwrap_or_default().trim()) {
            // A section of the wrong shape is reported as the file's fault.
            Ok(value) => key::place(written, &key).into_iter().for_each(|place| *place = value.clone()),
            Err(flaw) => warnings.push(format!("{variable} has no effect, as it {flaw}")),
        }
    }
    warnings
}

/// An error completes "it …".
fn value_for(key: &[String], text: &str) -> Result<Value, String> {
    if key == ["timezone"] && jiff::tz::TimeZone::get(text).is_err() {
        return Err("must be a time zone such as Asia/Taipei".to_owned());
    }
    let value = config::from_text(text.to_owned(), config::schema(&key::join(key)).unwrap_or(&Value::Null));
    let alone = key.iter().rev().fold(value.clone(), |inner, name| json!({ name: inner }));
    config::misfit(&alone, key).map_or(Ok(value), |_| Err(config::expectation(key).unwrap_or_default()))
}

/// A line for each group of this home's settings and variables that only Hermes reads.
pub fn unsupported(Loaded { of_hermes, env, home, .. }: &Loaded) -> Vec<String> {
    let keys = of_hermes.iter().filter_map(|(key, written)| Some((row_of(key)?.0, written.clone())));
    // As Talaria itself sets it for what it starts.
    let is_ours = |name: &str| name == "HERMES_HOME" && env.get(name).is_some_and(|path| home.path == path);
    let variables = variables(env, "").into_iter().filter(|name| !is_ours(name));
    let variables = variables.filter_map(|name| Some((row_of_variable(&name)?, name)));
    let mut groups: Vec<(&Row, Vec<String>)> = Vec::new();
    for (row, name) in keys.chain(variables).filter(|(row, _)| row.treatment == Treatment::No) {
        match groups.iter_mut().find(|(own, _)| std::ptr::eq(*own, row)) {
            Some((_, names)) => names.push(name),
            None => groups.push((row, vec![name])),
        }
    }
    groups
        .into_iter()
        .map(|(row, names)| format!("not supported: {}. {}", names.join(", "), row.words))
        .collect()
}
