//! `talaria send`, `send_message` and `talaria status`, against the platforms' stand-ins.

use std::process::Child;

use serde_json::{Value, json};
use talaria_testkit::chat::{Discord, Slack, Telegram, Trouble};
use talaria_testkit::{Response, call, eventually, say};

use crate::world::{World, has};

/// A Telegram whose home channel is the chat 42, and its part of the config.
pub fn telegram() -> (Telegram, String) {
    let telegram = Telegram::fast();
    let mut settings = telegram.settings();
    settings["home_channel"] = json!({ "chat_id": "42", "name": "Me" });
    (telegram, format!("platforms: {}\n", json!({ "telegram": settings })))
}

pub fn send(target: &str, message: &str) -> Response {
    call("send_message", json!({ "target": target, "message": message }))
}

fn world(script: impl IntoIterator<Item = Response>) -> (World, Telegram, String) {
    let (world, (telegram, config)) = (World::new(script), telegram());
    world.configure(&config);
    (world, telegram, config)
}

fn status(world: &World) -> Value {
    world.run(&["status", "--json"]).json()
}

/// Killed when it is dropped.
pub struct Running(pub Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[test]
fn send_takes_an_argument_a_file_or_stdin_and_calls_no_model() {
    let (world, telegram, _) = world([]);
    world.write("note.md", "\u{feff}第一行\r\n**二**\r\n");
    world.write("my report.csv", "a,b");
    has(world.run(&["send", "-t", "telegram", "hello"]).ok(), &["Sent to telegram:42"]);
    assert_eq!(
        world.run(&["send", "--to", "telegram:#me", "-q", "-s", "[CI] a*b", "-f", "note.md"]).ok(),
        ""
    );
    let piped = world.pipe("see\nMEDIA:my report.csv\n", &["send", "-t", "telegram:7", "--json"]).json();
    assert_eq!((&piped["success"], &piped["results"][0]["state"]), (&json!(true), &json!("sent")));
    assert_eq!(telegram.texts(), ["hello", "[CI] a*b\n\n第一行\n二", "see", ""]);
    let file = telegram.sent().remove(3).file.unwrap();
    assert_eq!((file.name.as_str(), &file.bytes[..]), ("my report.csv", &b"a,b"[..]));
    has(world.run(&["send", "--list"]).ok(), &["telegram:42", "Me", "yes"]);
    assert!(world.model.requests().is_empty());
}

#[test]
fn send_names_what_is_wrong_and_sends_nothing() {
    let (world, telegram, _) = world([]);
    world.write("photo.png", b"\x89PNG\0");
    let cases: [(&[&str], &str); 6] = [
        (&["-t", "telegarm", "x"], "did you mean `telegram`?"),
        (&["-t", "telegram,slack", "x"], "slack is not configured"),
        (&["-t", "telegram", " "], "empty"),
        (&["-t", "telegram", "-f", "photo.png"], "MEDIA:photo.png"),
        (&["-t", "telegram", "x\nMEDIA:missing.pdf"], "cannot attach missing.pdf"),
        (&["x"], "--to"),
    ];
    for (args, cause) in cases {
        world.run(&[&["send"], args].concat()).fails_with(&[cause]);
    }
    assert_eq!(telegram.sent(), []);
}

#[test]
fn k21_k22_k23_long_messages_pass_each_platforms_rules() {
    let (world, telegram, discord, slack) =
        (World::new([]), Telegram::fast(), Discord::fast(), Slack::fast());
    let platforms =
        json!({ "telegram": telegram.settings(), "discord": discord.settings(), "slack": slack.settings() });
    world.configure(&format!("platforms: {platforms}\n"));
    let (faces, code) = ("😀".repeat(3000), "let x = 1234567;\n".repeat(265));
    world.run(&["send", "-t", "telegram:42", &faces]).ok();
    world
        .run(&[
            "send",
            "-t",
            &format!("discord:{}", discord.direct_chat("42")),
            &format!("```rust\n{code}```"),
        ])
        .ok();
    let text = "**late** [plan](https://example.test/p) a < b & c <!channel>";
    world.run(&["send", "-t", &format!("slack:{}", slack.direct_chat("U42")), text]).ok();
    assert_eq!((telegram.texts().len(), telegram.texts().concat()), (2, faces));
    assert_eq!(discord.texts().concat().replace("```rust\n", "").replace("```", ""), code);
    let sent = slack.sent().remove(0);
    assert_eq!(
        (&*sent.raw, sent.pings),
        ("*late* <https://example.test/p|plan> a &lt; b &amp; c &lt;!channel&gt;", false)
    );
    assert_eq!([telegram.refusals(), discord.refusals(), slack.refusals()].concat(), [""; 0]);
}

#[test]
fn a_sender_killed_in_mid_delivery_leaves_a_labelled_resend() {
    let (world, telegram, _) = world([]);
    telegram.fail_next(Telegram::SEND, Trouble::StallAfter);
    let sender = Running(world.spawn(&["send", "-t", "telegram", "first"]));
    telegram.wait_for("first");
    drop(sender);
    world.run(&["send", "-t", "telegram", "second"]).ok();
    assert_eq!(telegram.texts(), ["first", "first\n\n(This may be a repeat.)", "second"]);
}

#[test]
fn many_senders_at_once_each_get_one_message_through() {
    let (world, telegram, _) = world([]);
    world.run(&["send", "-t", "telegram", "0"]).ok();
    let senders = ["1", "2", "3", "4", "5"].map(|text| world.spawn(&["send", "-t", "telegram", text]));
    for sender in senders {
        crate::world::Ran::of(sender).ok();
    }
    let mut texts = telegram.texts();
    texts.sort();
    assert_eq!(texts.concat(), "012345");
}

#[test]
fn what_cannot_go_shows_in_the_status_until_the_daemon_sends_it() {
    let (world, telegram, _) = world([]);
    telegram.fail_next(Telegram::SEND, Trouble::Status(401));
    world.run(&["send", "-t", "telegram", "kept"]).fails_with(&["queued", "start the gateway"]);
    let shown = world.run(&["status"]);
    has(
        shown.ok(),
        &["not running", "telegram: configured", "Messages waiting: 1", "(talaria send)", "Nothing waits"],
    );
    assert!(!shown.stdout.contains(Telegram::TOKEN));

    let _daemon = Running(world.spawn(&["gateway", "run"]));
    telegram.wait_for("kept");
    eventually("it is connected", || status(&world)["gateway"]["platforms"][0]["state"] == "connected");
    world.run(&["send", "-t", "telegram", "through the daemon"]).ok();
    assert_eq!(
        (telegram.texts(), &status(&world)["gateway"]["waiting"]),
        (vec!["kept".into(), "through the daemon".into()], &json!([]))
    );
}

#[test]
fn quiet_hours_from_the_config_hold_all_but_the_urgent() {
    let (world, telegram, config) = world([]);
    let hour = jiff::Timestamp::now().as_second() / 3600 + 8;
    world.configure(&format!(
        "{config}timezone: Asia/Taipei\nquiet_hours: '{}:00-{}:00'\n",
        hour % 24,
        (hour + 2) % 24
    ));
    has(world.run(&["send", "-t", "telegram", "later"]).ok(), &["quiet hours until"]);
    world.run(&["send", "-t", "telegram", "--urgent", "now"]).ok();
    assert_eq!(telegram.texts(), ["now"]);
}

#[test]
fn an_alert_of_another_process_reaches_the_home_channel() {
    let (world, telegram, config) = world([say("one"), say("two")]);
    world.configure(&format!("{config}budget: {{tokens_per_day: 1}}\n"));
    let _daemon = Running(world.spawn(&["gateway", "run"]));
    for _ in 0..3 {
        world.run(&["-z", "hello"]);
    }
    let alert = status(&world)["alerts"][0]["text"].as_str().unwrap().to_owned();
    telegram.wait_for(&alert);
    world.run(&["send", "-t", "telegram", "end"]).ok();
    assert_eq!(telegram.texts().len(), 2);
}

#[test]
fn in_quiet_hours_the_alert_of_a_parked_question_passes_and_another_waits() {
    let (world, telegram, config) = world([call("terminal", json!({ "command": "rm -rf old" }))]);
    let hour = jiff::Timestamp::now().as_second() / 3600 % 24;
    world.configure(&format!("{config}timezone: UTC\nquiet_hours: '{hour}-{}'\n", (hour + 2) % 24));
    world.write("old/file", "x");
    world.write_home("cron/jobs.json", "{");
    let _daemon = Running(world.spawn(&["gateway", "run"]));
    eventually("the broken file raises an alert", || status(&world)["alerts"] != json!([]));
    let _chat = Running(world.spawn(&["-z", "Tidy up", "--park", "600"]));
    telegram.wait_for("approvals show");
    assert!(!telegram.texts().concat().contains("JSON"));
}

#[test]
fn the_tool_is_there_only_with_a_platform() {
    assert!(!World::new([]).run(&["tools"]).ok().contains("send_message"));
    has(
        World::new([say("Hi.")]).run(&["chat", "-t", "messaging", "-q", "Hi"]).stderr,
        &["until a chat platform"],
    );
    has(world([]).0.run(&["tools"]).ok(), &["send_message", "messaging"]);
}

#[test]
fn the_tool_sends_no_message_twice_even_across_a_crash() {
    let again = || send("telegram", "paid");
    let (world, telegram, _) =
        world([again(), again(), call("send_message", json!({ "action": "list" })), say("Done.")]);
    // While another seems to drain, the call waits, and can be killed in its course.
    world.write_home("outbox/drain.lock", "");
    let turn = std::fs::File::open(world.home.join("outbox/drain.lock")).unwrap();
    turn.lock().unwrap();
    let first = Running(world.spawn(&["chat", "-q", "Tell me"]));
    eventually("it is posted", || status(&world)["gateway"]["waiting"] != json!([]));
    drop(first);
    turn.unlock().unwrap();
    world.run(&["chat", "-c", "-q", "Go on"]).ok();
    assert_eq!(world.results().len(), 3);
    has(world.results().last().unwrap(), &["telegram:42"]);
    assert_eq!(telegram.texts(), ["paid"]);
}
