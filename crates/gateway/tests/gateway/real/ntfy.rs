//! Against ntfy's own server, and one that talks nonsense.

use std::path::Path;
use std::sync::Arc;

use serde_json::{Value, json};
use talaria_gateway::adapter::{Adapter, Body, Button, FaultKind, Limit, Part};
use talaria_testkit::home_servers::Ntfy;
use talaria_testkit::{Response, Server};

use super::{Tray, address, has, open, part, stop, try_open};

fn bot(server: &Ntfy, more: &[(&str, &str)]) -> Arc<dyn Adapter> {
    let url = format!("http://127.0.0.1:{}/", server.port);
    let usual = [("NTFY_SERVER_URL", &*url), ("NTFY_TOPIC", "in"), ("NTFY_TOKEN", &server.token)];
    open("ntfy", &Vec::from_iter(usual.iter().chain(more).map(|(name, value)| (*name, (*value).to_owned()))))
}

#[tokio::test]
async fn it_catches_up_but_not_on_its_own_words_or_on_the_past() {
    let (server, tray, chat) = (Ntfy::start(), Tray::default(), address("ntfy", "in"));
    let bot = bot(&server, &[]);
    server.publish("ann", "in", "before the first start");
    let listening = tray.listen(&bot).await;
    bot.send(&part("k", &chat, "own")).await.unwrap();
    server.publish("ann", "in?title=Backup", "第一");
    let message = tray.message().await;
    assert_eq!((&*message.text, &*message.sender.id, message.chat), ("Backup\n第一", "in", chat));
    stop(listening).await;

    server.publish("ann", "in?tags=hermes-agent", "another bot's");
    server.publish("ann", "in?title=Ann", "/status");
    tray.held().disk_is_full = true;
    has(bot.listen(&tray).await, &["disk is full"]);
    tray.held().disk_is_full = false;
    let listening = tray.listen(&bot).await;
    assert_eq!(tray.message().await.text, "/status");
    stop(listening).await;
}

#[tokio::test]
async fn files_go_both_ways_and_a_link_is_not_fetched() {
    let (server, tray, chat) = (Ntfy::start(), Tray::default(), address("ntfy", "in"));
    let bot = bot(&server, &[("NTFY_PUBLISH_TOPIC", "out"), ("NTFY_MARKDOWN", "yes")]);
    let listening = tray.listen(&bot).await;
    server.publish("ann", "in?filename=%E8%8C%B6.txt", "乌龙");
    let message = tray.message().await;
    assert_eq!((&*message.text, &*message.attachments[0].name), ("", "茶.txt"));
    assert_eq!(bot.download(&message.attachments[0], 99).await.unwrap(), "乌龙".as_bytes());
    assert_eq!(bot.download(&message.attachments[0], 2).await.unwrap_err().kind, FaultKind::Refused);
    let link = format!("http://127.0.0.1:{}/v1/account", server.port);
    server.publish("ann", &format!("in?attach={link}"), "see");
    let message = tray.message().await;
    assert_eq!((message.text, message.attachments), (format!("see\n{link}"), Vec::new()));

    let folder = tempfile::tempdir().unwrap();
    let [small, large] = [("报告 a&b.txt", 3), ("large", 1_100_000)].map(|(name, size)| {
        std::fs::write(folder.path().join(name), vec![b'x'; size]).unwrap();
        folder.path().join(name)
    });
    let Limit::Bytes(most) = bot.traits().limit else { panic!("ntfy counts bytes") };
    let quotes = "\"".repeat(most);
    bot.send(&Part { files: &[&small], ..part("k", &chat, "") }).await.unwrap();
    bot.send(&Part { text: Some(&quotes), ..part("l", &chat, "") }).await.unwrap();
    let refusal = bot.send(&Part { files: &[&large], ..part("m", &chat, "") }).await.unwrap_err();
    assert_eq!(refusal.kind, FaultKind::Refused, "{refusal}");
    let sent = server.by_bot("out");
    assert_eq!(
        (&sent[0]["attachment"]["name"], &sent[0]["attachment"]["size"]),
        (&json!("报告 a&b.txt"), &json!(3))
    );
    assert_eq!((&sent[1]["message"], &sent[1]["content_type"]), (&json!(quotes), &json!("text/markdown")));
    stop(listening).await;
}

