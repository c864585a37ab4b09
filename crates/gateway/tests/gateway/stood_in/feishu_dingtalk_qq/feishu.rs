use serde_json::{Value, json};
use talaria_gateway::adapter::{Body, FaultKind, Part};
use talaria_testkit::chat::{Callback, Feishu, FeishuTenant, FeishuWebhook, Said, StandIn, Trouble};

use super::{garbled, newest, outlives, send_file, yes_and_no};
use crate::real::{address, has, part, until};
use crate::stood_in::{PNG, Rig, ended};

pub(super) fn rig<const WEBHOOK: bool>() -> Rig<FeishuTenant<WEBHOOK>> {
    Rig::new(StandIn::fast(), "feishu", "ou_42", "oc_1")
}

fn rich_text() -> Value {
    json!({ "title": "周报", "content": [
        [
            { "tag": "at", "user_id": "@_user_1" }, { "tag": "text", "text": "问 " },
            { "tag": "at", "user_id": "@_user_10" },
        ],
        [{ "tag": "a", "text": "计划", "href": "https://a.test" }, { "tag": "img", "image_key": "img_0" }],
        [{ "tag": "code_block", "text": "ls\n" }],
    ] })
}

fn mentions() -> Value {
    json!([
        { "key": "@_user_1", "id": { "open_id": "ou_bot" }, "name": "Talaria" },
        { "key": "@_user_10", "id": { "open_id": "ou_7" }, "name": "小安" },
    ])
}

#[tokio::test]
async fn an_event_is_joined_from_its_frames_and_acknowledged_only_once_it_is_stored() {
    let (rig, long) = (rig::<false>(), "很长的话".repeat(500));
    let listening = rig.listen().await;
    rig.tray.held().disk_is_full = true;
    rig.chat.say(rig.user, &long);
    has(ended(listening).await, &["the disk is full"]);
    assert_eq!(rig.chat.unacknowledged(), 1);

    rig.tray.held().disk_is_full = false;
    let _listening = rig.restart().await;
    let heard = rig.tray.message().await;
    assert_eq!((heard.text, heard.chat, heard.direct), (long, rig.direct(), true));
    until("it is acknowledged", || rig.chat.unacknowledged() == 0).await;
    assert_eq!(rig.chat.refusals(), [""; 0]);
}

#[tokio::test]
async fn rich_text_and_mentions_are_read_as_they_were_written() {
    let rig = rig::<false>();
    let _listening = rig.listen().await;
    rig.chat.post(Said { from_bot: true, ..Said::new("ou_other", "beep") });
    rig.chat.post(Said::new(rig.user, "among ourselves").in_chat(rig.group));
    let heard = rig.tray.message().await;
    assert_eq!((&*heard.text, heard.mentioned, heard.direct), ("among ourselves", false, false));

    let post = json!({ "message_type": "post", "content": rich_text().to_string(), "mentions": mentions() });
    rig.chat.post_json(rig.user, post);
    let heard = rig.tray.message().await;
    assert_eq!(heard.text, "周报\n问 @小安\n计划 (https://a.test)\n```\nls\n```");
    assert_eq!((heard.mentioned, heard.attachments.len()), (true, 1));
}

#[tokio::test]
async fn a_sender_goes_by_whichever_of_their_ids_may_speak() {
    let rig = rig::<false>();
    let _listening = rig.listen().await;
    rig.chat.say("ou_eve", "a stranger");
    assert_eq!(rig.tray.message().await.sender.id, "ou_eve");
    rig.chat.post_as(json!({ "open_id": "ou_eve", "user_id": "ann" }), "listed by user id");
    assert_eq!(rig.tray.message().await.sender.id, "ann");
}

#[tokio::test]
async fn a_reply_to_the_bot_is_quoted_but_a_stranger_has_nothing_fetched() {
    let rig = rig::<false>();
    let _listening = rig.listen().await;
    rig.adapter
        .send(&Part { text: Some("**八点**"), ..part("a", &address("feishu", rig.group), "八点") })
        .await
        .unwrap();
    for (user, quoted) in [("ou_eve", ""), (rig.user, "**八点**")] {
        rig.chat.post(Said::new(user, "why?").in_chat(rig.group).replying_to(&newest(&rig)));
        let heard = rig.tray.message().await;
        assert_eq!((&*heard.quoted, heard.mentioned, heard.chat.thread), (quoted, user == rig.user, None));
    }
    assert_eq!(rig.chat.calls("fetch"), 1);
}

