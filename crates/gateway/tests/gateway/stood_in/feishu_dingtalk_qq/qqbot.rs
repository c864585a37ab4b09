use serde_json::{Value, json};
use talaria_gateway::adapter::{Body, Fault, FaultKind, Inbound, Markup, Part};
use talaria_testkit::chat::{QqBot, QqPlatform, Said, StandIn, Trouble};

use super::{garbled, newest, outlives, send_file, yes_and_no};
use crate::real::{address, has, part, stop, until};
use crate::stood_in::{PNG, Rig, ended};

const CHANNEL: &str = "100";

fn rig() -> Rig<QqPlatform> {
    Rig::new(StandIn::fast(), "qqbot", "A42", "C1")
}

fn reply<'a>(asked: &'a Inbound, key: &'a str, text: &'a str) -> Part<'a> {
    Part { text: Some(text), ticket: asked.ticket.as_ref().unwrap(), ..part(key, &asked.chat, text) }
}

async fn hear(rig: &Rig<QqPlatform>, chat: Option<&str>) -> Inbound {
    rig.chat.post(Said { chat: chat.map(Into::into), ..Said::new(rig.user, "a < b") });
    rig.tray.next().await
}

#[tokio::test]
async fn replies_are_passive_until_qq_takes_no_more_and_a_repeat_is_dropped() {
    let rig = rig();
    let _listening = rig.listen().await;
    let asked = hear(&rig, None).await;
    rig.chat.fail_next(QqBot::SEND, Trouble::DropAfter);
    assert_eq!(rig.adapter.send(&reply(&asked, "a", "a")).await.unwrap_err().kind, FaultKind::InDoubt);
    rig.chat.expire_tokens();
    for key in ["a", "b", "c", "d", "e"] {
        rig.adapter.send(&reply(&asked, key, key)).await.unwrap();
    }
    assert_eq!((rig.chat.texts().concat(), rig.chat.proactive()), ("abcde".into(), 1));

    rig.chat.forbid_proactive();
    let fault = rig.adapter.send(&reply(&asked, "f", "f")).await.unwrap_err();
    assert_eq!(fault.kind, FaultKind::Refused);
    has(fault, &["write to the bot first"]);
}

#[tokio::test]
async fn a_chat_that_has_not_written_is_found_by_trying() {
    let rig = rig();
    for chat in [rig.user, rig.group, CHANNEL] {
        rig.adapter.send(&part("a", &address("qqbot", chat), "hello")).await.unwrap();
        assert_eq!(newest(&rig).chat, chat);
    }
    assert_eq!(rig.chat.proactive(), 3);
}

#[tokio::test]
async fn each_kind_of_chat_is_heard_asked_and_never_pinged() {
    let rig = rig();
    let _listening = rig.listen().await;
    for chat in [None, Some(rig.group), Some(CHANNEL)] {
        let asked = hear(&rig, chat).await;
        let Body::Message { id, text, mentioned, .. } = &asked.body else { panic!("{asked:?}") };
        assert_eq!((&**text, *mentioned, asked.direct), ("a < b", chat.is_some(), chat.is_none()));
        let calls = "<@!7> <qqbot-at-everyone /> @everyone";
        rig.adapter.send(&Part { buttons: &yes_and_no(), ..reply(&asked, "a", calls) }).await.unwrap();
        assert_eq!(newest(&rig).reply_to.as_ref(), Some(id));

        rig.chat.press(rig.user, &newest(&rig), "No");
        let press = rig.tray.next().await;
        assert_eq!(
            (&press.chat, &press.sender.id, press.direct),
            (&asked.chat, &asked.sender.id, asked.direct)
        );
        assert!(matches!(&press.body, Body::Press { data, .. } if data == "no"));
        rig.adapter.send(&Part { text: None, ..reply(&press, "b", calls) }).await.unwrap();
    }
    let event = json!({ "author": { "id": "7" }, "guild_id": "9", "content": "psst" });
    rig.chat.post_json("DIRECT_MESSAGE_CREATE", event);
    let asked = rig.tray.next().await;
    rig.adapter.send(&reply(&asked, "a", "a & b")).await.unwrap();
    assert_eq!((asked.direct, &*newest(&rig).chat, &*newest(&rig).raw), (true, "9", "a &amp; b"));
    assert!(rig.chat.sent().iter().all(|sent| !sent.pings));
    assert_eq!((rig.chat.calls("interactions"), rig.chat.proactive()), (3, 0));
}

#[tokio::test]
async fn markdown_can_be_refused_or_turned_off() {
    let (rig, to) = (rig(), address("qqbot", "A42"));
    rig.chat.fail_next(QqBot::SEND, Trouble::Markup);
    let marked = Part { text: Some("**hi**"), ..part("a", &to, "hi") };
    assert_eq!(rig.adapter.send(&marked).await.unwrap_err().kind, FaultKind::Markup);
    let rig = rig.with(json!({ "markdown_support": false }), &[]);
    rig.adapter.send(&marked).await.unwrap();
    let traits = rig.adapter.traits();
    assert_eq!((&*newest(&rig).raw, traits.markup, traits.buttons), ("hi", Markup::Plain, false));
}

