//! Against Home Assistant itself, which takes seconds to start, so one test has several parts.

use std::path::Path;
use std::sync::Arc;

use serde_json::{Value, json};
use talaria_gateway::adapter::{Adapter, Body, FaultKind, Setup};
use talaria_gateway::platforms::homeassistant;
use talaria_protocol::{Effect, Output, Tool, ToolCx};
use talaria_testkit::home_servers::HomeAssistant;

use super::{Tray, address, has, part, stop, try_open, until};

fn settings(home: &HomeAssistant, mut more: Value) -> Value {
    home.settings().as_object().unwrap().iter().for_each(|(key, value)| more[key] = value.clone());
    more
}

fn bot(home: &HomeAssistant, more: Value) -> Arc<dyn Adapter> {
    try_open("homeassistant", &[], settings(home, more), Path::new("/nonexistent")).unwrap().unwrap()
}

/// As `entity old new`.
async fn change(tray: &Tray) -> String {
    let Body::Hook { payload, .. } = tray.next().await.body else { panic!("it is no hook") };
    let payload: Value = serde_json::from_str(&payload).unwrap();
    ["entity_id", "old_state", "new_state"].map(|field| payload[field].as_str().unwrap()).join(" ")
}

#[tokio::test]
async fn changes_and_notifications() {
    let home = HomeAssistant::start();
    only_what_is_listed_is_watched(&home).await;
    a_cooldown_puts_a_change_off(&home).await;
    notifications_are_sent(&home).await;
}

async fn only_what_is_listed_is_watched(home: &HomeAssistant) {
    let (tray, idle) = (Tray::default(), Tray::default());
    let watching = json!({
        "watch_domains": "Sensor", "watch_entities": ["text.note"], "ignore_entities": ["sensor.noise"],
        "watch_all": true, "cooldown_seconds": 0,
    });
    let (watcher, unconfigured) = (bot(home, watching), idle.listen(&bot(home, json!({}))).await);
    home.set("sensor.old", "1");
    let listening = tray.listen(&watcher).await;
    for (entity, state) in
        [("sensor.noise", "1"), ("text.other", "1"), ("sensor.old", "unknown"), ("sensor.old", "1")]
    {
        home.set(entity, state);
    }
    home.set("text.note", "开了");
    assert_eq!(change(&tray).await, "text.note unknown 开了");
    stop(listening).await;

    ["2", "3"].iter().for_each(|state| home.set("sensor.old", state));
    let listening = tray.listen(&watcher).await;
    assert_eq!(change(&tray).await, "sensor.old 1 3");
    assert_eq!((tray.waiting(), idle.waiting()), (0, 0));
    stop(listening).await;
    stop(unconfigured).await;
}

async fn a_cooldown_puts_a_change_off(home: &HomeAssistant) {
    let tray = Tray::default();
    let cooling = |seconds| bot(home, json!({ "watch_all": true, "cooldown_seconds": seconds }));
    let listening = tray.listen(&cooling(9999)).await;
    ["open", "ajar"].iter().for_each(|state| home.set("sensor.door", state));
    home.set("sensor.later", "1");
    assert_eq!(
        [change(&tray).await, change(&tray).await],
        ["sensor.door unknown open", "sensor.later unknown 1"]
    );
    stop(listening).await;

    let listening = tray.listen(&cooling(2)).await;
    home.set("sensor.door", "shut");
    assert_eq!(
        [change(&tray).await, change(&tray).await],
        ["sensor.door open ajar", "sensor.door ajar shut"]
    );
    stop(listening).await;
}

async fn notifications_are_sent(home: &HomeAssistant) {
    let bot = bot(home, json!({}));
    let send = async |chat, text| bot.send(&part("k", &address("homeassistant", chat), text)).await;
    for (chat, text) in
        [("ha_events", "first try"), ("ha_events", "{{ 1 + 1 }}"), ("notify.persistent_notification", "旧")]
    {
        send(chat, text).await.unwrap();
    }
    assert_eq!(home.notifications(), ["{{ 1 + 1 }}", "旧"]);
    send("notify.phone", "x").await.unwrap();
    assert_ne!(home.state("notify.phone"), "unknown");
    for chat in ["notify.nobody", "lock.unlock"] {
        assert_eq!(send(chat, "x").await.unwrap_err().kind, FaultKind::Refused);
    }
}

struct Tools(Vec<Arc<dyn Tool>>, ToolCx);

impl Tools {
    fn of(extra: &Value) -> Self {
        let (extra, home) = (extra.as_object().unwrap(), Path::new("/nonexistent"));
        let setup = Setup { token: None, extra, variable: &|_| None, http: &Default::default(), home };
        Self(homeassistant::tools(&setup).unwrap(), ToolCx::new("s".into(), home.into(), home.into(), 20_000))
    }

    /// As a gate would whose owner says `answer`.
    async fn run(&self, name: &str, arguments: Value, answer: bool) -> Result<Output, String> {
        let tool = self.0.iter().find(|tool| tool.spec().schema.name == name).unwrap();
        let action = tool.prepare(arguments, &self.1).map_err(|error| error.message)?;
        if !answer && action.effects().iter().any(|effect| matches!(effect, Effect::Confirm { .. })) {
            return Err("the owner said no".into());
        }
        action.run(&self.1).await.map_err(|error| error.message)
    }

    async fn read(&self, name: &str, arguments: Value) -> Value {
        let output = self.run(name, arguments, false).await.unwrap();
        assert!(output.outside.is_some());
        output.content
    }

