//! `ha_call_service`.
//!
//! Invariant: a call that may work a lock, an alarm or a door runs only if it declared `Effect::Confirm`.
//! Where only Home Assistant can tell that it may, the call stops, and is made again with `ask_owner`.

use std::sync::Arc;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use talaria_protocol::text::head;
use talaria_protocol::{Action, Effect, Output, ToolCx, ToolError};

use super::reach::{self, Reach};
use super::{Home, Prepared, failure, from_outside, given, using};
use crate::platforms::api::members;
use crate::platforms::homeassistant::client::{Connection, domain_of, is_entity, is_name};

/// They run code on Home Assistant's machine, or make requests from it.
pub const BLOCKED: &[&str] =
    &["command_line", "hassio", "pyscript", "python_script", "rest_command", "shell_command"];

/// Domains whose services work only the entities that they are aimed at. Any other may do anything.
const PLAIN: &str = "button climate counter cover fan humidifier input_boolean input_button input_datetime \
                     input_number input_select input_text lawn_mower light media_player number select switch \
                     timer vacuum valve water_heater weather";
/// The same, where what they are given is read by others or fetched.
const TELLING: &str = "calendar notify persistent_notification shopping_list todo tts";
const MAX_DATA_BYTES: usize = 64 << 10;
const MAX_AFFECTED: usize = 20;

/// Call a Home Assistant service, to control a device of the smart home.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Arguments {
    /// Such as `light`.
    domain: String,
    /// Such as `turn_on`.
    service: String,
    /// Such as `light.kitchen`, or several with commas.
    entity_id: Option<String>,
    /// The service's fields as a JSON object, such as {"brightness_pct": 40} or {"area_id": "kitchen"}.
    #[serde(default)]
    #[schemars(with = "Option<String>")]
    data: Value,
    /// Has the owner asked first. A garage door or gate needs it, as does a scene or area with a lock in it.
    #[serde(default)]
    ask_owner: bool,
}

struct Call {
    home: Arc<Home>,
    domain: String,
    service: String,
    data: Map<String, Value>,
    /// The entities that it names, or `all`.
    named: Vec<String>,
    ask_owner: bool,
}

pub fn prepare(home: Arc<Home>, arguments: Arguments) -> Prepared {
    let [domain, service] = [arguments.domain, arguments.service].map(|name| name.trim().to_lowercase());
    if !is_name(&domain) || !is_name(&service) {
        return Err(ToolError::new(
            "`domain` and `service` are each one word, such as `light` and `turn_on`",
        ));
    }
    if BLOCKED.contains(&domain.as_str()) {
        return Err(ToolError::new(format!(
            "the domain {domain} is blocked, since it runs code or makes requests on Home Assistant's machine"
        )));
    }
    let mut data = fields(arguments.data)?;
    let in_data = data.remove("entity_id").unwrap_or_default();
    let named = entities(given(arguments.entity_id).map_or(in_data, Value::from))?;
    // What was checked is what is sent.
    match &named[..] {
        [] => {}
        [only] => drop(data.insert("entity_id".to_owned(), json!(only))),
        several => drop(data.insert("entity_id".to_owned(), json!(several))),
    }
    Ok(Box::new(Call { home, domain, service, data, named, ask_owner: arguments.ask_owner }))
}

fn fields(data: Value) -> Result<Map<String, Value>, ToolError> {
    let data = match data {
        Value::String(text) if text.trim().is_empty() => Value::Null,
        Value::String(text) => serde_json::from_str(&text)
            .map_err(|error| ToolError::new(format!("`data` is not JSON: {error}")))?,
        other => other,
    };
    let mut fields = match data {
        _ if data.to_string().len() > MAX_DATA_BYTES => {
            return Err(ToolError::new("`data` holds 64 kB at most"));
        }
        Value::Null => Map::new(),
        Value::Object(fields) => fields,
        _ => return Err(ToolError::new("`data` must be a JSON object, such as {\"brightness_pct\": 40}")),
    };
    // As an automation writes it.
    if let Some(Value::Object(target)) = fields.get("target").cloned() {
        fields.remove("target");
        fields.extend(target);
    }
    Ok(fields)
}

