//! Stores what arrives before the platform is told that it has, and each thing only once.
//!
//! A row is open until its chat has dealt with it, and then stays, without its text, to keep a repeat
//! out. What strangers write, and what is not meant for the bot, is never stored.

use std::sync::Arc;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use talaria_protocol::{Address, JournalError, Row, RowFilter, RowWrite, Rows, Trust};

use crate::adapter::{Body, Fault, FaultKind, Inbound, Intake, Sender};
use crate::outbox::Reply;
use crate::pairing::Pairing;
use crate::settings::{ChannelKind, OpenPlatform, Strangers, View};
use crate::{Gateway, access, chats, hooks};

pub(crate) const INBOX: &str = "inbox";
const CURSORS: &str = "cursors";
pub(crate) const TICKETS: &str = "tickets";

/// An open row of the inbox. Its group names the task that deals with it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Arrival {
    pub key: String,
    pub at_ms: i64,
    pub trust: Trust,
    pub inbound: Inbound,
}

impl Arrival {
    /// The group's oldest open ones.
    pub fn waiting(rows: &dyn Rows, group: &str, limit: u32) -> Result<Vec<Self>, JournalError> {
        let filter =
            RowFilter { group: Some(group), only_open: true, limit: Some(limit), newest_first: false };
        let read = |row: Row| {
            serde_json::from_value(row.value).map_err(|error| {
                JournalError(format!("cannot read the message {}: {error}; use a newer Talaria", row.key))
            })
        };
        rows.rows(INBOX, filter)?.into_iter().map(read).collect()
    }

    fn ticket(&self) -> Option<Row> {
        let value = self.inbound.ticket.clone()?;
        Some(Row { key: ticket_key(&self.inbound.chat), value, ..self.closed() })
    }

    /// Its row once it has been dealt with.
    pub fn closed(&self) -> Row {
        Row {
            key: self.key.clone(),
            group: String::new(),
            open: false,
            at_ms: self.at_ms,
            value: Value::Null,
        }
    }
}

/// A chat's threads share its ticket.
pub(crate) fn ticket_key(chat: &Address) -> String {
    format!("{}:{}", chat.platform, chat.chat)
}

/// One platform's way in.
pub(crate) struct Entrance<'a> {
    pub gateway: &'a Arc<Gateway>,
    pub platform: &'static str,
    pub on_connected: &'a (dyn Fn() + Send + Sync),
}

enum Verdict {
    /// For the task of this name.
    Queue(String, Trust),
    /// It is remembered, so that a repeat is not counted again.
    Refuse,
    Drop,
}

#[async_trait]
impl Intake for Entrance<'_> {
    fn cursor(&self) -> Result<Option<Value>, Fault> {
        Ok(self.gateway.ground.rows.row(CURSORS, self.platform).map_err(unstored)?.map(|row| row.value))
    }

    async fn accept(&self, arrivals: Vec<Inbound>, cursor: Option<Value>) -> Result<usize, Fault> {
        let (gateway, served) = (self.gateway, self.gateway.served());
        let (rows, at_ms) = (&*gateway.ground.rows, gateway.now_ms());
        let open = served
            .view
            .platform(self.platform)
            .ok_or_else(|| unstored(JournalError("it is switched off".into())))?;
        let (mut stored, mut tickets, mut new) = (Vec::<Row>::new(), Vec::new(), 0);
        for mut inbound in arrivals {
            let key = format!("{}:{}", self.platform, inbound.key);
            if stored.iter().any(|row| row.key == key) || rows.row(INBOX, &key).map_err(unstored)?.is_some() {
                continue;
            }
            new += 1;
            if !gateway.hooks_admit(&mut inbound).await {
                continue;
            }
            let mut arrival = Arrival { key, at_ms, trust: Trust::Outside, inbound };
            match self.judge(&served.view, open, &arrival, &stored).await.map_err(unstored)? {
                Verdict::Queue(group, trust) => {
                    arrival.trust = trust;
                    tickets.extend(arrival.ticket());
                    stored.push(Row { group, open: true, value: json!(arrival), ..arrival.closed() });
                }
                Verdict::Refuse => stored.push(arrival.closed()),
                Verdict::Drop => {}
            }
        }
        let tickets = self.current(tickets).map_err(unstored)?;
        let known = self.cursor()?;
        let cursor = cursor.filter(|cursor| known.as_ref() != Some(cursor));
        let cursor = cursor.map(|value| Row {
            key: self.platform.into(),
            group: String::new(),
            open: false,
            at_ms,
            value,
        });
        let inserts = stored.iter().map(|row| RowWrite::Insert(INBOX, row));
        let writes: Vec<_> = inserts
            .chain(tickets.iter().map(|row| RowWrite::Put(TICKETS, row)))
            .chain(cursor.iter().map(|row| RowWrite::Put(CURSORS, row)))
            .collect();
        if !writes.is_empty() {
            if !rows.write(&writes).map_err(unstored)? {
                return Err(unstored(JournalError("the same message arrived twice at once".to_owned())));
            }
            // Before the wait, which the adapter may not sit out.
            stored.iter().filter(|row| row.open).for_each(|row| gateway.wake(&row.group));
            rows.flush().await.map_err(unstored)?;
        }
        Ok(new)
    }

    fn connected(&self) {
        (self.on_connected)();
    }

    fn standing(&self, sender: &Sender) -> Option<Trust> {
        access::standing(self.gateway.served().view.platform(self.platform)?, sender, &self.pairing())
    }

    /// Once a day for a chat, since the alert may go to that chat and fail in its turn.
    fn undelivered(&self, chat: &str, cause: &str) -> Result<(), Fault> {
        let to = format!("{}:{chat}", self.platform);
        let alert = format!("a message to {to} was not delivered: {cause}");
        tracing::warn!("{alert}");
        self.gateway.ground.outbox.raise_daily(&to, &alert).map_err(unstored)
    }
}

