//! Signal, Mattermost and iMessage: what the contract does not reach.

use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;

use serde_json::{Value, json};
use talaria_gateway::adapter::{Adapter, Body, Button, Part};
use talaria_testkit::chat::{BlueBubbles, Mattermost, Said, Service, Signal, StandIn};
use talaria_testkit::counterpart;

use crate::real::{Tray, part, stop, try_open, until};

const ANN: &str = "+15551110000";

fn open<S: Service>(id: &str, chat: &StandIn<S>, more: &[(&str, &str)]) -> Arc<dyn Adapter> {
    let variables = more.iter().chain(&[("MATTERMOST_TOKEN", Mattermost::TOKEN)]);
    let variables: Vec<_> = variables.map(|(name, value)| (*name, value.to_string())).collect();
    try_open(id, &variables, chat.settings()["extra"].take(), Path::new("/nonexistent")).unwrap().unwrap()
}

async fn carries_groups_and_files<S: Service>(id: &str, chat: StandIn<S>, group: &str) {
    let (adapter, tray) = (open(id, &chat, &[]), Tray::default());
    let _listening = tray.listen(&adapter).await;
    chat.post(Said::new(ANN, "among ourselves").in_chat(group));
    assert!(!tray.message().await.mentioned);
    chat.post(Said::new(ANN, "看看").in_chat(group).mentioning().with_file("a.bin", b"\0\xff".to_vec()));
    let heard = tray.message().await;
    assert!(heard.mentioned && !heard.direct && heard.text.ends_with("看看"), "{heard:?}");
    assert_eq!((&*heard.chat.chat, &*heard.sender.id), (group, ANN));
    assert_eq!(adapter.download(&heard.attachments[0], 2).await.unwrap(), b"\0\xff");
    assert!(adapter.download(&heard.attachments[0], 1).await.is_err());

    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("report.csv");
    std::fs::write(&path, "a,b").unwrap();
    adapter.send(&Part { files: &[&path], ..part("f", &heard.chat, "") }).await.unwrap();
    adapter.typing(&heard.chat).await.unwrap();
    let sent = chat.sent().remove(0);
    assert_eq!(
        (&*sent.chat, sent.file.map(|file| (file.name, file.bytes))),
        (group, Some(("report.csv".into(), b"a,b".into())))
    );
}

#[tokio::test]
async fn each_carries_groups_and_files() {
    carries_groups_and_files("signal", Signal::fast(), "group:abc+/=").await;
    carries_groups_and_files("mattermost", Mattermost::fast(), "town").await;
    carries_groups_and_files("bluebubbles", BlueBubbles::fast(), "iMessage;+;chat1").await;
}

#[tokio::test]
async fn signal_hears_notes_to_self_but_not_their_answers_or_other_chats() {
    let (chat, tray) = (Signal::fast(), Tray::default());
    let adapter = open("signal", &chat, &[("SIGNAL_ACCOUNT", "1 555-000-0000")]);
    let _listening = tray.listen(&adapter).await;
    let synced = |to: &str, timestamp: u64, text: &str| {
        let sent = json!({ "destinationNumber": to, "timestamp": timestamp, "message": text });
        chat.post_json(json!({ "sourceNumber": Signal::ACCOUNT, "syncMessage": { "sentMessage": sent } }));
    };
    synced(ANN, 7, "to a friend");
    synced(Signal::ACCOUNT, 8, "to myself");
    let note = tray.message().await;
    assert_eq!(note.text, "to myself");
    adapter.send(&Part { reply_to: Some(&note.id), ..part("a", &note.chat, "noted") }).await.unwrap();
    let answer = chat.sent().remove(0);
    assert_eq!(answer.reply_to, Some(note.id));
    synced(Signal::ACCOUNT, answer.id.parse().unwrap(), "noted");
    chat.post(Said::new(ANN, "").with_voice("sound"));
    assert!(tray.message().await.attachments[0].voice);
}

