//! Against InspIRCd and Anope, and a server that talks nonsense.

use std::path::Path;
use std::sync::Arc;

use serde_json::{Value, json};
use talaria_gateway::adapter::{Adapter, FaultKind, Limit, Opened, Part};
use talaria_testkit::home_servers::Irc;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::{Tray, address, has, part, stop, try_open};

fn opened(mut extra: Value, more: Value) -> Opened {
    more.as_object().unwrap().iter().for_each(|(key, value)| extra[key] = value.clone());
    try_open("irc", &[], extra, Path::new("/nonexistent"))
}

fn bot(server: &Irc, more: Value) -> Arc<dyn Adapter> {
    opened(server.settings(), more).unwrap().unwrap()
}

#[tokio::test]
async fn a_person_is_an_account_and_not_a_nick() {
    let (server, tray) = (Irc::start(), Tray::default());
    let (bot, ann) = (bot(&server, json!({})), address("irc", "ann"));
    let listening = tray.listen(&bot).await;
    server.send("Ann", "NICK annie");
    server.send("Ann", "PRIVMSG Talaria :你好");
    let arrival = tray.next().await;
    assert_eq!((&arrival.chat, &*arrival.sender.id, arrival.sender.verified), (&ann, "ann", true));
    server.send("ann", "@account=Ann;+account=Ann PRIVMSG talaria :it is me");
    assert!(!tray.message().await.sender.verified);

    let answer = Part { ticket: arrival.ticket.as_ref().unwrap(), ..part("k", &ann, "private") };
    bot.send(&answer).await.unwrap();
    server.send("Ann", "NICK away");
    server.send("bob", "NICK annie");
    let held = bot.send(&answer).await.unwrap_err();
    assert_eq!(held.kind, FaultKind::Passing, "{held}");
    assert_eq!(["Ann", "ann", "bob"].map(|user| server.texts(user).len()), [1, 0, 0]);
    stop(listening).await;
}

#[tokio::test]
async fn on_a_private_server_a_nick_will_do() {
    let (server, tray) = (Irc::start(), Tray::default());
    let (port, password) = (&server.about["locked"], &server.about["server_password"]);
    let private =
        json!({ "trust_nicks": true, "port": port, "server_password": password, "nickserv_password": null });
    let bot = bot(&server, private);
    let listening = tray.listen(&bot).await;
    server.send("bob", "PRIVMSG talaria :hi");
    let message = tray.message().await;
    assert_eq!((&*message.sender.id, message.sender.verified), ("bob", true));
    bot.send(&part("k", &message.chat, "hello")).await.unwrap();
    assert_eq!(server.texts("bob"), ["hello"]);
    assert_eq!(
        bot.send(&part("k", &address("irc", "gone"), "x")).await.unwrap_err().kind,
        FaultKind::Passing
    );
    stop(listening).await;
}

#[tokio::test]
async fn mentions_commands_and_styles_in_a_channel() {
    let (server, tray) = (Irc::start(), Tray::default());
    let listening = tray.listen(&bot(&server, json!({ "channel": "Home" }))).await;
    for ignored in ["PRIVMSG talaria :\u{1}VERSION\u{1}", "NOTICE talaria :a bot's answer"] {
        server.send("Ann", ignored);
    }
    for (typed, text, mentioned) in [
        ("Talaria: \u{2}bold\u{2} \u{3}04,01red\u{3}", "bold red", true),
        ("@talaria，你好", "你好", true),
        ("talaria你好", "你好", true),
        ("ask talaria.", "ask talaria.", true),
        ("talarias are shoes", "talarias are shoes", false),
        ("talaria: !model small", "/model small", true),
        ("!stop", "!stop", false),
        ("\u{1}ACTION waves\u{1}", "* Ann waves", false),
    ] {
        server.send("Ann", &format!("PRIVMSG #HOME :{typed}"));
        let message = tray.message().await;
        assert_eq!((&*message.text, message.mentioned, &*message.chat.chat), (text, mentioned, "#home"));
    }
    stop(listening).await;
}

