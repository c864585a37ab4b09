use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use ring::hmac;
use serde_json::json;
use talaria_net::{Method, read_body};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::*;

const SECRET: &str = "It's a Secret to Everybody";

type Headers = Vec<(&'static str, String)>;
type Sign = fn(&str) -> Headers;

struct Hooks {
    port: u16,
    extra: Value,
    tray: Tray,
    home: tempfile::TempDir,
}

impl Hooks {
    fn new(mut extra: Value) -> Self {
        let held = std::net::TcpListener::bind("127.0.0.1:0").and_then(|socket| socket.local_addr());
        let port = held.expect("a free port").port();
        (extra["port"], extra["secret"]) = (port.into(), SECRET.into());
        Self { port, extra, tray: Tray::default(), home: tempfile::tempdir().expect("a folder") }
    }

    fn open(&self) -> Opened {
        try_open("webhook", &[("WEBHOOK_ENABLED", "true".to_owned())], self.extra.clone(), self.home.path())
    }

    async fn listen(&self) -> JoinHandle<Fault> {
        self.tray.listen(&self.open().expect("it opens").expect("it is on")).await
    }

    /// The status, and the answer's `status` if it has one.
    async fn call(&self, route: &str, headers: Headers, body: &str) -> String {
        let url = format!("http://127.0.0.1:{}/webhooks/{route}", self.port).parse().expect("a URL");
        let request = Http::default().request(Method::POST, url).expect("a client").body(body.to_owned());
        let request = headers.into_iter().fold(request, |request, (name, value)| request.header(name, value));
        let response = request.send().await.expect("an answer");
        let code = response.status().as_u16();
        let answer: Value =
            serde_json::from_slice(&read_body(response, 9999).await.expect("a body")).expect("JSON");
        format!("{code} {}", answer["status"].as_str().unwrap_or_default()).trim().to_owned()
    }

    async fn signed(&self, route: &str, body: &str) -> String {
        self.call(route, github(body), body).await
    }

    /// The prompt and the target.
    async fn hook(&self) -> (Option<String>, String) {
        let Body::Hook { prompt, deliver, .. } = self.tray.next().await.body else { panic!("it is no hook") };
        (prompt, deliver)
    }
}

fn mac(secret: &[u8], signed: &str) -> hmac::Tag {
    hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, secret), signed.as_bytes())
}

fn hex(signed: &str) -> String {
    mac(SECRET.as_bytes(), signed).as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}

fn github(body: &str) -> Headers {
    vec![("X-Hub-Signature-256", format!("sha256={}", hex(body)))]
}

fn timed(body: &str, age: i64) -> Headers {
    let at = jiff::Timestamp::now().as_second() - age;
    vec![("X-Webhook-Timestamp", at.to_string()), ("X-Webhook-Signature-V2", hex(&format!("{at}.{body}")))]
}

fn svix(id: &str, body: &str, age: i64) -> Headers {
    let at = jiff::Timestamp::now().as_second() - age;
    let signature = BASE64_STANDARD.encode(mac(b"key", &format!("{id}.{at}.{body}")));
    vec![
        ("svix-id", id.into()),
        ("svix-timestamp", at.to_string()),
        ("svix-signature", format!("v1,AAAA v1,{signature}")),
    ]
}

fn and(mut headers: Headers, name: &'static str, value: &str) -> Headers {
    headers.push((name, value.to_owned()));
    headers
}

#[tokio::test]
async fn each_scheme_lets_in_only_what_it_signed() {
    let hooks = Hooks::new(json!({ "routes": { "in": null, "svix": { "secret": "whsec_a2V5" } } }));
    let _listening = hooks.listen().await;
    let schemes: [(&str, Sign); 4] = [
        ("in", github),
        ("in", |body| timed(body, 0)),
        ("in", |body| vec![("X-Webhook-Signature", hex(body))]),
        ("svix", |body| svix("msg_1", body, 0)),
    ];
    for (number, (route, sign)) in schemes.into_iter().enumerate() {
        let body = format!("{{\"n\":{number}}}");
        assert_eq!(hooks.call(route, sign(&body), "{}").await, "401");
        assert_eq!(hooks.call(route, sign(&body), &body).await, "202 accepted");
    }
    assert_eq!(hooks.call("in", and(vec![], "X-Gitlab-Token", SECRET), "").await, "202 accepted");
    // The example in GitHub's documentation: its signature passes, and its body is no JSON.
    let documented = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17";
    assert_eq!(
        hooks.call("in", and(vec![], "X-Hub-Signature-256", documented), "Hello, World!").await,
        "400"
    );

    let stripped = and(and(vec![], "X-Webhook-Signature-V2", "00"), "X-Webhook-Signature", &hex("{}"));
    let odd = ["", "sha256=", "sha256=0", "sha256=zz"].map(|value| and(vec![], "X-Hub-Signature-256", value));
    let wrong =
        [vec![], timed("{}", 400), timed("{}", -400), stripped, and(vec![], "X-Gitlab-Token", &SECRET[1..])];
    for headers in wrong.into_iter().chain(odd) {
        assert_eq!(hooks.call("in", headers.clone(), "{}").await, "401", "{headers:?}");
    }
    assert_eq!(hooks.call("svix", svix("msg_2", "{}", 400), "{}").await, "401");
    assert_eq!(hooks.signed("svix", "{}").await, "401");
    assert_eq!(hooks.tray.waiting(), 5);
}

