//! Pairing by a code, the feed of notifications, the Devices page and the switcher.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use talaria_testkit::{Server, call, counterpart, eventually};

use crate::api::{Client, Reply};
use crate::delivery::Running;
use crate::gateway::{asked, obey};
use crate::world::{Ran, World, has};

/// Dropping it is `kill -9`.
pub struct Served {
    pub stranger: Client,
    process: Running,
}

impl Served {
    pub fn start(world: &World) -> Self {
        Self::of(world.command(&["dashboard", "--no-open", "--port", "0"]))
    }

    fn of(mut command: Command) -> Self {
        let mut process = Running(command.stderr(Stdio::null()).spawn().unwrap());
        let link = BufReader::new(process.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Self { stranger: Client::at(link.split('/').nth(2).unwrap()), process }
    }

    fn offer(&self, code: &str) -> Reply {
        self.stranger.post("/api/devices/pair", json!({ "code": code, "name": "书房\u{1b}laptop" }))
    }

    fn pair(&self, world: &World) -> Client {
        self.stranger.with_key(self.offer(&code(world)).ok()["token"].as_str().unwrap())
    }
}

pub fn code(world: &World) -> String {
    world.run(&["devices", "pair"]).ok().trim().to_owned()
}

pub fn devices(world: &World) -> Vec<Value> {
    world.run(&["devices", "list", "--json"]).json().as_array().unwrap().clone()
}

/// Raises the alert that the day's tokens are spent. The config is left as `World` makes it.
pub fn overspend(world: &World) {
    // Where it is about noon, so that the day does not turn meanwhile.
    let zone = format!("timezone: Etc/GMT{:+}\n", jiff::Timestamp::now().as_second() / 3600 % 24 - 12);
    world.ask("one");
    world.configure(&format!("{zone}budget: {{tokens_per_day: 1}}\n"));
    world.run(&["-z", "two"]).fails_with(&["budget.tokens_per_day"]);
    world.configure("");
}

#[test]
fn a_code_pairs_once_and_its_key_lasts_until_it_is_revoked() {
    let world = World::unconfigured();
    let (served, code) = (Served::start(&world), code(&world));
    served.stranger.post("/api/devices/code", json!({})).fails(401, "not logged in");
    served.stranger.post("/api/devices/feed", json!({})).fails(401, "not logged in");
    let full_width = |c: char| char::from_u32(c as u32 + 0xFEE0).unwrap();
    let typed: String = code.to_lowercase().chars().map(full_width).collect();
    let paired = served.offer(&format!(" {typed} ")).ok();
    let token = paired["token"].as_str().unwrap();
    served.offer(&code).fails(401, "talaria devices pair");

    drop(served);
    for file in walkdir::WalkDir::new(&world.home).into_iter().flatten().filter(|it| it.path().is_file()) {
        let stored = String::from_utf8_lossy(&std::fs::read(file.path()).unwrap()).into_owned();
        assert!(!stored.contains(token) && !stored.contains(&code.replace('-', "")), "{file:?}");
    }
    let served = Served::start(&world);
    let device = served.stranger.with_key(token);
    assert_eq!(device.get("/api/me").ok()["login"]["kind"], "device");
    has(world.run(&["devices"]).ok(), &["书房 laptop", "app", paired["id"].as_str().unwrap()]);

    let twin = served.pair(&world);
    world.run(&["devices", "revoke", "书房 laptop"]).fails_with(&["several", "id"]);
    world.run(&["devices", "revoke", "phone"]).fails_with(&["no device `phone`"]);
    world.run(&["devices", "revoke", paired["id"].as_str().unwrap()]).ok();
    device.get("/api/me").fails(401, "not logged in");
    twin.get("/api/me").ok();
    world.run(&["devices", "revoke", "书房 laptop"]).ok();
    twin.get("/api/me").fails(401, "not logged in");
}

#[test]
fn a_code_ends_after_five_tries_or_ten_minutes_or_with_the_next_and_one_of_many_gets_it() {
    let world = World::unconfigured();
    let served = Served::start(&world);
    for (wrong, status) in [(4, 200), (5, 401)] {
        let code = code(&world);
        (0..wrong).for_each(|_| served.offer("0000-0000").fails(401, "wrong"));
        assert_eq!(served.offer(&code).status, status);
    }
    for (age, status) in [("-5m", 200), ("-11m", 401)] {
        let mut earlier = world.command(&["devices", "pair"]);
        earlier.env("LD_PRELOAD", counterpart("libfaketime.so")).env("FAKETIME", age);
        earlier.env("FAKETIME_DONT_FAKE_MONOTONIC", "1");
        assert_eq!(served.offer(Ran::of(earlier.spawn().unwrap()).ok()).status, status);
    }
    let (replaced, code) = (code(&world), code(&world));
    served.offer(&replaced).fails(401, "wrong");
    let other = Served::start(&world);
    let statuses = std::thread::scope(|scope| {
        let code = &code;
        let tries = [&served, &other, &served, &other].map(|to| scope.spawn(move || to.offer(code).status));
        tries.map(|sent| sent.join().unwrap())
    });
    assert_eq!(statuses.iter().filter(|status| **status == 200).count(), 1, "{statuses:?}");
    assert_eq!(devices(&world).len(), 3);
}

#[test]
fn the_feed_has_what_waits_in_any_profile_and_each_new_alert_once() {
    let world = World::with(Server::with(|request| match asked(request).as_str() {
        "Tidy up" => call("terminal", json!({ "command": "rm -rf old a-secret-of-the-shop" })),
        _ => obey(request),
    }));
    world.write_home(".env", "SHOP_API_KEY=a-secret-of-the-shop\n");
    world.run(&["profile", "create", "work", "--clone"]).ok();
    let served = Served::start(&world);
    let device = served.pair(&world);
    let feed = |after: &Value| device.post("/api/devices/feed", json!({ "after": after })).ok();
    let start = feed(&Value::Null)["after"].clone();

    let _agent = Running(world.spawn(&["-p", "work", "-z", "Tidy up", "--park", "600"]));
    eventually("it waits", || feed(&start)["waiting"] != json!([]));
    overspend(&world);
    let news = feed(&start);
    let (waiting, alerts) = (&news["waiting"][0], news["alerts"].as_array().unwrap());
    assert_eq!((&waiting["kind"], &waiting["profile"]), (&json!("approval"), &json!("work")));
    has(&waiting["text"], &["terminal: rm -rf old"]);
    assert!(!news.to_string().contains("a-secret-of-the-shop"));
    assert_eq!(alerts.len(), 1, "{news}");
    has(&alerts[0]["text"], &["budget.tokens_per_day"]);
    for after in [&news["after"], &Value::Null] {
        assert_eq!(feed(after)["alerts"], json!([]));
    }
}

#[test]
fn a_dashboard_that_the_app_started_ends_with_its_input() {
    let world = World::unconfigured();
    let mut command = world.command(&["dashboard", "--no-open", "--port", "0", "--until-eof"]);
    command.stdin(Stdio::piped());
    let Served { stranger, mut process } = Served::of(command);
    assert_eq!(stranger.get("/api/hello").ok()["device_protocols"], json!([1, 1]));
    drop(process.0.stdin.take());
    eventually("it ends", || process.0.try_wait().unwrap().is_some_and(|status| status.success()));
}

#[test]
fn the_agent_cannot_read_the_keys_of_the_app() {
    let world = World::with(Server::with(obey));
    world.write("../user/.talaria-desktop/paired.json", "the-key");
    world.write("../user/notes", "the-notes");
    let answer = world.ask("run cat ~/notes ~/.talaria-d*/*");
    assert!(answer.contains("the-notes") && !answer.contains("the-key"), "{answer}");
}

#[test]
fn the_devices_page_and_the_switcher() {
    super::play(&World::with(Server::with(obey)), "devices");
}
