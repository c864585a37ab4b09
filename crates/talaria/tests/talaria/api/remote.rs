//! The WebSocket, and `talaria --remote` from a home that has no model.

use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};

use talaria_testkit::{counterpart, eventually};

use super::{Backend, KEY};
use crate::tmux::Tmux;
use crate::world::{Ran, TALARIA, World, has};

/// A connection that can be cut, and that can be led to a new port.
#[derive(Clone)]
struct Wire {
    url: String,
    target: Arc<Mutex<String>>,
    open: Arc<Mutex<Vec<TcpStream>>>,
}

impl Wire {
    fn to(backend: &Backend) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let wire =
            Self { url, target: Arc::new(Mutex::new(backend.client.address.clone())), open: Arc::default() };
        let own = wire.clone();
        std::thread::spawn(move || {
            for near in listener.incoming().flatten() {
                let Ok(far) = TcpStream::connect(&*own.target.lock().unwrap()) else { continue };
                for (from, to) in [(&near, &far), (&far, &near)] {
                    let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                    std::thread::spawn(move || {
                        (std::io::copy(&mut from, &mut to), to.shutdown(Shutdown::Both))
                    });
                }
                own.open.lock().unwrap().push(near);
            }
        });
        wire
    }

    /// Nothing gets through until [`Wire::mend`].
    fn cut(&self) {
        self.target.lock().unwrap().clear();
        self.open.lock().unwrap().drain(..).for_each(|stream| drop(stream.shutdown(Shutdown::Both)));
    }

    fn mend(&self, backend: &Backend) {
        self.target.lock().unwrap().clone_from(&backend.client.address);
    }
}

fn laptop() -> World {
    let world = World::unconfigured();
    world.write_home(".env", format!("TALARIA_REMOTE_KEY={KEY}\n"));
    world
}

#[test]
fn the_websockets_library_converses_resumes_and_is_kept_within_its_key() {
    let backend = Backend::new("");
    let narrowed = backend.world.run(&["keys", "add", "bot", "--permissions", "read-only"]);
    let mut python = Command::new(counterpart("api-clients/bin/python"));
    python.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/talaria/api/with_socket.py"));
    python
        .args([&backend.client.address, KEY, narrowed.ok().trim()])
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    Ran::of(python.spawn().unwrap()).ok();
}

#[test]
fn a_request_is_answered_and_continued_from_another_machine() {
    let (backend, laptop) = (Backend::new(""), laptop());
    let url = format!("http://{}/", backend.client.address);
    let run = |more: &[&str]| laptop.run(&[&["--remote", &url], more].concat());
    assert_eq!(run(&["-z", "你好"]).ok().trim(), "re: 你好");
    assert_eq!(run(&["-c", "-q", "more", "--output", "json"]).json()["answer"], "re: more");
    has(&backend.requests_for("more")[0].body, &["re: 你好"]);
    assert!(!laptop.home.join("talaria.db").exists());

    run(&["-z", "fail"]).fails_with(&["the model will not"]);
    run(&["-z", "x", "--yolo"]).fails_with(&["with --remote"]);
    run(&["-z", "x", "-r", "nothing"]).fails_with(&["no session"]);
    laptop.run(&["--remote", &url.replace("//", "//me:key@"), "-z", "x"]).fails_with(&["may hold no key"]);
    laptop.write_home(".env", "TALARIA_REMOTE_KEY=wrong\n");
    run(&["-z", "x"]).fails_with(&["refused TALARIA_REMOTE_KEY"]);
}

#[test]
fn a_request_outlasts_a_crash_of_the_daemon() {
    let (mut backend, laptop) = (Backend::new(""), laptop());
    let wire = Wire::to(&backend);
    let waiting = laptop.spawn(&["--remote", &wire.url, "-z", "stall half"]);
    eventually("the model is asked", || !backend.requests_for("stall half").is_empty());
    wire.cut();
    backend.restart();
    wire.mend(&backend);
    assert_eq!(Ran::of(waiting).ok().trim(), "re: stall half");
    assert_eq!(backend.world.model.last_request().texts("user").len(), 1);
}

#[test]
fn the_chat_shows_what_it_missed_and_sends_what_was_typed_meanwhile() {
    let (backend, laptop) = (Backend::new(""), laptop());
    let (wire, tmux) = (Wire::to(&backend), Tmux::shell(&laptop));
    tmux.send(&format!("'{TALARIA}' --remote {}", wire.url));
    tmux.wait_for("scripted");
    tmux.send("run touch began; until [ -e go ]; do sleep 0.1; done; expr 6 \\* 707");
    let workspace = backend.world.home.join("workspace");
    eventually("the command runs", || workspace.join("began").exists());
    wire.cut();
    tmux.wait_for("is lost");
    std::fs::write(workspace.join("go"), "").unwrap();
    eventually("the turn has ended", || backend.world.read_home("logs/events.jsonl").contains("terminate"));
    tmux.send("typed meanwhile");
    wire.mend(&backend);
    tmux.wait_for("re: typed meanwhile");
    assert_eq!(tmux.screen().matches("result:").count(), 1, "{}", tmux.screen());
    has(tmux.screen(), &["4242"]);
    tmux.keys(&["C-d"]);
    tmux.wait_for(&format!("talaria --remote {} -r", wire.url));
}
