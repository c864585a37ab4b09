use std::time::{Duration, SystemTime};

use serde_json::json;
use talaria_gateway::adapter::{Body, FaultKind, Part};
use talaria_testkit::chat::{Line, OfficialAccount, Said, Trouble};

use super::{PNG, Rig, answer};
use crate::real::{address, has, part};

pub async fn rig() -> Rig<OfficialAccount> {
    Rig::with("line", json!({ "public_url": "bot.example.org/" })).await
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn the_reply_token_is_used_once_and_a_push_is_never_repeated() {
    let rig = rig().await;
    rig.chat.say("U42", "hi");
    let heard = rig.tray.next().await;
    assert_eq!(heard.sender.name, "Ann");
    rig.answer(&heard, "a", "one").await.unwrap();
    rig.chat.fail_next(Line::SEND, Trouble::DropAfter);
    assert_eq!(rig.answer(&heard, "b", "two").await.unwrap_err().kind, FaultKind::InDoubt);
    assert_eq!(rig.answer(&heard, "b", "two").await.unwrap(), rig.chat.wait_for("two").id);
    assert_eq!(rig.chat.calls(Line::SEND), 3);

    rig.chat.say("U42", "hi");
    let heard = rig.tray.next().await;
    rig.chat.expire_reply_tokens();
    rig.answer(&heard, "c", "three").await.unwrap();
    let replied: Vec<_> = rig.chat.requests().iter().map(|body| body["replyToken"].is_string()).collect();
    assert_eq!((rig.chat.texts().join(" "), replied), ("one two three".into(), vec![true, false, false]));

    rig.chat.use_up_quota();
    let fault = rig.answer(&heard, "d", "four").await.unwrap_err();
    assert_eq!(fault.kind, FaultKind::Refused);
    has(fault, &["monthly limit", "next month"]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn in_a_group_it_knows_a_mention_and_a_quote_of_its_own() {
    let rig = rig().await;
    rig.chat.post(Said::new("U42", "/status").in_chat("C1").mentioning());
    let heard = rig.tray.next().await;
    let Body::Message { id, text, mentioned, .. } = &heard.body else { panic!("{heard:?}") };
    assert_eq!((&**text, *mentioned, heard.direct, &*heard.chat.chat), ("/status", true, false, "C1"));
    rig.adapter.send(&Part { reply_to: Some(id), ..answer(&heard, "a", "Idle.") }).await.unwrap();
    let sent = rig.chat.wait_for("Idle.");
    assert_eq!(sent.reply_to.as_ref(), Some(id));

    rig.chat.post(Said::new("U42", "why?").in_chat("C1").replying_to(&sent));
    let quoting = rig.tray.message().await;
    assert_eq!((quoting.mentioned, &*quoting.quoted), (true, "Idle."));
    let profiles = rig.chat.calls("profile");
    rig.chat.post(Said::new("Ueve", "lunch?").in_chat("C1"));
    assert_eq!((rig.tray.message().await.mentioned, rig.chat.calls("profile")), (false, profiles));

    rig.ask_and_press(&heard, &["Approve", "The second one, which is further down the road"]).await;
    rig.adapter.typing(&heard.chat).await.unwrap();
    rig.adapter.typing(&address("line", "U42")).await.unwrap();
    assert_eq!(rig.chat.calls("start"), 1);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_file_is_served_only_at_its_own_link_and_for_a_week() {
    let rig = rig().await;
    rig.chat.post(Said::new("U42", "").with_file("in.png", PNG));
    let heard = rig.tray.next().await;
    let Body::Message { attachments, .. } = &heard.body else { panic!("{heard:?}") };
    assert_eq!(rig.adapter.download(&attachments[0], 100).await.unwrap(), PNG);

    rig.send_file(&heard, "a.png", b"picture").await.unwrap();
    let image = rig.chat.sent().pop().unwrap();
    assert_eq!((&*image.text, &*rig.follow(&image.raw).body), ("", "picture"));

    // `talaria send` is another process than the one that LINE calls.
    let (path, other) = (
        rig.home.path().join("报告 1&2.txt"),
        json!({ "public_url": "https://bot.example.org/line/webhook" }),
    );
    std::fs::write(&path, "words").unwrap();
    let files = [path.as_path()];
    let letter = Part { files: &files, ..part("b", &heard.chat, "") };
    rig.open(other, &[]).unwrap().unwrap().send(&letter).await.unwrap();
    let link = rig.chat.wait_for("报告 1&2.txt\nhttps://").text;
    assert_eq!(rig.follow(&link).body, "words");
    for changed in
        [link.replace(".txt", ".html"), link.replace("file=", "file=../"), link[..link.len() - 1].into()]
    {
        assert_eq!(rig.follow(&changed).status, 404, "{changed}");
    }

    let shelf = || std::fs::read_dir(rig.home.path().join("cache/shelf/line")).unwrap();
    let long_ago = SystemTime::now() - Duration::from_secs(8 * 86_400);
    shelf().for_each(|entry| {
        std::fs::File::open(entry.unwrap().path()).unwrap().set_modified(long_ago).unwrap()
    });
    assert_eq!(rig.follow(&link).status, 404);
    rig.send_file(&heard, "c.txt", b"new").await.unwrap();
    assert_eq!(shelf().count(), 1);

    let fault = rig.open(json!({}), &[]).unwrap().unwrap().send(&letter).await.unwrap_err();
    has(fault, &["LINE_PUBLIC_URL"]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn garbage_does_no_harm() {
    let rig = rig().await;
    let samples = [Said::new("U42", "hi").in_chat("C1").mentioning(), Said::new("U42", "").with_voice("m4a")]
        .map(|said| {
            rig.chat.post(said);
            rig.newest_body()
        });
    rig.chat.last_answer();
    // This is what the console's Verify button sends.
    assert_eq!(rig.call(&Line::signed(&json!({ "destination": "U0", "events": [] }))).status, 200);
    rig.takes_nothing_that_it_cannot_store(&Line::signed(&samples[0]));
    rig.survives(&samples, &[200], Line::signed);
}
