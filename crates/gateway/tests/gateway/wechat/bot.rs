use serde_json::json;
use talaria_gateway::adapter::{Attachment, Body, FaultKind, Part};
use talaria_testkit::chat::{Said, Trouble, WeComApp, WeComBot};

use super::{MD5_OF_HELLO, PNG, bot, garbled_object};
use crate::real::{address, has, part, until};

#[tokio::test(flavor = "multi_thread")]
async fn a_reply_is_one_stream_that_is_finished_when_the_reply_is() {
    let rig = bot();
    let _listening = rig.listen().await;
    rig.chat.say("ZhangSan", "hi");
    let id = rig.tray.message().await.id;
    let draft = |text| Part { reply_to: Some(&id), unfinished: true, ..part("k", &rig.to, text) };
    let message = rig.adapter.send(&draft("One")).await.unwrap();
    rig.adapter.edit(&message, &draft("One two")).await.unwrap();
    assert_eq!(rig.chat.unfinished_streams(), 1);
    rig.adapter.edit(&message, &part("other", &rig.to, "One two <@LiSi>")).await.unwrap();
    let [sent] = &rig.chat.sent()[..] else { panic!("{:?}", rig.chat.sent()) };
    assert_eq!((&*sent.text, &sent.earlier[..]), ("One two <@LiSi>", &["One".into(), "One two".into()][..]));
    assert_eq!((rig.chat.unfinished_streams(), sent.pings), (0, false));
}

#[tokio::test(flavor = "multi_thread")]
async fn what_can_no_longer_be_an_answer_goes_unprompted() {
    let rig = bot();
    let _listening = rig.listen().await;
    rig.chat.say("ZhangSan", "hi");
    let id = rig.tray.message().await.id;
    let answer = |key, unfinished| Part { reply_to: Some(&id), unfinished, ..part(key, &rig.to, "Done") };
    let message = rig.adapter.send(&answer("a", true)).await.unwrap();
    rig.chat.expire_requests();
    assert_eq!(rig.adapter.edit(&message, &answer("a", false)).await.unwrap_err().kind, FaultKind::Refused);
    assert_eq!(rig.adapter.send(&answer("b", true)).await.unwrap_err().kind, FaultKind::Refused);
    rig.adapter.send(&answer("b", false)).await.unwrap();
    assert_eq!(rig.chat.sent().into_iter().map(|sent| sent.reply_to).collect::<Vec<_>>(), [Some(id), None]);

    // And the other way round, in a chat that takes nothing unprompted.
    rig.chat.post(Said::new("ZhangSan", "hi").in_chat("Gone"));
    let heard = rig.tray.next().await;
    let letter = part("c", &heard.chat, "News");
    has(rig.adapter.send(&letter).await.unwrap_err(), &["93006"]);
    rig.adapter.send(&Part { ticket: heard.ticket.as_ref().unwrap(), ..letter }).await.unwrap();
    assert_eq!(rig.chat.wait_for("News").chat, "Gone");
}