async fn asks_in_a_thread_and_in_private<const WEBHOOK: bool>() {
    let rig = rig::<WEBHOOK>();
    let _listening = rig.listen().await;
    let root = rig.chat.post(Said::new("ou_7", "a topic").in_chat(rig.group));
    rig.tray.next().await;
    let in_thread = Said::new(rig.user, "do it").in_chat(rig.group).in_thread(&root).mentioning();
    for (key, said) in [("a", in_thread), ("b", Said::new(rig.user, "do it"))] {
        rig.chat.post(said.clone());
        let asked = rig.tray.next().await;
        let (ticket, buttons) = (asked.ticket.unwrap_or_default(), yes_and_no());
        let question = Part { buttons: &buttons, ticket: &ticket, ..part(key, &asked.chat, "Sure?") };
        let id = rig.adapter.send(&question).await.unwrap();
        assert_eq!((newest(&rig).thread, &asked.chat.thread), (said.thread.clone(), &said.thread));

        rig.chat.press(rig.user, &newest(&rig), "No");
        let press = rig.tray.next().await;
        assert_eq!((&press.chat, press.direct), (&asked.chat, asked.direct));
        assert_eq!(press.body, Body::Press { message: id.clone(), data: "no".into() });
        rig.adapter.edit(&id, &part("c", &asked.chat, "Denied")).await.unwrap();
        assert_eq!((&*newest(&rig).text, newest(&rig).buttons.len()), ("Denied", 0));
    }
}

#[tokio::test]
async fn a_press_comes_back_where_the_question_was_asked() {
    asks_in_a_thread_and_in_private::<false>().await;
    asks_in_a_thread_and_in_private::<true>().await;
}

#[tokio::test]
async fn files_go_both_ways() {
    let rig = rig::<false>();
    let _listening = rig.listen().await;
    for (name, bytes) in [("报告 1.txt", &b"one\r\ntwo"[..]), ("image.jpg", PNG)] {
        rig.chat.post(Said::new(rig.user, "").with_file(name, bytes));
        let file = rig.tray.message().await.attachments.remove(0);
        assert_eq!((&*file.name, &*rig.adapter.download(&file, 100).await.unwrap()), (name, bytes));
        assert_eq!(rig.adapter.download(&file, 3).await.unwrap_err().kind, FaultKind::Refused);
        send_file(&rig, &rig.direct(), &Value::Null, name, bytes).await.unwrap();
    }
    assert_eq!((rig.chat.calls("files"), rig.chat.calls("images")), (1, 1));
    has(send_file(&rig, &rig.direct(), &Value::Null, "a.txt", b"").await.unwrap_err(), &["a.txt is empty"]);
    rig.chat.post(Said::new(rig.user, "").with_voice("OggS"));
    assert!(rig.tray.message().await.attachments[0].voice);
}

#[tokio::test]
async fn a_send_outlasts_a_lost_answer_an_ended_token_and_a_recalled_message() {
    let (rig, to) = (rig::<false>(), address("feishu", "ou_42"));
    rig.chat.fail_next(Feishu::SEND, Trouble::DropAfter);
    assert_eq!(rig.adapter.send(&part("a", &to, "once")).await.unwrap_err().kind, FaultKind::InDoubt);
    rig.chat.expire_tokens();
    assert_eq!(rig.adapter.send(&part("a", &to, "once")).await.unwrap(), newest(&rig).id);
    assert_eq!((rig.chat.texts(), rig.chat.calls("token")), (vec!["once".to_owned()], 2));

    let gone = rig.chat.say(rig.user, "oops");
    rig.chat.recall(&gone);
    rig.adapter.send(&Part { reply_to: Some(&gone), ..part("b", &rig.direct(), "anyway") }).await.unwrap();
    assert_eq!((&*newest(&rig).text, newest(&rig).reply_to), ("anyway", None));
}

