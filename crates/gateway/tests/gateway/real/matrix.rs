use serde_json::json;
use talaria_gateway::adapter::Limit;
use talaria_testkit::chat_servers::Synapse;

use super::*;

const BOT: &str = Synapse::BOT;

fn with_token(server: &Synapse, token: &str) -> Arc<dyn Adapter> {
    open("matrix", &[("MATRIX_HOMESERVER", server.url.clone()), ("MATRIX_ACCESS_TOKEN", token.to_owned())])
}

fn with_password(server: &Synapse, user: &str, password: &str) -> Arc<dyn Adapter> {
    let login = [("MATRIX_USER_ID", user.to_owned()), ("MATRIX_PASSWORD", password.to_owned())];
    open("matrix", &[&login[..], &[("MATRIX_HOMESERVER", format!("{}/", server.url))]].concat())
}

#[tokio::test]
async fn it_converses_on_synapse() {
    let (server, tray) = (&Synapse::start(), &Tray::default());
    let adapter = &with_token(server, &server.token);
    let (direct, pending) = (&server.room("ann", json!({})), &server.room("ann", json!({})));
    server.call("bot", "POST", &format!("v3/rooms/{direct}/join"), json!({}));
    server.say("ann", direct, "from before the first start");
    server.say("ann", pending, "from before too");

    let listening = tray.listen(adapter).await;
    until("the bot joins", || server.has_bot("ann", pending)).await;
    server.say("ann", direct, "你好");
    let first = tray.message().await;
    assert_eq!((&*first.text, first.direct, &first.chat), ("你好", true, &address("matrix", direct)));
    assert_eq!((&*first.sender.id, &*first.sender.name), ("@ann:home.test", "ann"));

    invitations(server, tray).await;
    groups(server, tray, &**adapter).await;
    files(server, tray, &**adapter, direct).await;
    sending(server, &**adapter, pending).await;
    stop(listening).await;
    restarts(server, tray, direct).await;
    logins(server, direct).await;
    assert_eq!(tray.waiting(), 0);
}

async fn invitations(server: &Synapse, tray: &Tray) {
    let strangers = server.room("eve", json!({}));
    let welcome = server.room("ann", json!({}));
    server.say("ann", &welcome, "!status now");
    assert_eq!(tray.message().await.text, "/status now");
    assert!(!server.has_bot("eve", &strangers));

    tray.held().eve_may_speak = true;
    server.say("ann", &welcome, "!!! wake up");
    assert_eq!(tray.message().await.text, "!!! wake up");
    until("the invitation that waited is taken", || server.has_bot("eve", &strangers)).await;
}

async fn groups(server: &Synapse, tray: &Tray, adapter: &dyn Adapter) {
    let room =
        &server.room("ann", json!({ "name": "Kitchen", "preset": "public_chat", "room_alias_name": "k" }));
    server.call("bob", "POST", &format!("v3/rooms/{room}/join"), json!({}));
    until("the bot joins", || server.has_bot("ann", room)).await;
    let send = |user, content| server.send(user, room, "m.room.message", content);

    let mentions = [
        ("bot: tea?", "tea?", true),
        ("Bot，茶", "茶", true),
        ("ask @bot:home.test please", "ask please", true),
        ("@bot:home.test.evil hi", "@bot:home.test.evil hi", false),
        ("bottles are empty", "bottles are empty", false),
    ];
    for (written, text, mentioned) in mentions {
        let id = server.say("ann", room, written);
        let got = tray.message().await;
        assert_eq!((&*got.text, got.mentioned, got.direct), (text, mentioned, false), "{written}");
        assert_eq!(got.chat.thread, mentioned.then_some(id));
    }
    send("bob", json!({ "msgtype": "m.notice", "body": "another bot" }));
    let bobs =
        send("bob", json!({ "msgtype": "m.text", "body": "a pill", "m.mentions": { "user_ids": [BOT] } }));
    let asked = tray.message().await;
    assert_eq!((&*asked.text, asked.mentioned), ("a pill", true));

    let answer = adapter.send(&Part { reply_to: Some(&asked.id), ..part("g1", &asked.chat, "here") }).await;
    let answer = answer.expect("it is sent");
    let relation = &server.said_by_bot(room)[0]["m.relates_to"];
    assert_eq!((&relation["rel_type"], &relation["event_id"]), (&json!("m.thread"), &json!(bobs)));

    for (answered, quoted, mentioned) in [(&answer, "here", true), (&bobs, "a pill", false)] {
        let relation =
            json!({ "rel_type": "m.thread", "event_id": bobs, "m.in_reply_to": { "event_id": answered } });
        send(
            "ann",
            json!({ "msgtype": "m.text", "body": "> <@x:home.test> copy\n\nwhy?", "m.relates_to": relation }),
        );
        let got = tray.message().await;
        assert_eq!(
            (&*got.text, &*got.quoted, got.mentioned, &got.chat),
            ("why?", quoted, mentioned, &asked.chat)
        );
    }
    adapter.send(&part("g2", &address("matrix", "#k:home.test"), "by alias")).await.expect("it is sent");
    assert_eq!(server.said_by_bot(room)[1]["body"], "by alias");
}

