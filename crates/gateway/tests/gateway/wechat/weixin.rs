use std::sync::Mutex;

use serde_json::json;
use talaria_gateway::adapter::{Fault, FaultKind, Part, Setup};
use talaria_gateway::platforms::PLATFORMS;
use talaria_testkit::chat::{Said, Weixin};

use super::{MD5_OF_HELLO, PNG, garbled_object, weixin};
use crate::real::{has, part, stop};

const ANN: &str = "ann@im.wechat";

#[tokio::test(flavor = "multi_thread")]
async fn polling_goes_on_from_what_was_stored() {
    let rig = weixin();
    let listening = rig.listen().await;
    let id = rig.chat.say(ANN, "first");
    assert_eq!(rig.tray.message().await.id, id);
    rig.tray.held().disk_is_full = true;
    rig.chat.say(ANN, "second");
    has(listening.await.unwrap(), &["disk is full"]);

    rig.tray.held().disk_is_full = false;
    // Only the cursor now keeps the first from coming again.
    rig.tray.held().arrivals[0].key.clear();
    rig.chat.post(Said { from_bot: true, ..Said::new(ANN, "the bot's own") });
    rig.chat.post(Said::new(ANN, "in a group").in_chat("1@chatroom"));
    rig.chat.say(ANN, "third");
    let listening = rig.tray.listen(&rig.another()).await;
    assert_eq!([rig.tray.message().await.text, rig.tray.message().await.text], ["second", "third"]);
    stop(listening).await;

    let fault = rig.try_with(json!({ "token": "old" })).unwrap().unwrap().listen(&rig.tray).await;
    assert_eq!(fault.kind, FaultKind::Unusable);
    has(fault, &["talaria gateway setup weixin"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_reply_carries_the_context_and_does_without_once_that_expires() {
    let rig = weixin();
    let _listening = rig.listen().await;
    rig.chat.say(ANN, "hi");
    let ticket = &rig.tray.next().await.ticket.unwrap();
    let (other, reply) = (rig.another(), Part { ticket, ..part("k", &rig.to, "hello") });
    other.send(&reply).await.unwrap();
    rig.chat.expire_contexts();
    other.send(&reply).await.unwrap();
    let sent = rig.chat.sent();
    assert_eq!((sent[0].reply_to.as_deref(), &sent[1].reply_to), (ticket.as_str(), &None));

    for _ in 2..10 {
        other.send(&reply).await.unwrap();
    }
    let fault = other.send(&reply).await.unwrap_err();
    assert_eq!(fault.kind, FaultKind::Passing);
    has(fault, &["once you write to the bot"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn files_voice_and_quotes_are_carried() {
    let rig = weixin();
    let _listening = rig.listen().await;
    for (name, bytes, shown) in
        [("报告.txt", &b"hello"[..], "报告.txt"), ("a.png", PNG, "image"), ("b", &[16; 16], "b")]
    {
        rig.chat.post(Said::new(ANN, "").with_file(name, bytes));
        let (message, arrived) = rig.file().await;
        assert_eq!((arrived, message.attachments[0].name.starts_with(shown)), (bytes.into(), true));
        has(rig.adapter.download(&message.attachments[0], 4).await.unwrap_err(), &["larger than"]);
        rig.send_file(name, bytes).await.unwrap();
        assert_eq!(rig.last_file(), (shown.into(), bytes.into()));
    }
    let plans = rig.chat.upload_plans();
    assert_eq!(plans[0]["rawfilemd5"], MD5_OF_HELLO);
    assert_ne!(plans[0]["aeskey"], plans[1]["aeskey"]);

    rig.send("earlier").await.unwrap();
    rig.chat.post(Said::new(ANN, "好").with_voice("silk").replying_to(&rig.chat.wait_for("earlier")));
    let heard = rig.tray.message().await;
    has(heard.text, &["[Transcribed", "\n好"]);
    assert_eq!((&*heard.quoted, heard.attachments.len()), ("earlier", 0));
    rig.chat.post(Said::new(ANN, "").with_voice("silk"));
    let (heard, bytes) = rig.file().await;
    assert_eq!((heard.attachments[0].voice, &*bytes), (true, &b"silk"[..]));

    let other = Weixin::fast();
    let media = json!({ "full_url": format!("{}/c2c/download", other.origin) });
    rig.chat.post_json(ANN, json!({ "item_list": [{ "type": 2, "image_item": { "media": media } }] }));
    let foreign = &rig.tray.message().await.attachments[0];
    has(rig.adapter.download(foreign, 1000).await.unwrap_err(), &["not kept by WeChat"]);
    assert_eq!(other.calls("download"), 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn typing_is_shown_until_a_message_is_sent() {
    let rig = weixin();
    for _ in 0..2 {
        rig.adapter.typing(&rig.to).await.unwrap();
    }
    for text in ["one", "two"] {
        rig.send(text).await.unwrap();
    }
    crate::real::until("typing has ended", || rig.chat.typing().len() > 2).await;
    assert_eq!((rig.chat.typing(), rig.chat.calls("getconfig")), (vec![1, 1, 2], 1));
}

/// The variables, and what was shown and asked.
async fn sign_in(states: &[&'static str], numbers: &[&str]) -> (Result<String, Fault>, Vec<String>) {
    let rig = weixin();
    rig.chat.plan_sign_in(states);
    let (settings, told, numbers) = (rig.chat.settings(), Mutex::new(Vec::new()), Mutex::new(numbers.iter()));
    let (extra, http) = (settings["extra"].as_object().unwrap(), &Default::default());
    let setup = Setup { token: None, extra, variable: &|_| None, http, home: rig.home.path() };
    let show = |text: &str| told.lock().unwrap().push(text.to_owned());
    let ask = |question: &str| {
        show(question);
        numbers.lock().unwrap().next().map(ToString::to_string)
    };
    let sign_in = PLATFORMS.iter().find(|platform| platform.id == "weixin").unwrap().guide.sign_in.unwrap();
    let outcome = sign_in(&setup, &show, &ask).await.map(|variables| {
        let lines: String = variables.iter().map(|(name, value)| format!("{name}={value}\n")).collect();
        lines.replace(&rig.chat.origin, "ORIGIN")
    });
    (outcome, told.into_inner().unwrap())
}

#[tokio::test(flavor = "multi_thread")]
async fn signing_in_outlasts_an_expired_code_and_a_wrong_number() {
    let (variables, told) = sign_in(&["expired", "need_verifycode", "scaned"], &["7", Weixin::NUMBER]).await;
    let expected = format!(
        "WEIXIN_TOKEN={}\nWEIXIN_ACCOUNT_ID={}\nWEIXIN_BASE_URL=ORIGIN\nWEIXIN_ALLOWED_USERS={ANN}\n",
        Weixin::TOKEN,
        Weixin::ACCOUNT
    );
    assert_eq!(variables.unwrap(), expected);
    assert_eq!(told[..2], ["https://weixin.test/q/q1"; 2]);
    has(&told[3], &["not it"]);
    has(sign_in(&["expired"; 3], &[]).await.0.unwrap_err(), &["3 codes have expired"]);
    has(sign_in(&["need_verifycode"], &[]).await.0.unwrap_err(), &["no number"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn garbled_messages_stop_nothing() {
    let (rig, mut random) = (weixin(), fastrand::Rng::with_seed(13));
    let names =
        "text_item text file_item voice_item media aes_key aeskey encrypt_query_param ref_msg message_item";
    for _ in 0..300 {
        let item = garbled_object(&mut random, &names.split(' ').collect::<Vec<_>>(), 3);
        rig.chat.post_json(ANN, json!({ "item_list": [item] }));
    }
    rig.chat.say(ANN, "sound");
    let _listening = rig.listen().await;
    for _ in 0..300 {
        for file in rig.tray.message().await.attachments {
            assert_eq!(rig.adapter.download(&file, 1000).await.unwrap_err().kind, FaultKind::Refused);
        }
    }
    assert_eq!(rig.tray.message().await.text, "sound");
}
