use serde_json::json;
use talaria_gateway::adapter::{Attachment, FaultKind, Part};
use talaria_testkit::chat::{Discord, Said, Trouble};

use super::{Rig, discord, ended};
use crate::real::{address, has, part, stop, until};

fn mention(text: &str) -> Said {
    Said::new("42", text).in_chat("100").mentioning()
}

#[tokio::test]
async fn a_mention_gets_a_thread_only_once_it_is_answered() {
    let rig = discord();
    let _listening = rig.listen().await;
    let id = rig.chat.post(mention(&"plan ".repeat(50)));
    let heard = rig.tray.message().await;
    assert_eq!((heard.chat.to_string(), rig.chat.threads()), (format!("discord:100:{id}"), vec![]));
    assert_eq!(heard.sender.roles, [Discord::ROLE]);

    rig.adapter.send(&Part { reply_to: Some(&id), ..part("a", &heard.chat, "Here") }).await.unwrap();
    assert_eq!(rig.chat.wait_for("Here").thread.as_ref(), Some(&id));
    rig.chat.post(Said::new("42", "more").in_chat("100").in_thread(&id));
    assert_eq!(rig.tray.message().await.chat, heard.chat);
}

#[tokio::test]
async fn where_threads_are_forbidden_the_channel_gets_the_reply() {
    let rig = discord();
    let _listening = rig.listen().await;
    rig.chat.forbid_threads();
    rig.chat.post(mention("hello"));
    let chat = rig.tray.message().await.chat;
    let id = rig.adapter.send(&part("a", &chat, "He")).await.unwrap();
    rig.adapter.edit(&id, &part("a", &chat, "Hello")).await.unwrap();
    let sent = rig.chat.wait_for("Hello");
    assert_eq!((&*sent.chat, sent.thread), ("100", None));
}

#[tokio::test]
async fn threads_can_be_switched_off() {
    for (extra, variables) in [
        (json!({ "auto_thread": false }), &[][..]),
        (json!({ "no_thread_channels": [7, "100"] }), &[]),
        (json!({}), &[("DISCORD_NO_THREAD_CHANNELS", "7，100")]),
        (json!({ "auto_thread": true }), &[("DISCORD_AUTO_THREAD", "False")]),
    ] {
        let rig = discord().with(extra, variables);
        let _listening = rig.listen().await;
        rig.chat.post(mention("hello"));
        assert_eq!(rig.tray.message().await.chat, address("discord", "100"));
    }
}

#[tokio::test]
async fn restarts_and_reconnections_resume_with_no_new_login() {
    let rig = discord();
    stop(rig.listen().await).await;
    let listening = rig.restart().await;
    rig.chat.ask_to_reconnect();
    until("it is back", || rig.chat.calls("GET /resume") == 2).await;
    rig.chat.say("42", "still there?");
    assert_eq!(rig.tray.message().await.text, "still there?");
    assert!(!listening.is_finished());
    assert_eq!(rig.chat.logins(), 1);
}

#[tokio::test]
async fn after_a_lost_session_the_histories_fill_the_gap() {
    let rig = discord();
    rig.chat.post(mention("from before the first start"));
    // Ids count milliseconds.
    tokio::time::sleep(std::time::Duration::from_millis(2)).await;
    let listening = rig.listen().await;
    rig.chat.say("42", "seen");
    rig.tray.message().await;
    stop(listening).await;
    rig.chat.expire_sessions();
    (0..130).for_each(|number| drop(rig.chat.say("42", &number.to_string())));
    rig.chat.post(mention("in the channel"));
    rig.chat.post(Said::new("42", "in a thread").in_chat("100").in_thread("101"));

    // The first attempt fails half way, and the next resumes the new session.
    rig.chat.fail_next("GET /guilds/*/channels", Trouble::Limited(0));
    rig.chat.fail_next("GET /guilds/*/channels", Trouble::Status(502));
    assert_eq!(rig.adapter.listen(&rig.tray).await.kind, FaultKind::Passing);
    let _listening = rig.restart().await;
    for number in 0..130 {
        assert_eq!(rig.tray.message().await.text, number.to_string());
    }
    let heard = rig.tray.message().await;
    assert_eq!((&*heard.text, heard.sender.roles), ("in the channel", vec![Discord::ROLE.into()]));
    assert_eq!(rig.tray.message().await.chat.to_string(), "discord:100:101");
    assert_eq!(rig.chat.logins(), 2);
}

