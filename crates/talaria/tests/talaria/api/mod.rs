//! The HTTP API, through the daemon and the scripted model.

mod chats;
mod clients;
mod guards;
mod keys;
mod observing;
mod remote;
mod runs;
mod sessions;

use std::collections::HashSet;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::sync::Mutex;
use std::time::Duration;

use serde_json::{Value, json};
use talaria_testkit::{Received, Server, eventually, fail, unfinished};

use crate::gateway::{Daemon, asked, obey};
use crate::world::World;

pub const KEY: &str = "the-main-key-0123456789";
/// One pixel.
const PNG: &str =
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";

/// A daemon that has only the API on. Dropping it is `kill -9`.
pub struct Backend {
    daemon: Option<Daemon>,
    pub world: World,
    /// With [`KEY`].
    pub client: Client,
}

#[derive(Clone)]
pub struct Client {
    pub address: String,
    headers: Vec<(String, String)>,
}

pub struct Reply {
    pub status: u16,
    head: String,
    body: BufReader<TcpStream>,
}

impl Backend {
    /// `config` follows the section `api_server`, to which its indented lines add.
    ///
    /// The model does as [`obey`] says. It also refuses `fail`, and the first time that it is told
    /// `stall TEXT` it writes the text and no more.
    pub fn new(config: &str) -> Self {
        let stalled = Mutex::new(HashSet::new());
        let world = World::with(Server::with(move |request| match asked(request) {
            asked if asked == "fail" => fail(400, "the model will not"),
            asked if asked.starts_with("stall ") && stalled.lock().unwrap().insert(asked.clone()) => {
                unfinished(&[json!({ "content": format!("{} ", &asked[6..]) })]).then_stall()
            }
            _ => obey(request),
        }));
        world.write_home(".env", format!("API_SERVER_KEY={KEY}\nAPI_SERVER_PORT=0\n"));
        world.configure(&format!("api_server:\n  enabled: true\n{config}\n"));
        Self::of(world)
    }

    pub fn of(world: World) -> Self {
        let client = Client { address: String::new(), headers: Vec::new() };
        let mut backend = Self { daemon: None, world, client: client.with_key(KEY) };
        backend.restart();
        backend
    }

    /// By `kill -9`. The port changes.
    pub fn restart(&mut self) {
        self.daemon = None;
        let addresses = || {
            let log = self.world.read_home("logs/gateway.log");
            log.split("listens on http://")
                .skip(1)
                .map(|rest| rest.lines().next().unwrap().to_owned())
                .collect::<Vec<_>>()
        };
        let earlier = addresses().len();
        self.daemon = Some(Daemon::of(self.world.command(&["gateway", "run"])));
        eventually("the API listens", || addresses().len() > earlier);
        self.client.address = addresses().pop().unwrap();
    }

    /// A client with a new key, made with these arguments.
    pub fn add_key(&self, arguments: &[&str]) -> Client {
        self.client.with_key(self.world.run(&[&["keys", "add"], arguments].concat()).ok().trim())
    }

    pub fn requests_for(&self, text: &str) -> Vec<Received> {
        self.world.model.requests().into_iter().filter(|request| asked(request) == text).collect()
    }
}

impl Client {
    pub fn at(address: &str) -> Self {
        Self { address: address.to_owned(), headers: Vec::new() }
    }

    /// An empty value takes the header away.
    pub fn with(&self, name: &str, value: &str) -> Self {
        let others = self.headers.iter().filter(|(own, _)| own != name).cloned();
        let own = (!value.is_empty()).then(|| (name.to_owned(), value.to_owned()));
        Self { address: self.address.clone(), headers: others.chain(own).collect() }
    }

    pub fn with_key(&self, key: &str) -> Self {
        self.with("Authorization", &format!("Bearer {key}"))
    }

    pub fn get(&self, path: &str) -> Reply {
        self.send("GET", path, "")
    }

    pub fn post(&self, path: &str, body: Value) -> Reply {
        self.send("POST", path, &body.to_string())
    }

    pub fn send(&self, method: &str, path: &str, body: &str) -> Reply {
        Reply::read(self.begin(method, path, body.len(), body))
    }

    /// In HTTP/1.0, so that a stream needs no decoding.
    pub fn begin(&self, method: &str, path: &str, length: usize, body: &str) -> TcpStream {
        let mut head = format!("{method} {path} HTTP/1.0\r\nContent-Length: {length}\r\n");
        if !self.headers.iter().any(|(name, _)| name == "Host") {
            head += &format!("Host: {}\r\n", self.address);
        }
        head.extend(self.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")));
        let mut stream = TcpStream::connect(&self.address).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(120))).unwrap();
        stream.write_all(format!("{head}\r\n{body}").as_bytes()).unwrap();
        stream
    }

    /// The messages are the user's and the assistant's by turns. Gives the session and the answer.
    #[track_caller]
    pub fn chat(&self, messages: &[&str]) -> (String, String) {
        let reply = self.post("/v1/chat/completions", chat_of(messages));
        let session = reply.header("x-hermes-session-id");
        (session, reply.ok()["choices"][0]["message"]["content"].as_str().unwrap().to_owned())
    }

    /// Gives the run's path.
    #[track_caller]
    pub fn start(&self, input: &str) -> String {
        format!(
            "/v1/runs/{}",
            self.post("/v1/runs", json!({ "input": input })).ok()["run_id"].as_str().unwrap()
        )
    }

    #[track_caller]
    pub fn until(&self, run: &str, status: &str) -> Value {
        eventually(status, || self.get(run).ok()["status"] == status);
        self.get(run).ok()
    }
}

impl Reply {
    pub fn read(stream: TcpStream) -> Self {
        let (mut body, mut head) = (BufReader::new(stream), String::new());
        while !head.ends_with("\r\n\r\n") {
            assert!(body.read_line(&mut head).unwrap() > 0, "no whole answer: {head}");
        }
        Self { status: head[9..12].parse().unwrap(), head, body }
    }

    /// Empty if there is none.
    pub fn header(&self, name: &str) -> String {
        let value = self.head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "));
        value.unwrap_or_default().to_owned()
    }

    pub fn text(mut self) -> String {
        let mut text = String::new();
        self.body.read_to_string(&mut text).unwrap();
        text
    }

    #[track_caller]
    pub fn ok(self) -> Value {
        let (status, text) = (self.status, self.text());
        assert!(status < 300, "{status}: {text}");
        serde_json::from_str(&text).unwrap()
    }

    #[track_caller]
    pub fn fails(self, status: u16, words: &str) {
        let (own, text) = (self.status, self.text());
        assert!(own == status && text.contains(words), "{own}: {text}");
        assert!(serde_json::from_str::<Value>(&text).unwrap()["error"]["message"].is_string());
    }

    /// The next event's id and data.
    pub fn event(&mut self) -> Option<(String, Value)> {
        let mut id = String::new();
        for line in self.body.by_ref().lines() {
            match line.unwrap().split_once(": ") {
                Some(("id", own)) => id = own.to_owned(),
                Some(("data", data)) => {
                    return Some((id, serde_json::from_str(data).unwrap_or_else(|_| data.into())));
                }
                _ => {}
            }
        }
        None
    }

    pub fn events(mut self) -> Vec<(String, Value)> {
        std::iter::from_fn(|| self.event()).collect()
    }
}

pub fn chat_of(messages: &[&str]) -> Value {
    let roles = ["user", "assistant"].into_iter().cycle();
    let messages: Vec<_> =
        roles.zip(messages).map(|(role, text)| json!({ "role": role, "content": text })).collect();
    json!({ "model": "hermes-agent", "messages": messages })
}