#[tokio::test]
async fn text_stays_text_and_whole() {
    let server = Irc::start();
    let (bot, home) = (bot(&server, json!({})), address("irc", "#home"));
    let Limit::Bytes(most) = bot.traits().limit else { panic!("IRC counts bytes") };
    let full = "中".repeat(most / 3);
    for text in ["a\r\nQUIT :bye\rJOIN #x\n\n\u{1}DCC SEND x\u{1}\n!op eve\n\0:b\tc", &full] {
        bot.send(&part("k", &home, text)).await.unwrap();
    }
    assert_eq!(
        server.texts("eve"),
        ["a", "QUIT :bye", "JOIN #x", "DCC SEND x", "\u{200b}!op eve", ":b c", &full]
    );
    assert_eq!(
        server
            .heard("eve")
            .iter()
            .filter(|line| line.contains("!talaria@") && line.ends_with(" JOIN :#home"))
            .count(),
        1
    );
    for chat in ["#other", "NickServ", "eve,bob", "eve :x\r\nQUIT", "$*"] {
        assert_eq!(
            bot.send(&part("k", &address("irc", chat), "x")).await.unwrap_err().kind,
            FaultKind::Refused
        );
    }

    server.send("Ann", "KICK #home talaria");
    bot.send(&part("k", &home, "back")).await.unwrap();
    assert_eq!(server.texts("eve").last().unwrap(), "back");
    server.send("Ann", "MODE #home +m");
    let muted = bot.send(&part("k", &home, "x")).await.unwrap_err();
    assert_eq!(muted.kind, FaultKind::Refused, "{muted}");
}

#[tokio::test]
async fn it_logs_in_either_way_and_says_what_was_refused() {
    let (server, tray) = (Irc::start(), Tray::default());
    server.send("Ann", "MODE #home +Rk open");
    let with_key = |mut more: Value| {
        more["channel_key"] = "open".into();
        bot(&server, more)
    };
    let listening = tray.listen(&with_key(json!({}))).await;
    has(with_key(json!({ "use_sasl": false })).check().await.unwrap(), &["talaria_"]);
    for (more, words) in [
        (json!({ "nickserv_password": "wrong" }), "IRC_NICKSERV_PASSWORD"),
        (json!({ "nickserv_password": "wrong", "use_sasl": false }), "IRC_NICKSERV_PASSWORD"),
        (json!({ "nickserv_password": null }), "#home"),
        (json!({ "port": server.about["locked"], "server_password": "wrong" }), "IRC_SERVER_PASSWORD"),
        (json!({ "port": server.about["tls"], "use_tls": true }), "certificate"),
    ] {
        has(with_key(more).check().await.unwrap_err(), &[words]);
    }
    has(bot(&server, json!({})).check().await.unwrap_err(), &["IRC_CHANNEL_KEY"]);
    stop(listening).await;
}

#[test]
fn settings_that_would_break_a_line_are_refused() {
    let open = |more| opened(json!({ "server": "ircs://irc.example.org:7000" }), more);
    for (more, words) in [
        (json!({ "nickname": "a b" }), "IRC_NICKNAME"),
        (json!({ "nickserv_password": "a\nQUIT" }), "line break"),
        (json!({ "channel": "#home key" }), "IRC_CHANNEL_KEY"),
    ] {
        has(open(more).err().unwrap(), &[words]);
    }
    has(
        open(json!({ "use_tls": "no", "server_password": "x" })).unwrap().unwrap().flaws().concat(),
        &["unencrypted"],
    );
}

#[tokio::test]
async fn garbage_is_passed_over_and_a_server_without_accounts_vouches_for_nobody() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let extra =
        json!({ "server": "127.0.0.1", "port": listener.local_addr().unwrap().port(), "use_tls": false });
    let words: [&[u8]; 16] = [
        b"@",
        b":",
        b" ",
        b" :",
        b"PRIVMSG ",
        b"talaria ",
        b"account=ann",
        b";",
        b"!",
        b"\x01",
        b"\x03",
        b"\xff",
        "中".as_bytes(),
        b"KICK ",
        b"PING",
        b"\r",
    ];
    let (mut random, mut said) = (fastrand::Rng::with_seed(7), b":irc 001 talaria :Welcome\r\n".to_vec());
    for _ in 0..5000 {
        let start: &[u8] = if random.bool() { b"@account=ann :ann!a@b PRIVMSG talaria " } else { b"" };
        said.extend(start);
        (0..random.usize(..12)).for_each(|_| said.extend(random.choice(words).unwrap()));
        said.push(b'\n');
    }
    said.extend([b'x'; 40_000]);
    tokio::spawn(async move {
        let (mut from, mut to) = listener.accept().await.unwrap().0.into_split();
        let mut answers = Vec::new();
        drop(tokio::join!(to.write_all(&said), from.read_to_end(&mut answers)));
    });
    let tray = Tray::default();
    has(opened(extra, json!({})).unwrap().unwrap().listen(&tray).await, &["too long a line"]);
    let arrivals = &tray.held().arrivals;
    assert!(arrivals.len() > 100 && arrivals.iter().all(|arrival| !arrival.sender.verified));
}
