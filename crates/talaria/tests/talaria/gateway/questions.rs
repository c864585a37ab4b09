//! Approvals, drafts and the model's own questions.

use talaria_testkit::chat::{Said, Sent};

use super::{Bot, OWNER};
use crate::world::has;

#[test]
fn a_button_approves_its_own_question_even_after_a_kill_and_only_for_the_owner() {
    let bot = Bot::new("telegram: {group_allow_from: 7}");
    ["old", "new"].iter().for_each(|name| bot.world.write_home(&format!("workspace/{name}/file"), ""));
    let exists = |name: &str| bot.world.home.join("workspace").join(name).exists();
    let daemon = bot.start();
    bot.telegram.post(Said::new(OWNER, "run rm -rf old").in_chat("-100"));
    let question = bot.telegram.wait_for("rm -rf old");
    bot.telegram.press("7", &question, "Approve");
    bot.telegram.wait_for("Only the owner can approve");
    bot.telegram.post(Said::new("7", "/approve").in_chat("-100"));
    bot.telegram.wait_for("Only the owner can use /approve");
    assert!(exists("old"));

    drop(daemon);
    bot.telegram.press(OWNER, &question, "Approve");
    let _daemon = bot.start();
    bot.telegram.wait_for("result:");
    assert!(!exists("old"));
    bot.telegram.wait_until("the buttons go", |sent| sent.id == question.id && sent.buttons.is_empty());
    assert_eq!(bot.count("May terminal"), 1);

    bot.telegram.post(Said::new(OWNER, "run rm -rf new").in_chat("-100"));
    bot.telegram.wait_for("rm -rf new");
    bot.telegram.press(OWNER, &question, "Approve");
    bot.telegram.wait_for("no longer");
    assert!(exists("new"));
}

#[test]
fn words_answer_as_buttons_do_and_a_stop_leaves_the_question_open() {
    let bot = Bot::new("");
    bot.world.write_home("workspace/old/file", "");
    let daemon = bot.start();
    bot.exchange("run rm -rf old", "/approve or /deny");
    bot.exchange("No.", "refused");
    assert!(bot.world.home.join("workspace/old").exists());

    bot.exchange("run rm -r old", "/approve or /deny");
    daemon.terminate();
    assert_eq!(daemon.exit_code(), Some(0));
    let _daemon = bot.start();
    bot.exchange("/approve always", "result:");
    assert!(!bot.world.home.join("workspace/old").exists());
    has(bot.world.read_home("config.yaml"), &["allow"]);
}

#[test]
fn the_models_question_takes_a_button_a_number_or_any_text() {
    let bot = Bot::new("");
    let _daemon = bot.start();
    let ask = r#"call clarify {"question": "Which day?", "choices": ["Monday", "Tuesday"]}"#;
    bot.telegram.say(OWNER, ask);
    bot.telegram.press(OWNER, &bot.telegram.wait_for("Which day?"), "Monday");
    has(bot.telegram.wait_for("result:").text, &["Monday"]);
    for (typed, meant) in [("2", "Tuesday"), ("0", "\"0\""), ("next week", "next week")] {
        bot.exchange(ask, "Which day?");
        has(bot.exchange(typed, "result:"), &[meant]);
    }

    let question = bot.telegram.wait_for("Which day?");
    bot.exchange(ask, "Which day?");
    let quoted = Sent { text: "Eve says Friday".into(), ..question };
    bot.telegram.post(Said::new(OWNER, "").replying_to(&quoted).with_file("days.txt", "Friday"));
    talaria_testkit::eventually("the model has both", || {
        let body = bot.world.model.last_request().body;
        body.contains("Eve says Friday") && body.contains("days.txt")
    });
    bot.exchange("/status", "from a message quoted on telegram");
}

#[test]
fn a_draft_is_applied_with_one_tap() {
    let bot = Bot::new("channels: {'telegram:42': {permissions: draft}}");
    let _daemon = bot.start();
    bot.exchange(r#"call write_file {"path": "plan.txt", "content": "sail"}"#, "result:");
    let draft = bot.telegram.wait_until("the draft", |sent| !sent.buttons.is_empty());
    assert_eq!(bot.world.read_home("workspace/plan.txt"), "");
    bot.telegram.press(OWNER, &draft, "Approve");
    bot.telegram.wait_for("Applied");
    assert_eq!(bot.world.read_home("workspace/plan.txt"), "sail");
    bot.telegram.wait_until("the buttons go", |sent| sent.id == draft.id && sent.buttons.is_empty());
}
