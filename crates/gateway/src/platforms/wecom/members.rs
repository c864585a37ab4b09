//! Hands messages in under the user id that allowlists name, where WeCom gives only an open id.
//!
//! Invariant: taking a message never waits for WeCom. One whose sender must be looked up waits in the
//! cursor, on the disk, beside the ids that are known.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::{Mutex, Notify};

use crate::adapter::{Fault, FaultKind, Inbound, Intake, Sender};
use crate::platforms::aliases;

const MAX_KNOWN: usize = 1000;
const MAX_WAITING: usize = 200;
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(120);

pub struct Members<'a> {
    intake: &'a dyn Intake,
    can_look_up: bool,
    /// It is held while the cursor is changed.
    turn: Mutex<()>,
    news: Notify,
}

#[derive(Default, Serialize, Deserialize)]
struct Book {
    /// User ids by open id.
    known: BTreeMap<String, String>,
    /// With their tickets.
    waiting: Vec<(Inbound, Option<Value>)>,
}

impl<'a> Members<'a> {
    pub fn new(intake: &'a dyn Intake, can_look_up: bool) -> Self {
        Self { intake, can_look_up, turn: Mutex::default(), news: Notify::new() }
    }

    /// Returns once it is on the disk.
    pub async fn take(&self, mut inbound: Inbound) -> Result<(), Fault> {
        let id = inbound.sender.id.clone();
        if !(self.can_look_up && is_open_id(&id)) {
            return self.intake.accept(vec![self.named(inbound, &id)], None).await.map(drop);
        }
        let _turn = self.turn.lock().await;
        let mut book = self.book()?;
        let would_overtake = book.waiting.iter().any(|(earlier, _)| earlier.sender.id == id);
        if let Some(user) = book.known.get(&id).filter(|_| !would_overtake) {
            return self.intake.accept(vec![self.named(inbound, user)], None).await.map(drop);
        }
        if book.waiting.len() >= MAX_WAITING {
            let cause = format!("{MAX_WAITING} messages already wait for WeCom to name their senders");
            return Err(Fault::new(FaultKind::Passing, cause));
        }
        if book.waiting.iter().all(|(earlier, _)| earlier.key != inbound.key) {
            let ticket = inbound.ticket.take();
            book.waiting.push((inbound, ticket));
        }
        self.intake.accept(Vec::new(), Some(json!(book))).await?;
        self.news.notify_one();
        Ok(())
    }

    /// Hands in what waits, oldest first. `look_up` is given its sender's id and its ticket.
    pub async fn resolve<F>(&self, look_up: impl Fn(String, Value) -> F) -> Result<Infallible, Fault>
    where
        F: Future<Output = Result<Option<String>, Fault>>,
    {
        let mut pause = FIRST_PAUSE;
        loop {
            let Book { known, waiting } = self.book()?;
            let Some(oldest @ (Inbound { sender: Sender { id, .. }, .. }, ticket)) = waiting.first() else {
                self.news.notified().await;
                continue;
            };
            let found = match known.get(id) {
                Some(user) => Ok(Some(user.clone())),
                None => look_up(id.clone(), ticket.clone().unwrap_or_default()).await,
            };
            let ready = match found.inspect_err(|fault| tracing::warn!("no user id for {id}: {fault}")) {
                Ok(user) => Some((oldest, user)),
                Err(fault) if fault.kind == FaultKind::Refused => Some((oldest, None)),
                // Whoever is listed by open id need not wait for WeCom.
                Err(_) => waiting
                    .iter()
                    .find(|(own, _)| self.intake.standing(&own.sender).is_some())
                    .zip(Some(None)),
            };
            if let Some(((inbound, ticket), user)) = ready {
                self.release(Inbound { ticket: ticket.clone(), ..inbound.clone() }, user).await?;
                pause = FIRST_PAUSE;
            } else {
                let _ = tokio::time::timeout(pause, self.news.notified()).await;
                pause = LONGEST_PAUSE.min(pause * 2);
            }
        }
    }

    async fn release(&self, inbound: Inbound, user: Option<String>) -> Result<(), Fault> {
        let _turn = self.turn.lock().await;
        let (mut book, id) = (self.book()?, inbound.sender.id.clone());
        book.waiting.retain(|(other, _)| other.key != inbound.key);
        if book.known.len() >= MAX_KNOWN {
            book.known.pop_first();
        }
        book.known.extend(user.clone().map(|user| (id.clone(), user)));
        self.intake.accept(vec![self.named(inbound, &user.unwrap_or(id))], Some(json!(book))).await.map(drop)
    }

    /// WeCom ignores the case of an id, and a list may name the open id itself.
    fn named(&self, inbound: Inbound, user: &str) -> Inbound {
        let sender =
            aliases::sender(self.intake, &[user, &user.to_lowercase(), &inbound.sender.id], Some(user));
        Inbound { sender: sender.unwrap_or_else(|| inbound.sender.clone()), ..inbound }
    }

    fn book(&self) -> Result<Book, Fault> {
        Ok(self.intake.cursor()?.and_then(|cursor| serde_json::from_value(cursor).ok()).unwrap_or_default())
    }
}

/// An id without the company that may stand before it.
pub fn bare(id: &str) -> &str {
    id.rsplit(':').next().unwrap_or(id)
}

fn is_open_id(id: &str) -> bool {
    bare(id).starts_with("wo") && bare(id).len() >= 24
}
