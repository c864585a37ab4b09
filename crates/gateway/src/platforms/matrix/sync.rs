//! Follows `/sync`. The token is stored with the messages that it covers, so none is lost or repeated.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::convert::Infallible;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use talaria_net::Method;

use super::Matrix;
use super::client::Client;
use super::event::{self, Room};
use crate::adapter::{Fault, FaultKind, Inbound, Intake, Sender};
use crate::platforms::api::{members, text};

const POLL_MS: &str = "30000";
/// Of 100 events each. What lies further back in a gap is given up, with a warning.
const MAX_GAP_PAGES: usize = 100;
/// Strangers' invitations are kept in case they are let in later, but not without end.
const MAX_INVITATIONS: usize = 100;
const EVENTS: [&str; 4] = ["m.room.message", "m.room.encrypted", "m.room.member", "m.room.name"];
const ENCRYPTED: &str =
    "This room is encrypted, and I cannot read encrypted messages. Invite me to a room with encryption off.";

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Cursor {
    user: String,
    since: Option<String>,
    /// By room, until the bot is in it.
    invitations: BTreeMap<String, Invitation>,
    /// The rooms that have been told that they cannot be read.
    encrypted: BTreeSet<String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Invitation {
    from: String,
    /// Whether it was there at the first start, which makes what followed it old history too.
    old: bool,
}

struct Listener<'a> {
    matrix: &'a Matrix,
    client: &'a Client,
    intake: &'a dyn Intake,
    cursor: Cursor,
    rooms: HashMap<String, Room>,
}

pub async fn listen(matrix: &Matrix, intake: &dyn Intake) -> Result<Infallible, Fault> {
    let client = &matrix.client;
    let user = client.user().await?;
    let stored = intake.cursor()?.and_then(|stored| serde_json::from_value::<Cursor>(stored).ok());
    let cursor = stored.filter(|cursor| cursor.user == user).unwrap_or(Cursor { user, ..Cursor::default() });
    let mut listener = Listener { matrix, client, intake, cursor, rooms: HashMap::new() };
    listener.step("0").await?;
    intake.connected();
    loop {
        listener.step(POLL_MS).await?;
    }
}

