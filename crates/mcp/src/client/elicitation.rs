//! Puts a server's form to the user, one question for each field, at whichever front door they are.

use serde_json::{Map, Value, json};
use talaria_protocol::{Relayed, ToolCx, ToolStatus, Work, text};

use super::settings::span;
use super::shared::Shared;

const MAX_FIELDS: usize = 30;
const TRIES: u32 = 3;
const ANSWER: &str = "Answer";
const AGREE: &str = "Agree";
const DEFAULTS: &str = "Use the defaults";
const DECLINE: &str = "Decline";
const SKIP: &str = "Skip";

pub(super) async fn answer(server: &Shared, params: &Value, key: &str, cx: &ToolCx) -> Result<Value, String> {
    let settings = &server.settings.elicitation;
    if !settings.enabled {
        return Err("the owner has switched elicitation off".to_owned());
    }
    let schema = &params["requestedSchema"];
    let is_required =
        |name: &str| schema["required"].as_array().is_some_and(|all| all.contains(&name.into()));
    let fields = schema["properties"].as_object().into_iter().flatten();
    let fields: Vec<_> =
        fields.map(|(name, schema)| Field { name, schema, required: is_required(name) }).collect();
    if fields.len() > MAX_FIELDS {
        return Err(format!("a form may have at most {MAX_FIELDS} fields"));
    }
    let mut form = Form { cx, key, asker: format!("The MCP server {} asks", server.name), asked: 0 };
    Ok(match tokio::time::timeout(span(settings.timeout), form.fill(params, &fields)).await {
        Ok(Ok(_)) if params["mode"] == "url" => json!({ "action": "accept" }),
        Ok(Ok(content)) => json!({ "action": "accept", "content": content }),
        Ok(Err(Unanswered::Declined)) => json!({ "action": "decline" }),
        Ok(Err(Unanswered::Cancelled)) | Err(_) => json!({ "action": "cancel" }),
    })
}

enum Unanswered {
    Declined,
    Cancelled,
}

struct Form<'a> {
    cx: &'a ToolCx,
    key: &'a str,
    /// Begins every question, so that none passes for Talaria's own.
    asker: String,
    asked: u32,
}

struct Field<'a> {
    name: &'a str,
    schema: &'a Value,
    required: bool,
}

impl Form<'_> {
    async fn fill(&mut self, params: &Value, fields: &[Field<'_>]) -> Result<Map<String, Value>, Unanswered> {
        let mut lead = text::preview(params["message"].as_str().unwrap_or_default(), 2000);
        if let Some(url) = params["url"].as_str() {
            lead = format!("{lead}\nOpen this yourself if you trust it: {}", text::preview(url, 2000));
        }
        let with_default =
            fields.iter().filter_map(|field| Some((field.name.to_owned(), field.default()?.clone())));
        let mut content: Map<_, _> = with_default.collect();
        if fields.len() != 1 {
            let defaults_do = !content.is_empty()
                && fields.iter().all(|field| !field.required || field.default().is_some());
            let mut choices = vec![if fields.is_empty() { AGREE } else { ANSWER }, DECLINE];
            if defaults_do {
                lead = format!("{lead}\nThe defaults: {}", text::preview(&json!(content).to_string(), 2000));
                choices.insert(1, DEFAULTS);
            }
            let reply =
                self.ask(&std::mem::take(&mut lead), choices.iter().map(|&own| own.into()).collect()).await?;
            if defaults_do && reply.eq_ignore_ascii_case(DEFAULTS) {
                return Ok(content);
            }
            if !reply.eq_ignore_ascii_case(choices[0]) && truth(&reply) != Some(true) {
                return Err(Unanswered::Declined);
            }
        }
        for field in fields {
            if let Some(value) = self.value_of(field, &lead).await? {
                content.insert(field.name.to_owned(), value);
            }
        }
        Ok(content)
    }

    async fn value_of(&mut self, field: &Field<'_>, lead: &str) -> Result<Option<Value>, Unanswered> {
        let may_skip = !field.required || field.default().is_some();
        let mut choices: Vec<_> = field.choices().into_iter().map(|(label, _)| label).collect();
        choices.extend(may_skip.then(|| SKIP.to_owned()));
        let mut complaint = String::new();
        for _ in 0..TRIES {
            let question = format!("{lead}\n{complaint}{}", field.question());
            let reply = self.ask(question.trim(), choices.clone()).await?;
            match field.read(&reply) {
                _ if may_skip && (reply.is_empty() || reply.eq_ignore_ascii_case(SKIP)) => return Ok(None),
                Ok(value) => return Ok(Some(value)),
                Err(wanted) => complaint = format!("That must be {wanted}. "),
            }
        }
        Err(Unanswered::Cancelled)
    }

    async fn ask(&mut self, question: &str, choices: Vec<String>) -> Result<String, Unanswered> {
        self.asked += 1;
        let work = Work::Ask { question: format!("{}: {question}", self.asker), choices };
        let done =
            self.cx.relay.call(Relayed::new(format!("question-{}-{}", self.key, self.asked), work)).await;
        match (done.status, done.content["answer"].as_str()) {
            (ToolStatus::Ok, Some(answer)) => Ok(answer.trim().to_owned()),
            (ToolStatus::Denied, _) => Err(Unanswered::Declined),
            _ => Err(Unanswered::Cancelled),
        }
    }
}

