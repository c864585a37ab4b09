//! Checks the adapters and the stand-ins with wechatpy and with Tencent's own packages.

use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};
use talaria_testkit::chat::{Callback, Said, WeComApp, WeComBot, Weixin};
use talaria_testkit::counterpart;
use url::form_urlencoded::Serializer;

use super::app;

const ORACLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/oracles");

fn python(mode: &str, given: &Value) -> Child {
    start(Command::new(counterpart("wecom-sdks/bin/python")).arg(format!("{ORACLES}/wecom.py")), mode, given)
}

fn node(mode: &str, given: &Value) -> Child {
    let mut node = Command::new(counterpart("mcp-servers/node/bin/node"));
    start(node.arg(format!("{ORACLES}/wechat.mjs")).current_dir(counterpart("wechat-node")), mode, given)
}

fn start(command: &mut Command, mode: &str, given: &Value) -> Child {
    command.args([mode, &given.to_string()]).env_clear().stdout(Stdio::piped()).spawn().expect("it starts")
}

fn printed(oracle: Child) -> Value {
    let output = oracle.wait_with_output().expect("it ends");
    assert!(output.status.success(), "the library failed; see above");
    serde_json::from_str(String::from_utf8_lossy(&output.stdout).lines().last().unwrap())
        .expect("it prints JSON")
}

/// The check of the URL, or else a message.
fn call(sealed: &Value, is_url_check: bool) -> Callback {
    let [signature, time, sealed] =
        ["signature", "time", "sealed"].map(|name| sealed[name].as_str().unwrap());
    let pairs = [("msg_signature", signature), ("timestamp", time), ("nonce", "77")].into_iter();
    let pairs = pairs.chain(is_url_check.then_some(("echostr", sealed)));
    let target = format!("/wecom/callback?{}", Serializer::new(String::new()).extend_pairs(pairs).finish());
    match is_url_check {
        true => Callback::get(&target),
        false => Callback::post(&target, "text/xml", format!("<xml><Encrypt>{sealed}</Encrypt></xml>")),
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_app_takes_what_wechatpy_and_wecoms_crypto_seal() {
    for oracle in [python, node] {
        let rig = app();
        let _listening = rig.listen().await;
        let seal = |messages: &[String], (name, value): (&str, Value)| {
            let mut given = json!({
                "token": WeComApp::TOKEN, "key": WeComApp::AES_KEY, "corp": WeComApp::CORP, "age": 0,
                "messages": messages,
            });
            given[name] = value;
            printed(oracle("seal", &given))
        };
        // Every length of padding.
        let texts: Vec<String> = (0..32).map(|length| format!("你好{}", "x".repeat(length))).collect();
        let xml = |text| format!("<xml><FromUserName>ZhangSan</FromUserName><Content>{text}</Content></xml>");
        let messages: Vec<String> = texts.iter().map(xml).collect();
        let sealed = seal(&messages, ("age", 60.into()));
        for (at, text) in texts.iter().enumerate() {
            assert_eq!(rig.chat.call_bot(call(&sealed[at], true)).body, messages[at]);
            assert_eq!(rig.chat.call_bot(call(&sealed[at], false)).body, "success");
            assert_eq!(rig.tray.message().await.text, *text);
        }
        let flaws = [("token", json!("other")), ("key", json!("k".repeat(43))), ("corp", json!("ww9"))];
        for flaw in flaws.into_iter().chain([("age", json!(90_000))]) {
            let sealed = &seal(&messages[..1], flaw)[0];
            assert_eq!([true, false].map(|check| rig.chat.call_bot(call(sealed, check)).status), [401; 2]);
        }
    }
}

#[test]
fn wechatpy_takes_the_stand_in_for_wecom() {
    let chat = WeComApp::start();
    chat.say("ZhangSan", "你好");
    let call = chat.callbacks().remove(0);
    let given = json!({
        "origin": chat.origin, "corp": WeComApp::CORP, "secret": WeComApp::SECRET, "token": WeComApp::TOKEN,
        "key": WeComApp::AES_KEY, "target": call.target, "body": String::from_utf8(call.body).unwrap(),
    });
    assert_eq!(printed(python("app", &given)), json!({ "name": "小助手", "refused": 44004 }));
    let sent = chat.sent();
    assert_eq!((&*sent[0].text, &*sent[1].file.as_ref().unwrap().bytes), ("你好", &b"hello"[..]));
}

#[test]
fn wecoms_sdks_take_the_stand_in_for_a_bots_connection() {
    let chat = WeComBot::start();
    let url = chat.origin.replace("http", "ws");
    let given = json!({ "url": url, "bot": WeComBot::BOT, "secret": WeComBot::SECRET, "size": 600_000 });
    let bot = python("bot", &given);
    chat.wait_for_connections(1);
    chat.post(Said::new("ZhangSan", "").with_file("报告 1.txt", "你好"));
    chat.press("ZhangSan", &chat.wait_until("a card", |sent| !sent.buttons.is_empty()), "Yes");
    assert_eq!(printed(bot), json!({ "name": "报告 1.txt", "press": "yes" }));
    printed(node("upload", &given));

    let sent = chat.sent();
    assert_eq!((&*sent[0].text, &*sent[0].earlier[0], chat.unfinished_streams()), ("你好", "Reading", 0));
    let file = sent[2].file.as_ref().unwrap();
    assert_eq!((&*file.name, file.bytes.len(), chat.refusals().len()), ("报告.txt", 600_000, 0));
}

#[test]
fn tencents_client_takes_the_stand_in_for_wechat() {
    let (chat, folder) = (Weixin::start(), tempfile::tempdir().unwrap());
    let id = chat.post(Said::new("ann@im.wechat", "").with_file("报告.txt", "你好"));
    let seen = printed(node("weixin", &json!({ "origin": chat.origin, "folder": folder.path() })));
    assert_eq!(seen, json!({ "id": id, "owner": "ann@im.wechat" }));
    let sent = chat.sent();
    let file = sent[1].file.as_ref().unwrap();
    assert_eq!((&*sent[0].text, &*file.name, &*file.bytes), ("你好", "报告.txt", "你好".as_bytes()));
    assert_eq!((chat.typing(), chat.refusals().len()), (vec![1], 0));
}
