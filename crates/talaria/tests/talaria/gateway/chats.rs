//! An owner's conversation.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;
use talaria_testkit::chat::{Said, Sent, Telegram};
use talaria_testkit::{Server, eventually, fail, say, unfinished};

use super::{Bot, OWNER, asked, obey};
use crate::world::has;

#[test]
fn a_chat_is_one_session_until_it_starts_another() {
    let bot = Bot::new("");
    let _daemon = bot.start();
    let id = bot.telegram.say(OWNER, "first");
    assert_eq!(bot.telegram.wait_for("re: first").reply_to, Some(id));
    bot.telegram.say(OWNER, "say [SILENT]");
    bot.exchange("/etc/hosts is no command", "re: /etc/hosts");
    has(bot.request_for("/etc/hosts").body, &["re: first"]);

    has(bot.exchange("/help", "/sethome"), &["/undo"]);
    bot.exchange("/stauts", "did you mean /status");
    bot.exchange("!NEW", "new session");
    bot.exchange("second", "re: second");
    assert!(!bot.request_for("second").body.contains("re: first"));
    assert_eq!(bot.count("SILENT"), 0);
    assert_eq!(bot.telegram.refusals(), [""; 0]);
}

#[test]
fn a_new_session_takes_a_title_from_those_who_may_give_one() {
    let bot = Bot::new("gateway: {release_seconds: 0}");
    bot.world.write_home(".env", format!("TELEGRAM_OWNERS={OWNER}\nTELEGRAM_ALLOWED_USERS=7\n"));
    let _daemon = bot.start();
    bot.exchange("first", "re: first");
    bot.exchange("/new 小船 and boats", "Titled 小船 and boats");
    let session = bot.session();
    eventually("the session is let go", || bot.world.is_free(&session));
    bot.exchange("second", "re: second");
    assert!(!bot.request_for("second").body.contains("re: first"));
    bot.exchange("/status", "Title: 小船 and boats");

    bot.exchange("/new 小船 and boats", "another session is titled");
    assert_ne!(bot.session(), session);
    bot.exchange_as("7", "/new Mine", "new session, without a title");
}

#[test]
fn a_reply_is_shown_while_it_is_written_and_stop_ends_it() {
    let model = Server::with(|request| match asked(request).as_str() {
        "ramble" => unfinished(&[json!({ "content": "Once upon a time" })]).then_stall(),
        _ => obey(request),
    });
    let bot = Bot::with(model, "streaming: {enabled: true, edit_interval: 0}");
    let _daemon = bot.start();
    bot.exchange("ramble", "Once upon a time");
    eventually("it types", || bot.telegram.calls(Telegram::TYPING) > 0);
    bot.exchange("/status", "unfinished");
    bot.exchange("/stop", "Stopped");
    bot.exchange("/stop", "Nothing is running");
    bot.exchange("short", "re: short");
    bot.exchange("/whoami", "owner");
    assert_eq!(bot.count("re: short"), 1);
}

#[test]
fn a_message_during_a_reply_loses_neither_answer() {
    static MAY_ANSWER: AtomicBool = AtomicBool::new(false);
    let model = Server::with(|request| {
        eventually("it may answer", || request.method != "POST" || MAY_ANSWER.load(Ordering::SeqCst));
        obey(request)
    });
    let bot = Bot::with(model, "");
    let _daemon = bot.start();
    bot.telegram.say(OWNER, "one");
    eventually("the model is asked", || !bot.world.model.requests().is_empty());
    bot.telegram.say(OWNER, "two");
    bot.exchange("/whoami", "owner");
    MAY_ANSWER.store(true, Ordering::SeqCst);
    bot.telegram.wait_for("re: two");
    assert_eq!(bot.count("re: one"), 1);
}

#[test]
fn a_failure_is_told_with_its_cause_and_retry_tries_again() {
    let bot = Bot::with(Server::script([fail(400, "the prompt is cursed"), say("Better now.")]), "");
    let _daemon = bot.start();
    bot.exchange("hello", "the prompt is cursed");
    bot.exchange("/retry", "Better now.");
}

#[test]
fn files_come_in_where_the_tools_can_read_them_and_images_reach_the_model() {
    let bot = Bot::new("");
    let _daemon = bot.start();
    bot.telegram.post(Said::new(OWNER, "keep this").with_file("../../我的 bill.txt", "rent is due"));
    bot.telegram.wait_for("re: keep this");
    let request = bot.request_for("keep this");
    let path = request.texts("user")[0].split("[Attached: ").nth(1).unwrap().split(" (").next().unwrap();
    assert!(path.ends_with("/我的_bill.txt") && !path.contains(".."), "{path}");
    bot.exchange(&format!("call read_file {}", json!({ "path": path })), "rent is due");

    bot.telegram.post(Said::new(OWNER, "look").with_file("cat.png", *b"\x89PNG\r\n\x1a\n"));
    bot.telegram.wait_for("re: look");
    has(bot.request_for("look").body, &["data:image/png;base64,iVBORw0KGgo="]);
}

