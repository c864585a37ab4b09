//! What a chat on a platform shows and says of a turn, and the commands that concern the gateway.

use std::io::{Read, Write};

use serde_json::json;
use talaria_testkit::chat::{Discord, Said, Service, Slack, StandIn, Telegram};
use talaria_testkit::{Server, calls, eventually, say, unfinished};

use crate::gateway::{Bot, Daemon, OWNER, asked, obey};
use crate::tmux::Tmux;
use crate::world::{Ran, World, has};

#[test]
fn calls_are_listed_for_the_owner_where_that_is_set() {
    let model = Server::with(|request| match request.results().len() {
        0 => calls(&[
            ("a", "todo", json!({})),
            ("b", "todo", json!({})),
            ("c", "tool_search", json!({ "query": "tea" })),
        ]),
        _ => say("Finished."),
    });
    let bot = Bot::with(model, "display: {tool_progress: off, platforms: {telegram: {tool_progress: new}}}");
    bot.world.write_home(".env", format!("TELEGRAM_ALLOWED_USERS={OWNER}\nGATEWAY_ALLOWED_USERS=7\n"));
    let _daemon = bot.start();
    bot.exchange_as("7", "work", "Finished.");
    bot.exchange("work", "Finished.");
    let list = bot.telegram.wait_for("tool_search");
    assert_eq!(
        (list.text.matches("todo").count(), &*list.chat, bot.count("todo")),
        (1, OWNER, 1),
        "{list:?}"
    );
}

fn reactions<S: Service>(
    chat: &StandIn<S>,
    platform: &str,
    user: &str,
    set: impl Fn() -> usize,
    expected: usize,
) {
    let (world, mut settings) = (World::with(Server::with(obey)), chat.settings());
    (settings["allow_from"], settings["reactions"]) = (json!([user]), true.into());
    world.configure(&format!("platforms: {}", json!({ platform: settings })));
    let _daemon = Daemon::of(world.command(&["gateway", "run"]));
    eventually("it listens", || world.read_home("logs/gateway.log").contains(": connected"));
    chat.say(user, "hello");
    chat.wait_for("re: hello");
    eventually("the last reaction is set", || set() == expected);
    assert!(chat.refusals().is_empty() && !world.read_home("logs/errors.log").contains("reaction"));
}

#[test]
fn a_message_gets_a_reaction_while_it_is_worked_on_and_another_after() {
    let (telegram, slack, discord) = (Telegram::fast(), Slack::fast(), Discord::fast());
    reactions(&telegram, "telegram", "42", || telegram.calls("setMessageReaction"), 2);
    reactions(&slack, "slack", "U42", || slack.calls("reactions.add") + slack.calls("reactions.remove"), 3);
    let count =
        |method, emoji| discord.calls(&format!("{method} /channels/*/messages/*/reactions/{emoji}/@me"));
    let (eyes, tick) = ("%F0%9F%91%80", "%E2%9C%85");
    reactions(
        &discord,
        "discord",
        "42",
        || count("PUT", eyes) + count("PUT", tick) + count("DELETE", eyes),
        3,
    );
}

#[test]
fn a_silent_model_is_stopped_and_a_silent_command_is_not() {
    let model = Server::with(|request| match asked(request).as_str() {
        "stall" => unfinished(&[json!({ "content": "Once" })]).then_stall(),
        _ => obey(request),
    });
    let bot = Bot::with(
        model,
        "agent: {gateway_timeout: 3}\nstreaming: {enabled: true}\ndisplay: {platforms: {telegram: {streaming: false}}}",
    );
    let _daemon = bot.start();
    bot.exchange("run sleep 4; echo awake", "awake");
    bot.exchange("stall", "shown nothing for 3 s");
    bot.exchange("hello", "re: hello");
    assert_eq!((bot.count("shown nothing"), bot.count("Once")), (1, 0));
}

#[test]
fn replies_are_spoken_as_the_chat_has_chosen() {
    let bot = Bot::with(Server::with(|_| say("**Good** morning.")), "stt: {enabled: false}");
    let _daemon = bot.start();
    let spoken = |count: usize| {
        // Letters keep their order, so this one comes after any voice message.
        bot.exchange("/whoami", "Role");
        assert_eq!(bot.telegram.sent().iter().filter(|sent| sent.is_voice).count(), count);
    };
    bot.exchange("/voice on", "gets a spoken reply");
    bot.exchange("typed", "Good morning.");
    spoken(0);
    bot.telegram.post(Said::new(OWNER, "").with_voice(*b"OggS"));
    bot.telegram.wait_until("a voice message", |sent| sent.is_voice);
    bot.exchange("/voice tts", "Every reply");
    bot.exchange("typed", "Good morning.");
    spoken(2);
    bot.exchange("/voice off", "written");
    bot.exchange("typed", "Good morning.");
    spoken(2);
}

#[test]
fn the_owner_restarts_the_gateway_once_and_pauses_a_platform() {
    let bot = Bot::new("discord:\n  require_mention: true");
    bot.world.write_home(".env", format!("TELEGRAM_ALLOWED_USERS={OWNER}\nGATEWAY_ALLOWED_USERS=7\n"));
    let _daemon = bot.start();
    let starts = || bot.world.read_home("logs/gateway.log").matches("serving the profile").count();
    bot.exchange_as("7", "/restart", "Only the owner");
    let config = bot.world.read_home("config.yaml");
    for (broken, cause) in
        [("model: [", "config.yaml"), ("logging: {webhook_url: example.com}", "must begin with")]
    {
        bot.world.write_home("config.yaml", broken);
        has(bot.exchange("/restart", "Not restarted"), &[cause]);
        bot.world.run(&["config", "check"]).fails_with(&[cause]);
    }
    bot.world.write_home("config.yaml", config);
    bot.exchange("/restart", "Restarting");
    eventually("it has started again", || starts() == 2);
    bot.exchange("hello", "re: hello");
    assert_eq!(starts(), 2);
    bot.exchange("/platform pause discord", "Set platforms.discord.enabled");
    assert_eq!(bot.world.run(&["config", "get", "platforms.discord.enabled", "--json"]).json(), false);
}

