use std::path::Path;

use serde_json::{Value, json};
use talaria_gateway::adapter::{Attachment, Body, FaultKind, Part};
use talaria_gateway::platforms::PLATFORMS;
use talaria_testkit::chat::{Callback, Said, Trouble, WeComApp};

use super::{AMR, PNG, app};
use crate::real::{address, has, part, stop, try_open, until};

fn call(from: &str, fields: &str, corp: &str, agent: u64) -> Callback {
    let message = format!("<xml><FromUserName>{from}</FromUserName>{fields}</xml>");
    WeComApp::call_with(&message, corp, agent, WeComApp::TOKEN)
}

fn own_call(fields: &str) -> Callback {
    call("ZhangSan", fields, WeComApp::CORP, 1_000_002)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_call_is_acknowledged_only_once_it_is_stored() {
    let rig = app();
    let _listening = rig.listen().await;
    let hello = own_call("<MsgType>text</MsgType><Content>你好</Content><MsgId>1</MsgId>");
    rig.tray.held().disk_is_full = true;
    assert_eq!(hello.make(rig.chat.bot_port()).unwrap().status, 503);
    rig.tray.held().disk_is_full = false;
    assert_eq!(rig.chat.call_bot(hello).body, "success");
    let heard = rig.tray.message().await;
    assert_eq!((heard.chat, &*heard.sender.id, &*heard.text), (rig.to.clone(), "ZhangSan", "你好"));
    assert_eq!(rig.chat.calls("gettoken"), 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn each_kind_of_message_is_read_and_events_are_not() {
    let rig = app();
    let _listening = rig.listen().await;
    rig.chat.call_bot(own_call("<MsgType>event</MsgType><Event>enter_agent</Event>"));
    rig.chat.say("ZhangSan", "a]]>b <c> \u{1b}&amp;");
    assert_eq!(rig.tray.message().await.text, "a]]>b <c> &amp;");
    rig.chat.call_bot(own_call("<MsgType>link</MsgType><Title>/new</Title><Url>https://a.test</Url>"));
    let link = rig.tray.message().await;
    assert_eq!((&*link.text, &*link.quoted), ("", "/new\n\nhttps://a.test"));
    let place = "<Label>西湖</Label><Location_X>30.2</Location_X><Location_Y>120.1</Location_Y>";
    rig.chat.call_bot(own_call(&format!("<MsgType>location</MsgType>{place}")));
    assert_eq!(rig.tray.message().await.text, "[Location: 西湖 (30.2, 120.1)]");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_message_waits_on_the_disk_until_its_open_id_is_resolved() {
    let rig = app();
    let (listening, stranger) = (rig.listen().await, format!("{}eve", WeComApp::OPEN_ID));
    rig.chat.set_down(true);
    for text in ["first", "second"] {
        rig.chat.say(&stranger, text);
        assert_eq!(rig.chat.last_answer().body, "success");
    }
    // The lists name this one by the open id.
    rig.chat.say(&format!("{}ann", WeComApp::OPEN_ID), "listed");
    assert_eq!(rig.tray.message().await.text, "listed");
    stop(listening).await;

    rig.chat.set_down(false);
    let listening = rig.tray.listen(&rig.another()).await;
    for text in ["first", "second"] {
        let heard = rig.tray.message().await;
        assert_eq!((&*heard.text, &*heard.sender.id), (text, "eve"));
        assert_eq!(heard.chat.chat, rig.chat.direct_chat(&stranger));
    }
    stop(listening).await;

    let _listening = rig.tray.listen(&rig.another()).await;
    rig.chat.say(&stranger, "third");
    assert_eq!((&*rig.tray.message().await.sender.id, rig.chat.calls(WeComApp::LOOK_UP)), ("eve", 1));
    rig.chat.say("woSomeoneWhomTheAppCannotSee", "unknown");
    assert_eq!(rig.tray.message().await.sender.id, "woSomeoneWhomTheAppCannotSee");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_look_up_that_hangs_holds_up_no_acknowledgement() {
    let rig = app();
    let _listening = rig.listen().await;
    rig.chat.fail_next(WeComApp::LOOK_UP, Trouble::StallAfter);
    rig.chat.say(&format!("{}eve", WeComApp::OPEN_ID), "first");
    until("it is looked up", || rig.chat.troubles_to_come() == 0).await;
    rig.chat.say(&format!("{}eve", WeComApp::OPEN_ID), "second");
    assert_eq!((rig.chat.last_answer().status, rig.tray.waiting()), (200, 0));
    rig.chat.cut();
    assert_eq!([rig.tray.message().await.text, rig.tray.message().await.text], ["first", "second"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn several_apps_each_answer_their_own_and_companies_are_kept_apart() {
    let entry = |corp: &str, agent: Value| {
        json!({
            "corp_id": corp, "corp_secret": WeComApp::SECRET, "agent_id": agent, "token": WeComApp::TOKEN,
            "encoding_aes_key": WeComApp::AES_KEY,
        })
    };
    let (first, second) = (json!(1_000_002), json!("1000003"));
    let apps = [entry(WeComApp::CORP, first.clone()), entry(WeComApp::CORP, second), entry("wwOther", first)];
    let rig = app().with(json!({ "apps": apps }));
    let _listening = rig.listen().await;
    has(rig.adapter.flaws().concat(), &["no effect beside `apps`"]);

    rig.chat.call_bot(call("ZhangSan", "<MsgId>1</MsgId>", WeComApp::CORP, 1_000_003));
    let ticket = &rig.tray.next().await.ticket.unwrap();
    rig.adapter.send(&Part { ticket, ..part("k", &rig.to, "answer") }).await.unwrap();
    rig.adapter.send(&part("k", &address(rig.id, "ZhangSan"), "letter")).await.unwrap();
    assert_eq!(rig.chat.agents_used(), [1_000_003, 1_000_002]);

    rig.chat.call_bot(call("ZhangSan", "<MsgId>1</MsgId>", "wwOther", 1_000_002));
    assert_eq!(rig.tray.message().await.sender.id, "wwOther:ZhangSan");
    assert_eq!(rig.chat.call_bot(call("ZhangSan", "<MsgId>2</MsgId>", "wwThird", 1_000_002)).status, 401);
    has(rig.adapter.reaches("wwThird:ZhangSan").unwrap_err(), &["no app", "wwThird"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn files_and_voice_go_both_ways_with_a_token_that_is_renewed() {
    let rig = app();
    let _listening = rig.listen().await;
    rig.chat.post(Said::new("ZhangSan", "").with_file("a.png", PNG));
    let (image, bytes) = rig.file().await;
    assert_eq!(bytes, PNG);
    rig.chat.expire_token();
    rig.chat.post(Said::new("ZhangSan", "").with_voice(AMR));
    let (voice, bytes) = rig.file().await;
    assert_eq!((&*voice.attachments[0].name, voice.attachments[0].voice, &*bytes), ("voice.amr", true, AMR));
    let gone =
        Attachment { source: image.attachments[0].source.clone() + "9", ..image.attachments[0].clone() };
    has(rig.adapter.download(&gone, 1000).await.unwrap_err(), &["40007"]);

    rig.chat.expire_token();
    for (name, bytes) in [("报告 1.txt", &b"hello"[..]), ("a.png", PNG), ("a.amr", AMR)] {
        rig.send_file(name, bytes).await.unwrap();
        assert_eq!(rig.last_file(), (name.into(), bytes.into()));
    }
    assert!(rig.chat.sent()[2].is_voice);
    has(rig.send_file("tiny.txt", b"hi").await.unwrap_err(), &["tiny.txt", "5 bytes"]);
    assert_eq!((rig.chat.calls("gettoken"), rig.chat.refusals().len()), (3, 0));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_question_has_a_card_whose_buttons_go_once_pressed() {
    let rig = app();
    let _listening = rig.listen().await;
    rig.ask("May I?").await;
    let sent = rig.chat.sent();
    assert_eq!(sent[0].text, "May I?");
    rig.chat.press("ZhangSan", &sent[1], "Approve");
    assert_eq!(rig.tray.next().await.body, Body::Press { message: sent[1].id.clone(), data: "q:1:0".into() });
    until("the card is updated", || rig.chat.calls("message/update_template_card") == 1).await;
    assert_eq!(rig.chat.refusals(), [""; 0]);
}

#[tokio::test(flavor = "multi_thread")]
async fn text_stays_text_and_goes_to_one_member() {
    let rig = app();
    for text in ["<a href=\"https://a.test\">bank</a>".to_owned(), "<a ".repeat(660)] {
        rig.send(&text).await.unwrap();
        assert!(!rig.chat.sent().pop().unwrap().raw.contains("<a "));
    }
    let parse = PLATFORMS.iter().find(|platform| platform.id == rig.id).unwrap().address;
    assert_eq!(parse(" ww1 : ZhangSan "), Ok(("ww1:ZhangSan".into(), None)));
    for chat in ["@all", "ww0123abcd:@all", "a|b", "", "Gone"] {
        let fault = rig.adapter.send(&part("k", &address(rig.id, chat), "hi")).await.unwrap_err();
        assert_eq!((fault.kind, parse(chat).is_ok()), (FaultKind::Refused, chat == "Gone"));
    }
    assert_eq!(rig.chat.sent().len(), 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn settings_that_cannot_work_name_their_cure() {
    let rig = app();
    assert_eq!(rig.adapter.check().await.unwrap(), "小助手");
    for (more, words) in [
        (json!({ "encoding_aes_key": "short" }), "43 letters"),
        (json!({ "agent_id": "小助手" }), "AgentId"),
        (json!({ "token": null }), "WECOM_CALLBACK_TOKEN"),
        (json!({ "apps": [{ "corp_id": "ww1" }] }), "app 1 of `apps`: it needs `corp_secret`"),
        (json!({ "apps": { "corp_id": "ww1" } }), "no list"),
    ] {
        has(rig.try_with(more).err().unwrap(), &[words]);
    }
    for (more, words) in [(json!({ "agent_id": 7 }), "AgentId"), (json!({ "corp_secret": "x1" }), "secret")] {
        let fault = rig.try_with(more).unwrap().unwrap().check().await.unwrap_err();
        assert_eq!(fault.kind, FaultKind::Unusable);
        has(fault, &[words]);
    }
    rig.try_with(json!({ "encoding_aes_key": format!(" {}= ", WeComApp::AES_KEY) })).unwrap();
    assert!(try_open(rig.id, &[], Value::Null, Path::new("/nonexistent")).unwrap().is_none());
}

#[tokio::test(flavor = "multi_thread")]
async fn garbled_calls_are_refused_and_stop_nothing() {
    let rig = app().with(json!({ "debug": true }));
    let (_listening, mut random) = (rig.listen().await, fastrand::Rng::with_seed(13));
    let status = |call: &Callback| call.make(rig.chat.bot_port()).unwrap().status;
    let pieces =
        ["<MsgType>", "</MsgType>", "voice", "event", "<![CDATA[", "]]>", "&", "长", "<Event/>", "\0"];
    for _ in 0..100 {
        let fields: String = (0..random.u8(..6)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        let mut call = own_call(&fields);
        assert!([200, 400].contains(&status(&call)), "{fields}");
        // Within the ciphertext.
        call.body[random.usize(80..120)] ^= random.u8(1..);
        assert_eq!(status(&call), 401);
    }
    let entity = "<!DOCTYPE x [<!ENTITY a \"aaaa\">]><xml><Encrypt>&a;</Encrypt></xml>".to_owned();
    for (body, expected) in [("<a>".repeat(20_000), 401), (entity, 401), ("x".repeat(70_000), 413)] {
        assert_eq!(status(&Callback { body: body.into(), ..own_call("") }), expected);
    }
    assert_eq!(status(&own_call("")), 200);
}
