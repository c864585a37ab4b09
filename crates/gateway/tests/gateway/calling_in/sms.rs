use serde_json::json;
use talaria_gateway::adapter::Intake;
use talaria_testkit::chat::{Carrier, Said, Twilio};

use super::{PNG, Rig};
use crate::real::{address, has, part, stop, until};

pub const ANN: &str = "+15551230042";

pub async fn rig() -> Rig<Carrier> {
    Rig::start("sms").await
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn media_go_both_ways_and_the_credentials_follow_no_redirect() {
    let rig = rig().await;
    rig.chat.post(Said::new(ANN, "看 a+b=c&d").with_file("a.png", PNG));
    let heard = rig.tray.message().await;
    assert_eq!((&*heard.text, &*heard.attachments[0].name), ("看 a+b=c&d", "media.png"));
    assert_eq!(rig.adapter.download(&heard.attachments[0], 100).await.unwrap(), PNG);
    assert_eq!((&*rig.chat.last_answer().body, rig.chat.refusals().len()), ("<Response/>", 0));

    rig.chat.say(ANN, "and back");
    let heard = rig.tray.next().await;
    for (name, is_media) in [("b.jpg", true), ("c.pdf", false)] {
        rig.send_file(&heard, name, name.as_bytes()).await.unwrap();
        let sent = rig.chat.sent().pop().unwrap();
        assert_eq!((sent.text.is_empty(), &*rig.follow(&sent.raw).body), (is_media, name));
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn what_came_while_it_was_down_is_read_from_the_list() {
    let Rig { chat, adapter, tray, listening, .. } = rig().await;
    until("the start is on record", || tray.cursor().unwrap().is_some()).await;
    assert_eq!(chat.calls(Twilio::LIST), 0);
    stop(listening).await;
    chat.post_unheard(Said::new(ANN, "first"));
    chat.post_unheard(Said::new(ANN, "second").with_file("a.png", PNG));

    let listening = tray.listen(&adapter).await;
    assert_eq!(tray.message().await.text, "first");
    assert_eq!(adapter.download(&tray.message().await.attachments[0], 100).await.unwrap(), PNG);
    stop(listening).await;

    chat.post_unheard(Said::new(ANN, "from before the cursor"));
    let later = json!(jiff::Timestamp::now().as_second() + 600);
    tray.accept(Vec::new(), Some(later.clone())).await.unwrap();
    let _listening = tray.listen(&adapter).await;
    until("it has looked", || tray.cursor().unwrap().as_ref() != Some(&later)).await;
    assert_eq!(tray.waiting(), 0);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_late_failure_and_wrong_settings_are_explained() {
    let rig = rig().await;
    rig.adapter.send(&part("a", &address("sms", Twilio::LANDLINE), "hi")).await.unwrap();
    rig.chat.last_answer();
    has(rig.tray.held().undelivered.concat(), &[Twilio::LANDLINE, "undelivered", "errors/30006"]);

    let open = |name, value| rig.open(json!({}), &[(name, value)]);
    assert_eq!(
        open("TWILIO_PHONE_NUMBER", "+1 (555) 000-0000").unwrap().unwrap().check().await.unwrap(),
        Twilio::NUMBER
    );
    has(open("TWILIO_PHONE_NUMBER", ANN).unwrap().unwrap().check().await.unwrap_err(), &["no number", ANN]);
    has(open("TWILIO_ACCOUNT_SID", "SK1").err().unwrap(), &["API key"]);
    let deaf = rig.open(json!({ "webhook_url": null }), &[]).unwrap().unwrap();
    has(deaf.listen(&rig.tray).await, &["SMS_WEBHOOK_URL"]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn another_number_s_messages_and_garbage_do_no_harm() {
    let rig = rig().await;
    let mut fields = json!({ "MessageSid": "SM1", "From": ANN, "To": "+15550001111", "Body": "hi", "MediaUrl0": "x", "MediaContentType0": "a/b" });
    assert_eq!((rig.call(&Twilio::signed(&fields)).status, rig.tray.waiting()), (200, 0));
    fields["To"] = Twilio::NUMBER.into();
    rig.takes_nothing_that_it_cannot_store(&Twilio::signed(&fields));
    rig.survives(
        &[fields, json!({ "MessageStatus": "failed", "ErrorCode": "1", "To": ANN })],
        &[200],
        Twilio::signed,
    );
}
