use jiff::Timestamp;
use serde_json::json;
use talaria_gateway::adapter::{FaultKind, Limit, Markup, Part};
use talaria_gateway::render::split;
use talaria_testkit::chat::{Business, Callback, Said, WhatsApp};

use super::{PNG, Rig, answer};
use crate::real::{address, has, part};

pub const ANN: &str = "15551230042";

pub async fn rig() -> Rig<Business> {
    Rig::start("whatsapp_cloud").await
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn the_address_is_confirmed_only_for_the_verify_token_and_the_secret_is_checked() {
    let rig = rig().await;
    let ask = |token| {
        rig.call(&Callback::get(&format!(
            "/whatsapp/webhook?hub.mode=subscribe&hub.verify_token={token}&hub.challenge=115"
        )))
    };
    assert_eq!((&*ask(WhatsApp::VERIFY_TOKEN).body, ask("guess").status, ask("").status), ("115", 403, 403));

    has(rig.adapter.check().await.unwrap(), &["Talaria"]);
    let wrong = rig.open(json!({}), &[("WHATSAPP_CLOUD_APP_SECRET", "other")]).unwrap().unwrap();
    has(wrong.check().await.unwrap_err(), &["WHATSAPP_CLOUD_APP_SECRET"]);
    let deaf = rig.open(json!({ "app_secret": null }), &[]).unwrap().unwrap();
    has(deaf.listen(&rig.tray).await, &["not heard", "WHATSAPP_CLOUD_APP_SECRET"]);
    has(rig.open(json!({ "phone_number_id": "+1 555 000" }), &[]).err().unwrap(), &["not the number itself"]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn few_short_choices_are_buttons_and_others_a_list() {
    let rig = rig().await;
    rig.chat.say(ANN, "hi");
    let heard = rig.tray.next().await;
    let long = "The second one, which is further down the road";
    for (labels, form) in [
        (&["Approve", "Deny"][..], "\"buttons\""),
        (&["Approve", "For this session", "Always", "Deny"], "\"rows\""),
        (&["First", long], long),
    ] {
        rig.ask_and_press(&heard, labels).await;
        has(rig.chat.sent().pop().unwrap().raw, &[form]);
    }
    let buttons = [talaria_gateway::adapter::Button { label: "Yes".into(), data: "y".into() }];
    rig.adapter.send(&Part { buttons: &buttons, ..answer(&heard, "k", &"长".repeat(1025)) }).await.unwrap();
    assert_eq!((rig.chat.sent().pop().unwrap().buttons.len(), rig.chat.refusals().len()), (0, 0));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn markup_is_whatsapp_s_own_and_a_reply_brings_what_it_answers() {
    let rig = rig().await;
    rig.chat.say("US.42", "hi");
    let heard = rig.tray.next().await;
    let markdown = "**late** a < b && &amp;lt; [plan](https://a.test/?x=1&y=2) <https://a.test/a_b>";
    let piece = split(markdown, Markup::Mrkdwn, Limit::Utf16(4096), "").remove(0);
    rig.adapter.send(&Part { text: Some(&piece.text), ..answer(&heard, "k", &piece.plain) }).await.unwrap();
    let sent = rig.chat.wait_for("late");
    assert_eq!(sent.text, "*late* a < b && &lt; plan (https://a.test/?x=1&y=2) https://a.test/a_b");
    assert_eq!((&*sent.chat, &*heard.sender.name), ("US.42", "Ann"));
    rig.adapter.typing(&heard.chat).await.unwrap();
    assert_eq!(rig.chat.calls("typing"), 1);

    rig.chat.post(Said::new("US.42", "why?").replying_to(&sent));
    assert_eq!(rig.tray.message().await.quoted, piece.plain);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn files_go_both_ways_and_what_is_forwarded_is_not_the_sender_s() {
    let rig = rig().await;
    rig.chat.say(ANN, "hi");
    let heard = rig.tray.next().await;
    for (name, bytes, kind) in [("a.png", PNG, "image"), ("notes.md", b"# Notes", "document")] {
        rig.send_file(&heard, name, bytes).await.unwrap();
        let sent = rig.chat.sent().pop().unwrap();
        assert_eq!((&*sent.raw, &*sent.file.unwrap().bytes), (kind, bytes));
    }
    assert_eq!(rig.send_file(&heard, "a.exe", b"MZ\xff").await.unwrap_err().kind, FaultKind::Refused);

    rig.chat.post(Said::new(ANN, "").with_voice("OggS"));
    let voice = rig.tray.message().await.attachments.remove(0);
    assert_eq!((&*voice.name, voice.voice), ("audio.ogg", true));
    assert_eq!(rig.adapter.download(&voice, 4).await.unwrap(), b"OggS");
    assert_eq!(rig.adapter.download(&voice, 3).await.unwrap_err().kind, FaultKind::Refused);

    let forwarded = json!({ "forwarded": true });
    rig.chat.post_json(ANN, json!({ "type": "text", "text": { "body": "yes" }, "context": forwarded }));
    let heard = rig.tray.message().await;
    assert_eq!((&*heard.text, &*heard.quoted), ("", "yes"));
    rig.chat.post_json(
        ANN,
        json!({ "type": "audio", "audio": { "id": "media0", "voice": true }, "context": forwarded }),
    );
    assert!(!rig.tray.message().await.attachments[0].voice);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn past_the_window_a_message_waits_and_a_late_failure_is_reported() {
    let rig = rig().await;
    let (to, yesterday) = (address("whatsapp_cloud", ANN), Timestamp::now().as_second() - 90_000);
    rig.adapter.send(&part("a", &to, "news")).await.unwrap();
    rig.chat.last_answer();
    has(rig.tray.held().undelivered.concat(), &[ANN, "131047", "24 hours"]);

    let fault = rig
        .adapter
        .send(&Part { ticket: &json!({ "at": yesterday }), ..part("b", &to, "news") })
        .await
        .unwrap_err();
    assert_eq!((fault.kind, rig.chat.calls(WhatsApp::SEND)), (FaultKind::Passing, 1));
    has(fault, &["24 hours", "writes again"]);

    rig.chat.post_json(
        ANN,
        json!({ "type": "text", "text": { "body": "old" }, "timestamp": yesterday.to_string() }),
    );
    assert_eq!(rig.tray.next().await.ticket, Some(json!({ "at": yesterday })));
    rig.chat.say(ANN, "back");
    rig.answer(&rig.tray.next().await, "b", "news").await.unwrap();
    assert_eq!(rig.chat.texts(), ["news"]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn only_direct_messages_to_its_number_are_taken_and_garbage_does_no_harm() {
    let rig = rig().await;
    let mut samples = Vec::new();
    for message in [
        json!({ "type": "text", "text": { "body": "hi" }, "group_id": "G1" }),
        json!({ "type": "reaction", "reaction": { "emoji": "👍" } }),
        json!({ "type": "location", "location": { "name": "西湖", "latitude": 30.25, "longitude": 120.15 } }),
        json!({ "type": "image", "image": { "id": "media0", "mime_type": "image/jpeg" } }),
        json!({ "type": "interactive", "interactive": { "type": "list_reply", "list_reply": { "id": "q" } } }),
    ] {
        rig.chat.post_json(ANN, message);
        samples.push(rig.newest_body());
    }
    assert_eq!(rig.tray.message().await.text, "[Location: 西湖, 30.25, 120.15]");
    rig.chat.last_answer();
    let elsewhere = samples[2].to_string().replace(WhatsApp::NUMBER_ID, "9").replace("wamid", "other");
    assert_eq!(
        (rig.call(&WhatsApp::signed(&elsewhere.parse().unwrap())).status, rig.tray.waiting()),
        (200, 2)
    );
    rig.takes_nothing_that_it_cannot_store(&WhatsApp::signed(&samples[2]));
    rig.survives(&samples, &[200], WhatsApp::signed);
}
