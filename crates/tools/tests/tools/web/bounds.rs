//! Where a request may go.

use std::sync::{Arc, Mutex};

use serde_json::json;
use talaria_net::Proxies;
use talaria_protocol::{Egress, Passage};

use super::{Site, Web, has, plain, redirect};

/// Answers by port, and notes what it was asked.
struct Doorman {
    answers: Vec<(u16, Passage)>,
    asked: Mutex<Vec<String>>,
}

impl Egress for Doorman {
    fn admit(&self, host: &str, port: u16) -> Result<Passage, String> {
        self.asked.lock().expect("no panic").push(format!("{host}:{port}"));
        let answer = self.answers.iter().find(|(known, _)| *known == port);
        answer.map(|(_, passage)| *passage).ok_or_else(|| "the owner said no".to_owned())
    }

    fn unwatched(&self, source: &str) {
        panic!("{source} went unwatched");
    }
}

fn guard(web: &mut Web, private_by_port: &[(u16, bool)]) -> Arc<Doorman> {
    let answers = private_by_port.iter().map(|&(port, private)| (port, Passage { private })).collect();
    let doorman = Arc::new(Doorman { answers, asked: Mutex::default() });
    web.cx.bounds.egress = doorman.clone();
    doorman
}

#[tokio::test]
async fn a_private_address_is_refused_in_every_spelling_and_after_a_look_up() {
    let site = Site::new(|_| plain(200, "inside"));
    let (mut web, port) = (Web::new(), site.port());
    // A connection that was allowed once is not used for a call that is not.
    assert_eq!(web.extract(&format!("http://localhost:{port}/")).await["content"], "inside");
    let doorman = guard(&mut web, &[(port, false)]);
    let hosts = ["127.0.0.1", "localhost", "127.1", "2130706433", "0x7f.0.0.1", "[::ffff:127.0.0.1]"];
    for host in hosts {
        let url = format!("http://{host}:{port}/");
        has(&web.extract(&url).await["error"], "security.allow_private_urls");
        has(&web.request(json!({ "url": url })).await["error"], "security.allow_private_urls");
    }
    assert_eq!(site.received().len(), 1);
    assert_eq!(doorman.asked.lock().unwrap().len(), hosts.len() * 2, "a refusal is not retried");
}

#[tokio::test]
async fn every_hop_of_a_redirect_is_judged_anew() {
    let inside = Site::new(|_| plain(200, "inside"));
    let target = format!("http://localhost:{}/", inside.port());
    let front = Site::new(move |request| match request.path.as_str() {
        "/" => redirect(302, "/on"),
        _ => redirect(307, &target),
    });
    let mut web = Web::new();
    let doorman = guard(&mut web, &[(front.port(), true)]);
    assert_eq!(web.extract(&front.url("/")).await["error"], "the owner said no");
    let first = format!("127.0.0.1:{}", front.port());
    assert_eq!(
        *doorman.asked.lock().unwrap(),
        [first.clone(), first, format!("localhost:{}", inside.port())]
    );

    guard(&mut web, &[(front.port(), true), (inside.port(), false)]);
    has(&web.extract(&front.url("/")).await["error"], "security.allow_private_urls");
    has(&web.request(json!({ "url": front.url("/") })).await["error"], "security.allow_private_urls");
    assert!(inside.received().is_empty());

    guard(&mut web, &[(front.port(), true), (inside.port(), true)]);
    assert_eq!(web.extract(&front.url("/")).await["content"], "inside");
}

#[tokio::test]
async fn a_redirect_leads_neither_off_the_web_nor_round_for_ever() {
    let web = Web::new();
    let file = web.cx.workspace.join("notes.txt");
    std::fs::write(&file, "mine").unwrap();
    has(&web.read(redirect(302, &format!("file://{}", file.display()))).await["error"], "not http or https");
    has(&web.read(redirect(302, "/again")).await["error"], "more than 10 times");
}

#[tokio::test]
async fn a_proxy_carries_all_but_this_machine_and_opens_no_way_inside() {
    let (proxy, local) = (Site::new(|_| plain(200, "by proxy")), Site::new(|_| plain(200, "direct")));
    let proxies = Proxies { http: Some(proxy.origin.replace("//", "//me:pw@")), ..Proxies::default() };
    let mut web = Web::with(json!({ "timeout": 200 }), proxies);
    assert_eq!(web.extract(&local.url("/")).await["content"], "direct");

    let url = format!("http://wiki.localhost.:{}/a", local.port());
    assert_eq!(web.extract(&url).await["content"], "by proxy");
    assert_eq!(proxy.received()[0].path, url);
    assert_eq!(proxy.received()[0].headers["proxy-authorization"], "Basic bWU6cHc=");

    guard(&mut web, &[(local.port(), false)]);
    has(&web.extract(&url).await["error"], "security.allow_private_urls");
    assert_eq!((proxy.received().len(), local.received().len()), (1, 1));
}
