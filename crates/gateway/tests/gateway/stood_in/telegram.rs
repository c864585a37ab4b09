use serde_json::{Value, json};
use talaria_gateway::adapter::{FaultKind, Part};
use talaria_testkit::chat::{Said, Telegram, Trouble};

use super::{ended, telegram};
use crate::real::{address, has, part, until};

fn in_group(mut message: Value) -> Value {
    message["chat"] = json!({ "id": -100, "type": "supergroup", "title": "Home" });
    message["from"] = json!({ "id": 42, "is_bot": false, "first_name": "Ann" });
    message
}

#[tokio::test]
async fn only_what_names_this_bot_is_a_mention() {
    let rig = telegram();
    let _listening = rig.listen().await;
    rig.chat.post(Said::new("42", "/new@other_bot").in_chat("-100"));
    for (typed, text, mentioned) in [
        ("/model@Talaria_Bot small", "/model small", true),
        ("😀 你好@talaria_bot 几点了", "😀 你好几点了", true),
        ("ask @talaria_bot2", "ask @talaria_bot2", false),
        ("me@talaria_bot.test", "me@talaria_bot.test", false),
        ("/home/a@b is full", "/home/a@b is full", false),
    ] {
        rig.chat.post(Said::new("42", typed).in_chat("-100"));
        let heard = rig.tray.message().await;
        assert_eq!((&*heard.text, heard.mentioned), (text, mentioned));
    }
}

#[tokio::test]
async fn a_topic_is_a_thread_and_a_chain_of_replies_is_not() {
    let rig = telegram();
    let _listening = rig.listen().await;
    rig.chat.post(Said::new("42", "in a topic").in_chat("-100").in_thread("9"));
    let heard = rig.tray.message().await;
    assert_eq!((heard.chat.thread.as_deref(), heard.mentioned), (Some("9"), false));
    rig.adapter.send(&Part { reply_to: Some(&heard.id), ..part("a", &heard.chat, "here") }).await.unwrap();
    let sent = rig.chat.wait_for("here");
    assert_eq!((sent.thread.as_deref(), sent.reply_to), (Some("9"), Some(heard.id)));

    let replied = json!({ "message_id": 5, "from": { "id": 7 }, "photo": [{ "file_id": "p" }] });
    rig.chat
        .post_json(in_group(json!({ "text": "who?", "message_thread_id": 5, "reply_to_message": replied })));
    let heard = rig.tray.message().await;
    assert_eq!((heard.chat.thread, &*heard.quoted, heard.attachments.len()), (None, "(photo.jpg)", 1));
}

#[tokio::test]
async fn a_forwarded_command_is_quoted_and_not_run() {
    let rig = telegram();
    let _listening = rig.listen().await;
    let link = json!([{ "type": "text_link", "offset": 0, "length": 4, "url": "https://example.test/" }]);
    rig.chat.post_json(in_group(
        json!({ "text": "/new", "entities": link, "forward_origin": { "type": "user" } }),
    ));
    let heard = rig.tray.message().await;
    assert_eq!((&*heard.text, &*heard.quoted), ("", "/new\nhttps://example.test/"));
}

#[tokio::test]
async fn what_cannot_be_read_is_confirmed_and_passed_over() {
    let (rig, mut random) = (telegram(), fastrand::Rng::with_seed(6));
    let pieces = ["@", "/", "talaria_bot", " ", "😀", "é", "\n", "_", "\u{3000}"];
    for odd in [json!({}), json!({ "chat": 1, "text": [] }), in_group(json!({ "pinned_message": {} }))] {
        rig.chat.post_json(odd);
    }
    for _ in 0..300 {
        let text: String = (0..6).filter_map(|_| random.choice(pieces)).collect();
        rig.chat.post_json(in_group(json!({ "text": text })));
    }
    let listening = rig.listen().await;
    until("all is confirmed", || rig.chat.unconfirmed() == 0).await;
    assert!(!listening.is_finished() && rig.tray.waiting() > 200);
}

#[tokio::test]
async fn a_press_is_answered() {
    let rig = telegram();
    let _listening = rig.listen().await;
    let mut question =
        talaria_testkit::chat::Sent { id: "1".into(), chat: "42".into(), ..Default::default() };
    question.buttons.push(("Yes".into(), "y".into()));
    rig.chat.press("42", &question, "yes");
    until("the spinner stops", || rig.chat.unanswered_presses() == 0).await;
    assert_eq!(rig.tray.waiting(), 1);
}

#[tokio::test]
async fn an_old_webhook_gives_way_and_a_second_poller_is_named() {
    let rig = telegram();
    rig.chat.set_webhook();
    rig.chat.say("42", "waiting");
    let first = rig.listen().await;
    assert_eq!(rig.tray.message().await.text, "waiting");
    until("it waits", || rig.chat.unconfirmed() == 0).await;
    let _second = rig.restart().await;
    let fault = ended(first).await;
    assert_eq!(fault.kind, FaultKind::Passing);
    has(fault, &["other program"]);
}

#[tokio::test]
async fn markup_that_is_refused_is_told_apart() {
    let (rig, to) = (telegram(), address("telegram", "-100"));
    let send = async |html| rig.adapter.send(&Part { text: Some(html), ..part("a", &to, "x") }).await;
    assert_eq!(send("<b>open").await.unwrap_err().kind, FaultKind::Markup);
    rig.chat.fail_next(Telegram::SEND, Trouble::Markup);
    assert_eq!(send("fine").await.unwrap_err().kind, FaultKind::Markup);

    send(r#"<pre>@override</pre> <b>@ann</b> <a href="tg://user?id=1">you</a> a@b.test"#).await.unwrap();
    let sent = rig.chat.wait_for("@override @ann you a@b.test");
    assert!(sent.raw.starts_with("<pre>@override</pre> <b><code>@ann</code></b>") && !sent.pings, "{sent:?}");
}

#[tokio::test]
async fn its_own_proxy_carries_the_calls() {
    let rig = telegram();
    let proxy = rig.chat.origin.clone();
    let rig = rig.with(json!({ "base_url": "http://telegram.invalid/bot" }), &[("TELEGRAM_PROXY", &proxy)]);
    rig.adapter.send(&part("a", &rig.direct(), "by proxy")).await.unwrap();
    assert_eq!(rig.chat.texts(), ["by proxy"]);
}
