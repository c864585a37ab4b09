//! A channel is a role, and a webhook is nobody.

use serde_json::json;
use talaria_testkit::chat::Said;
use talaria_testkit::eventually;

use super::{Bot, OWNER};
use crate::world::has;

#[test]
fn one_entry_gives_a_chat_its_role_and_so_do_hermes_settings() {
    let bot = Bot::new(
        "platform_toolsets: {telegram: [terminal]}
gateway: {guest_toolsets: [web]}
channels:
  markets: {chat: 'telegram:-1', prompt: Speak of prices., model: broker, toolsets: [file], archive: ~/markets}
telegram:
  channel_prompts: {-2: 回覆不超過三行。}
  channel_skill_bindings: [{id: -2, skill: haiku}]
  channel_overrides: {-2: {model: poet}}",
    );
    bot.world.write_home(
        "skills/haiku/SKILL.md",
        "---\nname: haiku\ndescription: Poems\n---\nCount the syllables.",
    );
    assert_eq!(bot.world.run(&["config", "check", "--json"]).json()["warnings"], json!([]));
    let _daemon = bot.start();
    let ask = |chat, text: &str, expected: &str| {
        bot.telegram.post(Said::new(OWNER, text).in_chat(chat));
        bot.telegram.wait_for(expected);
        bot.request_for(text)
    };
    let markets = ask("-1", "gold?", "re: gold?");
    has(&markets.body, &["Speak of prices.", "\"broker\""]);
    assert!(markets.tools().contains(&"read_file") && !markets.tools().contains(&"terminal"));
    ask("-1", r#"call write_file {"path": "~/markets/gold.md", "content": "up"}"#, "result:");
    assert_eq!(bot.world.read_home("../user/markets/gold.md"), "up");

    let poems = ask("-2", "autumn", "re: autumn");
    has(&poems.body, &["回覆不超過三行。", "Count the syllables.", "\"poet\""]);
    assert!(poems.tools().contains(&"terminal") && !poems.tools().contains(&"read_file"));
}

#[test]
fn a_feed_only_posts_and_an_engine_acknowledges_first() {
    let bot = Bot::new("channels: {'telegram:-1': {kind: feed}, 'telegram:-2': {kind: Engine}}");
    let _daemon = bot.start();
    bot.telegram.post(Said::new(OWNER, "unheard").in_chat("-1").mentioning());
    bot.telegram.post(Said::new(OWNER, "dig").in_chat("-2"));
    bot.telegram.wait_for("re: dig");
    assert_eq!(bot.telegram.texts(), ["I am on it, and will report here.", "re: dig"]);
    assert_eq!(bot.world.model.requests().len(), 1);
}

#[test]
fn settings_that_cannot_work_are_named() {
    let bot = Bot::new("");
    for (config, words) in [
        ("channels: {ops: {prompt: x}}", ["channels.ops", "platform:id"]),
        ("channels: {'telegram:-1': {grants: ['wrte:x']}}", ["channels.telegram:-1", "unknown kind"]),
        ("quiet_hours: late", ["quiet_hours", "22:00-07:00"]),
        ("session_reset: {at_hour: 24}", ["config.yaml:6", "session_reset.at_hour"]),
        ("session_reset: {mode: weekly}", ["session_reset.mode", "idle"]),
    ] {
        bot.configure(config);
        bot.world.run(&["config", "check"]).fails_with(&words);
        bot.world.run(&["gateway", "run"]).fails_with(&words);
    }
    bot.configure(
        "telegram: {requre_mention: true, extra: {dm_topics: [1]}}\nplatform_toolsets: {telegram: [fiel]}",
    );
    bot.world.write_home(
        ".env",
        "TELEGRAM_STICKERS=1\nTELEGRAM_REQUIRE_MENTION=maybe\nTELEGRAM_ALLOWED_USERS=@ann",
    );
    let words =
        ["require_mention`?", "dm_topics", "TELEGRAM_STICKERS", "true or false", "did you mean `file`"];
    has(bot.world.run(&["config", "check"]).stderr, &words);
    bot.configure("channels: {'telegram:-1': {skills: [hiaku]}}\nwebhook: {routes: {ci: {secret: s3cret, skills: triag}}}");
    let words = ["`@ann` lets nobody in", "telegram:-1 goes without", "hiaku", "`ci` goes without", "triag"];
    has(bot.world.run(&["config", "check"]).stderr, &words);
    bot.world.run(&["webhook", "subscribe", "new", "--skills", "triag"]).fails_with(&["triag"]);
}

#[test]
fn a_webhook_is_answered_once_as_outside_text_with_few_tools() {
    let bot = Bot::new("");
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let routes = json!({ "ci": { "secret": "a-long-shared-secret", "prompt": "build {state}", "deliver": "telegram:42" }, "old": { "filters": ["x"] } });
    bot.configure(&format!(
        "webhook: {}",
        json!({ "enabled": true, "host": "127.0.0.1", "port": port, "routes": routes })
    ));
    let _daemon = bot.start();
    bot.wait_for_log("webhook: connected");
    bot.wait_for_log("`old` is closed: `filters` is not supported");
    let call = |id: &str, state: &str| {
        use std::io::{Read, Write};
        let (body, mut answer) = (json!({ "state": state }).to_string(), String::new());
        let mut socket = std::net::TcpStream::connect(("127.0.0.1", port)).unwrap();
        let head =
            "POST /webhooks/ci HTTP/1.1\r\nHost: x\r\nConnection: close\r\nContent-Type: application/json";
        let proof = format!("X-Gitlab-Token: a-long-shared-secret\r\nX-Request-ID: {id}");
        write!(socket, "{head}\r\n{proof}\r\nContent-Length: {}\r\n\r\n{body}", body.len()).unwrap();
        socket.read_to_string(&mut answer).unwrap();
        answer[9..12].to_owned()
    };
    assert_eq!([call("1", "broken"), call("1", "broken"), call("2", "mended")], ["202", "200", "202"]);
    bot.telegram.wait_for("mended");
    assert_eq!((bot.count("broken"), bot.world.model.requests().len()), (1, 2));
    let request = bot.world.model.last_request();
    assert!(!request.tools().contains(&"terminal") && !request.body.contains("broken"));
    eventually("the chat's session is marked", || {
        bot.exchange("what happened?", "re: what happened?");
        bot.exchange("/status", "Outside text").contains("the webhook ci")
    });
}