    async fn call(&self, service: &str, data: Value) -> Result<Output, String> {
        let (domain, service) = service.split_once('.').unwrap();
        self.run("ha_call_service", json!({ "domain": domain, "service": service, "data": data }), false)
            .await
    }
}

#[tokio::test]
async fn tools() {
    assert!(Tools::of(&json!({})).0.is_empty());
    let home = HomeAssistant::start();
    let tools =
        Tools::of(&settings(&home, json!({ "guarded_entities": ["switch.relay", "media_player.hall"] })));
    they_read(&tools).await;
    no_way_to_a_lock_goes_unasked(&home, &tools).await;
    plain_calls_ask_nothing(&home, &tools).await;
    let open =
        json!({ "domain": "cover", "service": "open_cover", "entity_id": "cover.big", "ask_owner": true });
    tools.run("ha_call_service", open, true).await.unwrap();
    until("the garage opens", || home.state("cover.big") == "open").await;
}

async fn they_read(tools: &Tools) {
    let found = tools.read("ha_list_entities", json!({ "domain": "Light", "area": "书房" })).await;
    assert_eq!((&found["count"], &found["entities"][0]["entity_id"]), (&json!(1), &json!("light.desk")));
    has(tools.read("ha_list_entities", json!({ "area": "" })).await, &["lock.front_door", "cover.big"]);
    has(tools.read("ha_get_state", json!({ "entity_id": "cover.big" })).await, &["closed", "garage"]);
    has(tools.read("ha_list_services", json!({})).await, &["unlock", "turn_on"]);
    has(
        tools.read("ha_list_services", json!({ "domain": "light" })).await,
        &["brightness_pct", "color_name"],
    );
    let absent = tools.run("ha_get_state", json!({ "entity_id": "../config" }), false).await;
    has(absent.unwrap_err(), &["no entity"]);
}

async fn no_way_to_a_lock_goes_unasked(home: &HomeAssistant, tools: &Tools) {
    let id = |entity: &str| json!({ "entity_id": entity });
    let (at_once, on_a_look) = ("the owner said no", "ask_owner");
    for (service, data, verdict) in [
        ("lock.unlock", id("lock.front_door"), at_once),
        (" LOCK .Unlock", json!({ "area_id": "hall" }), at_once),
        ("alarm_control_panel.alarm_arm_away", id("all"), at_once),
        ("homeassistant.toggle", id("light.desk, Lock.Front_Door"), at_once),
        ("homeassistant.turn_on", json!(json!({ "target": id("script.let_in") }).to_string()), at_once),
        ("homeassistant.stop", json!({}), at_once),
        ("script.let_in", json!({}), at_once),
        ("scene.apply", json!({ "entities": { "lock.front_door": "unlocked" } }), at_once),
        ("switch.turn_on", id("switch.relay"), at_once),
        (
            "tts.speak",
            json!({ "entity_id": "tts.any", "media_player_entity_id": "media_player.hall" }),
            at_once,
        ),
        ("switch.turn_on", id("switch.strike"), on_a_look),
        ("switch.turn_on", json!({ "area_id": ["hall"] }), on_a_look),
        ("cover.open_cover", id("cover.big"), on_a_look),
        ("cover.open_cover", id("ALL"), on_a_look),
        ("cover.open_cover", id("group.outer"), on_a_look),
        ("cover.toggle", json!({ "area_id": "garage" }), on_a_look),
        ("homeassistant.toggle", json!({ "entity_id": ["light.desk"], "area_id": "garage" }), on_a_look),
        ("homeassistant.toggle", json!({ "device_id": home.door }), on_a_look),
        ("homeassistant.toggle", id("group.outer"), on_a_look),
        ("scene.turn_on", id("scene.welcome"), on_a_look),
        ("Shell_Command.x", json!({}), "blocked"),
        ("light/x.turn_on", json!({}), "one word"),
        ("light.turn_on", id("light.nowhere"), "no entity"),
        ("light.turn_on", json!({ "area_id": "Attic" }), "Attic"),
        ("light.turn_on", json!({ "entity_id": "light.desk", "brightnes": 1 }), "brightnes"),
        ("light.turn_on", json!("[1]"), "JSON object"),
    ] {
        let outcome = tools.call(service, data.clone()).await;
        assert!(
            outcome.as_ref().is_err_and(|error| error.contains(verdict)),
            "{service} {data}: {outcome:?}"
        );
    }
    let watched =
        ["lock.front_door", "cover.big", "switch.strike", "alarm_control_panel.house", "light.desk"];
    assert_eq!(watched.map(|entity| home.state(entity)), ["locked", "closed", "off", "disarmed", "off"]);
}

async fn plain_calls_ask_nothing(home: &HomeAssistant, tools: &Tools) {
    let lit = tools.call("light.turn_on", json!("{\"area_id\": \"garage\", \"brightness_pct\": 40}")).await;
    assert_eq!(
        lit.unwrap().content["affected_entities"],
        json!([{ "entity_id": "light.porch", "state": "on" }])
    );
    tools.call("scene.turn_on", json!({ "entity_id": "scene.reading" })).await.unwrap();
    tools.call("cover.open_cover", json!({ "entity_id": "cover.blind" })).await.unwrap();
    until("the blind opens", || home.state("cover.blind") == "open").await;
    assert_eq!(home.state("light.desk"), "on");
    let list = tools.call("todo.get_items", json!({ "entity_id": "todo.shopping" })).await;
    has(&list.unwrap().content["response"], &["milk"]);
}