#[tokio::test(flavor = "multi_thread")]
async fn another_process_never_evicts_the_one_that_listens() {
    let rig = bot();
    let other = rig.another();
    other.send(&part("k", &rig.to, "with no gateway")).await.unwrap();
    let listening = rig.listen().await;
    assert_eq!(rig.chat.connections(), 2);

    has(other.check().await.unwrap(), &["the gateway is connected"]);
    let wrong = rig.try_with(json!({ "secret": "wrong" })).unwrap().unwrap().check().await.unwrap_err();
    has(wrong, &["853000", "WECOM_SECRET"]);
    let to = rig.to.clone();
    let waiting = tokio::spawn(async move { other.send(&part("k", &to, "after the gateway")).await });
    rig.chat.say("ZhangSan", "still there?");
    rig.tray.message().await;
    rig.send("yes").await.unwrap();
    assert_eq!((rig.chat.connections(), waiting.is_finished()), (2, false));
    listening.abort();
    waiting.await.unwrap().unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn an_evicted_gateway_says_so_and_does_not_fight_back_to_send() {
    let (rig, elsewhere) = (bot(), bot());
    let listening = rig.listen().await;
    elsewhere.with(rig.chat.settings()["extra"].clone()).adapter.check().await.unwrap();
    let fault = listening.await.unwrap();
    assert_eq!(fault.kind, FaultKind::Unusable);
    has(fault, &["another program"]);
    assert_eq!((rig.send("hi").await.unwrap_err().kind, rig.chat.connections()), (FaultKind::Passing, 2));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_connection_that_ends_before_the_answer_leaves_doubt() {
    let rig = bot();
    rig.chat.fail_next(WeComBot::SEND, Trouble::DropAfter);
    assert_eq!(rig.send("hi").await.unwrap_err().kind, FaultKind::InDoubt);
    rig.chat.fail_next(WeComBot::SEND, Trouble::Limited(1));
    assert!(matches!(rig.send("hi").await.unwrap_err().kind, FaultKind::Limited(_)));
}

#[tokio::test(flavor = "multi_thread")]
async fn groups_quotes_and_voice_are_read() {
    let rig = bot();
    let _listening = rig.listen().await;
    rig.send("earlier").await.unwrap();
    rig.chat.post(Said::new("ZhangSan", "/new").in_chat("wr1").mentioning().replying_to(&rig.chat.sent()[0]));
    let heard = rig.tray.message().await;
    assert_eq!((heard.chat, heard.direct, heard.mentioned), (address("wecom", "wr1"), false, true));
    assert_eq!((&*heard.text, &*heard.quoted), ("/new", "earlier"));
    rig.chat.post_json("ZhangSan", json!({ "msgtype": "event", "event": { "eventtype": "enter_chat" } }));
    rig.chat.post(Said::new("ZhangSan", "是").with_voice(""));
    has(rig.tray.message().await.text, &["[Transcribed", "\n是"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn files_go_both_ways() {
    let rig = bot();
    let _listening = rig.listen().await;
    rig.chat.post(Said::new("ZhangSan", "look").with_file("a.png", PNG));
    let (image, bytes) = rig.file().await;
    assert_eq!((&*image.text, &*bytes), ("look", PNG));
    for size in [0, 1, 15, 16, 31, 32, 33] {
        rig.chat.post(Said::new("ZhangSan", "").with_file("报告 1.txt", vec![32; size]));
        let (message, bytes) = rig.file().await;
        assert_eq!(bytes, vec![32; size]);
        assert_eq!(rig.adapter.name_of(&message.attachments[0]).await.unwrap(), "报告 1.txt");
    }
    let own = &image.attachments[0];
    has(rig.adapter.download(own, 3).await.unwrap_err(), &["larger than 3"]);
    let wrong_key = Attachment { source: format!("Z{}", &own.source[1..]), ..own.clone() };
    has(rig.adapter.download(&wrong_key, 1000).await.unwrap_err(), &["cannot be decrypted"]);
    let other = WeComBot::fast();
    let foreign = Attachment { source: format!(" {}/file/0", other.origin), ..own.clone() };
    has(rig.adapter.download(&foreign, 1000).await.unwrap_err(), &["not kept by WeCom"]);
    assert_eq!((rig.adapter.name_of(&foreign).await, other.calls("file")), (None, 0));

    let long: Vec<u8> = (0..600_000u32).map(|at| (at % 251) as u8).collect();
    for (name, bytes) in [("a.txt", &b"hello"[..]), ("a.png", PNG), ("报告.bin", &long)] {
        rig.send_file(name, bytes).await.unwrap();
        assert!(rig.last_file() == (name.into(), bytes.into()));
    }
    let plans = rig.chat.upload_plans();
    assert_eq!([&plans[0]["md5"], &plans[1]["type"]], [MD5_OF_HELLO, "image"]);
    assert_eq!(plans[2]["total_chunks"], 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_question_has_a_card_that_is_updated_once_pressed() {
    let rig = bot();
    let _listening = rig.listen().await;
    rig.ask("May I?").await;
    let card = &rig.chat.sent()[1];
    rig.chat.press("ZhangSan", card, "Approve");
    let heard = rig.tray.next().await;
    assert_eq!(
        (heard.body, heard.ticket),
        (Body::Press { message: card.id.clone(), data: "q:1:0".into() }, None)
    );
    until("the card is updated", || rig.chat.calls("aibot_respond_update_msg") == 1).await;
    assert_eq!(rig.chat.refusals(), [""; 0]);
}

#[tokio::test(flavor = "multi_thread")]
async fn open_ids_are_resolved_where_an_app_is_given() {
    let (company, open_id) = (WeComApp::fast(), format!("{}ZhangSan", WeComApp::OPEN_ID));
    let app =
        json!({ "corp_id": WeComApp::CORP, "corp_secret": WeComApp::SECRET, "base_url": company.origin });
    for (rig, sender) in [(bot(), open_id.as_str()), (bot().with(app), "ZhangSan")] {
        let _listening = rig.listen().await;
        rig.chat.say(&open_id, "hi");
        let heard = rig.tray.next().await;
        assert_eq!((&*heard.sender.id, &heard.chat.chat), (sender, &open_id));
        assert_eq!(heard.ticket.unwrap()["req_id"], "req1");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn garbled_callbacks_stop_nothing() {
    let rig = bot().with(json!({ "debug": true }));
    let (_listening, mut random) = (rig.listen().await, fastrand::Rng::with_seed(13));
    let names =
        "msgtype text content event eventtype event_key chatid mixed msg_item quote file url aeskey voice";
    for _ in 0..300 {
        rig.chat.post_json("LiSi", garbled_object(&mut random, &names.split(' ').collect::<Vec<_>>(), 3));
    }
    rig.chat.say("ZhangSan", "sound");
    while rig.tray.next().await.sender.id != "ZhangSan" {}
    assert_eq!(rig.tray.waiting(), 0);
}
