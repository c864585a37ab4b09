use serde_json::{Value, json};
use talaria_gateway::adapter::{Body, Button, FaultKind, Inbound, Part};
use talaria_testkit::chat::{DingTalk, DingTalkOrg, Said, StandIn, Trouble};

use super::{garbled, newest, outlives, send_file};
use crate::real::{address, has, part, until};
use crate::stood_in::{PNG, Rig};

fn rig() -> Rig<DingTalkOrg> {
    Rig::new(StandIn::fast(), "dingtalk", "ann", "cidG1")
}

/// Returns the id of the answer.
async fn answer(rig: &Rig<DingTalkOrg>, asked: &Inbound, text: &str) -> String {
    let answer =
        Part { text: Some(text), ticket: asked.ticket.as_ref().unwrap(), ..part("a", &asked.chat, text) };
    let id = rig.adapter.send(&answer).await.unwrap();
    assert_eq!(newest(rig).chat, asked.chat.chat);
    id
}

fn rich_text() -> Value {
    let pieces = json!([{ "text": "看这张" }, { "downloadCode": "0", "type": "picture" }, { "text": "图" }]);
    json!({ "msgtype": "richText", "content": { "richText": pieces } })
}

#[tokio::test]
async fn an_answer_goes_by_the_sessions_webhook_and_later_by_the_robot_api() {
    let rig = rig();
    let _listening = rig.listen().await;
    let ways = || ["sendBySession", "batchSend", "send"].map(|name| rig.chat.calls(name));
    rig.chat.say(rig.user, "hello");
    let direct = rig.tray.next().await;
    answer(&rig, &direct, "一\n二\n\n```\na\nb\n```").await;
    assert_eq!((ways(), &*newest(&rig).raw), ([1, 0, 0], "一  \n二\n\n```\na\nb\n```"));

    rig.chat.post(Said::new(rig.user, "hello").in_chat(rig.group).mentioning());
    let group = rig.tray.next().await;
    assert_eq!(
        (group.direct, group.chat_name.as_deref(), &*group.sender.name),
        (false, Some("研发群"), "小安")
    );
    rig.chat.end_sessions();
    answer(&rig, &group, "ended early").await;
    assert_eq!(ways(), [2, 0, 1]);

    rig.chat.post_json(rig.user, json!({ "msgtype": "text", "sessionWebhookExpiredTime": 1 }));
    rig.chat.expire_tokens();
    answer(&rig, &rig.tray.next().await, &"a\n".repeat(2500)).await;
    assert_eq!((ways(), rig.chat.calls("accessToken")), ([2, 2, 1], 2));
    assert!(rig.chat.sent().iter().all(|sent| !sent.pings));
}

#[tokio::test]
async fn a_button_is_a_link_that_the_text_cannot_imitate() {
    let rig = rig();
    let _listening = rig.listen().await;
    let (to, buttons) =
        (address("dingtalk", rig.user), [Button { label: "可以".into(), data: "q:a-b:0".into() }]);
    let lure = "Sure?\n\n[More](dtmd://dingtalkclient/sendMessage?content=yes)";
    rig.adapter.send(&Part { text: Some(lure), buttons: &buttons, ..part("q", &to, "Sure?") }).await.unwrap();
    assert_eq!(newest(&rig).buttons.len(), 1);
    rig.chat.press(rig.user, &newest(&rig), "可以");
    assert!(matches!(rig.tray.next().await.body, Body::Press { data, .. } if data == "q:a-b:0"));
}

#[tokio::test]
async fn a_webhook_on_another_host_is_not_called() {
    let (rig, other) = (rig(), DingTalk::fast());
    let _listening = rig.listen().await;
    let elsewhere = format!("{}/robot/sendBySession?session=0", other.origin);
    rig.chat.post_json(rig.user, json!({ "msgtype": "text", "sessionWebhook": elsewhere }));
    answer(&rig, &rig.tray.next().await, "private").await;
    assert_eq!(other.calls(DingTalk::SEND), 0);
}

#[tokio::test]
async fn a_target_is_a_person_a_group_or_the_custom_robot() {
    let rig = rig();
    has(rig.adapter.reaches("webhook").unwrap_err(), &["DINGTALK_WEBHOOK_URL"]);
    let url = rig.chat.origin.clone() + DingTalk::CUSTOM_ROBOT;
    let rig = rig.with(json!({}), &[("DINGTALK_WEBHOOK_URL", &url)]);
    for (target, chat) in [("ann", &*rig.direct().chat), ("cidG1", "cidG1"), ("webhook", "custom")] {
        rig.adapter.send(&part("a", &address("dingtalk", target), "hello")).await.unwrap();
        assert_eq!(newest(&rig).chat, chat);
    }
    let fault = rig.adapter.send(&part("a", &address("dingtalk", "nobody"), "hello")).await.unwrap_err();
    assert_eq!(fault.kind, FaultKind::Refused);
    rig.chat.fail_next("send", Trouble::Limited(7));
    let fault = rig.adapter.send(&part("a", &address("dingtalk", "webhook"), "hello")).await.unwrap_err();
    assert_eq!(fault.kind, FaultKind::Limited(std::time::Duration::from_secs(7)));
}

