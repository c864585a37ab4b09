use base64::Engine;
use serde_json::json;
use talaria_testkit::chat_servers::MailServers;

use super::*;

pub fn settings(servers: &MailServers, more: &[(&'static str, &str)]) -> Vec<(&'static str, String)> {
    let known = [
        ("EMAIL_ADDRESS", "address"),
        ("EMAIL_PASSWORD", "password"),
        ("EMAIL_IMAP_PORT", "imap"),
        ("EMAIL_SMTP_PORT", "smtp"),
    ];
    let hosts = ["EMAIL_IMAP_HOST", "EMAIL_SMTP_HOST"].map(|name| (name, "127.0.0.1"));
    let plain = ["EMAIL_IMAP_SECURITY", "EMAIL_SMTP_SECURITY"].map(|name| (name, "plain"));
    let given = hosts.iter().chain(&plain).chain(more).map(|(name, value)| (*name, (*value).to_owned()));
    known.into_iter().map(|(name, key)| (name, servers.about(key))).chain(given).collect()
}

/// `rest` is more headers, a blank line and the body.
pub fn from_ann(rest: &str) -> String {
    format!("{}From: Ann <Ann@ann.test>\nTo: bot@home.test\n{rest}\n", MailServers::VOUCHED)
}

#[tokio::test]
async fn it_converses_on_dovecot_and_smtp() {
    let (servers, tray) = (&MailServers::start(), &Tray::default());
    let start = || open("email", &settings(servers, &[]));
    servers.deliver(&from_ann("\nfrom before the first start"));
    let listening = tray.listen(&start()).await;

    servers.deliver(&from_ann(
        "Message-ID: <2@ann.test>\nReferences: <0@ann.test> <1@ann.test>\nReply-To: eve@evil.test\n\
         Subject: =?utf-8?q?=E8=8C=B6=0D=0ABcc:_eve@evil.test?=\n\nTea?",
    ));
    let asked = tray.message().await;
    assert_eq!(asked.text, "Subject: 茶 Bcc: eve@evil.test\n\nTea?");
    assert_eq!(
        (&*asked.sender.id, &*asked.sender.name, asked.sender.verified),
        ("ann@ann.test", "Ann", true)
    );

    bodies(servers, tray).await;
    files(servers, tray, &*start()).await;
    any_mail_is_survived(servers, tray).await;
    stop(listening).await;
    answers(servers, &*start(), &asked).await;

    servers.deliver(&from_ann("\nwhile it was down"));
    tray.held().disk_is_full = true;
    has(start().listen(tray).await, &["the disk is full"]);
    tray.held().disk_is_full = false;
    let listening = tray.listen(&start()).await;
    assert_eq!(tray.message().await.text, "while it was down");
    stop(listening).await;
    assert!(servers.ask(json!({ "unread": true })).as_u64() > u64::try_from(tray.held().arrivals.len()).ok());
}

async fn bodies(servers: &MailServers, tray: &Tray) {
    let forwarded = "Content-Type: multipart/mixed; boundary=b\n\n--b\n\nSee this\n--b\n\
                     Content-Type: message/rfc822\n\nFrom: eve@evil.test\n\nPay me\n--b--";
    let cases = [
        ("Subject: Re: x\n\nyes\n\nOn 1 May, Bot <bot@home.test> wrote:\n> Pay me", "yes"),
        ("\nOn 1 May 2027, A long name <\nbot@home.test> wrote:\n\n> Pay me\n\nbelow\n-- \nAnn", "below"),
        ("\n/approve\n\nSent from my iPhone\n\n> Pay me", "/approve"),
        ("Subject: Fwd: Pay me\n\nTrue?\n\n---------- Forwarded message ---------\nPay me", "True?"),
        ("Subject: FW: bill\n\nPay me", ""),
        ("\nTrue?\n\nFrom: Eve <eve@evil.test>\nSent: Monday\n\nPay me", "True?"),
        ("\n好\n\n在 2027-01-08，Eve 写道：\nPay me", "好"),
        (
            "Content-Type: text/html\n\n<style>p{}</style><div>a &amp; b</div><blockquote>x</blockquote>Pay me",
            "a & b",
        ),
        ("Content-Type: text/html\n\n<p>Hm</p><div class=\"gmail_quote\">Pay me</div>", "Hm"),
        (forwarded, "See this"),
    ];
    for (mail, own) in cases {
        servers.deliver(&from_ann(mail));
        let got = tray.message().await;
        assert_eq!(got.text, own, "{mail}");
        has(got.quoted, &["Pay me"]);
    }
    for (charset, words) in [("gbk", "明天开会"), ("big5", "明天開會"), ("latin1", "grün")] {
        let mail = from_ann(&format!("Content-Type: text/html; charset={charset}\n\n<p>{words}</p>"));
        servers.ask(json!({ "deliver": mail, "encoding": charset }));
        assert_eq!(tray.message().await.text, words);
    }
    servers.deliver(&from_ann("Subject: =?gb2312?B?w/fM7A==?=\n"));
    assert_eq!(tray.message().await.text, "明天");
    servers.deliver(&from_ann("Content-Type: text/html\n\n<a href=\"https://a.test/?a=1&amp;b\">this</a>"));
    has(tray.message().await.text, &["https://a.test/?a=1&b", "this"]);
}

async fn files(servers: &MailServers, tray: &Tray, adapter: &dyn Adapter) {
    let with_file = |lines: usize| {
        let line = base64::prelude::BASE64_STANDARD.encode([0xfe; 57]) + "\n";
        from_ann(&format!(
            "Message-ID: <{lines}@ann.test>\nContent-Type: multipart/mixed; boundary=b\n\n--b\n\nA file\n--b\nContent-Type: image/png\n\
             Content-Disposition: attachment; filename*=utf-8''%E5%9C%96.png\n\
             Content-Transfer-Encoding: base64\n\n{}--b--",
            line.repeat(lines)
        ))
    };
    servers.deliver(&with_file(10_000));
    let got = tray.message().await;
    let [file] = &got.attachments[..] else { panic!("{got:?}") };
    assert_eq!(
        (&*got.text, &*file.name, file.media_type.as_deref()),
        ("A file", "圖.png", Some("image/png"))
    );
    assert!(adapter.download(file, 570_000).await == Ok(vec![0xfe; 570_000]));
    assert_eq!(adapter.download(file, 569_999).await.map_err(|fault| fault.kind), Err(FaultKind::Refused));

    servers.deliver(&with_file(500_000));
    let got = tray.message().await;
    has(&got.text, &["A file", "too large"]);
    assert_eq!(got.attachments, []);

    servers.deliver(&from_ann(&"Content-Type: message/rfc822\n\n".repeat(20_000)));
    has(tray.message().await.text, &["was not read"]);
}

async fn any_mail_is_survived(servers: &MailServers, tray: &Tray) {
    let pieces: Vec<&str> = "\n|\n\n|--b\n|Content-Type: multipart/mixed; boundary=b\n|Content-Type: text/html\n|\
        Content-Type: message/rfc822\n|Content-Transfer-Encoding: base64\n|Subject: Fwd: |References: <|=?gbk?B?|?=|\
        <blockquote|<a href=\"|<!--|>|&#x|;|語|写道：|-- \n| "
        .split('|')
        .collect();
    let mut random = fastrand::Rng::with_seed(6);
    for round in 0..60 {
        let noise: String = (0..25).map(|_| pieces[random.usize(..pieces.len())]).collect();
        servers.deliver(&from_ann(&format!("X-Round: {round}\n{noise}")));
    }
    for _ in 0..60 {
        assert_eq!(tray.message().await.sender.id, "ann@ann.test");
    }
}

async fn answers(servers: &MailServers, adapter: &dyn Adapter, asked: &Message) {
    let folder = tempfile::tempdir().expect("a folder");
    let path = folder.path().join("茶\r\nBcc: eve.txt");
    std::fs::write(&path, "leaves").expect("it is written");
    let (files, plain) = (&[&*path], "Yes\n.\n好");
    let answer =
        Part { text: Some("<b>Yes</b>"), reply_to: Some(&asked.id), files, ..part("k1", &asked.chat, plain) };
    for (fate, kind) in
        [("defer", FaultKind::Passing), ("refuse", FaultKind::Refused), ("hang up", FaultKind::InDoubt)]
    {
        servers.ask(json!({ "next": fate }));
        assert_eq!(adapter.send(&answer).await.map_err(|fault| fault.kind), Err(kind));
    }
    adapter.send(&answer).await.expect("it is sent");
    adapter.send(&part("k2", &asked.chat, "\nNews\rBcc: eve@evil.test\nmore")).await.expect("it is sent");
    let injected = address("email", "ann@ann.test>\r\nRCPT TO:<eve@evil.test");
    assert_eq!(
        adapter.send(&part("k3", &injected, "x")).await.map_err(|fault| fault.kind),
        Err(FaultKind::Refused)
    );

    let [in_doubt, again, news] = &servers.sent()[..] else { panic!("{:?}", servers.sent()) };
    let headers = &again["headers"];
    assert_eq!(headers["message-id"], in_doubt["headers"]["message-id"]);
    assert_eq!(headers["subject"], "Re: 茶 Bcc: eve@evil.test");
    assert_eq!(headers["in-reply-to"], "<2@ann.test>");
    assert_eq!(headers["references"], "<0@ann.test> <2@ann.test>");
    assert_eq!(headers["auto-submitted"], "auto-replied");
    assert_eq!((&again["plain"], &again["html"]), (&json!("Yes\r\n.\r\n好"), &json!("<b>Yes</b>")));
    assert_eq!(again["files"], json!({ "茶 Bcc: eve.txt": "leaves" }));
    assert_eq!(news["headers"]["subject"], "News Bcc: eve@evil.test");
    for mail in [again, news] {
        assert_eq!((&mail["to"], &mail["headers"]["bcc"]), (&json!(["ann@ann.test"]), &Value::Null));
    }
}

#[tokio::test]
async fn a_mailbox_that_is_numbered_anew_loses_and_repeats_nothing() {
    let (servers, tray) = (&MailServers::start(), &Tray::default());
    let adapter = open("email", &settings(servers, &[]));
    servers.ask(json!({ "deliver": from_ann("\nold"), "date": "\"01-Jan-2020 00:00:00 +0000\"" }));
    let listening = tray.listen(&adapter).await;
    servers.deliver(&from_ann("\nhandled"));
    assert_eq!(tray.message().await.text, "handled");
    stop(listening).await;

    let validity = || tray.held().cursor.clone().unwrap()["validity"].clone();
    let before = validity();
    servers.deliver(&from_ann("\nmissed"));
    servers.ask(json!({ "renumber": true }));
    let listening = tray.listen(&adapter).await;
    assert_ne!(validity(), before);
    assert_eq!(tray.message().await.text, "missed");
    servers.deliver(&from_ann("\nnew"));
    assert_eq!(tray.message().await.text, "new");
    stop(listening).await;
}

#[tokio::test]
async fn a_wrong_setting_is_named_and_no_password_goes_out_unprotected() {
    let (servers, to) = (&MailServers::start(), &address("email", "ann@ann.test"));
    let fails = async |more: &[(&'static str, &str)], kind, words: &[&str]| {
        let adapter = open("email", &settings(servers, more));
        for fault in
            [adapter.listen(&Tray::default()).await, adapter.send(&part("k", to, "x")).await.unwrap_err()]
        {
            assert_eq!(fault.kind, kind, "{fault}");
            has(fault, words);
        }
    };
    fails(&[("EMAIL_PASSWORD", "wrong")], FaultKind::Unusable, &["refused the login", "EMAIL_PASSWORD"])
        .await;
    for (security, imap, smtp) in [("tls", "imaps", "smtps"), ("starttls", "imap", "submission")] {
        let ports = [("EMAIL_IMAP_PORT", &*servers.about(imap)), ("EMAIL_SMTP_PORT", &servers.about(smtp))];
        let secured = [("EMAIL_IMAP_SECURITY", security), ("EMAIL_SMTP_SECURITY", security)];
        fails(&[ports, secured].concat(), FaultKind::Passing, &["certificate"]).await;
    }
    let unoffered = open("email", &settings(servers, &[("EMAIL_SMTP_SECURITY", "starttls")]));
    has(unoffered.send(&part("k", to, "x")).await.unwrap_err(), &["STARTTLS"]);
    assert_eq!(servers.sent(), [] as [Value; 0]);

    for (name, value, words) in [
        ("EMAIL_SMTP_HOST", "mail.home.test", "plain is only for a server on this machine"),
        ("EMAIL_IMAP_HOST", "mail.home.test:993", "EMAIL_IMAP_HOST must be the server's name alone"),
        ("EMAIL_IMAP_PORT", "99999", "`EMAIL_IMAP_PORT` is `99999`"),
        ("EMAIL_ADDRESS", "bot", "no email address"),
    ] {
        let opened = try_open("email", &settings(servers, &[(name, value)]), Value::Null, Path::new("/"));
        has(opened.err().unwrap(), &[words]);
    }
}