#[tokio::test]
async fn a_replay_or_a_retry_counts_once_even_after_a_restart() {
    let hooks = Hooks::new(json!({ "routes": { "in": {}, "other": {}, "bell": { "allow_repeats": true } } }));
    let with_id = |headers, id| and(headers, "X-Request-ID", id);
    let (listening, once) = (hooks.listen().await, timed("a=1", 0));
    hooks.tray.held().disk_is_full = true;
    assert_eq!(hooks.call("in", with_id(github("{}"), "1"), "{}").await, "503");
    hooks.tray.held().disk_is_full = false;
    assert_eq!(hooks.call("in", with_id(github("{}"), "1"), "{}").await, "202 accepted");
    assert_eq!(hooks.call("in", with_id(once.clone(), "2"), "a=1").await, "202 accepted");
    stop(listening).await;

    let _listening = hooks.listen().await;
    assert_eq!(hooks.call("in", with_id(github("{}"), "3"), "{}").await, "200 duplicate");
    assert_eq!(hooks.call("in", with_id(once.clone(), "4"), "a=1").await, "200 duplicate");
    assert_eq!(hooks.call("in", with_id(timed("a=1", 100), "2"), "a=1").await, "200 duplicate");
    let as_body = format!("{}.a=1", once[0].1);
    assert_eq!(hooks.call("in", and(vec![], "X-Webhook-Signature", &once[1].1), &as_body).await, "400");

    assert_eq!(hooks.call("in", with_id(timed("a=1", 200), "4"), "a=1").await, "202 accepted");
    assert_eq!(hooks.call("other", with_id(github("{}"), "1"), "{}").await, "202 accepted");
    for _ in 0..2 {
        assert_eq!(hooks.signed("bell", "{}").await, "202 accepted");
    }
}

#[tokio::test]
async fn a_route_filters_fills_in_and_names_its_target() {
    let hooks = Hooks::new(json!({ "routes": {
        "pr": { "events": ["pull_request"], "prompt": "{event_type} {pr.n} {pr.title} {tags.0} {none} {\"a\"}" },
        "ping": { "prompt": "{text}", "deliver": "telegram", "deliver_extra": { "chat_id": "{to}", "thread_id": 7 },
                  "deliver_only": true },
        "jobs": { "jobs_only": true },
        "bare": {},
    } }));
    let _listening = hooks.listen().await;
    let body = r#"{"pr":{"n":4,"title":"修 {pr.n}"},"tags":["x"]}"#;
    assert_eq!(hooks.call("pr", and(github(body), "X-GitHub-Event", "push"), body).await, "200 ignored");
    assert_eq!(
        hooks.call("PR", and(github(body), "X-GitHub-Event", "pull_request"), body).await,
        "202 accepted"
    );
    assert_eq!(
        hooks.hook().await,
        (Some("pull_request 4 修 {pr.n} x {none} {\"a\"}".into()), "local".into())
    );

    for body in [
        "text=a+%E8%8C%B6#&to=-5",
        "\u{feff}{\"text\":\"a 茶#\",\"to\":-5}",
        "payload={\"text\":\"a 茶#\",\"to\":-5}",
    ] {
        assert_eq!(hooks.signed("ping", body).await, "200 queued");
        assert_eq!(hooks.hook().await, (Some("a 茶#".into()), "telegram:-5:7".into()));
    }
    for body in ["text=a", "text=a&to=5,email:eve@evil.test", "text=a&to=5，all", &"[".repeat(9999)] {
        assert_eq!(hooks.signed("ping", body).await, "400");
    }
    assert_eq!(hooks.signed("jobs", "[1]").await, "202 accepted");
    assert_eq!(hooks.hook().await.0, None);
    hooks.signed("bare", &json!({ "type": "long", "text": "語".repeat(9999) }).to_string()).await;
    let prompt = hooks.hook().await.0.unwrap();
    has(&prompt, &["`bare`", "`long`", "語語", "[cut]"]);
    assert!(prompt.len() < 4200);
}

