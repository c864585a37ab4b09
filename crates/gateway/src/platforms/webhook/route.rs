//! A route, as `config.yaml` and `webhook_subscriptions.json` write it. One that is flawed takes no calls.

use serde_json::{Map, Value};

use crate::platforms::api::scalar;

/// In the home.
pub const SUBSCRIPTIONS: &str = "webhook_subscriptions.json";
const KEYS: [&str; 13] = [
    "secret",
    "events",
    "prompt",
    "script",
    "skills",
    "deliver",
    "deliver_extra",
    "deliver_only",
    "jobs_only",
    "allow_repeats",
    "enabled",
    "description",
    "created_at",
];

#[derive(Clone)]
pub struct Route {
    pub enabled: bool,
    pub(super) secret: String,
    /// All are taken if it is empty.
    pub events: Vec<String>,
    pub(super) prompt: String,
    /// In the home's `scripts`. It may drop a call, or change what the prompt is filled in from.
    pub script: Option<String>,
    pub skills: Vec<String>,
    /// A target, such as `telegram` or `local`.
    pub deliver: String,
    /// Templates for the chat and the thread on the platform `deliver`.
    pub place: Vec<String>,
    pub deliver_only: bool,
    pub jobs_only: bool,
    /// Whether the same signed body may come again as a new call.
    pub(super) allow_repeats: bool,
    pub description: String,
}

impl Route {
    pub(super) fn read(written: &Value, shared_secret: Option<&str>) -> Result<Self, String> {
        if !written.is_object() && !written.is_null() {
            return Err("it must hold settings such as `secret` and `prompt`".to_owned());
        }
        // Leaving out a `filters` would let calls through that the owner meant to stop.
        if let Some(key) = keys(written).find(|key| !KEYS.contains(key)) {
            return Err(format!("`{key}` is not supported; a route takes {}", KEYS.join(", ")));
        }
        let deliver = match text(written, "deliver")?.trim() {
            "" | "log" => "local".to_owned(),
            "github_comment" => return Err("`deliver: github_comment` is not supported; name a chat".into()),
            target => target.to_owned(),
        };
        let route = Self {
            enabled: switch(written, "enabled", true)?,
            secret: secret(written, shared_secret)?,
            events: list(written, "events")?,
            prompt: text(written, "prompt")?,
            script: Some(text(written, "script")?.trim().to_owned()).filter(|name| !name.is_empty()),
            skills: list(written, "skills")?,
            place: place(&written["deliver_extra"])?,
            deliver,
            deliver_only: switch(written, "deliver_only", false)?,
            jobs_only: switch(written, "jobs_only", false)?,
            allow_repeats: switch(written, "allow_repeats", false)?,
            description: text(written, "description")?,
        };
        let delivers = route.deliver != "local";
        if !delivers && (route.deliver_only || !route.place.is_empty()) {
            return Err("it has nowhere to deliver; set `deliver` to a platform such as telegram".to_owned());
        }
        if route.jobs_only
            && (delivers || !route.prompt.is_empty() || !route.skills.is_empty() || route.script.is_some())
        {
            return Err(
                "with `jobs_only`, the jobs say what is done; remove prompt, script, skills and deliver"
                    .into(),
            );
        }
        Ok(route)
    }
}

/// The name in lower case, if it can be a route's or a target's.
pub fn check_name(name: &str) -> Result<String, String> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    match name.len() <= 64
        && name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(allowed)
    {
        true => Ok(name.to_lowercase()),
        false => Err(format!("{name:?} cannot name a webhook; use up to 64 of a-z, 0-9, `-`, `_` and `.`")),
    }
}

pub fn parse_subscriptions(text: &str) -> Result<Map<String, Value>, String> {
    match text.trim_start_matches('\u{feff}') {
        text if text.trim().is_empty() => Ok(Map::new()),
        text => serde_json::from_str(text).map_err(|error| {
            format!(
                "{SUBSCRIPTIONS} is not a JSON object of routes (line {}); mend or delete it",
                error.line()
            )
        }),
    }
}

fn secret(written: &Value, shared: Option<&str>) -> Result<String, String> {
    let own = text(written, "secret")?;
    match if own.trim().is_empty() { shared.unwrap_or_default() } else { &own } {
        "" | "INSECURE_NO_AUTH" => {
            Err("it has no secret; give it a `secret`, or set WEBHOOK_SECRET".to_owned())
        }
        unset if unset.starts_with("${") => {
            Err("its `secret` names a variable that has no value here".to_owned())
        }
        secret => Ok(secret.to_owned()),
    }
}

fn place(extra: &Value) -> Result<Vec<String>, String> {
    const THREADS: [&str; 2] = ["thread_id", "message_thread_id"];
    let is_unknown = |key: &str| key != "chat_id" && !THREADS.contains(&key);
    let given = |key: &str| scalar(&extra[key]).filter(|id| !id.is_empty());
    let (chat, thread) = (given("chat_id"), THREADS.into_iter().find_map(given));
    if keys(extra).any(is_unknown) || scalar(extra).is_some() || chat.is_none() && thread.is_some() {
        return Err("`deliver_extra` takes `chat_id`, and with it `thread_id`".to_owned());
    }
    Ok(chat.into_iter().chain(thread).collect())
}

/// Those that have a value.
fn keys(written: &Value) -> impl Iterator<Item = &str> {
    let entries = written.as_object().into_iter().flatten();
    entries.filter(|(_, value)| !value.is_null()).map(|(key, _)| key.as_str())
}

fn text(written: &Value, key: &str) -> Result<String, String> {
    match &written[key] {
        Value::Null => Ok(String::new()),
        value => scalar(value).ok_or_else(|| format!("`{key}` must be text; put it in quotes")),
    }
}

fn list(written: &Value, key: &str) -> Result<Vec<String>, String> {
    let items: Option<Vec<String>> = match &written[key] {
        Value::Array(items) => items.iter().map(scalar).collect(),
        _ => text(written, key).ok().map(|text| vec![text]),
    };
    let items = items.ok_or_else(|| format!("`{key}` must be a list of names"))?;
    let names = items.iter().flat_map(|item| item.split([',', '，', '、'])).map(str::trim);
    Ok(names.filter(|name| !name.is_empty()).map(str::to_owned).collect())
}

fn switch(written: &Value, key: &str, usual: bool) -> Result<bool, String> {
    match text(written, key).map(|word| word.to_lowercase()).as_deref() {
        Ok("") => Ok(usual),
        Ok("true" | "yes" | "on") => Ok(true),
        Ok("false" | "no" | "off") => Ok(false),
        _ => Err(format!("`{key}` must be true or false")),
    }
}