impl Field<'_> {
    fn default(&self) -> Option<&Value> {
        self.schema.get("default").filter(|value| !value.is_null())
    }

    fn question(&self) -> String {
        let mut notes: Vec<_> = self.schema["description"].as_str().map(str::to_owned).into_iter().collect();
        notes.extend((self.schema["type"] == "array").then(|| "separate several with commas".to_owned()));
        notes.extend(self.default().map(|value| format!("{value} if skipped")));
        let title = self.schema["title"].as_str().unwrap_or(self.name);
        text::preview(
            &if notes.is_empty() { title.to_owned() } else { format!("{title} ({})", notes.join("; ")) },
            600,
        )
    }

    /// Each with its label.
    fn choices(&self) -> Vec<(String, Value)> {
        let schema = self.schema.get("items").unwrap_or(self.schema);
        if schema["type"] == "boolean" {
            return vec![("Yes".to_owned(), true.into()), ("No".to_owned(), false.into())];
        }
        let each = |key: &str| schema[key].as_array().into_iter().flatten();
        let plain = each("enum").enumerate().map(|(at, value)| (&schema["enumNames"][at], value));
        let titled = each("oneOf").chain(each("anyOf")).map(|choice| (&choice["title"], &choice["const"]));
        let label = |title: &Value, value: &Value| {
            text::preview(title.as_str().or(value.as_str()).unwrap_or("?"), 200)
        };
        plain.chain(titled).map(|(title, value)| (label(title, value), value.clone())).collect()
    }

    /// An error says what is wanted.
    fn read(&self, reply: &str) -> Result<Value, String> {
        let (schema, choices) = (self.schema, self.choices());
        let chosen = |word: &str| {
            let is_it = |text: &str| text.to_lowercase() == word.trim().to_lowercase();
            let found =
                choices.iter().find(|(label, value)| is_it(label) || value.as_str().is_some_and(is_it));
            found.map(|(_, value)| value.clone()).ok_or("among the choices")
        };
        let within = |amount: f64, [least, most]: [&str; 2], unit: &str| match (
            schema[least].as_f64(),
            schema[most].as_f64(),
        ) {
            (Some(least), _) if amount < least => Err(format!("at least {least}{unit}")),
            (_, Some(most)) if amount > most => Err(format!("at most {most}{unit}")),
            _ => Ok(()),
        };
        match schema["type"].as_str().unwrap_or_default() {
            "boolean" => Ok(truth(reply).ok_or("yes or no")?.into()),
            "array" => {
                let all = reply.split([',', '，', '、']).map(chosen).collect::<Result<Vec<_>, _>>()?;
                within(all.len() as f64, ["minItems", "maxItems"], " of them").map(|()| all.into())
            }
            _ if !choices.is_empty() => Ok(chosen(reply)?),
            kind @ ("number" | "integer") => {
                let value = match (reply.parse::<i64>(), kind) {
                    (Ok(whole), _) => json!(whole),
                    (Err(_), "integer") => return Err("a whole number".to_owned()),
                    (Err(_), _) => json!(reply.parse::<f64>().ok()),
                };
                within(value.as_f64().ok_or("a number")?, ["minimum", "maximum"], "").map(|()| value)
            }
            _ => within(reply.chars().count() as f64, ["minLength", "maxLength"], " characters")
                .map(|()| reply.into()),
        }
    }
}

fn truth(word: &str) -> Option<bool> {
    match &*word.to_lowercase() {
        "yes" | "y" | "true" | "ok" | "是" | "好" => Some(true),
        "no" | "n" | "false" | "否" | "不" => Some(false),
        _ => None,
    }
}