#[tokio::test]
async fn files_go_both_ways_and_a_guild_takes_only_images() {
    let rig = rig();
    let _listening = rig.listen().await;
    for chat in [None, Some(rig.group), Some(CHANNEL)] {
        let Inbound { chat: to, ticket, .. } = hear(&rig, chat).await;
        let ticket = ticket.unwrap();
        send_file(&rig, &to, &ticket, "a.png", PNG).await.unwrap();
        let document = send_file(&rig, &to, &ticket, "报告.txt", b"one").await;
        let is_refused =
            |Fault { kind, message }| kind == FaultKind::Refused && message.contains("only images");
        assert_eq!(document.map_err(is_refused), if chat == Some(CHANNEL) { Err(true) } else { Ok(()) });
    }
    assert_eq!(rig.chat.proactive(), 0);
    rig.chat.post(Said::new(rig.user, "look").with_file("a.png", PNG));
    let mut file = rig.tray.message().await.attachments.remove(0);
    assert_eq!(rig.adapter.download(&file, 100).await.unwrap(), PNG);

    let other = QqBot::fast();
    file.source = format!("{}/download/0", other.origin);
    assert_eq!(
        (rig.adapter.download(&file, 100).await.unwrap_err().kind, other.calls("0")),
        (FaultKind::Refused, 0)
    );
}

#[tokio::test]
async fn a_transcript_is_the_senders_words_unless_it_is_quoted() {
    let rig = rig();
    let _listening = rig.listen().await;
    let voice = json!([{ "content_type": "voice", "url": "a.silk", "asr_refer_text": "你好" }]);
    let author = json!({ "user_openid": rig.user });
    rig.chat.post_json("C2C_MESSAGE_CREATE", json!({ "author": author, "attachments": voice }));
    crate::real::has(rig.tray.message().await.text, &["[Transcribed", "\n你好"]);
    let quoting = json!({
        "author": author, "content": "?", "message_type": 103, "msg_elements": [{ "attachments": voice }],
    });
    rig.chat.post_json("C2C_MESSAGE_CREATE", quoting);
    let heard = rig.tray.message().await;
    assert!(heard.text == "?" && heard.quoted.ends_with("\n你好"), "{heard:?}");
}

#[tokio::test]
async fn a_session_is_resumed_after_a_restart_and_replaced_once_it_has_ended() {
    let rig = rig();
    let listening = rig.listen().await;
    rig.tray.held().disk_is_full = true;
    rig.chat.say(rig.user, "not stored");
    ended(listening).await;
    rig.tray.held().disk_is_full = false;
    rig.chat.say(rig.user, "meanwhile");
    let listening = rig.restart().await;
    assert_eq!([rig.tray.message().await.text, rig.tray.message().await.text], ["not stored", "meanwhile"]);
    stop(listening).await;

    rig.chat.expire_session();
    let _listening = rig.restart().await;
    outlives(&rig).await;
}

#[tokio::test]
async fn a_request_to_reconnect_is_routine_and_a_ban_is_not() {
    let routine = rig();
    let listening = routine.listen().await;
    routine.chat.ask_to_reconnect();
    until("it is back", || routine.chat.connections() == 2).await;
    outlives(&routine).await;
    assert!(!listening.is_finished());

    for (code, cure) in [(4915, "banned"), (4914, "sandbox"), (4014, "guilds: false")] {
        let rig = rig();
        let listening = rig.listen().await;
        rig.chat.close_with(code);
        let fault = ended(listening).await;
        assert_eq!(fault.kind, FaultKind::Unusable);
        has(fault, &[cure]);
    }
}

#[tokio::test]
async fn garbage_in_events_stops_nothing() {
    let (rig, mut random) = (rig(), fastrand::Rng::with_seed(4));
    let _listening = rig.listen().await;
    let files = json!([{ "url": "a", "filename": "a", "content_type": "voice", "voice_wav_url": "b" }]);
    let event = json!({
        "author": { "id": "7", "user_openid": "A7", "member_openid": "A7" }, "group_openid": "C1",
        "channel_id": "1", "content": "<@!1234", "attachments": files,
        "message_type": 103, "msg_elements": [{ "attachments": files }],
    });
    for _ in 0..300 {
        let kind = ["C2C_MESSAGE_CREATE", "GROUP_AT_MESSAGE_CREATE", "AT_MESSAGE_CREATE", "OTHER"]
            [random.usize(..4)];
        let event = Some(garbled(&event, &mut random)).filter(Value::is_object);
        rig.chat.post_json(kind, event.unwrap_or_default());
    }
    outlives(&rig).await;
}
