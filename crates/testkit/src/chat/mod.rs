//! Stand-ins for chat platforms, on loopback. They refuse what the real ones refuse, and fail on demand.
//!
//! ```text
//! let telegram = Telegram::fast();            // `start()` keeps the real rate limits
//! let config = json!({ "platforms": { "telegram": telegram.settings() } });
//! telegram.say("42", "hello");                // user 42, in the chat `telegram.direct_chat("42")`
//! telegram.post(Said::new("42", "look").in_chat("-100").mentioning().with_file("a.txt", "hi"));
//! telegram.fail_next(Telegram::SEND, Trouble::DropAfter);
//! let question = telegram.wait_for("May I");
//! telegram.press("42", &question, "Allow");
//! ```

mod bluebubbles;
mod calling;
mod dingtalk;
mod discord;
mod discord_rest;
mod feishu;
mod feishu_web;
mod google_chat;
mod line;
mod mattermost;
mod messages;
mod qqbot;
mod record;
mod rsa;
mod signal;
mod slack;
mod slack_web;
mod teams;
mod telegram;
mod telegram_html;
mod twilio;
mod wecom_app;
mod wecom_bot;
mod weixin;
mod whatsapp;
mod wire;

use std::io::{self, BufReader};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

pub use bluebubbles::{BlueBubbles, Mac};
pub use calling::{Callback, Taken};
pub use dingtalk::{DingTalk, DingTalkOrg};
pub use discord::{Discord, Guild};
pub use feishu::{Feishu, FeishuTenant, FeishuWebhook};
pub use google_chat::{ChatApp, GoogleChat};
pub use line::{Line, OfficialAccount};
pub use mattermost::{Mattermost, Team};
pub use messages::{File, Said, Sent};
pub use qqbot::{QqBot, QqPlatform};
pub use record::Record;
pub use rsa::RsaKey;
use serde_json::Value;
pub use signal::{Signal, SignalCli};
pub use slack::{Slack, Workspace};
pub use teams::{Teams, Tenant};
pub use telegram::{BotApi, Telegram};
pub use twilio::{Carrier, Twilio};
pub use wecom_app::{Company, WeComApp};
pub use wecom_bot::{SmartBot, WeComBot};
pub use weixin::{Ilink, Weixin};
pub use whatsapp::{Business, WhatsApp};
use wire::{Answer, Request};

/// How often a waiting connection looks for news.
const TICK: Duration = Duration::from_millis(5);

/// Runs until the test process ends. Clones are the same stand-in.
pub struct StandIn<S> {
    /// Such as `http://127.0.0.1:40123`.
    pub origin: String,
    state: Arc<Mutex<State<S>>>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Trouble {
    /// A 429 that asks for this many seconds.
    Limited(u64),
    /// Hangs up without taking the request.
    DropBefore,
    /// Takes the request, then hangs up without an answer.
    DropAfter,
    /// Takes the request and never answers, so that the client can be killed at that point.
    StallAfter,
    /// Refuses the markup.
    Markup,
    /// This status, with a body that echoes the path and credentials as a proxy's may.
    Status(u16),
}

/// What differs between platforms.
pub trait Service: Default + Send + 'static {
    /// The key under `extra` for the port on which the bot takes calls, if the platform calls in.
    const PORT: Option<&'static str> = None;

    /// The call's name, for [`StandIn::fail_next`] and [`StandIn::calls`].
    fn name(request: &Request) -> String;
    fn answer(stand_in: &StandIn<Self>, request: &Request) -> Answer;
    fn error(status: u16, reason: &str) -> Answer;
    fn limited(seconds: u64) -> Answer;
    fn bad_markup() -> Answer;
    fn settings(origin: &str) -> Value;
    fn direct_chat(user: &str) -> String;
    fn post(&mut self, record: &mut Record, said: &Said) -> String;
    fn press(&mut self, record: &mut Record, user: &str, message: &Sent, data: &str);
    /// Delivers the newest message a second time.
    fn redeliver(&mut self, record: &mut Record) {
        record.call_again();
    }
    /// Serves a connection that asks to become a WebSocket or a stream of events.
    fn converse(_stand_in: &StandIn<Self>, _request: &Request, _socket: &TcpStream) -> io::Result<()> {
        Ok(())
    }
}

#[derive(Default)]
struct State<S> {
    record: Record,
    service: S,
}

