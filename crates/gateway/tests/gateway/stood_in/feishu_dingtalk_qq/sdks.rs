//! Checks the stand-ins, and Feishu's frames, signatures and cipher, with the vendors' SDKs.

use std::process::{Child, Command, Stdio};
use std::time::Duration;

use serde_json::{Value, json};
use talaria_testkit::chat::{DingTalk, Feishu, FeishuWebhook, QqBot, Said, Service, StandIn};
use talaria_testkit::counterpart;

use super::feishu::rig;
use crate::real::until;
use crate::stood_in::PNG;

/// Returns once the script of `scripts/oracles/` has connected, which under load can take minutes.
fn start<S: Service>(chat: &StandIn<S>, id: &str, given: &Value) -> Child {
    let mut bot = Command::new(counterpart("feishu-dingtalk-qq/bin/python"))
        .arg("-I")
        .arg(format!("{}/../../scripts/oracles/{id}_sdk.py", env!("CARGO_MANIFEST_DIR")))
        .env_clear()
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    serde_json::to_writer(bot.stdin.take().unwrap(), given).unwrap();
    // The script gives up by itself.
    while chat.connections() == 0 {
        assert_eq!(bot.try_wait().unwrap(), None, "the SDK failed; see above");
        std::thread::sleep(Duration::from_millis(20));
    }
    bot
}

/// Its last line, since the SDKs log to the same place.
fn seen(bot: Child) -> Value {
    let output = bot.wait_with_output().unwrap();
    assert!(output.status.success(), "the SDK failed; see above");
    String::from_utf8_lossy(&output.stdout).lines().last().unwrap().parse().unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn lark_oapi_agrees_on_frames_signatures_the_cipher_and_the_api() {
    let (socket, webhook) = (rig::<false>(), rig::<true>());
    let _listening = (socket.listen().await, webhook.listen().await);
    socket.chat.say("ou_42", "hi");
    until("it has pinged and acknowledged", || socket.chat.frames_heard().len() >= 2).await;
    let mut ours = vec![webhook.chat.call_bot(FeishuWebhook::challenge("c", false)).status];
    for is_forged in [false, true] {
        webhook.chat.post(Said { is_forged, ..Said::new("ou_42", "你好") });
        ours.push(webhook.chat.last_answer().status);
    }
    assert_eq!(ours, [200, 200, 401]);

    let calls = webhook
        .chat
        .callbacks()
        .into_iter()
        .map(|call| json!({ "headers": call.headers, "body": call.body }));
    let chat = Feishu::fast();
    let given = json!({
        "extra": chat.settings()["extra"], "webhook": webhook.chat.settings()["extra"],
        "calls": calls.collect::<Value>(), "frames": socket.chat.frames_heard()[..2],
    });
    let bot = start(&chat, "feishu", &given);
    chat.post(Said::new("ou_42", "").in_chat("oc_1").mentioning().with_file("a.txt", "one\r\ntwo"));
    chat.press("ou_42", &chat.wait_for("Sure?"), "Yes");
    let expected = json!({
        "sender": "ou_42", "mentions": ["ou_bot"], "copies": 1, "press": ["ou_42", { "data": "yes" }],
        "too_long": 230025,
        "calls": [
            [200, { "challenge": "c" }], [200, { "text": "你好" }],
            [500, { "msg": "signature verification failed" }],
        ],
        "frames": [[true, 77, 0, "ping", ""], [true, 77, 1, "event", "{\"code\":200}"]],
    });
    assert_eq!(seen(bot), expected);
    let sent = chat.sent();
    assert_eq!((&*sent[0].file.as_ref().unwrap().bytes, &*sent[1].text), (&b"one\r\ntwo"[..], "Done"));
    assert!(chat.unacknowledged() < 2 && chat.refusals().len() == 1, "{:?}", chat.refusals());
}

#[test]
fn dingtalk_stream_takes_the_stand_in_for_dingtalk() {
    let chat = DingTalk::fast();
    let mut given = chat.settings();
    given["extra"]["template"] = DingTalk::TEMPLATE.into();
    let bot = start(&chat, "dingtalk", &given);
    chat.post(Said::new("ann", "").in_chat("cidG1").mentioning().with_file("a.png", PNG));
    let expected = json!({
        "sender": "ann", "group": ["2", "cidG1", true], "picture": PNG, "media": "@1", "answer": 0,
        "is_listening": true,
    });
    assert_eq!(seen(bot), expected);
    assert_eq!(chat.texts(), ["**Seen**", "Done"]);
    assert_eq!((chat.unacknowledged(), chat.refusals().len()), (0, 0));
}

#[test]
fn qq_botpy_takes_the_stand_in_for_qq() {
    let chat = QqBot::fast();
    let bot = start(&chat, "qqbot", &chat.settings());
    chat.post(Said::new("A42", "hi").in_chat("C1").with_file("a.png", PNG));
    chat.press("A42", &chat.wait_for("Sure?"), "Yes");
    chat.wait_for("Done");
    chat.close_with(4009);
    talaria_testkit::eventually("the socket is closed", || !chat.is_closing());
    chat.say("A42", "meanwhile");
    let expected = json!({
        "message": ["A42", " hi", "a.png"], "press": ["A42", "yes"], "replies": [false, true, true, true, false],
        "missed": ["A42", "meanwhile"], "is_listening": true,
    });
    assert_eq!(seen(bot), expected);
    assert_eq!((chat.connections(), chat.calls("interactions"), chat.proactive()), (2, 1, 0));
}
