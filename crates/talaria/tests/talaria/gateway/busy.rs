//! `display.busy_input_mode`.

use talaria_testkit::{Server, eventually, unfinished};

use super::{Bot, OWNER, asked, obey};

const HELD: &str = "when this turn has ended";

/// Its model never answers `ramble`.
fn bot(mode: &str) -> Bot {
    let model = Server::with(|request| match asked(request).as_str() {
        "ramble" => unfinished(&[]).then_stall(),
        _ => obey(request),
    });
    Bot::with(model, &format!("display: {{busy_input_mode: {mode}}}"))
}

fn ramble(bot: &Bot) {
    bot.telegram.say(OWNER, "ramble");
    eventually("it is with the model", || bot.world.model.requests().iter().any(|it| asked(it) == "ramble"));
}

#[test]
fn queued_messages_outlast_a_kill_and_each_has_a_turn() {
    let bot = bot("queue");
    let daemon = bot.start();
    ramble(&bot);
    bot.exchange("first", HELD);
    bot.exchange("second", HELD);
    drop(daemon);

    let _daemon = bot.start();
    bot.exchange("/whoami", "Role: owner");
    assert_eq!(bot.count("re: "), 0);
    bot.exchange("/stop", "Stopped");
    bot.telegram.wait_for("re: second");
    assert_eq!(["re: first", "re: second"].map(|text| bot.count(text)), [1, 1]);
    assert!(!bot.request_for("first").texts("user").iter().any(|text| text.starts_with("second")));
}

#[test]
fn an_answer_passes_the_queue() {
    let bot = bot("queue");
    bot.world.write_home("workspace/old/file", "");
    let _daemon = bot.start();
    bot.exchange("run rm -rf old", "/approve or /deny");
    bot.exchange("and then this", HELD);
    bot.exchange("yes", "re: and then this");
    assert_eq!((bot.count("result:"), bot.world.home.join("workspace/old").exists()), (1, false));
}

#[test]
fn a_message_can_interrupt_the_turn() {
    let bot = bot("interrupt");
    let _daemon = bot.start();
    ramble(&bot);
    bot.exchange("short", "re: short");
    assert!(bot.request_for("short").body.contains("ramble"));

    bot.telegram.say(OWNER, "run touch begun; sleep 100");
    eventually("it has begun", || bot.world.home.join("workspace/begun").exists());
    bot.exchange("enough", "re: enough");
}
