//! The Overview, Timeline, Jobs and Logs pages.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use serde_json::{Value, json};
use talaria_protocol::{Charge, Journal, Origin, Record, SessionInfo, Task, Trust, Usage};
use talaria_store::{Disk, Store};
use talaria_testkit::{Server, fail, unfinished};

use super::play;
use crate::gateway::{asked, obey};
use crate::world::{World, has};

const DAY_MS: i64 = 86_400_000;

fn store(world: &World) -> Store {
    Store::open(&world.home, Disk::of(&world.home)).unwrap()
}

#[test]
fn overview() {
    let (world, spare) =
        (World::with(Server::with(|_| fail(404, "The model does not exist"))), Server::with(obey));
    let url = spare.base_url();
    world
        .configure(&format!("fallback_providers: [{{provider: custom, model: spare, base_url: '{url}'}}]\n"));
    let (store, now_ms) = (store(&world), jiff::Timestamp::now().as_millisecond());
    let charge = |back: i64, source, model: &str, thousands: i64, cents: i64| {
        let usage = Usage {
            input_tokens: 900 * thousands.unsigned_abs(),
            output_tokens: 100 * thousands.unsigned_abs(),
            ..Usage::default()
        };
        let (provider, model, cost_usd) = ("acme".to_owned(), model.to_owned(), Some(cents as f64 / 100.0));
        let charge = Charge { task: Task::Chat, provider, model, usage, estimated: false, cost_usd };
        store.charge(now_ms - back * DAY_MS, source, &charge).unwrap();
    };
    // In all: 2,000,000 tokens and $14.
    for back in 0..25 {
        charge(back, "telegram", "large", 20 + 15 * (back * 3 % 5), 20 + 15 * (back * 3 % 5));
        charge(back, "cron:Morning digest", "small", 26, 2);
    }
    charge(20, "workflow:<b data-planted>old</b>", "former", 100, 100);
    play(&world, "overview");
}

#[test]
fn timeline() {
    let world = World::with(Server::with(obey));
    // With times of its own, so that which step is slow does not depend on the machine.
    let reply = |text: &str, calls: Value| {
        let usage = json!({ "input_tokens": 2400, "output_tokens": 120 });
        json!({ "type": "reply", "provider": "acme", "model": "large", "text": text, "calls": calls, "usage": usage })
    };
    let mut entries =
        vec![(0, json!({ "type": "input", "key": "1", "text": "Build the site", "stamp": "" }))];
    for (at_ms, command, took_ms) in
        [(700, "git pull", 400), (1900, "make site", 9000), (11_500, "du -sh out", 150)]
    {
        let arguments = json!({ "command": command }).to_string();
        let result = json!({ "status": "ok", "content": json!({ "output": "done\nat last" }).to_string(), "detail": "", "duration_ms": took_ms });
        entries.extend([
            (at_ms, reply("", json!([{ "id": command, "name": "terminal", "arguments": arguments }]))),
            (at_ms, json!({ "type": "tool_started", "call": command, "tool": "terminal", "summary": command, "effects": [] })),
            (at_ms + took_ms, json!({ "type": "tool_finished", "call": command, "tool": "terminal", "summary": command, "result": result })),
        ]);
    }
    entries.push((12_400, reply("It is built.", json!([]))));
    entries.push((12_400, json!({ "type": "ended", "reason": "answered", "message": "" })));
    let (start_ms, origin) =
        (1_790_000_000_000, Origin { trust: Trust::Owner, door: "cli".to_owned(), source: None });
    let record = |((at_ms, entry), seq): ((i64, Value), u64)| Record {
        seq,
        at_ms: start_ms + at_ms,
        origin: origin.clone(),
        entry: serde_json::from_value(entry).unwrap(),
    };
    let session = SessionInfo {
        id: "built".to_owned(),
        title: None,
        preview: "Build the site".to_owned(),
        source: "cli".to_owned(),
        workspace: world.workspace.clone(),
        started_at_ms: start_ms,
        updated_at_ms: start_ms,
    };
    store(&world).append(&session, &entries.into_iter().zip(1..).map(record).collect::<Vec<_>>()).unwrap();
    play(&world, "timeline");
}

#[test]
fn jobs() {
    let world = World::with(Server::with(obey));
    play(&world, "jobs");
    has(world.run(&["cron", "runs"]).ok(), &["started by hand"]);
}

#[test]
fn workflows() {
    let is_awake = AtomicBool::new(false);
    let world = World::with(Server::with(move |request| {
        is_awake.fetch_or(asked(request) == "wake up", Relaxed);
        match asked(request) == "stall" && !is_awake.load(Relaxed) {
            true => unfinished(&[json!({ "content": "so" })]).then_stall(),
            false => obey(request),
        }
    }));
    play(&world, "workflows");
    assert_eq!(world.read_home("workspace/once.txt"), "once\n");
}

#[test]
fn logs() {
    play(&World::with(Server::with(obey)), "logs");
}