#[test]
fn the_gateway_shows_its_log_or_nothing() {
    let bot = Bot::new("telegram: {requre_mention: true}");
    let said = |option| {
        let daemon = bot.world.spawn(&["gateway", "run", "--force", option]);
        bot.exchange(option, "re: ");
        bot.world.run(&["gateway", "stop"]).ok();
        Ran::of(daemon).stderr
    };
    has(said("-v"), &["INFO", "telegram: connected"]);
    assert_eq!(said("-q"), "");
    has(bot.world.run(&["logs", "--component", "gateway"]).ok(), &["telegram: connected"]);
}

#[test]
fn a_session_is_known_by_whom_it_is_with() {
    let bot = Bot::new("");
    let _daemon = bot.start();
    let answer = bot
        .exchange("run echo $HERMES_SESSION_USER_ID,$HERMES_SESSION_KEY,$HERMES_SESSION_PROFILE", "result");
    has(answer, &["42,agent:main:telegram:dm:42,default"]);
    bot.world.ask("at the terminal");
    let found =
        |filter: &[&str]| bot.world.run(&[&["sessions", "export"], filter].concat()).ok().lines().count();
    assert_eq!([found(&[]), found(&["--user", "42", "--chat-id", "42", "--chat-type", "DM"])], [2, 1]);
    assert_eq!([found(&["--user", "7"]), found(&["--chat-type", "group"])], [0, 0]);
}

#[test]
fn a_terminals_session_is_handed_to_the_home_channel() {
    let bot = Bot::new("telegram: {home_channel: 42}");
    let _daemon = bot.start();
    bot.exchange("earlier", "re: earlier");
    let tmux = Tmux::chat(&bot.world);
    tmux.send("walrus");
    tmux.wait_for("re: walrus\n\n› Ask anything");
    tmux.send("/handoff slack");
    tmux.wait_for("resumed");
    tmux.wait_for("for commands\n  scripted");
    tmux.send("/handoff telegram");
    bot.telegram.wait_for("goes on with: walrus");
    bot.exchange("and then?", "re: and then?");
    let body = bot.request_for("and then?").body;
    assert!(body.contains("walrus") && !body.contains("earlier"), "{body}");
    bot.exchange("/new", "new session");
    bot.exchange("afresh", "re: afresh");
    assert!(!bot.request_for("afresh").body.contains("walrus"));
}

#[test]
fn a_routes_script_changes_or_drops_each_call() {
    let bot = Bot::new("");
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    bot.configure(&format!("webhook: {{enabled: true, host: 127.0.0.1, port: {port}}}"));
    let subscribe = || {
        let options = [
            "--script",
            "sift.sh",
            "--secret",
            "a-long-shared-secret",
            "--deliver",
            "telegram",
            "--deliver-chat-id",
            "{to}",
            "--deliver-only",
        ];
        bot.world.run(
            &[&["webhook", "subscribe", "ci", "--prompt", "build {state}: {script_output}"], &options[..]]
                .concat(),
        )
    };
    subscribe().fails_with(&["no script `sift.sh`"]);
    let script = "case $(cat) in\r\n*green*) ;;\r\n*quiet*) echo '[SILENT]';;\r\n*declined*) echo no; exit 1;;\r\n\
                  *false*) echo false;;\r\n*broken*) echo Traceback >&2; exit 1;;\r\n\
                  *red*) echo look; echo noise >&2;;\r\n*) echo '{\"state\": \"new\", \"to\": 42, \"script_output\": 1}';;\r\nesac\r\n";
    bot.world.write_home("scripts/sift.sh", script);
    subscribe().ok();
    let _daemon = bot.start();
    bot.wait_for_log("webhook: connected");
    for state in ["green", "quiet", "declined", "false", "broken", "red", "'$(touch hit)'"] {
        let to = (state == "red").then_some(42);
        let (body, mut answer) = (json!({ "state": state, "to": to }).to_string(), String::new());
        let mut socket = std::net::TcpStream::connect(("127.0.0.1", port)).unwrap();
        let head = "POST /webhooks/ci HTTP/1.1\r\nHost: x\r\nConnection: close\r\nX-Gitlab-Token: a-long-shared-secret";
        write!(socket, "{head}\r\nX-Request-ID: {state}\r\nContent-Length: {}\r\n\r\n{body}", body.len())
            .unwrap();
        socket.read_to_string(&mut answer).unwrap();
        has(answer, &["queued"]);
    }
    bot.telegram.wait_for("build new: 1");
    assert_eq!(bot.telegram.texts(), ["build red: look", "build new: 1"]);
    assert!(!bot.world.home.join("scripts/hit").exists());
    let log = bot.world.read_home("logs/gateway.log");
    assert!(log.contains("Traceback") && log.matches("ended with status").count() == 1, "{log}");
}

#[test]
fn a_platforms_api_key_is_its_token() {
    let (world, telegram) = (World::new([]), Telegram::fast());
    let mut settings = telegram.settings();
    settings["api_key"] = settings["token"].take();
    world.configure(&format!("telegram: {settings}"));
    world.run(&["send", "--to", "telegram:42", "hello"]).ok();
    assert_eq!(telegram.texts(), ["hello"]);
}