async fn files(server: &Synapse, tray: &Tray, adapter: &dyn Adapter, room: &str) {
    let url = server.upload("ann", "0123456789");
    let content = json!({ "msgtype": "m.file", "body": "read it", "filename": "n.txt", "url": url });
    server.send("ann", room, "m.room.message", content);
    let got = tray.message().await;
    assert_eq!((&*got.text, &*got.attachments[0].name), ("read it", "n.txt"));
    assert_eq!(adapter.download(&got.attachments[0], 10).await, Ok(b"0123456789".to_vec()));
    let refusal = adapter.download(&got.attachments[0], 9).await.map_err(|fault| fault.kind);
    assert_eq!(refusal, Err(FaultKind::Refused));

    let folder = tempfile::tempdir().expect("a folder");
    let path = folder.path().join("圖 1.png");
    std::fs::write(&path, "pixels").expect("it is written");
    adapter.send(&Part { files: &[&path], ..part("f1", &got.chat, "") }).await.expect("it is sent");
    let sent = server.said_by_bot(room).pop().expect("a message");
    assert_eq!((&sent["msgtype"], &sent["body"]), (&json!("m.image"), &json!("圖 1.png")));
    let stored = sent["url"].as_str().unwrap_or_default().replace("mxc://", "v1/media/download/");
    assert_eq!(server.call("ann", "GET", &stored, Value::Null), "pixels");
}

async fn sending(server: &Synapse, adapter: &dyn Adapter, room: &str) {
    let to = &address("matrix", room);
    let bold = Part { text: Some("<b>@room</b>"), ..part("s1", to, "@room") };
    let id = adapter.send(&bold).await.expect("it is sent");
    assert_eq!(adapter.send(&bold).await.as_ref(), Ok(&id));
    assert_eq!(adapter.typing(to).await, Ok(()));

    // Every character of it is escaped in JSON, in both bodies.
    let Limit::Bytes(limit) = adapter.traits().limit else { panic!("the limit is in bytes") };
    let longest = "\"".repeat(limit);
    for text in ["one", "two", "one", &longest] {
        assert_eq!(adapter.edit(&id, &Part { text: Some(text), ..part("s1", to, text) }).await, Ok(()));
    }
    let said = server.said_by_bot(room);
    assert_eq!((&said[0]["formatted_body"], &said[0]["m.mentions"]), (&json!("<b>@room</b>"), &json!({})));
    let edits: Vec<&Value> = said[1..].iter().map(|edit| &edit["m.new_content"]["body"]).collect();
    assert_eq!(edits, ["one", "two", "one", &longest]);

    let elsewhere = adapter.send(&part("s2", &address("matrix", "!none:home.test"), "hi")).await;
    assert_eq!(elsewhere.map_err(|fault| fault.kind), Err(FaultKind::Refused));
}

async fn restarts(server: &Synapse, tray: &Tray, room: &str) {
    let start = async || tray.listen(&with_token(server, &server.token)).await;
    // More than a sync holds, in a room that it is in and in one that it has yet to join.
    let later = server.room("ann", json!({}));
    for (room, count) in [(room, 125), (&later, 25)] {
        (0..count).for_each(|number| drop(server.say("ann", room, &number.to_string())));
    }
    let listening = start().await;
    for number in (0..125).chain(0..25) {
        assert_eq!(tray.message().await.text, number.to_string());
    }

    tray.held().disk_is_full = true;
    server.say("ann", room, "not stored at first");
    has(listening.await.expect("it stops"), &["the disk is full"]);
    tray.held().disk_is_full = false;
    stop(start().await).await;
    assert_eq!(tray.message().await.text, "not stored at first");

    let encryption =
        json!({ "type": "m.room.encryption", "content": { "algorithm": "m.megolm.v1.aes-sha2" } });
    let sealed = server.room("ann", json!({ "initial_state": [encryption] }));
    // The second adapter is another device, so the server would not catch a repeat.
    for adapter in [with_token(server, &server.token), with_password(server, "bot", &server.password)] {
        let listening = tray.listen(&adapter).await;
        for _ in 0..2 {
            server.send("ann", &sealed, "m.room.encrypted", json!({ "ciphertext": "AwgA" }));
        }
        until("the room is told", || !server.said_by_bot(&sealed).is_empty()).await;
        server.say("ann", &sealed, "in the clear");
        assert_eq!(tray.message().await.text, "in the clear");
        stop(listening).await;
    }
    let [notice] = &server.said_by_bot(&sealed)[..] else { panic!("it was told more than once") };
    has(&notice["body"], &["cannot read encrypted"]);
}

async fn logins(server: &Synapse, room: &str) {
    let to = &address("matrix", room);
    let adapter = with_password(server, BOT, &server.password);
    let id = adapter.send(&part("p1", to, "once")).await.expect("it is sent");
    assert_eq!(with_password(server, BOT, &server.password).send(&part("p1", to, "once")).await, Ok(id));

    server.call("bot", "POST", "v3/logout/all", json!({}));
    adapter.send(&part("p2", to, "logged in anew")).await.expect("it is sent");
    let fault = with_token(server, &server.token).listen(&Tray::default()).await;
    assert_eq!(fault.kind, FaultKind::Unusable);
    has(&fault, &["MATRIX_ACCESS_TOKEN"]);

    let wrong = with_password(server, "bob", "a wrong one");
    let fault = wrong.listen(&Tray::default()).await;
    assert_eq!(fault.kind, FaultKind::Unusable);
    has(&fault, &["MATRIX_PASSWORD"]);
    let kind = wrong.listen(&Tray::default()).await.kind;
    assert!(matches!(kind, FaultKind::Limited(wait) if wait > Duration::from_secs(60)), "{kind:?}");
}

#[test]
fn a_target_is_a_room_and_perhaps_a_thread() {
    let address = PLATFORMS.iter().find(|platform| platform.id == "matrix").unwrap().address;
    assert_eq!(address("!a:home.test:8448:$t"), Ok(("!a:home.test:8448".into(), Some("$t".into()))));
    assert_eq!(address("!withoutServer"), Ok(("!withoutServer".into(), None)));
    for wrong in ["", "!", "#news", "@ann:home.test", "!a b:home.test"] {
        has(address(wrong).unwrap_err(), &["is no Matrix room"]);
    }
}