impl Entrance<'_> {
    fn pairing(&self) -> Pairing {
        Pairing::new(&self.gateway.ground.home, self.gateway.now_ms())
    }

    /// Those that are no older than their chats' stored ones, oldest first.
    fn current(&self, tickets: Vec<Row>) -> Result<Vec<Row>, JournalError> {
        let served = self.gateway.served();
        let time = |ticket: &Row| served.view.platform(self.platform)?.adapter.ticket_time(&ticket.value);
        let mut current = Vec::new();
        for ticket in tickets {
            if self
                .gateway
                .ground
                .rows
                .row(TICKETS, &ticket.key)?
                .is_none_or(|old| time(&old) <= time(&ticket))
            {
                current.push(ticket);
            }
        }
        current.sort_by_key(time);
        Ok(current)
    }

    /// `earlier` are the rows that are about to be stored with this one.
    async fn judge(
        &self,
        view: &View,
        open: &OpenPlatform,
        arrival: &Arrival,
        earlier: &[Row],
    ) -> Result<Verdict, JournalError> {
        let (gateway, inbound, rules) = (self.gateway, &arrival.inbound, &open.access);
        let (text, is_addressed) = match &inbound.body {
            Body::Hook { route, payload, prompt, .. } => {
                gateway.ground.triggers.webhook(route, &arrival.key, payload).await.map_err(JournalError)?;
                return Ok(prompt
                    .as_ref()
                    .map_or(Verdict::Refuse, |_| Verdict::Queue(hooks::group(route), Trust::Outside)));
            }
            Body::Message { text, mentioned, .. } => {
                (Some(text), *mentioned || access::needs_no_mention(rules, inbound, text))
            }
            Body::Press { .. } => (None, true),
        };
        if !access::is_served(rules, inbound) {
            return Ok(Verdict::Drop);
        }
        let guest = access::is_group_guest(rules, inbound).then_some(Trust::Guest);
        let Some(trust) = access::standing(open, &inbound.sender, &self.pairing()).or(guest) else {
            if is_addressed {
                self.turn_away(open, arrival).await?;
            }
            return Ok(Verdict::Drop);
        };
        let group = access::session_key(&view.settings, inbound, trust);
        let is_command = text.is_none_or(|text| chats::Line::of(text).is_some());
        let is_under_way = || Ok(earlier.iter().any(|row| row.group == group) || gateway.knows(&group)?);
        if !(is_addressed || ((is_command || access::is_thread(inbound)) && is_under_way()?)) {
            return Ok(Verdict::Drop);
        }
        let kind = view.channel(&inbound.chat, inbound.parent.as_deref()).map(|channel| channel.kind);
        if kind == Some(ChannelKind::Feed) && !(is_command && trust == Trust::Owner) {
            return Ok(Verdict::Drop);
        }
        if trust != Trust::Owner && !self.is_within_rate(view, arrival).await? {
            return Ok(Verdict::Refuse);
        }
        if let (Some(name), Trust::Owner, None) = (&inbound.chat_name, trust, &inbound.parent) {
            gateway.ground.outbox.learn_name(&inbound.chat, name).map_err(JournalError)?;
        }
        Ok(Verdict::Queue(group, trust))
    }

    async fn is_within_rate(&self, view: &View, arrival: &Arrival) -> Result<bool, JournalError> {
        let limit = view.settings.gateway.guest_messages_per_minute.get();
        let excess = self.gateway.guest_messages.excess(arrival, 1, limit.into());
        if excess == 1 {
            let text = format!(
                "I take {limit} messages a minute from you, and have dropped this one. Send it again in a minute."
            );
            self.answer(arrival, text).await?;
        }
        Ok(excess == 0)
    }

    async fn turn_away(&self, open: &OpenPlatform, arrival: &Arrival) -> Result<(), JournalError> {
        let (Inbound { sender, direct, .. }, platform) = (&arrival.inbound, open.id);
        let why = if sender.verified { "is on no allowlist" } else { "could not be verified" };
        tracing::info!("{platform}: refused a message from {:?}, who {why}", sender.id);
        if open.access.strangers == Strangers::Ignore || !direct || !sender.verified {
            return Ok(());
        }
        let offered = self.pairing().offer(platform, &sender.id, &sender.name);
        let Ok(Some(code)) = offered.inspect_err(|cause| tracing::error!("{cause}")) else { return Ok(()) };
        let text = format!(
            "I do not know you yet. Within an hour, ask my owner to run:\n\n`talaria pairing approve {platform} {code}`\n\n\
             If you are the owner, add `--owner`."
        );
        self.answer(arrival, text).await
    }

    async fn answer(&self, arrival: &Arrival, text: String) -> Result<(), JournalError> {
        for ticket in self.current(Vec::from_iter(arrival.ticket()))? {
            self.gateway.ground.rows.write(&[RowWrite::Put(TICKETS, &ticket)])?;
        }
        let reply = Reply::new(format!("{}:refused", arrival.key), arrival.inbound.chat.clone(), text);
        self.gateway.ground.outbox.reply(reply).await.map_err(JournalError)
    }
}

fn unstored(cause: JournalError) -> Fault {
    Fault::new(FaultKind::Passing, format!("cannot store what has arrived: {cause}"))
}
