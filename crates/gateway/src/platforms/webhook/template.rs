//! Reads a call's body, and fills `{dotted.names}` in from it. What is filled in is never read again.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;
use talaria_net::Url;
use talaria_protocol::text::head;

const MAX_PAYLOAD_BYTES: usize = 4000;
const MAX_OBJECT_BYTES: usize = 2000;
const MAX_FIELD_BYTES: usize = 50_000;

static FIELD: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\{([\w.-]+)\}").expect("the pattern is valid"));

pub struct Event<'a> {
    pub kind: &'a str,
    pub payload: &'a Value,
}

impl Event<'_> {
    pub fn prompt(&self, route: &str, template: &str) -> String {
        match template.trim() {
            "" => self.fill(&format!("The webhook `{route}` got a `{{event_type}}` event:\n\n{{__raw__}}")),
            template => self.fill(template),
        }
    }

    /// A name that the payload does not have stays as it is written.
    pub fn fill(&self, template: &str) -> String {
        let value = |found: &Captures<'_>| match (&found[1], self.field(&found[1])) {
            ("__raw__", _) => clipped(&format!("{:#}", self.payload), MAX_PAYLOAD_BYTES),
            ("event_type", _) => self.kind.to_owned(),
            (_, Some(Value::String(text))) => clipped(text, MAX_FIELD_BYTES),
            (_, Some(other)) => clipped(&format!("{other:#}"), MAX_OBJECT_BYTES),
            (_, None) => found[0].to_owned(),
        };
        FIELD.replace_all(template, value).into_owned()
    }

    /// Where the answer goes. The payload may name one chat, and never a second target.
    pub fn target(&self, platform: &str, place: &[String]) -> Result<String, String> {
        place.iter().try_fold(platform.to_owned(), |target, template| {
            let id = self.fill(template);
            let allowed = |c: char| c.is_alphanumeric() || "-_.:@!#$+=/".contains(c);
            match !id.is_empty() && id.len() <= 255 && id.chars().all(allowed) {
                true => Ok(format!("{target}:{id}")),
                false => Err(format!("the payload gives no chat for `{template}`")),
            }
        })
    }

    fn field(&self, name: &str) -> Option<&Value> {
        self.payload.pointer(&format!("/{}", name.replace('.', "/")))
    }
}

/// JSON, a form, or nothing.
pub fn payload(body: &[u8]) -> Option<Value> {
    let text = std::str::from_utf8(body).ok()?.trim_start_matches('\u{feff}').trim();
    if text.is_empty() {
        return Some(Value::Object(Default::default()));
    }
    serde_json::from_str(text).ok().or_else(|| form(text))
}

fn form(text: &str) -> Option<Value> {
    // With no dot allowed here, the `timestamp.body` that another scheme signs is no form.
    let (first, _) = text.split_once('=')?;
    if first.is_empty() || !first.chars().all(|c| c.is_alphanumeric() || "_-[]%+".contains(c)) {
        return None;
    }
    let mut url = Url::parse("form:").ok()?;
    url.set_query(Some(&text.replace('\n', "%0A")));
    let fields: Value = url.query_pairs().collect();
    // GitHub's form holds its JSON in this one field.
    let inner = fields["payload"].as_str().and_then(|json| serde_json::from_str(json).ok());
    Some(inner.filter(Value::is_object).unwrap_or(fields))
}

fn clipped(text: &str, most: usize) -> String {
    if text.len() <= most { text.to_owned() } else { format!("{}… [cut]", head(text, most)) }
}
