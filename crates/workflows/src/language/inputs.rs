//! A workflow's inputs: their types, their defaults, and how text becomes each type.

use jsonschema::Validator;
use serde_json::{Map, Value, json};
use talaria_protocol::text;

use super::yaml::{Node, Reader, cure};
use super::{Workflow, is_identifier};
use crate::template::{Scope, Template, data, is_function, root};

const KEYS: [&str; 8] = ["type", "description", "default", "enum", "items", "pattern", "minimum", "maximum"];
const TYPES: [&str; 6] = ["string", "integer", "number", "boolean", "array", "object"];

pub struct Input {
    pub name: String,
    pub description: String,
    /// JSON Schema.
    pub schema: Value,
    /// As written. Without one the input is required.
    pub default: Option<Value>,
    /// A default that depends on the time.
    computed: Option<Template>,
    /// Only if the schema says more than a type.
    validator: Option<Validator>,
}

pub(super) fn read(node: &Node, reader: &mut Reader<'_>) -> Vec<Input> {
    let fields = reader.fields(node, "`inputs`");
    fields.iter().map(|(name, line, node)| Input::read(name, *line, node, reader)).collect()
}

impl Input {
    fn read(name: &str, line: usize, node: &Node, reader: &mut Reader<'_>) -> Self {
        if !is_identifier(name) {
            reader.report(line, "an input's name is ASCII letters, digits and `_`, with a letter first");
        }
        let mut schema = match node.json() {
            Value::String(kind) => Map::from_iter([("type".to_owned(), kind.into())]),
            other => {
                reader.only_keys(node, "an input", &KEYS);
                other.as_object().cloned().unwrap_or_default()
            }
        };
        schema.retain(|key, _| KEYS.contains(&key.as_str()));
        let (default, description) = (schema.shift_remove("default"), schema.shift_remove("description"));
        let implied = default.as_ref().and_then(|value| TYPES.into_iter().find(|kind| is_a(kind, value)));
        let kind = schema.entry("type").or_insert(implied.unwrap_or("string").into());
        let kind = kind.as_str().map_or_else(|| kind.to_string(), str::to_owned);
        let (is_plain, schema) = (schema.len() == 1, Value::from(schema));
        let validator = match TYPES.contains(&kind.as_str()) {
            true if is_plain => Ok(None),
            true => {
                jsonschema::validator_for(&schema).map(Some).map_err(|error| format!("`{name}`: {error}"))
            }
            false => Err(format!("there is no type `{kind}`; {}", cure(&kind, TYPES.into_iter()))),
        };
        let computed = node.get("default").map(|it| reader.template(it)).filter(|it| !it.names().is_empty());
        for used in std::mem::take(&mut reader.references) {
            if !["now", "today"].contains(&root(&used.path)) && !is_function(&used.path) {
                reader.report(
                    used.line,
                    format!("a default can use `now` and `today`, but not `{}`", used.path),
                );
            }
        }
        let is_sound = validator.is_ok();
        let validator = validator.unwrap_or_else(|cause| {
            reader.report(line, cause);
            None
        });
        let description = description.as_ref().and_then(Value::as_str).unwrap_or_default().to_owned();
        let input = Self { name: name.to_owned(), description, schema, default, computed, validator };
        if let Some(Err(cause)) = input.fixed_default().filter(|_| is_sound) {
            reader.report(line, format!("the default does not fit: {cause}"));
        }
        input
    }

    fn kind(&self) -> &str {
        self.schema["type"].as_str().unwrap_or_default()
    }

    fn fixed_default(&self) -> Option<Result<Value, String>> {
        let default = self.default.clone().filter(|_| self.computed.is_none())?;
        Some(if default.is_null() { Ok(default) } else { self.accept(default) })
    }

    fn accept(&self, given: Value) -> Result<Value, String> {
        let (name, kind, value) = (&self.name, self.kind(), coerce(given, &self.schema));
        if !is_a(kind, &value) {
            let shown = text::preview(&value.to_string(), 60);
            return Err(format!("the input `{name}` must be of the type {kind}, and {shown} is not"));
        }
        if let Some(Err(error)) = self.validator.as_ref().map(|validator| validator.validate(&value)) {
            return Err(format!("the input `{name}`: {}", text::preview(&error.to_string(), 200)));
        }
        Ok(value)
    }
}

fn is_a(kind: &str, value: &Value) -> bool {
    match kind {
        "string" => value.is_string(),
        "integer" => value.is_i64() || value.is_u64(),
        "number" => value.is_number(),
        "boolean" => value.is_boolean(),
        "array" => value.is_array(),
        _ => value.is_object(),
    }
}

/// Leaves alone what cannot be made to fit.
fn coerce(value: Value, schema: &Value) -> Value {
    let kind = schema["type"].as_str().unwrap_or_default();
    let read = match (kind, &value) {
        ("string", Value::Number(_) | Value::Bool(_)) => Some(value.to_string().into()),
        ("integer" | "number", Value::String(text)) => {
            let narrow = |c: char| {
                if ('＋'..='９').contains(&c) { char::from((c as u32 - 0xfee0) as u8) } else { c }
            };
            let text: String = text.trim().chars().map(narrow).collect();
            let fraction = || serde_json::Number::from_f64(text.parse().ok()?).map(Value::from);
            text.parse::<i64>().ok().map(Value::from).or_else(fraction)
        }
        ("boolean", Value::String(text)) => match text.trim().to_lowercase().as_str() {
            "true" | "yes" | "on" | "1" | "是" => Some(true.into()),
            "false" | "no" | "off" | "0" | "否" => Some(false.into()),
            _ => None,
        },
        ("array", Value::String(text)) if !text.trim_start().starts_with('[') => {
            let items = text.split([',', '\n', '，', '、']).map(str::trim).filter(|item| !item.is_empty());
            Some(items.collect())
        }
        ("array" | "object", Value::String(text)) => serde_json::from_str(text).ok(),
        _ => None,
    };
    match read.unwrap_or(value) {
        Value::Array(items) if kind == "array" => {
            items.into_iter().map(|it| coerce(it, &schema["items"])).collect()
        }
        other => other,
    }
}

