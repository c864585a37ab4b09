use serde_json::json;
use talaria_gateway::adapter::{FaultKind, Part};
use talaria_net::{Frame, Http, Proxies};
use talaria_testkit::chat::{Said, Slack, Trouble};

use super::{ended, open, slack};
use crate::real::{address, has, part, stop, until};

#[tokio::test]
async fn a_mention_arrives_once_and_is_answered_in_its_thread() {
    let rig = slack();
    let _listening = rig.listen().await;
    let ts = rig.chat.post(Said::new("U42", "hello").in_chat("C100").mentioning());
    until("both events are acknowledged", || rig.chat.unacknowledged() == 0).await;
    assert_eq!(rig.tray.waiting(), 1);
    let heard = rig.tray.next().await;
    assert_eq!((heard.chat.thread, heard.chat_name.as_deref()), (Some(ts), Some("channel-c100")));

    let flat = slack().with(json!({ "reply_in_thread": false }), &[]);
    let _listening = flat.listen().await;
    flat.chat.post(Said::new("U42", "hello").in_chat("C100").mentioning());
    assert_eq!(flat.tray.message().await.chat, address("slack", "C100"));
}

#[tokio::test]
async fn text_is_read_as_it_was_typed() {
    let rig = slack();
    let _listening = rig.listen().await;
    rig.chat.post_json("DU42", json!({ "subtype": "message_changed", "user": "U42", "text": "edited" }));
    for (carried, typed) in [
        ("<http://a.test|a.test> <mailto:b@c.test|b@c.test>", "a.test b@c.test"),
        (
            "<https://a.test/?x=1&amp;y=2> <https://a.test/p|plan>",
            "https://a.test/?x=1&y=2 plan (https://a.test/p)",
        ),
        ("<#C1|ops> <@U7> <!here> &amp;lt; <😀|> <", "#ops @U7 @here &lt; 😀 "),
        ("!stop", "/stop"),
        ("!Title Tea", "/Title Tea"),
        ("!important", "!important"),
    ] {
        rig.chat.post_json("DU42", json!({ "user": "U42", "text": carried }));
        assert_eq!(rig.tray.message().await.text, typed.trim());
    }
    let shared = json!([{ "is_share": true, "text": "theirs" }]);
    rig.chat.post_json("DU42", json!({ "user": "U42", "text": "mine", "attachments": shared }));
    assert_eq!(rig.tray.message().await.quoted, "theirs");
}

#[tokio::test]
async fn slash_commands_arrive_as_text() {
    let rig = slack();
    let _listening = rig.listen().await;
    for (command, rest, line) in
        [("/talaria", "model a", "/model a"), ("/talaria", "", "/help"), ("/new", "", "/new")]
    {
        rig.chat.command("U42", command, rest);
        assert_eq!(rig.tray.message().await.text, line);
    }
    until("they are acknowledged", || rig.chat.unacknowledged() == 0).await;
}

#[tokio::test]
async fn after_downtime_the_histories_give_only_what_was_missed() {
    let rig = slack();
    let old = rig.chat.post(Said::new("U42", "from before the first start").in_chat("C100").mentioning());
    let listening = rig.listen().await;
    rig.chat.say("U42", "seen");
    rig.tray.message().await;
    until("it is acknowledged", || rig.chat.unacknowledged() == 0).await;
    stop(listening).await;
    until("the socket is gone", || rig.chat.open_sockets() == 0).await;
    // The gateway keeps no record of a message that it ignores.
    rig.tray.held().arrivals[0].key.clear();
    (0..70).for_each(|number| drop(rig.chat.say("U42", &number.to_string())));
    rig.chat.post(Said::new("U42", "in an old thread").in_chat("C100").in_thread(&old));

    rig.chat.fail_next("conversations.history", Trouble::Limited(0));
    let _listening = rig.restart().await;
    for number in 0..70 {
        assert_eq!(rig.tray.message().await.text, number.to_string());
    }
    let heard = rig.tray.message().await;
    assert_eq!((&*heard.text, heard.chat.thread), ("in an old thread", Some(old)));
}

#[tokio::test]
async fn a_refresh_is_routine_and_a_disabled_link_is_not() {
    let rig = slack();
    let listening = rig.listen().await;
    rig.chat.disconnect("refresh_requested");
    until("it is back", || rig.chat.calls("link") == 2).await;
    rig.chat.say("U42", "still there?");
    assert_eq!(rig.tray.message().await.text, "still there?");
    rig.chat.disconnect("link_disabled");
    assert_eq!(ended(listening).await.kind, FaultKind::Unusable);
}

#[tokio::test]
async fn a_failure_under_http_200_is_a_failure() {
    let rig = slack();
    let fault = rig.adapter.send(&part("a", &address("slack", "X1"), "hello")).await.unwrap_err();
    assert_eq!(fault.kind, FaultKind::Refused);
    has(fault, &["channel_not_found", "invite"]);
    rig.chat.fail_next(Slack::SEND, Trouble::Markup);
    let to = address("slack", "U42");
    let marked = Part { text: Some("*hi*"), ..part("a", &to, "hi") };
    assert_eq!(rig.adapter.send(&marked).await.unwrap_err().kind, FaultKind::Markup);
    rig.adapter.send(&marked).await.unwrap();
    assert_eq!(rig.chat.wait_for("hi").chat, "DU42");
}

#[tokio::test]
async fn the_token_follows_no_file_to_another_host() {
    let (rig, other) = (slack(), Slack::fast());
    let _listening = rig.listen().await;
    let files = json!([{ "name": "a", "url_private": format!("{}/download/0", other.origin) }]);
    rig.chat.post_json("DU42", json!({ "user": "U42", "text": "", "files": files }));
    let fault = rig.adapter.download(&rig.tray.message().await.attachments[0], 100).await.unwrap_err();
    assert_eq!((fault.kind, other.calls("download")), (FaultKind::Refused, 0));
}

#[tokio::test]
async fn without_the_app_token_it_can_only_send() {
    let rig = slack().with(json!({ "app_token": null }), &[]);
    has(rig.adapter.listen(&rig.tray).await, &["SLACK_APP_TOKEN", "connections:write"]);
    rig.adapter.send(&part("a", &rig.direct(), "hello")).await.unwrap();
    let swapped = open("slack", &rig.chat.settings(), &[("SLACK_BOT_TOKEN", Slack::APP_TOKEN)]);
    has(swapped.err().unwrap(), &["xoxb-"]);
}

#[tokio::test]
async fn a_socket_goes_through_the_proxy() {
    let proxy = Slack::fast();
    let http = Http::new(Proxies { all: Some(proxy.origin.clone()), ..Proxies::default() });
    let mut socket = http.socket("ws://slack.invalid/link".parse().unwrap()).await.unwrap();
    assert!(matches!(socket.receive().await, Ok(Frame::Text(first)) if first.contains("hello")));
}