#[tokio::test]
async fn signal_holds_a_message_until_the_disk_takes_it() {
    let (chat, tray) = (Signal::fast(), Tray::default());
    let _listening = tray.listen(&open("signal", &chat, &[])).await;
    tray.held().disk_is_full = true;
    chat.say(ANN, "said once");
    until("it is refused", || tray.held().refused > 0).await;
    tray.held().disk_is_full = false;
    assert_eq!(tray.message().await.text, "said once");
}

#[tokio::test]
async fn mattermost_asks_in_a_thread_with_buttons_and_pings_nobody() {
    let (chat, tray) = (Mattermost::fast(), Tray::default());
    let adapter = open("mattermost", &chat, &[("MATTERMOST_REPLY_MODE", "Thread")]);
    chat.say("ann", "from before the first start");
    let _listening = tray.listen(&adapter).await;
    let post =
        |more: Value| json!({ "channel_id": "town", "user_id": "ann", "message": "no", "props": more });
    chat.post_json(post(json!({ "from_webhook": "true" })));
    chat.post(Said::new("ann", "ask @talaria-two").in_chat("town"));
    let heard = tray.message().await;
    assert_eq!((&*heard.text, heard.mentioned), ("ask @talaria-two", false));

    let buttons = [Button { label: "Yes".into(), data: "q:1".into() }];
    let question = Part { buttons: &buttons, ..part("q", &heard.chat, "@channel 可以吗？") };
    let id = adapter.send(&question).await.unwrap();
    assert_eq!(adapter.send(&question).await.unwrap(), id);
    chat.press("ann", &chat.sent()[0], "Yes");
    let press = tray.next().await;
    assert_eq!(
        (&press.chat, press.body),
        (&heard.chat, Body::Press { message: id.clone(), data: "q:1".into() })
    );
    adapter.edit(&id, &part("e", &heard.chat, "Approved")).await.unwrap();
    let [sent] = &chat.sent()[..] else { panic!("{:?}", chat.sent()) };
    assert_eq!(
        (&sent.thread, &*sent.text, sent.buttons.len(), sent.pings),
        (&Some(heard.id), "Approved", 0, false)
    );
}

#[test]
fn mattermosts_own_client_takes_the_stand_in_for_a_server() {
    let chat = Mattermost::start();
    let bot = Command::new(counterpart("mcp-servers/node/bin/node"))
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/oracles/mattermost.mjs"))
        .arg(counterpart("oracles"))
        .args([&chat.origin, Mattermost::TOKEN])
        .env_clear()
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    chat.wait_for_connections(1);
    chat.say("ann", "hi");
    let output = String::from_utf8(bot.wait_with_output().unwrap().stdout).unwrap();
    let seen: Value = serde_json::from_str(output.lines().last().unwrap()).unwrap();
    let expected = json!({
        "refused": 401, "me": "talaria", "heard": "hi", "channels": ["dann"], "same": true, "since": ["Done"],
    });
    assert_eq!(seen, expected);
}

#[tokio::test]
async fn imessage_reads_every_page_that_it_missed_and_trusts_no_sms() {
    let (chat, tray) = (BlueBubbles::fast(), Tray::default());
    chat.say(ANN, "from before the first start");
    let adapter = open("bluebubbles", &chat, &[]);
    stop(tray.listen(&adapter).await).await;
    chat.post_with(&Said::new(ANN, "Loved it"), |message| message["associatedMessageGuid"] = "p:0/1".into());
    chat.post_with(&Said::new(ANN, "by SMS"), |message| message["handle"]["service"] = "SMS".into());
    (0..450).for_each(|number| drop(chat.say(ANN, &number.to_string())));
    let _listening = tray.listen(&adapter).await;
    let first = tray.message().await;
    assert_eq!((&*first.text, first.sender.verified), ("by SMS", false));
    for number in 0..450 {
        assert_eq!(tray.message().await.text, number.to_string());
    }
    assert_eq!(chat.webhooks(), 1);
}
