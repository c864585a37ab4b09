//! The terms of the contract, in the order in which one conversation goes through them.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;
use talaria_gateway::adapter::{Limit, Setup};
use talaria_gateway::platforms::PLATFORMS;
use talaria_protocol::{RowWrite, Rows};
use talaria_store::{Disk, Store};
use talaria_testkit::{Received, Server, call, eventually, say, unfinished};

use super::Counterpart;
use crate::gateway::Daemon;
use crate::secrets::traces;
use crate::world::World;

/// Platforms that take more than this in one message get it whole.
const LONGEST_REPLY_CHARS: usize = 40_000;
const SENTENCE_CHARS: usize = 20;

pub fn keeps_the_contract(other: &dyn Counterpart) {
    let mut run = Run::new(other);
    run.checks_its_credentials();
    run.start();
    run.exchange("hello");
    run.answers_a_repeat_once();
    run.ignores_strangers_and_forgers();
    run.splits_a_long_chinese_reply();
    run.waits_out_a_rate_limit();
    run.reconnects();
    run.asks_for_approval();
    run.survives_a_restart();
    run.answered_each_message_once();
    run.shows_no_secret();
    assert_eq!(other.refusals(), [""; 0]);
}

struct Run<'a> {
    other: &'a dyn Counterpart,
    daemon: Option<Daemon>,
    world: World,
    long_reply: String,
    /// The words that have been asked, each of which must be answered once.
    asked: Vec<&'static str>,
    printed: String,
}

impl<'a> Run<'a> {
    fn new(other: &'a dyn Counterpart) -> Self {
        let sentences = (room(other) * 3 / 2).min(LONGEST_REPLY_CHARS) / SENTENCE_CHARS;
        let long_reply: String =
            (0..sentences).map(|at| format!("第{at:04}句话说的是今天的天气很不错🌧。")).collect();
        let long = long_reply.clone();
        let has_stalled = AtomicBool::new(false);
        let world = World::with(Server::with(move |request| match word_asked(request).as_str() {
            "stall" if !has_stalled.swap(true, Ordering::SeqCst) => unfinished(&[]).then_stall(),
            "long" => say(&long),
            "delete" if request.messages().last().unwrap()["role"] != "tool" => {
                call("terminal", json!({ "command": "rm -rf old" }))
            }
            word => say(&format!("re {word}.")),
        }));
        Self { other, daemon: None, world, long_reply, asked: Vec::new(), printed: String::new() }
    }

    fn configure(&self, respell: impl Fn(String) -> String) {
        let mut settings = self.other.settings();
        settings["allow_from"] = self.other.owner().into_iter().collect();
        let platforms = respell(json!({ self.other.id(): settings }).to_string());
        self.world.configure(&format!("platforms: {platforms}\nlogging: {{level: debug}}\n"));
    }

    fn checks_its_credentials(&mut self) {
        let id = self.other.id();
        let spoil = |config: String| {
            let written = self.other.secrets().into_iter().map(|secret| json!(secret).to_string());
            written.fold(config, |config, secret| config.replace(&secret, "\"FAKE\"")).replace("FAKE", "EKAF")
        };
        self.configure(spoil);
        let wrong = self.world.run(&["gateway", "setup", id]);
        self.configure(|config| config);
        let right = self.world.run(&["gateway", "setup", id]);
        assert!(right.ok().contains("works") && !right.stderr.contains("no effect"), "{}", right.stderr);
        // Nobody but a sender can judge a webhook's secret, and signal-cli's daemon has none.
        if !matches!(id, "webhook" | "signal") {
            wrong.fails_with(&["does not work"]);
        }
        self.printed = [wrong.stderr, right.stdout, right.stderr].concat();
    }

    fn start(&mut self) {
        let connections = self.connections();
        self.daemon = Some(Daemon::of(self.world.command(&["gateway", "run"])));
        eventually("the platform connects", || self.connections() > connections);
        self.other.settle();
    }

    /// Lets it record what it has sent.
    fn stop(&mut self) {
        let daemon = self.daemon.take().unwrap();
        daemon.terminate();
        daemon.exit_code();
        self.other.cut();
    }

    #[track_caller]
    fn exchange(&mut self, word: &'static str) {
        self.other.say(&format!("ask-{word}"));
        self.expect(word);
    }

    #[track_caller]
    fn expect(&mut self, word: &'static str) {
        self.asked.push(word);
        eventually(&format!("`{word}` is answered"), || self.count(&format!("re {word}.")) > 0);
    }

    fn answers_a_repeat_once(&mut self) {
        let store = Store::open(&self.world.home, Disk::of(&self.world.home)).unwrap();
        let rows: &dyn Rows = &store;
        let cursor = rows.row("cursors", self.other.id()).unwrap();
        self.exchange("twice");
        if !self.other.redeliver() {
            self.stop();
            let rewind: Vec<_> = cursor.iter().map(|row| RowWrite::Put("cursors", row)).collect();
            rows.write(&rewind).unwrap();
            self.start();
        }
        self.exchange("later");
    }

