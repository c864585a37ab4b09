//! The tools that only look.

use std::sync::Arc;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use talaria_protocol::text::head;
use talaria_protocol::{Action, Effect, Output, ToolCx, ToolError};

use super::{Home, Prepared, failure, from_outside, given, listing, using};
use crate::adapter::{Fault, FaultKind};
use crate::platforms::api::{members, text};
use crate::platforms::homeassistant::client::{Connection, domain_of};

/// List the entities of the user's Home Assistant (smart home), with their states.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Entities {
    /// Such as `light`, `climate`, `sensor` or `lock`.
    domain: Option<String>,
    /// A room, or a part of an entity's name.
    area: Option<String>,
}

/// Read the state and all attributes of one Home Assistant entity.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct State {
    /// Such as `light.kitchen`.
    entity_id: String,
}

/// List the services that ha_call_service can call in Home Assistant.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Services {
    /// Such as `light`. With it, each service's fields are listed too.
    domain: Option<String>,
}

enum Query {
    Entities { domain: Option<String>, area: Option<String> },
    State(String),
    Services(Option<String>),
}

struct Reading(Arc<Home>, Query);

pub fn entities(home: Arc<Home>, Entities { domain, area }: Entities) -> Prepared {
    Ok(Box::new(Reading(home, Query::Entities { domain: given(domain), area: given(area) })))
}

pub fn state(home: Arc<Home>, State { entity_id }: State) -> Prepared {
    Ok(Box::new(Reading(home, Query::State(entity_id.trim().to_lowercase()))))
}

pub fn services(home: Arc<Home>, Services { domain }: Services) -> Prepared {
    Ok(Box::new(Reading(home, Query::Services(given(domain)))))
}

#[async_trait]
impl Action for Reading {
    fn effects(&self) -> Vec<Effect> {
        vec![using(false, false)]
    }

    fn summary(&self) -> String {
        match &self.1 {
            Query::Entities { domain, area } => {
                Vec::from_iter(domain.iter().chain(area).cloned()).join(" in ")
            }
            Query::State(entity) => entity.clone(),
            Query::Services(domain) => domain.clone().unwrap_or_default(),
        }
    }

    async fn run(&self, cx: &ToolCx) -> Result<Output, ToolError> {
        let connection = &mut self.0.client.connect().await.map_err(failure)?;
        let output = match &self.1 {
            Query::Entities { domain, area } => {
                list_entities(connection, domain.as_deref(), area.as_deref(), cx).await
            }
            Query::State(entity) => read_state(connection, entity, cx).await,
            Query::Services(domain) => list_services(connection, domain.as_deref(), cx).await,
        };
        output.map_err(failure)
    }
}

async fn list_entities(
    connection: &mut Connection,
    domain: Option<&str>,
    area: Option<&str>,
    cx: &ToolCx,
) -> Result<Output, Fault> {
    let is_named = |name: &Value| area.is_none_or(|area| text(name).to_lowercase().contains(area));
    let mut there = Value::Null;
    if area.is_some() {
        let areas = connection.ask(json!({ "type": "config/area_registry/list" })).await?;
        let fits = |own: &&Value| {
            [&own["name"], &own["area_id"]].into_iter().chain(members(&own["aliases"])).any(is_named)
        };
        let ids = Vec::from_iter(members(&areas).iter().filter(fits).map(|own| &own["area_id"]));
        // An older Home Assistant has no such command, which leaves the entities' names.
        let command = json!({ "type": "extract_from_target", "target": { "area_id": ids } });
        there = connection.try_to(command).await?.unwrap_or_default();
    }
    let states = connection.ask(json!({ "type": "get_states" })).await?;
    let fits = |state: &&Value| {
        let (id, name) = (&state["entity_id"], &state["attributes"]["friendly_name"]);
        domain.is_none_or(|domain| domain == domain_of(text(id)))
            && (is_named(name) || members(&there["referenced_entities"]).contains(id))
    };
    let brief = |state: &Value| {
        let name = &state["attributes"]["friendly_name"];
        json!({ "entity_id": state["entity_id"], "state": state["state"], "friendly_name": name })
    };
    let found = members(&states).iter().filter(fits).map(brief).collect();
    Ok(listing("entities", found, "give a `domain` or an `area`", cx))
}

async fn read_state(connection: &mut Connection, entity: &str, cx: &ToolCx) -> Result<Output, Fault> {
    let states = connection.ask(json!({ "type": "get_states" })).await?;
    let state = members(&states).iter().find(|state| state["entity_id"] == entity);
    let state = state.ok_or_else(|| Fault::new(FaultKind::Refused, super::reach::unknown(entity)))?;
    let fields = ["entity_id", "state", "attributes", "last_changed", "last_updated"];
    let mut content: Value = fields.into_iter().map(|field| (field, state[field].clone())).collect();
    if content.to_string().len() > cx.output_limit {
        content["attributes"] =
            format!("{}… [cut]", head(&state["attributes"].to_string(), cx.output_limit / 3)).into();
    }
    Ok(from_outside(content, text(&state["state"]).to_owned()))
}

async fn list_services(
    connection: &mut Connection,
    domain: Option<&str>,
    cx: &ToolCx,
) -> Result<Output, Fault> {
    let all = connection.ask(json!({ "type": "get_services" })).await?;
    let Some(domain) = domain else {
        let open = entries(&all).filter(|(domain, _)| !super::calling::BLOCKED.contains(&domain.as_str()));
        let brief = |(domain, services): (&String, &Value)| json!({ "domain": domain, "services": Vec::from_iter(entries(services).map(|(name, _)| name)) });
        return Ok(listing("domains", open.map(brief).collect(), "give a `domain`", cx));
    };
    let detailed = |(name, service): (&String, &Value)| {
        // A field that has fields of its own is only a heading.
        let fields = entries(&service["fields"]).flat_map(|own| match own.1.get("fields") {
            Some(inner) => entries(inner).collect(),
            None => vec![own],
        });
        let fields: Value = fields.map(|(name, field)| (name.clone(), described(field))).collect();
        json!({ "service": name, "description": service["description"], "fields": fields })
    };
    Ok(listing("services", entries(&all[domain]).map(detailed).collect(), "they are too long", cx))
}

fn described(field: &Value) -> String {
    let kind = entries(&field["selector"]).map(|(kind, _)| kind.clone());
    let required = (field["required"] == true).then(|| "required".to_owned());
    let example = field.get("example").map(|example| format!("like {example}"));
    let words = field["description"].as_str().map(str::to_owned);
    Vec::from_iter(kind.chain(required).chain(example).chain(words)).join(", ")
}

fn entries(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}
