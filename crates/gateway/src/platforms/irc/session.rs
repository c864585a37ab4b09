//! One connection. IRC acknowledges nothing, so each command is followed by a ping: what has not been
//! refused by the time of its pong is done. That also keeps the bot within any server's flood limit.

use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::line::Line;
use super::said;
use super::settings::{Settings, is_channel, is_nick};
use crate::adapter::{Fault, FaultKind, Inbound};
use crate::platforms::api::{harmless, wait};

const BEAT: Duration = Duration::from_secs(60);
const PATIENCE: Duration = Duration::from_secs(60);
/// A line's 512 and its tags' 8,191, with room to spare.
const MAX_LINE_BYTES: usize = 16 << 10;
/// Of the lines that come while an answer is awaited.
const MAX_KEPT: usize = 1000;
/// For the pauses between the lines of one part, which the outbox gives three minutes.
const LONGEST_PAUSES: Duration = Duration::from_secs(90);

pub trait Wire: AsyncRead + AsyncWrite + Unpin + Send + Sync {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send + Sync> Wire for T {}

pub struct Session {
    pub settings: Arc<Settings>,
    pub nick: String,
    /// Whether the server names the account of each message's sender.
    pub tags_accounts: bool,
    /// What the gateway has not stored yet.
    pub heard: Vec<Inbound>,
    wire: Box<dyn Wire>,
    unread: Vec<u8>,
    /// The answer to the server's ping, until it is written.
    pong: Option<String>,
    joined: Vec<String>,
    pings: u64,
    next_beat: Instant,
    broken: Option<Fault>,
}

impl Session {
    pub fn new(settings: Arc<Settings>, wire: Box<dyn Wire>) -> Self {
        Self {
            nick: settings.nick.clone(),
            settings,
            wire,
            tags_accounts: false,
            heard: Vec::new(),
            unread: Vec::new(),
            pong: None,
            joined: Vec::new(),
            pings: 0,
            next_beat: Instant::now() + BEAT,
            broken: None,
        }
    }

    pub fn is_broken(&self) -> bool {
        self.broken.is_some()
    }

    pub fn knows_people(&self) -> bool {
        self.tags_accounts || self.settings.trust_nicks
    }

    /// Deals with one line, or with the heartbeat, unless `wanted` comes first.
    pub async fn idle(&mut self, wanted: impl Future<Output = ()>) -> Result<(), Fault> {
        let next_beat = self.next_beat;
        tokio::select! {
            biased;
            () = wanted => Ok(()),
            () = sleep_until(next_beat) => self.beat().await,
            line = self.read() => {
                line?;
                self.write([]).await
            }
        }
    }

    /// Also takes back the nick and the channels, if they were lost.
    async fn beat(&mut self) -> Result<(), Fault> {
        self.next_beat = Instant::now() + BEAT;
        self.ask((self.nick != self.settings.nick).then(|| format!("NICK {}", self.settings.nick))).await?;
        self.join_all().await.map(drop)
    }

    /// Returns the refusals.
    pub async fn join_all(&mut self) -> Result<Vec<Fault>, Fault> {
        let mut refusals = Vec::new();
        for channel in &self.settings.clone().channels {
            match self.join(channel).await {
                Err(fault) if self.is_broken() => return Err(fault),
                joined => refusals.extend(joined.err()),
            }
        }
        Ok(refusals)
    }

    pub async fn join(&mut self, channel: &str) -> Result<(), Fault> {
        let is_in = |session: &Self| session.joined.iter().any(|joined| joined == channel);
        if is_in(self) {
            return Ok(());
        }
        let (key, earlier) =
            (self.settings.channel_key.iter().map(|key| format!(" :{key}")), self.heard.len());
        let command = format!("JOIN {channel}{}", String::from_iter(key));
        let answers = self.ask([command]).await.map_err(harmless)?;
        // Some servers replay a channel's history to whoever joins.
        let news = self.heard.split_off(earlier).into_iter().filter(|said| said.chat.chat != channel);
        self.heard.extend(news);
        if is_in(self) {
            return Ok(());
        }
        let cure = format!("let the bot into {channel}, or check IRC_CHANNEL and IRC_CHANNEL_KEY");
        Err(self.refusal(FaultKind::Passing, &answers.into_iter().next_back().unwrap_or_default(), &cure))
    }

    /// A kick may be among what has not been read.
    async fn rejoin(&mut self, channel: &str) -> Result<(), Fault> {
        self.ask([]).await.map_err(harmless)?;
        self.join(channel).await
    }

    /// `last_nick` is the one under which a person last wrote.
    pub async fn tell(&mut self, chat: &str, last_nick: Option<&str>, text: &str) -> Result<(), Fault> {
        let target = match is_channel(chat) {
            true => self.rejoin(chat).await.map(|()| chat),
            false => self.nick_of(chat, last_nick).await.map_err(harmless),
        }?;
        let lines = said::lines(text, target);
        let pause =
            self.settings.pace.min(LONGEST_PAUSES / u32::try_from(lines.len() + 1).unwrap_or(u32::MAX));
        for (index, line) in lines.iter().enumerate() {
            if index > 0 {
                sleep(pause).await;
            }
            let answers = self.ask([format!("PRIVMSG {target} :{line}")]).await?;
            match answers.iter().find_map(|answer| self.unsent(answer)) {
                Some(fault) if index == 0 || fault.kind == FaultKind::Refused => return Err(fault),
                Some(fault) => return Err(Fault { kind: FaultKind::InDoubt, ..fault }),
                None => {}
            }
        }
        Ok(())
    }

