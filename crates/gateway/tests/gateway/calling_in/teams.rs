use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};
use talaria_gateway::adapter::{Attachment, FaultKind, Part};
use talaria_testkit::chat::{Said, Teams, Tenant, Trouble};

use super::{PNG, Rig, answer};
use crate::real::{has, part};

const CHANNEL: &str = "19:ops@thread.tacv2";

pub async fn rig() -> Rig<Tenant> {
    Rig::start("teams").await
}

impl Rig<Tenant> {
    fn status_of(&self, activity: &Value) -> u16 {
        self.call(&self.chat.signed(activity, &Value::Null)).status
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn new_keys_are_fetched_but_not_for_each_unknown_one() {
    let rig = rig().await;
    let hello = || rig.chat.activity(&Said::new("ann", "hi"));
    let before = rig.chat.signed(&hello(), &Value::Null);
    assert_eq!((rig.call(&before).status, rig.status_of(&hello()), rig.chat.calls("keys")), (200, 200, 1));
    rig.chat.rotate_keys();
    assert_eq!((rig.status_of(&hello()), rig.chat.calls("keys")), (200, 2));
    assert_eq!((rig.call(&before).status, rig.call(&before).status, rig.chat.calls("keys")), (401, 401, 2));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn while_the_keys_cannot_be_had_teams_is_told_to_try_again() {
    let rig = rig().await;
    rig.chat.fail_next("keys", Trouble::Status(500));
    assert_eq!(rig.status_of(&rig.chat.activity(&Said::new("ann", "early"))), 503);
    rig.chat.say("ann", "again");
    assert_eq!((&*rig.tray.message().await.text, rig.chat.calls("keys")), ("again", 2));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn no_changed_token_is_taken() {
    let rig = rig().await;
    let good = rig.chat.signed(&rig.chat.activity(&Said::new("ann", "hi")), &Value::Null);
    let token = good.headers.last().unwrap().1.clone();
    let (claims, mut random) = (token.split('.').nth(1).unwrap(), fastrand::Rng::with_seed(13));
    let header = |alg| BASE64_URL_SAFE_NO_PAD.encode(json!({ "alg": alg, "kid": "key0" }).to_string());
    let mut changed =
        Vec::from(["none", "HS256", "RS256"].map(|alg| format!("Bearer {}.{claims}.", header(alg))));
    changed.extend(["", "Bearer", "Bearer ..", "Basic YTpi"].map(String::from));
    for _ in 0..100 {
        let (at, mut other) = (random.usize(7..token.len()), token.clone());
        other.replace_range(at..=at, ["", ".", "AA", "雨"][random.usize(..4)]);
        changed.push(other);
    }
    for authorization in changed {
        let mut call = good.clone();
        call.headers.last_mut().unwrap().1.clone_from(&authorization);
        assert_eq!(rig.call(&call).status, 401, "{authorization}");
    }
    assert_eq!((rig.tray.waiting(), rig.call(&good).status), (0, 200));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_mention_is_answered_in_its_thread_and_a_card_is_edited() {
    let rig = rig().await;
    let id = rig.chat.post(Said::new("ann", "/status").in_chat(CHANNEL).mentioning());
    let message = rig.tray.message().await;
    assert_eq!((&*message.text, message.mentioned, message.direct), ("/status", true, false));
    assert_eq!(
        (&*message.chat.chat, message.chat.thread.as_ref(), message.attachments.len()),
        (CHANNEL, Some(&id), 0)
    );

    let heard = rig.tray.held().arrivals[0].clone();
    let question = rig.ask_and_press(&heard, &["Approve", "Deny"]).await;
    rig.chat.revoke_tokens();
    let markdown = "a\nb\n\n```\nc\nd\n```";
    rig.adapter.edit(&question, &Part { text: Some(markdown), ..answer(&heard, "k", "") }).await.unwrap();
    let sent = rig.chat.sent().remove(0);
    assert_eq!((&*sent.text, sent.buttons.len(), sent.thread), ("a  \nb\n\n```\nc\nd\n```", 0, Some(id)));
    rig.adapter.typing(&heard.chat).await.unwrap();
    assert_eq!((rig.chat.calls("token"), rig.chat.calls("typing")), (2, 1));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_file_is_offered_and_uploaded_once_it_is_accepted() {
    let rig = rig().await;
    for bytes in [PNG, b"words"] {
        rig.chat.post(Said::new("ann", "").with_file("in", bytes));
        assert_eq!(rig.adapter.download(&rig.tray.message().await.attachments[0], 100).await.unwrap(), bytes);
    }
    rig.chat.say("ann", "and back");
    let heard = rig.tray.next().await;
    rig.send_file(&heard, "a.png", PNG).await.unwrap();
    rig.send_file(&heard, "b.txt", b"report").await.unwrap();
    let mut consent = rig.chat.consent("ann", &rig.chat.sent()[1]);
    assert_eq!(rig.status_of(&consent), 200);
    let files: Vec<_> = rig.chat.sent().into_iter().map(|sent| sent.file.map(|file| file.bytes)).collect();
    assert_eq!(files, [Some(PNG.to_vec()), None, Some(b"report".to_vec())]);

    consent["value"]["context"]["file"] = "../../../b.txt".into();
    assert_eq!((rig.status_of(&consent), rig.chat.calls("upload")), (200, 1));
    rig.chat.wait_for("The file was not sent");

    rig.chat.post(Said::new("ann", "here").in_chat(CHANNEL));
    has(rig.send_file(&rig.tray.next().await, "b.txt", b"report").await.unwrap_err(), &["direct chat"]);
    assert_eq!(rig.chat.refusals(), [""; 0]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn the_token_goes_to_no_other_host() {
    let (rig, other) = (rig().await, Teams::fast());
    rig.chat.post(Said::new("ann", "").with_file("a.png", PNG));
    let heard = rig.tray.message().await;
    let source = heard.attachments[0].source.replace(&rig.chat.origin, &other.origin);
    let elsewhere = Attachment { source, ..heard.attachments[0].clone() };
    assert_eq!(rig.adapter.download(&elsewhere, 100).await.unwrap_err().kind, FaultKind::Refused);
    let ticket = json!(format!("{}/emea/", other.origin));
    has(
        rig.adapter.send(&Part { ticket: &ticket, ..part("a", &heard.chat, "hi") }).await.unwrap_err(),
        &["TEAMS_SERVICE_URL"],
    );
    assert_eq!((other.calls("original"), other.calls(Teams::SEND)), (0, 0));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn only_people_in_teams_are_heard_and_garbage_does_no_harm() {
    let rig = rig().await;
    let mut web_chat = rig.chat.activity(&Said::new("ann", "hi"));
    web_chat["channelId"] = "webchat".into();
    let from_bot = rig.chat.activity(&Said { from_bot: true, ..Said::new("ann", "hi") });
    assert_eq!((rig.status_of(&web_chat), rig.status_of(&from_bot), rig.tray.waiting()), (200, 200, 0));

    let mut reply = rig.chat.activity(&Said::new("ann", "<quoted messageId=\"7\"/> why?"));
    let quoted = json!({ "messageId": "7", "preview": "Idle.", "senderId": reply["recipient"]["id"] });
    reply["entities"] = json!([{ "type": "quotedReply", "quotedReply": quoted }]);
    let mut forward = rig.chat.activity(&Said::new("ann", "see"));
    forward["attachments"][0]["content"] =
        "<blockquote itemtype=\"http://schema.skype.com/Forward\"><p>a &amp; b</p></blockquote>see".into();
    for (activity, meant) in [(&reply, ("why?", "Idle.", true)), (&forward, ("see", "a & b", false))] {
        rig.status_of(activity);
        let heard = rig.tray.message().await;
        assert_eq!((&*heard.text, &*heard.quoted, heard.mentioned), meant);
    }
    let mention =
        rig.chat.activity(&Said::new("ann", "hi").in_chat(CHANNEL).mentioning().with_file("a", "b"));
    rig.takes_nothing_that_it_cannot_store(&rig.chat.signed(&mention, &Value::Null));
    rig.survives(&[reply, forward, mention], &[200, 401], |activity| rig.chat.signed(activity, &Value::Null));
}
