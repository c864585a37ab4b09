use serde_json::{Value, json};
use talaria_gateway::adapter::{Body, FaultKind, Limit, Markup, Part};
use talaria_gateway::render::split;
use talaria_testkit::chat::{ChatApp, GoogleChat, Said, Trouble};

use super::{Rig, answer};
use crate::real::{address, has, part, try_open, until};

pub const ANN: &str = "ann@a.test";

pub async fn rig() -> Rig<ChatApp<false>> {
    Rig::start("google_chat").await
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_token_must_be_from_chat_and_for_the_audience() {
    let status =
        |rig: &Rig<ChatApp<false>>, changes| rig.call(&GoogleChat::signed(&json!({}), &changes)).status;
    let by_address = rig().await;
    assert_eq!(status(&by_address, json!({})), 200);
    for changes in [
        json!({ "email": "eve@p.iam.gserviceaccount.com" }),
        json!({ "email_verified": false }),
        json!({ "exp": null }),
    ] {
        assert_eq!(status(&by_address, changes.clone()), 401, "{changes}");
    }

    let add_on =
        Rig::with("google_chat", json!({ "http_events_service_account_email": "a@x.test, B@x.test" })).await;
    assert_eq!((status(&add_on, json!({ "email": "b@x.test" })), status(&add_on, json!({}))), (200, 401));

    let by_number = Rig::with("google_chat", json!({ "http_events_audience": 1234 })).await;
    let own = |audience| json!({ "iss": "chat@system.gserviceaccount.com", "aud": audience, "email": null });
    let statuses =
        [own("1234"), own("5678"), json!({ "aud": "1234" })].map(|changes| status(&by_number, changes));
    assert_eq!(statuses, [200, 401, 401]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_space_is_answered_in_the_thread_once_and_nobody_is_pinged() {
    let rig = rig().await;
    rig.chat.post(Said::new(ANN, "hi").in_chat("spaces/A").mentioning());
    let heard = rig.tray.next().await;
    assert!(matches!(&heard.body, Body::Message { text, mentioned: true, .. } if text == "hi"), "{heard:?}");
    assert_eq!((heard.direct, heard.chat.thread.as_deref()), (false, Some("spaces/A/threads/1")));

    let question = rig.ask_and_press(&heard, &["Approve", "Deny"]).await;
    let markdown = "**a** < b \\<users/all> [x \\<users/1>](https://a.test/?x&y) `Vec<std::Foo>`";
    let piece = split(markdown, Markup::Mrkdwn, Limit::Characters(4000), "").remove(0);
    rig.chat.revoke_tokens();
    rig.adapter.edit(&question, &Part { text: Some(&piece.text), ..answer(&heard, "a", "") }).await.unwrap();
    rig.chat.fail_next(GoogleChat::SEND, Trouble::DropAfter);
    assert_eq!(rig.answer(&heard, "b", &piece.plain).await.unwrap_err().kind, FaultKind::InDoubt);
    rig.answer(&heard, "b", &piece.plain).await.unwrap();

    let sent = rig.chat.sent();
    assert_eq!(sent[0].text, "*a* < b <\u{200b}users/all> <https://a.test/?x&y|x ‹users/1›> `Vec<std::Foo>`");
    assert_eq!((sent.len(), rig.chat.calls("token")), (2, 2));
    assert!(
        sent.iter().all(|sent| !sent.pings && sent.buttons.is_empty() && sent.thread == heard.chat.thread)
    );

    rig.adapter.send(&part("c", &address("google_chat", "users/1"), "to you")).await.unwrap();
    assert_eq!(rig.chat.wait_for("to you").chat, "spaces/found");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn files_come_in_and_go_out_as_links_if_that_is_allowed() {
    let rig = Rig::<ChatApp<false>>::with("google_chat", json!({ "file_links": true })).await;
    rig.chat.post(Said::new(ANN, "look").with_file("in.txt", "words"));
    let heard = rig.tray.next().await;
    let Body::Message { attachments, .. } = &heard.body else { panic!("{heard:?}") };
    assert_eq!(rig.adapter.download(&attachments[0], 100).await.unwrap(), b"words");
    assert_eq!((heard.direct, &heard.chat.thread), (true, &None));

    rig.send_file(&heard, "out.txt", b"report").await.unwrap();
    assert_eq!(rig.follow(rig.chat.wait_for("|out.txt>").text.split('|').next().unwrap()).body, "report");
    let rig = Rig { adapter: rig.open(json!({}), &[]).unwrap().unwrap(), ..rig };
    has(rig.send_file(&heard, "out.txt", b"report").await.unwrap_err(), &["file_links"]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn what_is_pulled_is_acknowledged_only_once_it_is_stored() {
    let rig = Rig::<ChatApp<true>>::with("google_chat", json!({ "subscription_name": "s" })).await;
    rig.tray.held().disk_is_full = true;
    rig.chat.post(Said::new(ANN, "hi").in_thread("spaces/dm/threads/1"));
    until("it gives up", || rig.listening.is_finished()).await;
    assert_eq!(rig.chat.unacknowledged(), 1);

    rig.tray.held().disk_is_full = false;
    rig.chat.post(Said { from_bot: true, ..Said::new(ANN, "echo") });
    rig.chat.post_json(json!("no event"));
    let _listening = rig.tray.listen(&rig.adapter).await;
    until("all are acknowledged", || rig.chat.unacknowledged() == 0).await;
    let heard = rig.tray.message().await;
    assert_eq!(
        (&*heard.sender.id, heard.chat.thread.as_deref(), rig.tray.waiting()),
        (ANN, Some("spaces/dm/threads/1"), 0)
    );

    let wrong = rig.open(json!({ "subscription_name": "projects/p/subscriptions/x" }), &[]).unwrap().unwrap();
    has(wrong.check().await.unwrap_err(), &["subscriptions/x", "Subscriber"]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn the_key_is_read_as_people_save_it() {
    let rig = rig().await;
    let key = format!("{:#}", rig.chat.settings()["extra"]["service_account_json"]);
    let (path, home) = (rig.home.path().join("key.json"), rig.home.path().to_str().unwrap());
    std::fs::write(&path, format!("\u{feff}{}", key.replace('\n', "\r\n"))).unwrap();
    let open =
        |name, value| rig.open(json!({ "service_account_json": null }), &[(name, value), ("HOME", home)]);
    let (own, general) = ("GOOGLE_CHAT_SERVICE_ACCOUNT_JSON", "GOOGLE_APPLICATION_CREDENTIALS");
    for (name, value) in
        [(own, &*key), (own, "key.json"), (own, "~/key.json"), (general, path.to_str().unwrap())]
    {
        has(open(name, value).unwrap().unwrap().check().await.unwrap(), &["bot@p.iam"]);
    }
    for (value, cause) in [
        (&key[..key.len() - 9], "not JSON"),
        ("{}", "not a service account's key"),
        ("gone.json", "cannot read"),
    ] {
        let error = open(own, value).err().unwrap();
        assert!(error.contains(cause) && !error.contains("PRIVATE"), "{error}");
    }
    assert!(
        try_open("google_chat", &[(general, "key.json".into())], Value::Null, rig.home.path())
            .unwrap()
            .is_none()
    );
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn an_add_on_s_press_and_command_are_read_and_garbage_does_no_harm() {
    let rig = rig().await;
    rig.chat.post(Said::new(ANN, "hi").with_file("a", "b"));
    rig.tray.next().await;
    let event = rig.newest_body();
    let mut payload = json!({ "space": event["space"], "message": event["message"] });
    let press = json!({
        "chat": { "user": event["user"], "eventTime": "2026-01-01T00:00:00Z", "buttonClickedPayload": payload },
        "commonEventObject": { "parameters": { "talaria": "q:1" } },
    });
    payload["message"] = json!({ "name": "m2", "sender": event["user"], "text": "/model a", "argumentText": " a", "slashCommand": {} });
    let command = json!({ "chat": { "appCommandPayload": payload } });
    let sign = |event: &Value| GoogleChat::signed(event, &Value::Null);
    rig.takes_nothing_that_it_cannot_store(&sign(&press));
    rig.call(&sign(&press));
    assert!(matches!(rig.tray.next().await.body, Body::Press { data, .. } if data == "q:1"));
    rig.call(&sign(&command));
    assert_eq!(rig.tray.message().await.text, "/model a");
    rig.survives(&[event, press, command], &[200], sign);
}