#[tokio::test]
async fn subscriptions_hold_at_once_and_a_flawed_route_is_closed() {
    let hooks = Hooks::new(json!({}));
    let _listening = hooks.listen().await;
    let write =
        |text: String| std::fs::write(hooks.home.path().join("webhook_subscriptions.json"), text).unwrap();
    assert_eq!(hooks.signed("new", "{}").await, "404");
    let as_hermes = json!({ "description": "d", "events": [], "secret": SECRET, "prompt": "", "skills": [],
                            "deliver": "log", "created_at": "2026-01-01T00:00:00Z" });
    write(format!("\u{feff}{:#}", json!({ "new": as_hermes, "off": { "enabled": false } })));
    assert_eq!(hooks.signed("new", "{}").await, "202 accepted");
    assert_eq!(hooks.signed("off", "{}").await, "403");

    for (route, words) in [
        (json!({ "secret": "INSECURE_NO_AUTH" }), "no secret"),
        (json!({ "filters": [{ "field": "a", "equals": 1 }] }), "`filters` is not supported"),
        (json!({ "deliver_only": true }), "nowhere to deliver"),
        (json!({ "deliver": "github_comment" }), "not supported"),
        (json!({ "jobs_only": true, "prompt": "x" }), "remove prompt"),
        (json!({ "prompt": { "title": null } }), "put it in quotes"),
    ] {
        write(json!({ "new": route }).to_string());
        assert_eq!(hooks.signed("new", "[]").await, "403");
        let opened = Hooks::new(json!({ "routes": { "new": route } })).open().unwrap().unwrap();
        has(opened.flaws().concat(), &["`new` is closed", words]);
    }
    write("{".to_owned());
    assert_eq!(hooks.signed("new", "[]").await, "503");
    let opened = try_open("webhook", &[], json!({ "routes": { "a": {} } }), hooks.home.path());
    has(opened.unwrap().unwrap().flaws().concat(), &["no secret", "mend or delete"]);
}

#[tokio::test]
async fn size_rate_and_time_are_bounded() {
    let hooks =
        Hooks::new(json!({ "rate_limit": 2, "max_body_bytes": 100, "routes": { "in": {}, "other": {} } }));
    let _listening = hooks.listen().await;
    assert_eq!(hooks.signed("in", &" ".repeat(101)).await, "413");
    assert_eq!(hooks.signed("in", &" ".repeat(3_000_000)).await, "413");
    assert_eq!(hooks.signed("in", &" ".repeat(100)).await, "202 accepted");
    assert_eq!(hooks.signed("in", &" ".repeat(100)).await, "200 duplicate");
    assert_eq!(hooks.call("in", vec![], "2").await, "401");
    assert_eq!(hooks.signed("in", "2").await, "202 accepted");
    assert_eq!(hooks.signed("in", "3").await, "429");

    let mut slow = Vec::new();
    for sent in
        ["", "POST /webhooks/in HTTP/1.1\r\nHo", "POST /webhooks/in HTTP/1.1\r\nContent-Length: 9\r\n\r\n{"]
    {
        let mut client = TcpStream::connect(("127.0.0.1", hooks.port)).await.unwrap();
        client.write_all(sent.as_bytes()).await.unwrap();
        slow.push(client);
    }
    assert_eq!(hooks.signed("other", "3").await, "202 accepted");
    tokio::time::pause();
    tokio::time::advance(Duration::from_secs(61)).await;
    tokio::time::resume();
    for mut client in slow {
        let closed = tokio::time::timeout(Duration::from_secs(90), client.read_to_end(&mut Vec::new())).await;
        assert!(closed.is_ok());
    }
    assert_eq!(hooks.signed("in", "3").await, "202 accepted");
}

#[tokio::test]
async fn a_target_gets_a_signed_call_that_it_can_tell_from_a_repeat() {
    let receiver =
        Hooks::new(json!({ "rate_limit": 1, "routes": { "in": { "prompt": "{target}: {text}" } } }));
    let url = format!("http://127.0.0.1:{}/webhooks/in", receiver.port);
    let targets = json!({ "Home": { "url": url, "secret": SECRET }, "wrong": { "url": url, "secret": "other" }, "odd": url });
    let sender =
        try_open("webhook", &[], json!({ "targets": targets }), receiver.home.path()).unwrap().unwrap();
    let send = async |key, to| {
        sender.send(&part(key, &address("webhook", to), "\"茶\"")).await.map_err(|fault| fault.kind)
    };

    let listening = receiver.listen().await;
    for _ in 0..2 {
        assert_eq!(send("k1", "home").await, Ok("k1".to_owned()));
    }
    assert_eq!(receiver.hook().await.0.as_deref(), Some("home: \"茶\""));
    assert_eq!(receiver.tray.waiting(), 0);
    assert_eq!(send("k2", "home").await, Err(FaultKind::Limited(Duration::from_secs(60))));
    assert_eq!(send("k2", "wrong").await, Err(FaultKind::Refused));
    has(sender.reaches("odd").unwrap_err(), &["targets.odd", "give it a `url`"]);
    has(sender.reaches("hoem").unwrap_err(), &["no webhook target `hoem`"]);
    stop(listening).await;
}