#[tokio::test]
async fn the_fullest_message_fits_and_none_calls_on_anyone() {
    let rig = rig::<false>();
    let to = rig.direct();
    let (quotes, tags) = ("\"".repeat(7000), "`<at id=all></at>` <AT id=ou_7></AT> `#include <atomic>`");
    for (key, text) in [("a", &*quotes), ("b", tags)] {
        rig.adapter
            .send(&Part { text: Some(text), buttons: &yes_and_no(), ..part(key, &to, text) })
            .await
            .unwrap();
    }
    assert!(!newest(&rig).pings && newest(&rig).raw.contains("<atomic>"));
    rig.chat.fail_next(Feishu::SEND, Trouble::Markup);
    assert_eq!(rig.adapter.send(&part("c", &to, "x")).await.unwrap_err().kind, FaultKind::Markup);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_webhook_takes_only_what_proves_its_secrets() {
    let rig = rig::<true>();
    let _listening = rig.listen().await;
    let answer = rig.chat.call_bot(FeishuWebhook::challenge("a\"b", false));
    assert_eq!(answer.body.parse::<Value>().unwrap(), json!({ "challenge": "a\"b" }));
    rig.chat.say(rig.user, "signed");
    assert_eq!(rig.chat.last_answer().status, 200);

    let signed = rig.chat.callbacks().pop().unwrap();
    let token = &rig.chat.settings()["extra"]["verification_token"];
    let bare = json!({ "type": "url_verification", "challenge": "x", "token": token }).to_string();
    let mut calls = vec![
        FeishuWebhook::challenge("x", true),
        Callback::post(&signed.target, "application/json", bare),
        Callback { headers: Vec::new(), ..signed.clone() },
    ];
    let mut random = fastrand::Rng::with_seed(1);
    calls.extend((0..30).map(|_| {
        let (mut call, at) = (signed.clone(), random.usize(..signed.body.len()));
        call.body[at] ^= random.u8(1..);
        call
    }));
    calls.into_iter().for_each(|call| assert_eq!(rig.chat.call_bot(call).status, 401));
    assert_eq!(rig.tray.waiting(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_verification_token_is_checked_with_or_without_a_key() {
    let keyed = rig::<true>().with(json!({ "verification_token": "another" }), &[]);
    let _listening = keyed.listen().await;
    keyed.chat.say(keyed.user, "signed, for another app");
    assert_eq!(keyed.chat.last_answer().status, 401);

    let bare = rig::<true>()
        .with(json!({ "encrypt_key": null, "verification_token": "own", "webhook_path": "in/" }), &[]);
    let _listening = bare.listen().await;
    for (token, status) in [(json!("own"), 200), (json!("other"), 401), (Value::Null, 401)] {
        let body = json!({ "type": "url_verification", "challenge": "x", "token": token }).to_string();
        assert_eq!(bare.chat.call_bot(Callback::post("/in", "application/json", body)).status, status);
    }
}

#[tokio::test]
async fn a_wrong_setting_is_named() {
    let rig = rig::<false>();
    for (variable, value, cure) in [
        ("FEISHU_DOMAIN", "larksuite", "feishu or lark"),
        ("FEISHU_CONNECTION_MODE", "poll", "websocket or webhook"),
        ("FEISHU_CONNECTION_MODE", " Webhook ", "FEISHU_ENCRYPT_KEY or FEISHU_VERIFICATION_TOKEN"),
    ] {
        has(rig.try_with(json!({}), &[(variable, value)]).err().unwrap(), &[cure]);
    }
    let rig = rig.with(json!({ "encrypt_key": "k" }), &[("FEISHU_APP_SECRET", "wrong")]);
    has(rig.adapter.flaws().concat(), &["FEISHU_ENCRYPT_KEY has no effect"]);
    let fault = rig.adapter.listen(&rig.tray).await;
    assert_eq!(fault.kind, FaultKind::Unusable);
    has(fault, &["FEISHU_APP_SECRET"]);
}

#[tokio::test]
async fn garbage_in_frames_and_messages_stops_nothing() {
    let (rig, mut random) = (rig::<false>(), fastrand::Rng::with_seed(2));
    let _listening = rig.listen().await;
    for id in 1000..1200 {
        let numbers = ["0", "1", "2", "-1", "", "99999999999", "18446744073709551616"];
        let [sum, seq] = [0; 2].map(|_| numbers[random.usize(..numbers.len())]);
        let mut frame = Feishu::piece(id, sum, seq, b"{\"header\":");
        frame.truncate(random.usize(..frame.len() * 2));
        rig.chat.tell_raw(frame);
        rig.chat.tell_raw((0..random.usize(..40)).map(|_| random.u8(..)).collect());
        let kind = ["text", "post", "interactive", "image", "file", "location"][random.usize(..6)];
        let content = garbled(&rich_text(), &mut random).to_string();
        let message =
            json!({ "message_type": kind, "content": content, "mentions": mentions(), "thread_id": "omt_1" });
        rig.chat.post_json(rig.user, garbled(&message, &mut random));
    }
    outlives(&rig).await;
}