impl<S: Service> StandIn<S> {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a free port");
        let origin = format!("http://{}", listener.local_addr().expect("a bound address"));
        let stand_in = Self { origin: origin.clone(), state: Arc::default() };
        stand_in.lock().record.origin = origin;
        let server = stand_in.clone();
        std::thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let server = server.clone();
                std::thread::spawn(move || {
                    let port = socket.peer_addr()?.port();
                    server.lock().record.sockets.insert(port, socket.try_clone()?);
                    let served = server.serve(&socket);
                    server.lock().record.sockets.remove(&port);
                    served
                });
            }
        });
        if S::PORT.is_some() {
            stand_in.start_calling();
        }
        stand_in
    }

    /// One without rate limits, whose [`StandIn::settings`] turn pacing off.
    pub fn fast() -> Self {
        let stand_in = Self::start();
        stand_in.lock().record.fast = true;
        stand_in
    }

    /// The value of `platforms.<id>`: `enabled`, `token` and `extra`. JSON is YAML too.
    pub fn settings(&self) -> Value {
        let mut settings = S::settings(&self.origin);
        if self.lock().record.fast {
            settings["extra"]["pace_ms"] = 0.into();
        }
        if let Some(key) = S::PORT {
            settings["extra"][key] = self.bot_port().into();
        }
        settings
    }

    pub fn direct_chat(&self, user: &str) -> String {
        S::direct_chat(user)
    }

    /// A direct message. Returns its id.
    pub fn say(&self, user: &str, text: &str) -> String {
        self.post(Said::new(user, text))
    }

    pub fn post(&self, said: Said) -> String {
        let state = &mut *self.lock();
        state.service.post(&mut state.record, &said)
    }

    /// Presses the first button whose label holds `label`, in any letter case.
    #[track_caller]
    pub fn press(&self, user: &str, message: &Sent, label: &str) {
        let button =
            message.buttons.iter().find(|(own, _)| own.to_lowercase().contains(&label.to_lowercase()));
        let Some((_, data)) = button else { panic!("no button `{label}` in {message:?}") };
        let state = &mut *self.lock();
        state.service.press(&mut state.record, user, message, data);
    }

    pub fn redeliver(&self) {
        let state = &mut *self.lock();
        state.service.redeliver(&mut state.record);
    }

    /// Hangs up on every open connection.
    pub fn cut(&self) {
        self.lock().record.sockets.values().for_each(|socket| drop(socket.shutdown(Shutdown::Both)));
    }

    /// The bot's messages, oldest first.
    pub fn sent(&self) -> Vec<Sent> {
        self.lock().record.sent.clone()
    }

    /// Looks at them without a copy.
    pub fn with_sent<T>(&self, look: impl FnOnce(&[Sent]) -> T) -> T {
        look(&self.lock().record.sent)
    }

    pub fn texts(&self) -> Vec<String> {
        self.lock().record.sent.iter().map(|sent| sent.text.clone()).collect()
    }

    /// Waits for a message of the bot's that holds this text.
    #[track_caller]
    pub fn wait_for(&self, text: &str) -> Sent {
        self.wait_until(text, |sent| sent.text.contains(text))
    }

    #[track_caller]
    pub fn wait_until(&self, what: &str, fits: impl Fn(&Sent) -> bool) -> Sent {
        let deadline = Instant::now() + Duration::from_secs(60);
        loop {
            if let Some(sent) = self.lock().record.sent.iter().find(|sent| fits(sent)) {
                return sent.clone();
            }
            let (texts, refusals) = (|| self.texts(), || self.refusals());
            assert!(Instant::now() < deadline, "no `{what}` in {:#?}\nrefused: {:#?}", texts(), refusals());
            std::thread::sleep(TICK);
        }
    }

    /// How many requests of this name have come, failed ones too.
    pub fn calls(&self, name: &str) -> usize {
        self.lock().record.calls.get(name).copied().unwrap_or_default()
    }

    /// Waits until this many sockets have been opened in all. Discord and Slack give a new bot nothing
    /// of what was said before its first.
    #[track_caller]
    pub fn wait_for_connections(&self, count: usize) {
        crate::eventually("the bot has connected", || self.lock().record.connections >= count);
    }

    pub fn connections(&self) -> usize {
        self.lock().record.connections
    }

    /// How many of those planned by [`StandIn::fail_next`] have not happened.
    pub fn troubles_to_come(&self) -> usize {
        self.lock().record.troubles.len()
    }

    /// The rules that the bot has broken.
    pub fn refusals(&self) -> Vec<String> {
        self.lock().record.refusals.clone()
    }

    /// Has the next call of this name fail. Several are used up in order.
    pub fn fail_next(&self, name: &str, trouble: Trouble) {
        self.lock().record.troubles.push((name.into(), trouble));
    }

    /// While it is down, every request gets a 503 and sockets are cut. Users can still write.
    pub fn set_down(&self, down: bool) {
        self.lock().record.down = down;
    }

    fn lock(&self) -> MutexGuard<'_, State<S>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn serve(&self, socket: &TcpStream) -> io::Result<()> {
        socket.set_nodelay(true)?;
        let mut reader = BufReader::new(socket);
        loop {
            let request = Request::read(&mut reader)?;
            let trouble = self.lock().record.note(S::name(&request));
            let answer = match trouble {
                None if request.headers.contains_key("sec-websocket-key")
                    || request.header("accept") == "text/event-stream" =>
                {
                    return S::converse(self, &request, socket);
                }
                None => S::answer(self, &request),
                Some(Trouble::Limited(seconds)) => S::limited(seconds),
                Some(Trouble::Markup) => S::bad_markup(),
                Some(Trouble::Status(status)) => {
                    S::error(status, &format!("failed: {} {}", request.path, request.header("authorization")))
                }
                Some(Trouble::DropBefore) => return Ok(()),
                Some(Trouble::DropAfter | Trouble::StallAfter) => {
                    S::answer(self, &request);
                    if trouble == Some(Trouble::StallAfter) {
                        io::copy(&mut reader, &mut io::sink())?;
                    }
                    return Ok(());
                }
            };
            answer.write(socket)?;
        }
    }
}

impl<S> Clone for StandIn<S> {
    fn clone(&self) -> Self {
        Self { origin: self.origin.clone(), state: Arc::clone(&self.state) }
    }
}