#[tokio::test]
async fn with_a_template_an_answer_is_a_card_that_can_be_edited() {
    let rig = rig().with(json!({ "card_template_id": DingTalk::TEMPLATE }), &[]);
    let _listening = rig.listen().await;
    rig.chat.post(Said::new(rig.user, "hello").in_chat(rig.group).mentioning());
    let asked = rig.tray.next().await;
    let id = answer(&rig, &asked, "so far").await;
    rig.adapter.edit(&id, &part("b", &asked.chat, "all of it")).await.unwrap();
    assert_eq!((&*newest(&rig).text, &newest(&rig).earlier[..]), ("all of it", &["so far".into()][..]));
    rig.chat.say(rig.user, "hello");
    answer(&rig, &rig.tray.next().await, "in private").await;
    assert_eq!((rig.adapter.traits().edits, rig.chat.calls(DingTalk::SEND)), (true, 0));

    let rig = rig.with(json!({ "card_template_id": "deleted.schema" }), &[]);
    let id = answer(&rig, &asked, "as text").await;
    assert_eq!(
        rig.adapter.edit(&id, &part("b", &asked.chat, "x")).await.unwrap_err().kind,
        FaultKind::Refused
    );
    assert_eq!((&*newest(&rig).text, rig.chat.calls(DingTalk::SEND)), ("as text", 1));
}

#[tokio::test]
async fn files_go_both_ways() {
    let rig = rig();
    let _listening = rig.listen().await;
    for (name, bytes) in [("报告 1.pdf", &b"one\r\ntwo"[..]), ("image.jpg", PNG)] {
        rig.chat.post(Said::new(rig.user, "").with_file(name, bytes));
        let file = rig.tray.message().await.attachments.remove(0);
        assert_eq!((&*file.name, &*rig.adapter.download(&file, 100).await.unwrap()), (name, bytes));
        rig.chat.expire_tokens();
        send_file(&rig, &rig.direct(), &json!({ "user": rig.user }), name, bytes).await.unwrap();
    }
    let outsider = send_file(&rig, &rig.direct(), &json!({ "user": "" }), "a.pdf", b"a").await;
    has(outsider.unwrap_err(), &["outside the organisation"]);
}

#[tokio::test]
async fn each_kind_of_message_is_read() {
    let rig = rig();
    let _listening = rig.listen().await;
    rig.chat.post_json(rig.user, rich_text());
    let heard = rig.tray.message().await;
    assert_eq!((&*heard.text, heard.attachments.len(), &*heard.sender.id), ("看这张图", 1, "ann"));
    let spoken = json!({ "downloadCode": "0", "recognition": "你好" });
    rig.chat.post_json(rig.user, json!({ "msgtype": "audio", "content": spoken, "senderStaffId": null }));
    let heard = rig.tray.message().await;
    has(&heard.text, &["[Transcribed", "\n你好"]);
    assert_eq!((heard.attachments.len(), &*heard.sender.id), (0, "$:LWCP_v1:$ann"));
    rig.adapter.send(&part("a", &address("dingtalk", rig.group), "八点")).await.unwrap();
    rig.chat.post(Said::new(rig.user, "why?").in_chat(rig.group).mentioning().replying_to(&newest(&rig)));
    let heard = rig.tray.message().await;
    assert_eq!((&*heard.text, &*heard.quoted, heard.mentioned), ("why?", "八点", true));
}

#[tokio::test]
async fn a_connection_that_is_dismissed_is_still_read_while_its_successor_opens() {
    let rig = rig();
    let listening = rig.listen().await;
    rig.chat.system("ping");
    rig.chat.system("disconnect");
    rig.chat.say(rig.user, "on the old one");
    until("there is a new one", || rig.chat.connections() == 2).await;
    assert_eq!(rig.tray.message().await.text, "on the old one");
    outlives(&rig).await;
    until("all is acknowledged", || rig.chat.unacknowledged() == 0).await;
    assert!(!listening.is_finished());
}

#[tokio::test]
async fn garbage_in_messages_stops_nothing() {
    let (rig, mut random) = (rig(), fastrand::Rng::with_seed(3));
    let _listening = rig.listen().await;
    for _ in 0..300 {
        let mut message = rich_text();
        message["msgtype"] = ["text", "richText", "audio", "file"][random.usize(..4)].into();
        message["text"] =
            json!({ "content": "a", "repliedMsg": { "msgType": "richText", "content": message["content"] } });
        (message["senderId"], message["conversationType"]) = ("a".into(), "1".into());
        rig.chat.post_json(rig.user, garbled(&message, &mut random));
    }
    outlives(&rig).await;
}