fn entities(written: Value) -> Result<Vec<String>, ToolError> {
    let items = match written {
        Value::Null => Vec::new(),
        Value::Array(items) => items,
        one => vec![one],
    };
    let ids = items.iter().flat_map(|item| item.as_str().unwrap_or("?").split([',', '，']));
    let ids: Vec<_> = ids.map(|id| id.trim().to_lowercase()).collect();
    match ids == ["all"] || ids.iter().all(|id| is_entity(id)) {
        true => Ok(ids),
        false => {
            Err(ToolError::new("`entity_id` must be like `light.kitchen`; ha_list_entities has the ids"))
        }
    }
}

#[async_trait]
impl Action for Call {
    fn effects(&self) -> Vec<Effect> {
        let reaches_out = has(TELLING, &self.domain) || self.service == "play_media";
        let confirm = self.concern().map(|reason| Effect::Confirm { reason });
        [using(true, reaches_out)].into_iter().chain(confirm).collect()
    }

    fn summary(&self) -> String {
        format!("{}.{} {}", self.domain, self.service, json!(self.data))
    }

    async fn run(&self, cx: &ToolCx) -> Result<Output, ToolError> {
        let connection = &mut self.home.client.connect().await.map_err(failure)?;
        let reach = Reach::of(connection, &self.domain, &self.named, &self.data).await.map_err(failure)?;
        if let (None, Some(concern)) = (self.concern(), reach.concern(&self.home.guarded)) {
            return Err(ToolError::new(format!(
                "nothing was done: {concern}, so the call needs the owner's approval. If the user wants that, \
                 make it again with `ask_owner: true`"
            )));
        }
        let response = self.make(connection).await?;
        // The call is made, whether or not its outcome can be read.
        let states = connection.ask(json!({ "type": "get_states" })).await.unwrap_or_default();
        let affected = members(&states).iter().filter(|state| reach.includes(state)).take(MAX_AFFECTED);
        let affected =
            affected.map(|state| json!({ "entity_id": state["entity_id"], "state": state["state"] }));
        let service = format!("{}.{}", self.domain, self.service);
        let mut content =
            json!({ "success": true, "service": service, "affected_entities": Vec::from_iter(affected) });
        match response.to_string() {
            _ if response.is_null() => {}
            text if text.len() <= cx.output_limit / 2 => content["response"] = response,
            text => content["response"] = format!("{}… [cut]", head(&text, cx.output_limit / 4)).into(),
        }
        Ok(from_outside(content, service))
    }
}

impl Call {
    /// Why the owner must be asked, as far as the arguments show. It completes "This call …".
    fn concern(&self) -> Option<String> {
        let Self { domain, service, .. } = self;
        let is_plain = match domain.as_str() {
            "homeassistant" => has("turn_on turn_off toggle update_entity", service),
            "scene" => service == "turn_on",
            _ => has(PLAIN, domain) || has(TELLING, domain),
        };
        let is_guarded =
            |id: &String| reach::is_guarded_domain(domain_of(id)) || self.home.guarded.contains(id);
        if reach::is_lock_or_alarm(domain) {
            Some("works a lock or an alarm".to_owned())
        } else if !is_plain {
            Some(format!("runs {domain}.{service}, which could work a lock or an alarm"))
        } else {
            // A service can name an entity under any key, as `tts.speak` does its speaker.
            let data = json!(self.data).to_string().to_lowercase();
            let is_to_all = domain == "tts" && data.contains("\"all\"");
            let is_meant =
                |id: &String| data.contains(id.as_str()) || is_to_all && domain_of(id) == "media_player";
            (self.ask_owner || self.named.iter().any(is_guarded) || self.home.guarded.iter().any(is_meant))
                .then(|| "may work a lock, an alarm or a door".to_owned())
        }
    }

    async fn make(&self, connection: &mut Connection) -> Result<Value, ToolError> {
        let Self { domain, service, data, .. } = self;
        let mut command =
            json!({ "type": "call_service", "domain": domain, "service": service, "service_data": data });
        let mut outcome = connection.try_to(command.clone()).await;
        // A service that only answers, such as a forecast, has refused to run.
        if matches!(&outcome, Ok(Err(error)) if error["translation_key"] == "service_lacks_response_request")
        {
            command["return_response"] = true.into();
            outcome = connection.try_to(command).await;
        }
        match outcome {
            Ok(Ok(result)) => Ok(result["response"].clone()),
            Ok(Err(error)) => {
                Err(ToolError::new(format!("{}; see ha_list_services", connection.refusal(&error))))
            }
            Err(fault) => {
                Err(ToolError::new(format!("{fault}; the call may have been made, so read the state first")))
            }
        }
    }
}

fn has(words: &str, word: &str) -> bool {
    words.split(' ').any(|own| own == word)
}
