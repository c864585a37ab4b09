//! Finds the entities that a call would work: those of its areas and devices, and of groups and scenes.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value, json};
use talaria_protocol::text::preview;

use crate::adapter::{Fault, FaultKind};
use crate::platforms::api::{members, text};
use crate::platforms::homeassistant::client::{Connection, domain_of};

const INDIRECT: [&str; 4] = ["area_id", "device_id", "floor_id", "label_id"];
/// A cover of another class, or of none, may be a way in.
const SHADES: [&str; 6] = ["awning", "blind", "curtain", "damper", "shade", "shutter"];

pub struct Reach {
    states: BTreeMap<String, Value>,
    /// Each entity's device.
    devices: BTreeMap<String, String>,
    reached: BTreeSet<String>,
    /// Whether Home Assistant would not say, as an older one does not.
    is_unknown: bool,
}

impl Reach {
    pub async fn of(
        connection: &mut Connection,
        domain: &str,
        named: &[String],
        data: &Map<String, Value>,
    ) -> Result<Self, Fault> {
        let states = connection.ask(json!({ "type": "get_states" })).await?;
        let states =
            members(&states).iter().map(|state| (text(&state["entity_id"]).to_owned(), state.clone()));
        let registry = connection.ask(json!({ "type": "config/entity_registry/list_for_display" })).await?;
        let devices = members(&registry["entities"]).iter();
        let devices = devices
            .filter_map(|entry| Some((text(&entry["ei"]).to_owned(), entry["di"].as_str()?.to_owned())));
        let mut reach = Self {
            states: states.collect(),
            devices: devices.collect(),
            reached: BTreeSet::new(),
            is_unknown: false,
        };
        let mut aimed_at = match named {
            [all] if all == "all" => reach.states.keys().cloned().collect(),
            _ => named.to_vec(),
        };
        // Home Assistant would do nothing, and say that it went well.
        let absent = |cause| Err(Fault::new(FaultKind::Refused, cause));
        if let Some(entity) = aimed_at.iter().find(|entity| !reach.states.contains_key(*entity)) {
            return absent(unknown(entity));
        }
        let target: Map<_, _> =
            INDIRECT.iter().filter_map(|key| Some(((*key).to_owned(), data.get(*key)?.clone()))).collect();
        if !target.is_empty() {
            let found = connection.try_to(json!({ "type": "extract_from_target", "target": target })).await?;
            reach.is_unknown = found.is_err();
            let found = found.unwrap_or_default();
            let kinds = ["missing_areas", "missing_devices", "missing_floors", "missing_labels"];
            if let Some(missing) = kinds.iter().find_map(|kind| members(&found[*kind]).first()) {
                return absent(format!(
                    "nothing has the id {missing}; name the entities, from ha_list_entities"
                ));
            }
            aimed_at.extend(members(&found["referenced_entities"]).iter().map(|id| text(id).to_owned()));
        }
        // A service passes over the entities of other domains, but not what a group or scene holds.
        aimed_at.retain(|id| domain == "homeassistant" || [domain, "group"].contains(&domain_of(id)));
        while let Some(entity) = aimed_at.pop() {
            if reach.reached.insert(entity.clone()) {
                aimed_at.extend(reach.members_of(&entity));
            }
        }
        Ok(reach)
    }

    pub fn includes(&self, state: &Value) -> bool {
        self.reached.contains(text(&state["entity_id"]))
    }

    /// Why the owner must be asked, if so. `guarded` are the entities that they have listed.
    pub fn concern(&self, guarded: &[String]) -> Option<String> {
        if self.is_unknown {
            return Some("Home Assistant does not say which entities it reaches".to_owned());
        }
        self.reached.iter().find_map(|entity| {
            let device = self.devices.get(entity).filter(|_| domain_of(entity) != "light");
            let mut siblings = self.devices.iter().filter(|(_, own)| Some(*own) == device);
            let why = match domain_of(entity) {
                _ if self.secures(entity) || guarded.contains(entity) => "may be a lock, an alarm or a door",
                domain if is_guarded_domain(domain) => "could do anything",
                "scene" if self.members_of(entity).next().is_none() => "does not say what it holds",
                _ if siblings.any(|(sibling, _)| self.secures(sibling)) => {
                    "is part of a lock, an alarm or a door"
                }
                _ => return None,
            };
            Some(format!("it reaches {}, which {why}", preview(entity, 100)))
        })
    }

    fn secures(&self, entity: &str) -> bool {
        // A group of covers is what its members are.
        let is_shade = || SHADES.contains(&text(self.attribute(entity, "device_class")));
        let is_door = domain_of(entity) == "cover" && !is_shade() && self.members_of(entity).next().is_none();
        is_door || is_lock_or_alarm(domain_of(entity))
    }

    fn members_of(&self, entity: &str) -> impl Iterator<Item = String> + use<> {
        let lists = ["entity_id", "group_entities"].map(|name| members(self.attribute(entity, name)));
        Vec::from_iter(lists.into_iter().flatten().map(|id| text(id).to_lowercase())).into_iter()
    }

    fn attribute(&self, entity: &str, name: &str) -> &Value {
        self.states.get(entity).map_or(&Value::Null, |state| &state["attributes"][name])
    }
}

pub fn is_lock_or_alarm(domain: &str) -> bool {
    ["lock", "alarm_control_panel", "siren"].contains(&domain)
}

pub fn is_guarded_domain(domain: &str) -> bool {
    is_lock_or_alarm(domain) || ["script", "automation"].contains(&domain)
}

pub fn unknown(entity: &str) -> String {
    format!("there is no entity `{}`; ha_list_entities has the ids", preview(entity, 100))
}