impl Workflow {
    pub(crate) fn input_names(&self) -> impl Iterator<Item = &str> {
        self.inputs.iter().map(|input| input.name.as_str())
    }

    /// Checks the inputs, reading text as each one's type, and adds the defaults that need no clock.
    pub fn bind(&self, mut given: Map<String, Value>) -> Result<Map<String, Value>, String> {
        let (mut bound, mut causes) = (Map::new(), Vec::new());
        for input in &self.inputs {
            let value = given.shift_remove(&input.name).filter(|value| !value.is_null());
            match value.map(|value| input.accept(value)).or_else(|| input.fixed_default()) {
                Some(Ok(value)) => drop(bound.insert(input.name.clone(), value)),
                Some(Err(cause)) => causes.push(cause),
                None if input.default.is_none() => {
                    causes.push(format!("the input `{}` is missing", input.name))
                }
                None => {}
            }
        }
        causes.extend(
            given.keys().take(5).map(|key| format!("there is no input `{}`", text::preview(key, 40))),
        );
        match self.usage() {
            _ if causes.is_empty() => Ok(bound),
            usage if usage.is_empty() => Err(format!("{}; it takes none", causes.join("; "))),
            usage => Err(format!("{}; it takes {usage}", causes.join("; "))),
        }
    }

    /// The scope of a run that begins `now`.
    pub(crate) fn scope(
        &self,
        given: Map<String, Value>,
        now: &jiff::ZonedDateTime,
    ) -> Result<Scope, String> {
        let (mut bound, scope) =
            (self.bind(given)?, Scope::new(now, self.steps.iter().map(|it| it.id.as_str())));
        for input in &self.inputs {
            if let Some(default) = input.computed.as_ref().filter(|_| !bound.contains_key(&input.name)) {
                bound.insert(input.name.clone(), input.accept(default.json(&scope)?)?);
            }
        }
        scope.set("inputs", data::from_json(bound.into()));
        Ok(scope)
    }

    /// Such as `day=TEXT [limit=5]`.
    pub fn usage(&self) -> String {
        let one = |input @ Input { name, default, .. }: &Input| {
            let kind = if input.kind() == "string" { "TEXT".to_owned() } else { input.kind().to_uppercase() };
            match default {
                None => format!("{name}={kind}"),
                Some(Value::String(text)) if !text.is_empty() => {
                    format!("[{name}={}]", text::preview(text, 30))
                }
                Some(value @ (Value::Number(_) | Value::Bool(_))) => format!("[{name}={value}]"),
                Some(_) => format!("[{name}={kind}]"),
            }
        };
        self.inputs.iter().map(one).collect::<Vec<_>>().join(" ")
    }

    /// The inputs as a tool's parameters.
    pub(crate) fn parameters(&self) -> Value {
        let property = |input: &Input| {
            let mut schema = input.schema.clone();
            if !input.description.is_empty() {
                schema["description"] = input.description.as_str().into();
            }
            if let Some(Ok(default)) = input.fixed_default().filter(|it| *it != Ok(Value::Null)) {
                schema["default"] = default;
            }
            (input.name.clone(), schema)
        };
        let required = self.inputs.iter().filter(|input| input.default.is_none()).map(|input| &*input.name);
        let properties: Map<_, _> = self.inputs.iter().map(property).collect();
        json!({ "type": "object", "properties": properties, "required": Vec::from_iter(required) })
    }

    /// Reads what follows a slash command: `name=value` pairs, and other words in the inputs' order.
    pub(crate) fn inputs_in(&self, line: &str) -> Result<Map<String, Value>, String> {
        let plain = line.replace(['“', '”'], "\"").replace('＝', "=").replace('\u{3000}', " ");
        // A backslash or `#` in a chat is only that.
        let words = shlex::split(&plain).filter(|_| !plain.contains(['\\', '#']));
        let words = words.unwrap_or_else(|| plain.split_whitespace().map(str::to_owned).collect());
        let (mut given, mut loose) = (Map::new(), Vec::new());
        for word in words {
            let pair = word.split_once('=').filter(|(key, _)| is_identifier(key));
            match pair.map(|(key, value)| {
                (self.input_names().find(|own| own.eq_ignore_ascii_case(key)), key, value)
            }) {
                Some((own, key, value)) => drop(given.insert(own.unwrap_or(key).to_owned(), value.into())),
                None => loose.push(word),
            }
        }
        let free: Vec<&Input> = self.inputs.iter().filter(|input| !given.contains_key(&input.name)).collect();
        let with = |more: Vec<String>| {
            let more = free.iter().zip(more).map(|(input, word)| (input.name.clone(), word.into()));
            self.bind(given.clone().into_iter().chain(more).collect())
        };
        let too_many =
            || Err(format!("those are more words than it has inputs; it takes `{}`", self.usage()));
        let one_by_one = if loose.len() > free.len() { too_many() } else { with(loose.clone()) };
        // Otherwise the words may be one input, such as a sentence.
        let whole = if given.is_empty() { line.trim().to_owned() } else { loose.join(" ") };
        match loose.len() > 1 && !free.is_empty() {
            true => one_by_one.or_else(|cause| with(vec![whole]).map_err(|_| cause)),
            false => one_by_one,
        }
    }
}