#[tokio::test]
async fn the_last_logins_of_the_day_are_left_alone() {
    let rig = discord();
    rig.chat.set_logins(950);
    has(rig.adapter.listen(&rig.tray).await, &["logins", "60 minutes"]);
    assert_eq!(rig.chat.logins(), 950);
}

#[tokio::test]
async fn a_close_code_says_whether_to_try_again() {
    for (code, kind, cure) in [
        (4014, FaultKind::Unusable, "Message Content Intent"),
        (4004, FaultKind::Unusable, "DISCORD_BOT_TOKEN"),
        (4000, FaultKind::Passing, "4000"),
    ] {
        let rig = discord();
        rig.chat.close_with(code);
        let fault = rig.adapter.listen(&rig.tray).await;
        assert_eq!(fault.kind, kind);
        has(fault, &[cure]);
    }
}

#[tokio::test]
async fn a_connection_that_answers_no_heartbeat_is_given_up() {
    let rig = discord();
    rig.chat.go_deaf();
    has(ended(tokio::spawn(async move { rig.adapter.listen(&rig.tray).await })).await, &["heartbeats"]);
}

#[tokio::test]
async fn a_message_in_doubt_is_sent_again_and_appears_once() {
    let rig = discord();
    let (to, key) = (rig.direct(), "k".repeat(25));
    rig.chat.fail_next(Discord::SEND, Trouble::DropAfter);
    rig.adapter.send(&part(&key, &to, "paid")).await.unwrap_err();
    let id = rig.adapter.send(&part(&key, &to, "paid")).await.unwrap();
    assert_eq!((rig.chat.texts(), rig.chat.wait_for("paid").id), (vec!["paid".into()], id));
}

#[tokio::test]
async fn a_spent_rate_limit_is_not_tried_and_holds_up_no_other_channel() {
    let rig = Rig::new(Discord::start(), "discord", "42", "100");
    let (to, mut sent) = (rig.direct(), 0);
    let fault = loop {
        match rig.adapter.send(&part(&sent.to_string(), &to, "again")).await {
            Ok(_) => sent += 1,
            Err(fault) => break fault,
        }
    };
    assert!(matches!(fault.kind, FaultKind::Limited(_)), "{fault}");
    assert_eq!((rig.chat.calls(Discord::SEND), rig.chat.refusals()), (sent, vec![]));
    rig.adapter.send(&part("other", &address("discord", "100"), "free")).await.unwrap();
}

#[tokio::test]
async fn a_command_from_the_menu_is_a_message_and_is_acknowledged() {
    let rig = discord();
    let _listening = rig.listen().await;
    rig.chat.command("42", "model", "small");
    let heard = rig.tray.message().await;
    assert_eq!((&*heard.text, heard.chat), ("/model small", rig.direct()));
    until("it is acknowledged", || rig.chat.unanswered_presses() == 0).await;
}

#[tokio::test]
async fn a_file_is_fetched_only_from_discord() {
    let (rig, other) = (discord(), Discord::fast());
    let file = Attachment {
        name: "a".into(),
        media_type: None,
        source: format!("{}/attachments/0", other.origin),
        voice: false,
    };
    assert_eq!(rig.adapter.download(&file, 100).await.unwrap_err().kind, FaultKind::Refused);
    assert_eq!(other.calls("GET /attachments/*"), 0);
}