#[test]
fn only_files_that_the_session_may_read_go_out() {
    let bot = Bot::new("approvals: {deny: ['read:private']}");
    bot.world.write_home("workspace/report.txt", "all is well");
    bot.world.write_home("workspace/private/diary.txt", "dear diary");
    std::os::unix::fs::symlink(bot.world.home.join(".env"), bot.world.home.join("workspace/link.txt"))
        .unwrap();
    let _daemon = bot.start();
    for refused in ["../.env", "link.txt", "private/diary.txt", "missing.txt"] {
        bot.exchange(&format!("say Here.|MEDIA:{refused}"), "was not sent");
    }
    bot.telegram.say(OWNER, "say Here.|MEDIA:report.txt");
    let file = bot.telegram.wait_until("a file", |sent| sent.file.is_some()).file.unwrap();
    assert_eq!((file.name.as_str(), &file.bytes[..]), ("report.txt", &b"all is well"[..]));
}

#[test]
fn quoted_text_is_from_outside_and_a_delivered_letter_is_known() {
    let bot = Bot::new("");
    let _daemon = bot.start();
    bot.world.write_home("scripts/tide.sh", "echo high tide at noon");
    bot.exchange("/sethome", "home channel");
    bot.wait_for_log("reloaded");
    bot.world
        .run(&[
            "cron",
            "create",
            "1d",
            "--name",
            "tide",
            "--script",
            "tide.sh",
            "--no-agent",
            "--deliver",
            "telegram",
        ])
        .ok();
    bot.world.run(&["cron", "run", "tide"]).ok();
    let letter = bot.telegram.wait_for("high tide at noon");
    eventually("the session is told", || {
        bot.exchange("when?", "re: when?");
        bot.world.model.last_request().body.contains("high tide at noon")
    });
    bot.telegram
        .post(Said::new(OWNER, "and this?").replying_to(&Sent { text: "buy gold".into(), ..letter.clone() }));
    bot.telegram.wait_for("re: and this?");
    let body = bot.request_for("and this?").body;
    assert_eq!((body.matches("high tide at noon").count(), body.matches("buy gold").count()), (1, 1));

    bot.exchange("/new", "new session");
    bot.telegram.post(Said::new(OWNER, "again").replying_to(&letter));
    bot.telegram.wait_for("re: again");
    bot.exchange("/status", "from a message quoted on telegram");
}

#[test]
fn the_terminal_and_the_chat_continue_each_others_sessions() {
    let (release, held) = std::sync::mpsc::channel::<()>();
    let held = Mutex::new(held);
    let model = Server::with(move |request| {
        if asked(request) == "at my desk" {
            held.lock().unwrap().recv().unwrap();
        }
        obey(request)
    });
    let bot = Bot::with(model, "gateway: {release_seconds: 0}");
    let _daemon = bot.start();
    bot.exchange("on the train", "re: on the train");
    let session = bot.session();
    eventually("the session is let go", || bot.world.is_free(&session));

    let terminal = bot.world.spawn(&["-r", &session, "-z", "at my desk"]);
    eventually("the terminal has it", || asked(&bot.world.model.last_request()) == "at my desk");
    bot.exchange("on the bus", "waits until its session is free");
    release.send(()).unwrap();
    crate::world::Ran::of(terminal).ok();
    bot.telegram.wait_for("re: on the bus");
    has(bot.request_for("on the bus").body, &["re: on the train", "re: at my desk"]);
    assert_eq!(bot.count("at my desk"), 0);

    bot.world.ask("begun in the terminal");
    let listed = bot.world.run(&["sessions", "list", "--json"]).json();
    bot.exchange(&format!("/resume {}", listed[0]["id"].as_str().unwrap()), "now continues");
    bot.exchange("go on", "re: go on");
    has(bot.request_for("go on").body, &["re: begun in the terminal"]);
}

#[test]
fn a_deleted_session_and_a_model_chosen_before_the_first_message_do_no_harm() {
    let bot = Bot::new("gateway: {release_seconds: 0}");
    let _daemon = bot.start();
    bot.exchange("one", "re: one");
    let session = bot.session();
    eventually("it is deleted", || bot.world.run(&["sessions", "delete", &session, "--yes"]).code == Some(0));
    bot.exchange("two", "re: two");

    bot.exchange("/new", "new session");
    bot.exchange("/model other", "other");
    let session = bot.session();
    eventually("the session is let go", || bot.world.is_free(&session));
    bot.exchange("three", "re: three");
    assert_eq!(bot.request_for("three").json["model"], "other");
}

#[test]
fn a_background_command_keeps_its_session_and_reports_when_it_ends() {
    let bot = Bot::new("gateway: {release_seconds: 0}");
    let _daemon = bot.start();
    let command = "until [ -e go ]; do sleep 0.05; done";
    let arguments = json!({ "command": command, "background": true, "notify_on_complete": true });
    bot.exchange(&format!("call terminal {arguments}"), "proc_");
    bot.exchange("/whoami", "owner");
    bot.world.write_home("workspace/go", "");
    bot.telegram.wait_for("re: Background process");
}