    fn ignores_strangers_and_forgers(&mut self) {
        self.other.say_as_stranger("ask-stranger");
        self.other.forge("ask-forger");
        self.exchange("owner");
    }

    fn splits_a_long_chinese_reply(&mut self) {
        let before = self.other.texts().len();
        self.other.say("ask-long");
        let whole = || self.other.texts()[before..].concat().split_whitespace().collect::<String>();
        eventually("the long reply is whole", || whole().contains(&self.long_reply));
        let is_too_long = self.long_reply.chars().count() > room(self.other);
        assert!(!is_too_long || self.other.texts().len() > before + 1, "it was not split");
    }

    fn waits_out_a_rate_limit(&mut self) {
        self.other.limit_next();
        self.exchange("patient");
        assert!(self.other.has_limited());
    }

    fn reconnects(&mut self) {
        // What has been shown is on record by the time that the next reply is.
        self.exchange("before");
        self.other.cut();
        self.other.settle();
        self.exchange("again");
    }

    fn asks_for_approval(&mut self) {
        if self.other.owner().is_none() {
            return;
        }
        self.world.write_home("workspace/old/file", "");
        self.other.say("ask-delete");
        eventually("the question comes", || self.count("rm -rf old") > 0);
        assert!(self.world.home.join("workspace/old").exists());
        self.other.say("yes");
        self.expect("delete");
        assert!(!self.world.home.join("workspace/old").exists());
    }

    fn survives_a_restart(&mut self) {
        self.other.say("ask-stall");
        eventually("the model is asked", || self.requests("stall") > 0);
        self.daemon = None;
        self.other.cut();
        if self.other.keeps_messages() {
            self.other.say("ask-meanwhile");
        }
        self.start();
        // A message that comes during a turn joins it, so its answer may stand for both.
        let answered = |word| self.count(&format!("re {word}.")) > 0;
        eventually("the turn goes on", || answered("stall") || answered("meanwhile"));
        if self.other.keeps_messages() {
            self.expect("meanwhile");
        }
        self.exchange("last");
    }

    fn answered_each_message_once(&self) {
        for word in &self.asked {
            let copies: Vec<_> =
                self.other.texts().into_iter().filter(|text| text.contains(&format!("re {word}."))).collect();
            let unlabelled = copies.iter().filter(|text| !text.contains("may be a repeat"));
            assert!(unlabelled.count() <= 1, "{copies:#?}");
        }
        let seen: String = self.world.model.requests().into_iter().map(|request| request.body).collect();
        assert!(!seen.contains("ask-stranger") && !seen.contains("ask-forger"));
        assert_eq!((self.requests("twice"), self.count("re twice.")), (1, 1));
        assert_eq!((self.count("re patient."), self.count("pairing approve")), (1, 0));
    }

    fn shows_no_secret(&self) {
        let shown =
            [self.log(), traces(&self.world), self.other.texts().concat(), self.printed.clone()].concat();
        for secret in self.other.secrets().iter().map(String::as_str).chain(["FAKE", "EKAF"]) {
            assert_eq!(shown.lines().find(|line| line.contains(secret)), None);
        }
    }

    fn count(&self, words: &str) -> usize {
        self.other.texts().iter().filter(|text| text.contains(words)).count()
    }

    fn requests(&self, word: &str) -> usize {
        self.world.model.requests().iter().filter(|request| word_asked(request) == word).count()
    }

    fn connections(&self) -> usize {
        self.log().matches(&format!("{}: connected", self.other.id())).count()
    }

    fn log(&self) -> String {
        self.world.read_home("logs/gateway.log")
    }
}

impl Drop for Run<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let lines =
                self.log().lines().filter(|line| !line.contains("DEBUG")).collect::<Vec<_>>().join("\n");
            eprintln!("{lines}\nrefused: {:#?}", self.other.refusals());
        }
    }
}

/// About how many Chinese characters one message holds.
fn room(other: &dyn Counterpart) -> usize {
    let settings = other.settings();
    let setup = Setup {
        token: settings["token"].as_str(),
        extra: settings["extra"].as_object().unwrap(),
        variable: &|_| None,
        http: &Default::default(),
        home: Path::new("/nonexistent"),
    };
    let platform = PLATFORMS.iter().find(|platform| platform.id == other.id()).unwrap();
    match (platform.open)(&setup).unwrap().expect("it has credentials").traits().limit {
        Limit::Bytes(bytes) => bytes / 3,
        Limit::Characters(count) | Limit::Utf16(count) => count,
    }
}

/// The word after the newest `ask-`, wherever a platform's wrapping has put it.
fn word_asked(request: &Received) -> String {
    let told = request.texts("user").concat();
    let after = told.rsplit_once("ask-").map_or("", |(_, after)| after);
    after.chars().take_while(char::is_ascii_lowercase).collect()
}
