//! Every backend, through the binary: one suite for all, and then what is particular to each.

mod clouds;
mod containers;
mod places;
mod ssh;
mod suite;

use std::process::{Child, Command};
use std::sync::{Mutex, mpsc};
use std::time::Duration;

use serde_json::{Value, json};
use talaria_testkit::{Received, Response, Server, call, eventually, fail, say};

use crate::world::{Ran, World};
use places::Place;

/// A one-shot run whose model makes the calls that the test gives it. Nobody can be asked in it.
pub struct Run {
    child: Option<Child>,
    replies: mpsc::Sender<Response>,
    requests: mpsc::Receiver<Received>,
    place: Place,
    world: World,
}

impl Run {
    /// `terminal` is indented lines for that section, and may go on with other sections.
    fn prepare(make: fn(&World) -> Place, terminal: &str) -> Self {
        let ((replies, next_reply), (tell, requests)) = (mpsc::channel(), mpsc::channel());
        let next_reply = Mutex::new(next_reply);
        let world = World::with(Server::with(move |request| {
            if request.method != "POST" || tell.send(request.clone()).is_err() {
                return fail(404, "no such route");
            }
            next_reply.lock().unwrap().recv().unwrap_or_else(|_| say("The test is over."))
        }));
        let place = make(&world);
        let run = Self { child: None, replies, requests, place, world };
        run.configure(terminal);
        run
    }

    fn configure(&self, terminal: &str) {
        self.world
            .configure(&format!("  context_length: 1000000\nterminal:\n{}{terminal}", self.place.settings));
    }

    fn on(make: fn(&World) -> Place) -> Self {
        let mut run = Self::prepare(make, "");
        run.start(&[]);
        run
    }

    /// Returns the system prompt.
    fn start(&mut self, options: &[&str]) -> String {
        self.child = Some(self.world.spawn(&[&["-z", "Go.", "--max-turns", "200"], options].concat()));
        self.request().texts("system").concat()
    }

    #[track_caller]
    fn request(&mut self) -> Received {
        self.requests.recv_timeout(Duration::from_secs(120)).unwrap_or_else(|_| panic!("{:?}", self.kill()))
    }

    #[track_caller]
    fn call(&mut self, tool: &str, arguments: Value) -> Value {
        self.replies.send(call(tool, arguments)).unwrap();
        self.request().results().pop().unwrap()
    }

    fn try_sh(&mut self, command: &str) -> Value {
        self.call("terminal", json!({ "command": command }))
    }

    /// The output of a command that must succeed.
    #[track_caller]
    fn sh(&mut self, command: &str) -> String {
        let result = self.try_sh(command);
        assert_eq!(result["exit_code"], 0, "{result}");
        result["output"].as_str().unwrap().trim_end().to_owned()
    }

    #[track_caller]
    fn background(&mut self, command: &str, pty: bool) -> Value {
        let started = self.call("terminal", json!({ "command": command, "background": true, "pty": pty }));
        assert!(started["session_id"].is_string(), "{started}");
        started["session_id"].clone()
    }

    fn process(&mut self, action: &str, id: &Value, data: Option<&str>) -> Value {
        self.call("process", json!({ "action": action, "session_id": id, "data": data }))
    }

    fn finish(&mut self) {
        self.replies.send(say("Done.")).unwrap();
        Ran::of(self.child.take().unwrap()).ok();
    }

    fn kill(&mut self) -> Option<Ran> {
        let mut child = self.child.take()?;
        child.kill().unwrap();
        // The request that it was waiting on must not take the next run's first reply.
        let _ = self.replies.send(say("Too late."));
        Some(Ran::of(child))
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.kill();
        } else if let Some(child) = &mut self.child {
            let _ = child.kill();
        }
    }
}

/// The command lines of this machine, where every far side of these tests is.
fn command_lines() -> String {
    String::from_utf8_lossy(&Command::new("ps").args(["-A", "-ww", "-o", "args="]).output().unwrap().stdout)
        .into_owned()
}

/// A `sleep` that is told from all others by its length.
struct Sleeper(String);

impl Sleeper {
    fn new() -> Self {
        Self(format!("sleep 600.{}", fastrand::u32(100_000..1_000_000)))
    }

    fn count(&self) -> usize {
        command_lines().lines().filter(|line| line.trim() == self.0).count()
    }

    #[track_caller]
    fn wait_for(&self, count: usize) {
        eventually(&format!("{count} of `{}` run", self.0), || self.count() == count);
    }
}
