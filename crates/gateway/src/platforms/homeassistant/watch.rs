//! Tells the gateway when a watched entity's state is no longer the one that it was last told of.
//!
//! So a change during a gap or a cooldown is told late, and not lost, unless it has been undone by then.

use std::collections::{BTreeMap, HashMap};
use std::convert::Infallible;
use std::time::Duration;

use serde_json::{Value, json};
use talaria_protocol::Address;
use talaria_protocol::text::preview;
use tokio::time::{Instant, sleep_until};

use super::client::{Client, domain_of, is_entity, names};
use super::{NOTIFICATIONS, PLATFORM};
use crate::adapter::{Body, Fault, Inbound, Intake, Sender, Setup};
use crate::platforms::api::{members, text};
use crate::platforms::setting;

const USUAL_PROMPT: &str = "Something has changed in the user's home. Tell them in a sentence if they would \
                            want to know, and otherwise answer [SILENT].";
const MAX_ATTRIBUTE_CHARS: usize = 2000;
const MAX_ATTRIBUTE_BYTES_FOR_JOBS: usize = 100_000;

pub struct Watch {
    domains: Vec<String>,
    entities: Vec<String>,
    ignored: Vec<String>,
    all: bool,
    cooldown: Duration,
    /// `None` if changes only start jobs.
    prompt: Option<String>,
    deliver: String,
}

/// Each by entity.
#[derive(Default)]
struct States {
    /// It is the cursor.
    told: BTreeMap<String, String>,
    untold: BTreeMap<String, Value>,
    quiet_until: HashMap<String, Instant>,
}

impl Watch {
    pub fn read(setup: &Setup<'_>) -> Result<Self, String> {
        let prompt = setting::word(setup, "", "prompt").unwrap_or_else(|| USUAL_PROMPT.to_owned());
        let cooldown = setting::number(setup, "", "cooldown_seconds", 0..=86_400)?;
        Ok(Self {
            domains: names(setup, "watch_domains", "binary_sensor")?,
            entities: names(setup, "watch_entities", "binary_sensor.door")?,
            ignored: names(setup, "ignore_entities", "sensor.uptime")?,
            all: setting::switch(setup, None, "watch_all", false)?,
            cooldown: Duration::from_secs(cooldown.unwrap_or(30)),
            prompt: (!setting::switch(setup, None, "jobs_only", false)?).then_some(prompt),
            deliver: setting::word(setup, "", "deliver")
                .unwrap_or_else(|| format!("{}:{NOTIFICATIONS}", PLATFORM.id)),
        })
    }

    /// As in Hermes, a list wins over `watch_all`.
    pub fn covers(&self, entity: &str) -> bool {
        let has = |list: &[String], name: &str| list.iter().any(|own| own == name);
        let is_listed = has(&self.domains, domain_of(entity)) || has(&self.entities, entity);
        (is_listed || (self.all && !self.has_list())) && !has(&self.ignored, entity)
    }

    fn has_list(&self) -> bool {
        !self.domains.is_empty() || !self.entities.is_empty()
    }

    pub async fn follow(&self, client: &Client, intake: &dyn Intake) -> Result<Infallible, Fault> {
        let mut connection = client.connect().await?;
        if !self.all && !self.has_list() {
            drop(connection);
            intake.accept(Vec::new(), Some(json!({}))).await?;
            intake.connected();
            return std::future::pending().await;
        }
        // In this order nothing falls between the two.
        connection.ask(json!({ "type": "subscribe_events", "event_type": "state_changed" })).await?;
        let present = connection.ask(json!({ "type": "get_states" })).await?;
        let told = intake.cursor()?.and_then(|stored| serde_json::from_value(stored).ok());
        let mut states = States { told: told.unwrap_or_default(), ..States::default() };
        states.told.retain(|entity, _| self.covers(entity));
        for state in members(&present) {
            self.note(&mut states, state, text(&state["state"]));
        }
        let is_absent = |id: &&String| members(&present).iter().all(|state| state["entity_id"] != **id);
        for entity in self.entities.iter().filter(is_absent) {
            tracing::warn!("homeassistant: there is no {entity} at present; check `watch_entities`");
        }
        drop(present);
        intake.accept(self.due(&mut states), Some(json!(states.told))).await?;
        intake.connected();
        loop {
            let wake =
                states.untold.keys().filter_map(|entity| states.quiet_until.get(entity)).min().copied();
            tokio::select! {
                () = sleep_until(wake.unwrap_or_else(Instant::now)), if wake.is_some() => {}
                frame = connection.next() => {
                    let change = &frame?["event"]["data"];
                    let old = change["old_state"]["state"].as_str().unwrap_or("unknown");
                    self.note(&mut states, &change["new_state"], old);
                }
            }
            let arrivals = self.due(&mut states);
            if !arrivals.is_empty() {
                intake.accept(arrivals, Some(json!(states.told))).await?;
            }
        }
    }

    /// `old` is what an entity that is seen for the first time is taken to have been.
    fn note(&self, states: &mut States, state: &Value, old: &str) {
        let (entity, value) = (text(&state["entity_id"]), text(&state["state"]));
        // These stand in for the real state while Home Assistant starts.
        let is_placeholder = value == "unknown" || state["attributes"]["restored"] == true;
        if !is_entity(entity) || !self.covers(entity) {
            return;
        }
        let told = states.told.entry(entity.to_owned()).or_insert_with(|| old.to_owned());
        if told == value {
            states.untold.remove(entity);
        } else if !is_placeholder {
            states.untold.insert(entity.to_owned(), state.clone());
        }
    }

    fn due(&self, States { told, untold, quiet_until }: &mut States) -> Vec<Inbound> {
        let (now, mut arrivals) = (Instant::now(), Vec::new());
        untold.retain(|entity, state| {
            let is_quiet = quiet_until.get(entity).is_some_and(|until| *until > now);
            if !is_quiet {
                let old = told.insert(entity.clone(), text(&state["state"]).to_owned());
                quiet_until.insert(entity.clone(), now + self.cooldown);
                arrivals.push(self.change(entity, &old.unwrap_or_default(), state));
            }
            is_quiet
        });
        arrivals
    }

    fn change(&self, entity: &str, old: &str, state: &Value) -> Inbound {
        let (new, at, attributes) = (&state["state"], text(&state["last_changed"]), &state["attributes"]);
        let written = attributes.to_string();
        let payload = json!({
            "entity_id": entity,
            "old_state": old,
            "new_state": new,
            "changed_at": at,
            "attributes": if written.len() <= MAX_ATTRIBUTE_BYTES_FOR_JOBS { attributes } else { &Value::Null },
        });
        let report = format!(
            "[Home Assistant] {entity} changed from {} to {new} at {at}.\nIts attributes: {}",
            json!(old),
            preview(&written, MAX_ATTRIBUTE_CHARS)
        );
        Inbound {
            key: format!("{entity}:{at}"),
            chat: Address { platform: PLATFORM.id.to_owned(), chat: NOTIFICATIONS.to_owned(), thread: None },
            chat_name: None,
            parent: None,
            direct: false,
            sender: Sender {
                id: entity.to_owned(),
                name: entity.to_owned(),
                verified: true,
                roles: Vec::new(),
            },
            body: Body::Hook {
                filter: None,
                route: format!("{}:{entity}", PLATFORM.id),
                payload: payload.to_string(),
                prompt: self.prompt.as_ref().map(|prompt| format!("{prompt}\n\n{report}")),
                skills: Vec::new(),
                deliver: self.deliver.clone(),
                deliver_only: false,
            },
            ticket: None,
        }
    }
}
