//! Checks adapters and stand-ins with pywa, line-bot-sdk, twilio, botframework-connector and google-auth.

use std::process::Command;

use jiff::Timestamp;
use serde_json::{Value, json};
use talaria_gateway::adapter::Body;
use talaria_testkit::chat::{Callback, GoogleChat, RsaKey, Said, Service, Twilio};
use talaria_testkit::counterpart;

use super::{PNG, Rig, google_chat, line, sms, teams, whatsapp};

/// Runs `scripts/oracles/calling_in.py` with the stand-in's settings and `given`.
fn oracle<S: Service>(rig: &Rig<S>, given: Value) -> Value {
    let output = Command::new(counterpart("calling-clients/bin/python"))
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/oracles/calling_in.py"))
        .args([rig.id, &rig.chat.settings()["extra"].to_string(), &given.to_string()])
        .env_clear()
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

/// Each call as its body, its proof, and whether the adapter takes it.
fn judged<S: Service>(rig: &Rig<S>, calls: &[Callback]) -> (Value, Value) {
    let shown =
        calls.iter().map(|call| json!([str::from_utf8(&call.body).unwrap(), call.headers.last().unwrap().1]));
    (shown.collect(), calls.iter().map(|call| rig.call(call).status == 200).collect())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn pywa_judges_the_same_calls_and_sends_the_same_messages() {
    let (rig, ann) = (whatsapp::rig().await, whatsapp::ANN);
    rig.chat.post(Said::new(ann, "你好").with_file("a.txt", "words"));
    let heard = rig.tray.next().await;
    rig.answer(&heard, "a", "hello").await.unwrap();
    rig.ask_and_press(&heard, &["A", "B"]).await;
    rig.ask_and_press(&heard, &["A", "B", "C", "D"]).await;
    rig.send_file(&heard, "a.png", PNG).await.unwrap();
    rig.chat.post(Said { is_forged: true, ..Said::new(ann, "forged") });

    let (calls, taken) = judged(&rig, &rig.chat.callbacks());
    let seen = oracle(&rig, json!({ "calls": calls, "user": ann, "image": PNG }));
    let read = json!([[ann, "你好", "words"], "q:1", "q:3"]);
    assert_eq!(
        seen,
        json!({ "taken": taken, "read": read, "refused": ["InvalidParameter", "ExpiredAccessToken"] })
    );
    assert_eq!(taken, json!([true, true, true, false]));
    let sent: Vec<_> = rig.chat.sent().into_iter().map(|sent| (sent.text, sent.buttons, sent.file)).collect();
    assert_eq!(sent[..4], sent[4..]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn line_s_sdk_judges_the_same_calls_and_knows_what_is_sent() {
    let rig = line::rig().await;
    rig.chat.post(Said::new("U42", "你好").in_chat("C1").mentioning());
    let heard = rig.tray.next().await;
    rig.ask_and_press(&heard, &["A", "B"]).await;
    rig.send_file(&heard, "a.png", PNG).await.unwrap();
    rig.chat.post(Said { is_forged: true, ..Said::new("U42", "forged") });

    let ((calls, taken), requests) = (judged(&rig, &rig.chat.callbacks()), rig.chat.requests());
    let seen = oracle(&rig, json!({ "calls": calls, "requests": requests }));
    let read = json!([["C1", "@小助手🤖 你好", true], "q:1"]);
    let sent: Vec<_> = requests.iter().map(|request| &request["messages"]).collect();
    assert_eq!(
        seen,
        json!({ "taken": taken, "read": read, "sent": sent, "bot": "@talaria", "statuses": [200, 409, 400, 400] })
    );
    assert_eq!(taken, json!([true, true, false]));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn what_twilio_s_sdk_signs_for_the_public_address_is_taken() {
    let rig = sms::rig().await;
    rig.chat.post(Said::new(sms::ANN, "earlier").with_file("a.png", PNG));
    rig.tray.next().await;
    let fields = json!({ "To": Twilio::NUMBER, "ToCity": "", "MessageSid": "SM9", "From": sms::ANN, "Body": "雨 a+b=c&d\r\n" });
    let (public, local) =
        (Twilio::PUBLIC_URL, format!("http://127.0.0.1:{}/webhooks/twilio", rig.chat.bot_port()));
    let cases = [
        (public.to_owned(), "", 200),
        (public.replace(".org", ".org:443"), "", 200),
        (format!("{public}?a=1%202"), "?a=1%202", 200),
        (public.to_owned(), "?a=1", 401),
        (public.replace("https", "http"), "", 401),
        (local, "", 401),
    ];
    let seen = oracle(
        &rig,
        json!({ "fields": fields, "urls": cases.iter().map(|case| &case.0).collect::<Vec<_>>() }),
    );
    for (at, (url, query, status)) in cases.iter().enumerate() {
        let mut call = Twilio::signed(&fields);
        call.target += query;
        call.headers.last_mut().unwrap().1 = seen["signatures"][at].as_str().unwrap().into();
        assert_eq!(rig.call(&call).status, *status, "{url}");
    }
    assert_eq!(rig.tray.message().await.text, "雨 a+b=c&d\r\n");
    assert_eq!(seen["client"], json!({ "listed": [["earlier", ["image/png"]]], "refused": [21617, 20003] }));
    assert_eq!(rig.chat.texts(), ["hello"]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn microsoft_s_sdk_judges_each_token_as_the_adapter_does() {
    let (rig, now) = (teams::rig().await, Timestamp::now().as_second());
    let activity = rig.chat.activity(&Said::new("ann", "hi").in_chat("19:ops@thread.tacv2").mentioning());
    let changes = [
        json!({}),
        json!({ "exp": now - 10 }),
        json!({ "exp": now - 400 }),
        json!({ "nbf": now + 900 }),
        json!({ "aud": "another-bot" }),
        json!({ "iss": "https://sts.windows.net/tenant/" }),
        json!({ "serviceurl": format!("{}/apac/", rig.chat.origin) }),
        json!({ "serviceurl": null }),
    ];
    let mut calls = Vec::from(changes.map(|changes| rig.chat.signed(&activity, &changes)));
    let mut unendorsed = activity.clone();
    unendorsed["channelId"] = "slack".into();
    calls.push(rig.chat.signed(&unendorsed, &Value::Null));
    rig.chat.post(Said { is_forged: true, ..Said::new("ann", "forged") });
    calls.extend(rig.chat.callbacks());

    let (calls, taken) = judged(&rig, &calls);
    assert_eq!(taken, json!([true, true, false, false, false, false, false, false, false, false]));
    let heard = rig.tray.next().await;
    rig.send_file(&heard, "a.png", PNG).await.unwrap();
    rig.answer(&heard, "a", "hello").await.unwrap();
    let sent: Vec<_> = rig.chat.sent().into_iter().map(|sent| sent.raw).collect();
    let seen = oracle(&rig, json!({ "calls": calls, "sent": sent }));
    assert_eq!(
        seen,
        json!({ "taken": taken, "read": ["ann", "Talaria"], "sent": [[null, ["image/png"]], ["hello", []]] })
    );
    let edited = rig.chat.wait_for("edited");
    assert_eq!((edited.earlier, edited.thread), (vec!["first".to_owned()], heard.chat.thread));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn google_auth_takes_our_assertion_and_we_take_its_token() {
    let (rig, now) = (google_chat::rig().await, Timestamp::now().as_second());
    rig.adapter.check().await.unwrap();
    rig.chat.post(Said { is_forged: true, ..Said::new(google_chat::ANN, "hi") });
    let (event, mut calls) = (rig.newest_body(), rig.chat.callbacks());
    let changes = [
        json!({}),
        json!({ "exp": now - 400 }),
        json!({ "aud": "https://other.example.org" }),
        json!({ "iss": "eve" }),
    ];
    calls.extend(changes.map(|changes| GoogleChat::signed(&json!({}), &changes)));

    let (shown, taken) = judged(&rig, &calls);
    let seen = oracle(
        &rig,
        json!({ "calls": shown, "assertion": rig.chat.assertion(), "google_key": RsaKey::get(0).pem }),
    );
    assert_eq!((&seen["taken"], &taken), (&taken, &json!([false, true, false, false, false])));
    assert_eq!((&seen["our_claims"], &seen["access_token"]), (&seen["its_claims"], &json!("ya29.FAKE0")));

    let mut call = GoogleChat::signed(&event, &Value::Null);
    call.headers.last_mut().unwrap().1 = format!("Bearer {}", seen["id_token"].as_str().unwrap());
    assert_eq!(rig.call(&call).status, 200);
    assert!(matches!(rig.tray.next().await.body, Body::Message { text, .. } if text == "hi"));
}