#[tokio::test]
async fn a_button_publishes_its_press_and_never_holds_the_bots_token() {
    let server = Ntfy::start();
    let origin = format!("http://127.0.0.1:{}", server.port);
    let unprotected = |more: Value| {
        let variables = [("NTFY_SERVER_URL", origin.clone()), ("NTFY_TOPIC", "open".to_owned())];
        try_open("ntfy", &variables, more, Path::new("/nonexistent")).unwrap().unwrap()
    };
    assert!(
        !bot(&server, &[]).traits().buttons
            && !unprotected(json!({ "publish_topic": "out" })).traits().buttons
    );
    let with_token = bot(&server, &[("NTFY_BUTTON_TOKEN", &format!("ann:{}", server.password))]);
    for (bot, topic) in [(unprotected(json!({})), "open"), (with_token, "in")] {
        let (tray, chat) = (Tray::default(), address("ntfy", topic));
        let listening = tray.listen(&bot).await;
        let buttons = ["好, \"yes\"", "=?UTF-8?Q?=22?=", "Always", "Deny"]
            .map(|label| Button { label: label.into(), data: format!("q:{}", label.len()) });
        assert!(bot.traits().buttons);
        let id = bot.send(&Part { buttons: &buttons, ..part("k", &chat, "May I?") }).await.unwrap();
        let question = server.by_bot(topic).remove(0);
        assert!(!question.to_string().contains(&server.token));
        let [yes, _, deny] = &question["actions"].as_array().unwrap()[..] else { panic!("{question}") };
        assert_eq!([&yes["label"], &deny["label"]], ["好, \"yes\"", "Deny"]);
        let path = deny["url"].as_str().unwrap().strip_prefix(&origin).unwrap();
        server.call(None, "POST", path, &deny["headers"], deny["body"].as_str().unwrap());
        assert_eq!(tray.next().await.body, Body::Press { message: id, data: "q:4".into() });
        stop(listening).await;
    }
    has(unprotected(json!({})).check().await.unwrap(), &["anyone"]);
    has(unprotected(json!({})).flaws().concat(), &["guesses"]);
}

#[tokio::test]
async fn a_refusal_names_its_cure() {
    let server = Ntfy::start();
    has(
        bot(&server, &[("NTFY_TOKEN", &format!("bot:{}", server.password))]).check().await.unwrap(),
        &["access"],
    );
    for more in [("NTFY_TOKEN", "bot:wrong"), ("NTFY_TOPIC", "eves")] {
        let fault = bot(&server, &[more]).listen(&Tray::default()).await;
        assert_eq!(fault.kind, FaultKind::Unusable, "{fault}");
        has(fault, &["NTFY_TOKEN"]);
    }
    let pasted =
        try_open("ntfy", &[], json!({ "topic": "https://ntfy.example/in" }), Path::new("/nonexistent"));
    has(pasted.err().unwrap(), &["without the server"]);
}

#[tokio::test]
async fn garbage_in_the_stream_is_passed_over() {
    let mut random = fastrand::Rng::with_seed(7);
    let odd =
        [json!(null), json!(-1), json!(""), json!("a b"), json!(["talaria-press"]), json!({ "url": "/a b" })];
    let mut stream = "data: {\n\ndata: {\"event\": \"open\"}\n\n".to_owned();
    for _ in 0..2000 {
        let fields = ["id", "time", "message", "title", "tags", "attachment"];
        let mut event: Value =
            fields.into_iter().map(|field| (field, random.choice(&odd).unwrap().clone())).collect();
        event["event"] = "message".into();
        stream += &format!("data: {event}\n\n");
    }
    stream += "data: {\"event\": \"message\", \"id\": \"last\", \"message\": \"x\"}\n\n";
    let server =
        Server::with(move |_| Response::new(200, "text/event-stream", vec![stream.clone().into_bytes()]));
    let tray = Tray::default();
    let bot = open("ntfy", &[("NTFY_SERVER_URL", server.origin.clone()), ("NTFY_TOPIC", "in".into())]);
    assert_eq!(bot.listen(&tray).await.kind, FaultKind::Passing);
    assert_eq!(tray.held().arrivals.last().unwrap().key, "last");
}