impl Listener<'_> {
    async fn step(&mut self, timeout_ms: &str) -> Result<(), Fault> {
        let before = self.cursor.clone();
        let batch = self.batch(timeout_ms).await?;
        let rooms = |section: &str| batch["rooms"][section].as_object().into_iter().flatten();
        let mut arrivals = Vec::new();
        for (room, _) in rooms("leave") {
            self.cursor.invitations.remove(room);
            self.cursor.encrypted.remove(room);
            self.rooms.remove(room);
        }
        for (room, news) in rooms("join") {
            if let Some(since) = self.cursor.since.clone() {
                arrivals.extend(self.read(room, news, &since).await?);
            }
            self.cursor.invitations.remove(room);
        }
        for (room, news) in rooms("invite") {
            self.note_invitation(room, members(&news["invite_state"]["events"]));
        }
        // The token also moves for what the filter hides, which is worth no write to the disk.
        let changed = self.cursor != before || self.cursor.since.is_none() || rooms("join").next().is_some();
        let Some(next) = batch["next_batch"].as_str() else {
            return Err(Fault::new(FaultKind::Passing, "Matrix answered /sync without a token"));
        };
        self.cursor.since = Some(next.to_owned());
        if changed {
            self.intake.accept(arrivals, Some(json!(self.cursor))).await?;
        }
        self.join().await;
        Ok(())
    }

    async fn batch(&mut self, timeout_ms: &str) -> Result<Value, Fault> {
        let nothing = json!({ "not_types": ["*"] });
        let filter = json!({
            "presence": nothing,
            "account_data": nothing,
            "room": {
                "ephemeral": nothing,
                "account_data": nothing,
                "state": { "types": EVENTS, "lazy_load_members": true },
                "timeline": { "types": EVENTS, "limit": if self.cursor.since.is_some() { 20 } else { 1 } },
            },
        })
        .to_string();
        let mut query = vec![("filter", filter.as_str()), ("timeout", timeout_ms)];
        query.extend(self.cursor.since.as_deref().map(|since| ("since", since)));
        match self.client.get(&["sync"], &query).await {
            Err(fault) if fault.message.ends_with("(HTTP 400)") && self.cursor.since.is_some() => {
                tracing::warn!("{fault}; the stored position is of no use, so Matrix is read from now on");
                self.cursor.since = None;
                self.client.get(&["sync"], &[("filter", &filter)]).await
            }
            answer => answer,
        }
    }

    async fn read(&mut self, id: &str, news: &Value, since: &str) -> Result<Vec<Inbound>, Fault> {
        let events = self.timeline(id, &news["timeline"], since).await?;
        let mut all = events.iter().chain(members(&news["state"]["events"]));
        if news["timeline"]["limited"] == true || all.any(|event| event.get("state_key").is_some()) {
            self.rooms.remove(id);
        }
        let me = self.cursor.user.clone();
        let mut arrivals = Vec::new();
        for event in events.iter().filter(|event| event["sender"] != me.as_str()) {
            if event["type"] == "m.room.encrypted" && self.may_speak(text(&event["sender"])) {
                self.explain_encryption(id).await;
            }
            if !event::is_spoken(event) {
                continue;
            }
            if !self.rooms.contains_key(id) {
                self.rooms.insert(id.to_owned(), Room::look_up(self.client, id).await?);
            }
            arrivals.push(event::inbound(self.matrix, &me, &self.rooms[id], event).await?);
        }
        Ok(arrivals)
    }

    /// Oldest first, with any gap filled, and without what was said before the bot was asked in.
    async fn timeline(&self, room: &str, timeline: &Value, since: &str) -> Result<Vec<Value>, Fault> {
        let mut newest_first: Vec<Value> = members(&timeline["events"]).iter().rev().cloned().collect();
        let mut gap =
            timeline["prev_batch"].as_str().filter(|_| timeline["limited"] == true).map(str::to_owned);
        let filter = json!({ "types": EVENTS }).to_string();
        let old = self.cursor.invitations.get(room).is_some_and(|invitation| invitation.old);
        let previously = |event: &Value, was: &str| event["unsigned"]["prev_content"]["membership"] == was;
        let is_entry = |event: &Value| self.is_own(event, "join") && !previously(event, "join");
        let is_start = |event: &Value| {
            self.is_own(event, "invite") || is_entry(event) && (old || !previously(event, "invite"))
        };
        for page in 0.. {
            let Some(from) = gap.take().filter(|_| !newest_first.iter().any(is_start)) else { break };
            if page == MAX_GAP_PAGES {
                tracing::warn!("Matrix room {room} has more news than can be read; the oldest is skipped");
                break;
            }
            let mut query = vec![("dir", "b"), ("limit", "100"), ("from", &from), ("filter", &filter)];
            // What was said between the invitation and the joining can be older than the token.
            if !newest_first.iter().any(is_entry) {
                query.push(("to", since));
            }
            let earlier = self.client.look_up(&["rooms", room, "messages"], &query).await?;
            newest_first.extend_from_slice(members(&earlier["chunk"]));
            gap = earlier["end"].as_str().filter(|end| *end != from).map(str::to_owned);
        }
        let start = newest_first.iter().position(is_start).or_else(|| newest_first.iter().position(is_entry));
        if let Some(start) = start {
            newest_first.truncate(start + 1);
        }
        newest_first.reverse();
        Ok(newest_first)
    }

    fn is_own(&self, event: &Value, membership: &str) -> bool {
        event["type"] == "m.room.member"
            && event["state_key"] == self.cursor.user.as_str()
            && event["content"]["membership"] == membership
    }

    fn may_speak(&self, user: &str) -> bool {
        let sender = Sender { id: user.to_owned(), name: user.to_owned(), verified: true, roles: Vec::new() };
        self.intake.standing(&sender).is_some()
    }

    fn note_invitation(&mut self, room: &str, state: &[Value]) {
        // The inviter's server writes the rest of this state; the homeserver puts the real event last.
        let Some(event) = state.iter().rfind(|event| self.is_own(event, "invite")) else { return };
        let from = text(&event["sender"]).to_owned();
        let welcome = self.may_speak(&from);
        if !welcome {
            tracing::warn!(
                "{from} invited the bot to {room} but may not speak to it; see MATRIX_ALLOWED_USERS"
            );
        }
        if welcome || self.cursor.invitations.len() < MAX_INVITATIONS {
            let old = self.cursor.since.is_none();
            self.cursor.invitations.insert(room.to_owned(), Invitation { from, old });
        }
    }

    /// A room that cannot be joined must not hold up the others, so a failure is only logged.
    async fn join(&mut self) {
        for (room, invitation) in self.cursor.invitations.clone() {
            if !self.may_speak(&invitation.from) {
                continue;
            }
            if let Err(fault) = self.client.write(Method::POST, &["rooms", &room, "join"], &json!({})).await {
                tracing::warn!("cannot join {room}: {fault}");
                if fault.kind == FaultKind::Refused {
                    self.cursor.invitations.remove(&room);
                }
            }
        }
    }

    async fn explain_encryption(&mut self, room: &str) {
        if self.cursor.encrypted.contains(room) {
            return;
        }
        let notice = json!({ "msgtype": "m.notice", "body": ENCRYPTED });
        match self.client.put_message(room, "encrypted", notice).await {
            Ok(_) => drop(self.cursor.encrypted.insert(room.to_owned())),
            Err(fault) => {
                tracing::warn!("cannot tell {room} that its encrypted messages are not read: {fault}")
            }
        }
    }
}
