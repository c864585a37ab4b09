//! Commands, their output and their requests to the proxy, damaged. No damaged command is run.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;

use serde_json::json;
use talaria_host::Proxy;
use talaria_protocol::{Effect, Egress, Passage};
use talaria_testkit::mutations;

use super::World;

#[test]
fn fuzzed_commands_never_hide_a_destructive_line_before_them() {
    let samples = [
        "env A=1 timeout -s KILL 10 sh -c 'ls \"$1\" | xargs -I{} cat {}' _ 茶 2>&1 >log",
        "for f in *.md; do grep -n \"a$(date +%F)`id`\" \"$f\" && echo $'\\t' ${f%.md}; done",
        "cat <<END | python3 -\nprint($((1 + 2)))\nEND\nfind . -name '*.o' -exec wc {} + <(git log -3)",
    ];
    let world = World::new();
    for text in mutations(&samples) {
        if let Ok(action) = world.prepare("terminal", json!({ "command": format!("rm -rf old\n{text}") })) {
            assert!(action.effects().iter().any(|effect| matches!(effect, Effect::Destroy { .. })));
        }
    }
}

#[tokio::test]
async fn fuzzed_escapes_are_stripped_and_swallow_no_later_line() {
    let samples =
        ["\x1b[1;31m红色\x1b[0m 50%\r100%\n\x1b]0;title\x07\x1b]8;;a\x1b\\link\x1bP1$r\x1b\\\x1b(B\n"];
    let mut world = World::new();
    for text in mutations(&samples).fewer() {
        std::fs::write(world.root.join("output"), format!("{text}\nthe end\n")).unwrap();
        let shown = world.says("cat output").await;
        assert!(!shown.contains('\x1b') && shown.ends_with("the end"), "{shown:?}");
    }
}

struct Closed;

impl Egress for Closed {
    fn admit(&self, host: &str, port: u16) -> Result<Passage, String> {
        Err(format!("{host}:{port} is closed"))
    }

    fn unwatched(&self, _: &str) {}
}

/// The address is the test's own and is never damaged, so no request can name another.
#[test]
fn fuzzed_requests_to_the_proxy_are_refused_for_the_address_that_they_name() {
    let samples = [
        "HTTP/1.1\r\nHost: a.test\r\nContent-Length: 3\r\nProxy-Authorization: Basic eA==\r\n\r\ntea",
        "a%20b?c=1 HTTP/1.0\nTransfer-Encoding: chunked\n\n3\r\ntea\r\n0\r\n\r\n",
    ];
    let [door, site] = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let address = site.local_addr().unwrap();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    for text in mutations(&samples).fewer() {
        for start in ["GET http://@/", "POST http://@/ ", "CONNECT @ "] {
            let mut client = TcpStream::connect(door.local_addr().unwrap()).unwrap();
            client.write_all((start.replace('@', &address.to_string()) + &text).as_bytes()).unwrap();
            client.shutdown(Shutdown::Write).unwrap();
            let (served, _) = door.accept().unwrap();
            served.set_nonblocking(true).unwrap();
            runtime.block_on(async {
                let served = tokio::net::TcpStream::from_std(served).unwrap();
                Proxy::new(|_| None).serve(served, Arc::new(Closed)).await
            });
            let mut answer = String::new();
            client.read_to_string(&mut answer).unwrap();
            let answers = ["HTTP/1.1 400 ".to_owned(), format!("HTTP/1.1 403 {address} is closed")];
            assert!(answer.is_empty() || answers.iter().any(|it| answer.starts_with(it)), "{answer}");
        }
    }
}