    /// A nick that this person has now. Someone else may have taken the one that they had.
    async fn nick_of<'a>(&mut self, person: &'a str, last: Option<&'a str>) -> Result<&'a str, Fault> {
        if self.settings.trust_nicks {
            return Ok(person);
        }
        let last = last.filter(|nick| is_nick(nick) && !nick.eq_ignore_ascii_case(person));
        for nick in last.into_iter().chain([person]) {
            let is_theirs =
                |line: &Line| line.command == "330" && line.parameter(2).eq_ignore_ascii_case(person);
            if self.ask([format!("WHOIS {nick}")]).await?.iter().any(is_theirs) {
                return Ok(nick);
            }
        }
        let cause =
            format!("{person} is not logged in on IRC; it is sent once they are back, or write to the bot");
        Err(Fault::new(FaultKind::Passing, cause))
    }

    fn unsent(&self, answer: &Line) -> Option<Fault> {
        let (kind, cure) = match answer.number()? {
            263 | 439 | 707 => (FaultKind::Limited(wait(None)), "raise `pace_ms` if this is frequent"),
            401 => (FaultKind::Passing, "it is sent once they are back"),
            400..600 | 716 => (FaultKind::Refused, "check the modes of the channel or the person"),
            _ => return None,
        };
        Some(self.refusal(kind, answer, cure))
    }

    pub async fn quit(&mut self) {
        // The server ends the connection, and the nick is free once it has.
        drop(self.ask(["QUIT".to_owned()]).await);
    }

    pub fn refusal(&self, kind: FaultKind, line: &Line, cure: &str) -> Fault {
        let said = self.settings.hide(line.last()).replace(char::is_control, "");
        Fault::new(kind, format!("the IRC server answered: {}; {cure}", said.trim_end_matches('.')))
    }

    /// Returns the numbered replies that came before the server had dealt with the commands.
    async fn ask(&mut self, commands: impl IntoIterator<Item = String>) -> Result<Vec<Line>, Fault> {
        self.pings += 1;
        let token = format!("talaria{}", self.pings);
        self.write(commands.into_iter().chain([format!("PING {token}")])).await?;
        let answers = async {
            let mut answers = Vec::new();
            loop {
                match self.next().await? {
                    line if line.command == "PONG" && line.last() == token => return Ok(answers),
                    line if line.number().is_some() && answers.len() < MAX_KEPT => answers.push(line),
                    _ => {}
                }
            }
        };
        let answers = timeout(PATIENCE, answers).await;
        answers.unwrap_or_else(|_| Err(self.fail("it has stopped answering")))
    }

    pub async fn next(&mut self) -> Result<Line, Fault> {
        let line = self.read().await?;
        self.write([]).await?;
        Ok(line)
    }

    /// Nothing is lost if this is cancelled.
    async fn read(&mut self) -> Result<Line, Fault> {
        self.broken.clone().map_or(Ok(()), Err)?;
        let end = loop {
            match self.unread.iter().position(|byte| *byte == b'\n') {
                Some(end) => break end,
                None if self.unread.len() > MAX_LINE_BYTES => {
                    return Err(self.fail("it sent too long a line"));
                }
                None => self.unread.reserve(4096),
            }
            match self.wire.read_buf(&mut self.unread).await {
                Ok(0) => return Err(self.fail("it hung up")),
                Ok(_) => {}
                Err(error) => return Err(self.fail(&error.to_string())),
            }
        };
        let line = Line::parse(self.unread.drain(..=end).as_slice());
        let (is_own, channel) =
            (line.source.eq_ignore_ascii_case(&self.nick), line.parameter(0).to_ascii_lowercase());
        let is_kick = line.command == "KICK" && line.parameter(1).eq_ignore_ascii_case(&self.nick);
        match line.command.as_str() {
            "PING" => self.pong = Some(format!("PONG :{}", line.last().replace(char::is_control, ""))),
            "ERROR" => return Err(self.fail(line.last())),
            "NICK" if is_own => line.parameter(0).clone_into(&mut self.nick),
            "JOIN" if is_own && self.settings.channels.contains(&channel) => self.joined.push(channel),
            "PART" | "KICK" if is_kick || (is_own && line.command == "PART") => {
                self.joined.retain(|joined| *joined != channel);
            }
            "PRIVMSG" if self.heard.len() < MAX_KEPT => {
                let said = said::read(&line, self);
                self.heard.extend(said);
            }
            _ => {}
        }
        Ok(line)
    }

    pub async fn write(&mut self, lines: impl IntoIterator<Item = String>) -> Result<(), Fault> {
        let text: String = self.pong.take().into_iter().chain(lines).map(|line| line + "\r\n").collect();
        let written = timeout(PATIENCE, async {
            self.wire.write_all(text.as_bytes()).await?;
            self.wire.flush().await
        });
        let written = written.await.unwrap_or_else(|late| Err(late.into()));
        written.map_err(|error| self.fail(&error.to_string()))
    }

    fn fail(&mut self, cause: &str) -> Fault {
        let cause = self.settings.hide(cause).replace(char::is_control, "");
        let cure = if self.pings == 0 { "; check IRC_USE_TLS and IRC_SERVER_PASSWORD" } else { "" };
        let fault =
            Fault::new(FaultKind::InDoubt, format!("the connection to the IRC server ended: {cause}{cure}"));
        self.broken.insert(fault).clone()
    }
}
