//! The process: its lock, reloads, log, profiles and what it does with time.

use serde_json::json;
use talaria_testkit::chat::{Telegram, Trouble};
use talaria_testkit::{counterpart, eventually};

use super::{Bot, Daemon, OWNER};
use crate::world::has;

/// A daemon whose clocks libfaketime sets or speeds up, as `spec` says.
fn start_with_clock(bot: &Bot, spec: &str) -> Daemon {
    let mut command = bot.world.command(&["gateway", "run"]);
    command
        .env("LD_PRELOAD", counterpart("libfaketime.so"))
        .env("FAKETIME", spec)
        .env("NO_FAKE_STAT", "1")
        .env("TZ", "UTC");
    Daemon::of(command)
}

fn alerts(bot: &Bot, text: &str) -> usize {
    let database = rusqlite::Connection::open(bot.world.home.join("talaria.db")).unwrap();
    let count = database
        .query_row("SELECT count(*) FROM alerts WHERE instr(text, ?1)", [text], |row| row.get::<_, u32>(0));
    count.unwrap() as usize
}

#[test]
fn a_home_has_one_daemon_unless_it_is_replaced() {
    let bot = Bot::new("");
    let first = bot.start();
    bot.exchange("one", "re: one");
    bot.world.run(&["gateway", "run"]).fails_with(&["already serves", "--replace"]);
    let _second = Daemon::of(bot.world.command(&["gateway", "run", "--replace"]));
    assert_eq!(first.exit_code(), Some(0));
    bot.exchange("two", "re: two");
}

#[test]
fn k32_a_broken_config_leaves_the_last_good_one_in_force_and_alerts_once() {
    let bot = Bot::new("");
    let _daemon = bot.start();
    bot.exchange("before", "re: before");
    bot.configure("telegram: {home_channel: 42}\napprovals: {deny: [touch]}\nchannels: {'telegram:42': {prompt: Be terse.}}");
    bot.wait_for_log("reloaded the config");
    for (broken, cause) in [("approvals: [", "not valid YAML"), ("quiet_hours: never", "quiet_hours")] {
        bot.configure(broken);
        bot.wait_for_log(cause);
    }
    has(bot.telegram.wait_for("last good one stands").text, &["config.yaml:"]);
    bot.exchange("run touch forbidden", "refused");
    bot.exchange("run echo al''lowed", "allowed");
    has(bot.request_for("lowed").body, &["Be terse.", "re: before"]);
    assert_eq!(alerts(&bot, "last good"), 1);
    assert_eq!(bot.telegram.calls("getMe"), 1);
}

#[test]
fn k43_an_outage_alerts_once_stalls_no_other_profile_and_shows_no_token() {
    let bot = Bot::new("logging: {level: debug}\ngateway: {multiplex_profiles: true}");
    let other = Telegram::fast();
    let config = json!({
        "model": { "provider": "custom", "default": "worker", "base_url": bot.world.model.base_url() },
        "platforms": { "telegram": other.settings() }, "telegram": { "allow_from": OWNER },
    });
    bot.world.write_home("profiles/work/config.yaml", config.to_string());
    bot.world.write_home("profiles/broken/config.yaml", "model: [");
    bot.telegram.fail_next(Telegram::POLL, Trouble::DropBefore);
    (0..2).for_each(|_| bot.telegram.fail_next(Telegram::POLL, Trouble::Status(401)));
    for text in ["first", "second"] {
        let polls = bot.telegram.calls(Telegram::POLL);
        let daemon = bot.start();
        other.say(OWNER, text);
        other.wait_for(&format!("re: {text}"));
        eventually("it is down", || {
            bot.telegram.calls(Telegram::POLL) > polls && alerts(&bot, "telegram went down") > 0
        });
        bot.world.run(&["-p", "work", "gateway", "run"]).fails_with(&["already serves"]);
        daemon.terminate();
        daemon.exit_code();
    }
    assert_eq!(
        (alerts(&bot, "telegram went down"), &bot.request_for("first").json["model"]),
        (1, &json!("worker"))
    );
    let status = bot.world.run(&["status"]);
    let logs =
        ["gateway", "agent", "errors"].map(|log| bot.world.read_home(&format!("logs/{log}.log"))).concat();
    has(&logs, &["telegram: ", "the profile broken is not served"]);
    assert!(![logs, status.stdout, status.stderr].concat().contains("FAKEfake"));
}

#[test]
fn a_session_is_reset_after_silence_or_at_its_hour() {
    let check = |policy: &str, times: [&str; 3]| {
        let bot = Bot::new(&format!("timezone: Asia/Taipei\nsession_reset: {policy}"));
        for (time, text) in times.into_iter().zip(["one", "two", "three"]) {
            let daemon = start_with_clock(&bot, &format!("@2027-03-01 {time}:00"));
            bot.exchange(text, &format!("re: {text}"));
            daemon.terminate();
            daemon.exit_code();
        }
        assert!(
            bot.request_for("two").body.contains("re: one")
                && !bot.request_for("three").body.contains("re: two")
        );
        assert_eq!(bot.count("begins a new session"), 1);
    };
    check("{mode: idle, idle_minutes: 60}", ["10:00", "10:50", "12:00"]);
    check("{mode: daily, at_hour: 4}", ["15:00", "19:50", "20:10"]);
}

#[test]
fn a_reset_that_was_due_spares_the_session_that_new_has_titled() {
    let bot = Bot::new("session_reset: {mode: idle, idle_minutes: 60}");
    let daemon = start_with_clock(&bot, "@2027-03-01 10:00:00");
    bot.exchange("one", "re: one");
    daemon.terminate();
    daemon.exit_code();
    let _daemon = start_with_clock(&bot, "@2027-03-01 12:00:00");
    bot.exchange("/new Taxes", "Titled Taxes");
    bot.exchange("two", "re: two");
    bot.exchange("/status", "Title: Taxes");
}

#[test]
fn k14_an_idle_day_asks_no_model() {
    let bot = Bot::new("");
    let daemon = bot.start();
    bot.exchange("good night", "re: good night");
    daemon.terminate();
    daemon.exit_code();
    bot.world.write_home("HEARTBEAT.md", "# nothing to do\n");
    // This job tells that the day is over.
    bot.world.write_home("scripts/bell.sh", "echo rung > bell");
    bot.world.run(&["cron", "create", "25h", "--script", "bell.sh", "--no-agent", "--deliver", "local"]).ok();
    let _daemon = start_with_clock(&bot, "+0 x10000");
    let database = rusqlite::Connection::open(bot.world.home.join("talaria.db")).unwrap();
    let tomorrow = jiff::Timestamp::now().as_millisecond() + 86_400_000;
    let is_over =
        || database.query_row("SELECT max(at) > ?1 FROM rows", [tomorrow], |row| row.get(0)).unwrap();
    eventually("a day has passed", is_over);
    assert_eq!(bot.world.model.requests().len(), 1);
}
