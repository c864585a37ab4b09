//! Watches the inbox, which it opens read-only: no mail is marked, moved or deleted.

use std::convert::Infallible;
use std::fmt::Debug;
use std::time::Duration;

use async_imap::error::Error;
use async_imap::types::{Fetch, UnsolicitedResponse};
use async_imap::{Client, Session};
use futures_util::TryStreamExt;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;

use super::mail::{self, Head};
use super::{Email, Security, Server, TIMEOUT};
use crate::adapter::{Fault, FaultKind, Inbound, Intake};
use crate::platforms::api::TRANSFER_TIMEOUT;

/// Enough for the headers, and for most mail's text.
const FIRST_BYTES: usize = 256 << 10;
/// 25 MB of files, encoded. Of larger mail only the start is read.
const MAX_MAIL_BYTES: usize = 36 << 20;
const USUAL_POLL: Duration = Duration::from_secs(15);
/// Shorter than the time for which routers remember a silent connection.
const LONGEST_IDLE: Duration = Duration::from_secs(240);

trait Wire: AsyncRead + AsyncWrite + Unpin + Send + Debug {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send + Debug> Wire for T {}

#[derive(Serialize, Deserialize)]
struct Cursor {
    account: String,
    validity: u32,
    /// The first UID that has not been handled.
    next: u32,
    /// By the server's clock: all mail that came before this second is dealt with.
    floor: i64,
    /// After the server has numbered its mail anew, UIDs below this are judged by `floor`.
    renumbered_below: u32,
}

struct Listed {
    uid: u32,
    came: i64,
    size: usize,
}

struct Inbox<'a> {
    server: &'a Server,
    session: Session<Box<dyn Wire>>,
    validity: u32,
    can_idle: bool,
}

pub async fn log_in(email: &Email) -> Result<(), Fault> {
    Inbox::open(email).await.map(drop)
}

pub async fn listen(email: &Email, intake: &dyn Intake) -> Result<Infallible, Fault> {
    let mut inbox = Inbox::open(email).await?;
    let mut cursor = position(email, &mut inbox, intake).await?;
    intake.connected();
    loop {
        inbox.check().await?;
        while inbox.session.unsolicited_responses.try_recv().is_ok() {}
        for listed in inbox.list(&format!("{}:*", cursor.next)).await? {
            // A range that ends in `*` always holds the newest mail.
            let renumbered = listed.uid < cursor.renumbered_below;
            if listed.uid < cursor.next || renumbered && listed.came < cursor.floor {
                continue;
            }
            let arrival = read(email, &mut inbox, &listed, intake).await?;
            cursor.next = listed.uid.saturating_add(1);
            if !renumbered {
                cursor.floor = cursor.floor.max(listed.came);
            }
            intake.accept(arrival.into_iter().collect(), Some(json!(cursor))).await?;
        }
        cursor.next = cursor.next.max(cursor.renumbered_below);
        inbox = inbox.wait(email.poll).await?;
    }
}

/// Where to go on from. At the first start, that is after all the mail that is there.
async fn position(email: &Email, inbox: &mut Inbox<'_>, intake: &dyn Intake) -> Result<Cursor, Fault> {
    let (account, validity) = (email.address.to_string().to_lowercase(), inbox.validity);
    let stored = intake.cursor()?.and_then(|stored| serde_json::from_value::<Cursor>(stored).ok());
    let stored = match stored.filter(|cursor| cursor.account == account) {
        Some(cursor) if cursor.validity == validity => return Ok(cursor),
        other => other,
    };
    let newest = inbox.list("*").await?.pop();
    let end = newest.as_ref().map_or(1, |newest| newest.uid.saturating_add(1));
    let cursor = match stored {
        Some(old) => Cursor { validity, next: 1, renumbered_below: end, ..old },
        None => {
            let floor = newest.map_or(0, |newest| newest.came + 1);
            Cursor { account, validity, next: end, floor, renumbered_below: 0 }
        }
    };
    intake.accept(Vec::new(), Some(json!(cursor))).await?;
    Ok(cursor)
}

async fn read(
    email: &Email,
    inbox: &mut Inbox<'_>,
    listed: &Listed,
    intake: &dyn Intake,
) -> Result<Option<Inbound>, Fault> {
    let Some(mut raw) = inbox.content(listed.uid, FIRST_BYTES).await? else { return Ok(None) };
    let Some(head) = Head::read(email, &raw) else { return Ok(None) };
    // A stranger's mail is never fetched whole or taken apart.
    if !head.sender.verified || intake.standing(&head.sender).is_none() {
        return Ok(Some(head.unopened()));
    }
    let whole = listed.size <= MAX_MAIL_BYTES;
    if whole && raw.len() >= FIRST_BYTES {
        let Some(all) = inbox.content(listed.uid, MAX_MAIL_BYTES).await? else { return Ok(None) };
        raw = all;
    }
    let place = (whole && !email.skip_attachments).then(|| format!("{}/{}", inbox.validity, listed.uid));
    Ok(Some(head.opened(&raw, place.as_deref(), whole)))
}

/// `source` is `validity/uid/index`.
pub async fn download(email: &Email, source: &str) -> Result<Vec<u8>, Fault> {
    let gone = || Fault::new(FaultKind::Refused, "the mail with this file has left the inbox; send it again");
    let numbers: Vec<u32> = source.split('/').map_while(|number| number.parse().ok()).collect();
    let [validity, uid, index] = numbers[..] else { return Err(gone()) };
    let mut inbox = Inbox::open(email).await?;
    if inbox.validity != validity {
        return Err(gone());
    }
    let raw = inbox.content(uid, MAX_MAIL_BYTES).await?;
    raw.and_then(|raw| mail::attachment(&raw, index)).ok_or_else(gone)
}

impl<'a> Inbox<'a> {
    async fn open(email: &'a Email) -> Result<Self, Fault> {
        let server = &email.imap;
        let opening = async {
            let login = connect(server).await?.login(&email.username, &email.password).await;
            let mut session = login.map_err(|(error, _)| match error {
                Error::No(said) | Error::Bad(said) if !said.contains("UNAVAILABLE") => {
                    server.refused_login(reason(&said))
                }
                Error::Validate(_) => server.refused_login("the name or password holds a line break"),
                other => failed(server, other),
            })?;
            let can = session.capabilities().await.map_err(|error| failed(server, error))?;
            // NetEase opens no mailbox for a client that has not named itself.
            if can.has_str("ID") {
                let name = [("name", Some("Talaria")), ("version", Some(env!("CARGO_PKG_VERSION")))];
                session.id(name).await.map_err(|error| failed(server, error))?;
            }
            let mailbox = session.examine("INBOX").await.map_err(|error| failed(server, error))?;
            let validity = mailbox.uid_validity.ok_or_else(|| failed(server, Error::ConnectionLost))?;
            Ok(Self { server, session, validity, can_idle: can.has_str("IDLE") })
        };
        server.within(TIMEOUT, FaultKind::Passing, opening).await
    }

    /// Lets the server tell of new mail, and fails if the connection is gone.
    async fn check(&mut self) -> Result<(), Fault> {
        let server = self.server;
        let noop =
            async { self.session.run_command_and_check_ok("NOOP").await.map_err(|e| failed(server, e)) };
        server.within(TIMEOUT, FaultKind::Passing, noop).await
    }

    async fn fetch<T: Send>(
        &mut self,
        uids: &str,
        items: &str,
        keep: impl Fn(&Fetch) -> Option<T> + Send,
    ) -> Result<Vec<T>, Fault> {
        let (server, session) = (self.server, &mut self.session);
        let fetching = async move {
            let mut answers = session.uid_fetch(uids, items).await.map_err(|error| failed(server, error))?;
            let mut kept = Vec::new();
            while let Some(answer) = answers.try_next().await.map_err(|error| failed(server, error))? {
                kept.extend(keep(&answer));
            }
            Ok(kept)
        };
        let kept = server.within(TRANSFER_TIMEOUT, FaultKind::Passing, fetching).await?;
        // The answers also just end when the connection does.
        self.check().await?;
        Ok(kept)
    }

    /// In the order of their UIDs.
    async fn list(&mut self, uids: &str) -> Result<Vec<Listed>, Fault> {
        let describe = |answer: &Fetch| {
            let came = answer.internal_date().map_or(0, |date| date.timestamp());
            Some(Listed { uid: answer.uid?, came, size: answer.size? as usize })
        };
        let mut listed = self.fetch(uids, "(UID INTERNALDATE RFC822.SIZE)", describe).await?;
        listed.sort_by_key(|listed| listed.uid);
        Ok(listed)
    }

    /// The first `limit` bytes of a mail, or `None` if it has been deleted.
    async fn content(&mut self, uid: u32, limit: usize) -> Result<Option<Vec<u8>>, Fault> {
        let (uids, items) = (uid.to_string(), format!("(UID BODY.PEEK[]<0.{limit}>)"));
        let content = self.fetch(&uids, &items, |answer| Some(answer.body()?.to_vec())).await?.pop();
        if content.is_none() && !self.list(&uids).await?.is_empty() {
            let cause = format!("did not hand over mail {uid}; if that lasts, move it out of the inbox");
            return Err(self.server.fault(FaultKind::Passing, cause));
        }
        Ok(content)
    }

    /// Returns when there may be new mail.
    async fn wait(self, poll: Option<Duration>) -> Result<Self, Fault> {
        let (server, news) = (self.server, self.session.unsolicited_responses.clone());
        let has_news = move || {
            std::iter::from_fn(|| news.try_recv().ok())
                .any(|new| matches!(new, UnsolicitedResponse::Exists(_)))
        };
        if has_news() {
            return Ok(self);
        }
        if !self.can_idle {
            tokio::time::sleep(poll.unwrap_or(USUAL_POLL)).await;
            return Ok(self);
        }
        let longest = poll.unwrap_or(LONGEST_IDLE).min(LONGEST_IDLE);
        let mut idle = self.session.idle();
        let idling = async move {
            idle.init().await.map_err(|error| failed(server, error))?;
            if !has_news() {
                // The library's own timeout starts again with each sign of life.
                let (woken, _keep_waiting) = idle.wait();
                if let Ok(Err(error)) = tokio::time::timeout(longest, woken).await {
                    return Err(failed(server, error));
                }
            }
            idle.done().await.map_err(|error| failed(server, error))
        };
        let session = server.within(longest + TIMEOUT, FaultKind::Passing, idling).await?;
        Ok(Self { session, ..self })
    }
}

async fn connect(server: &Server) -> Result<Client<Box<dyn Wire>>, Fault> {
    let tcp = TcpStream::connect((server.host.as_str(), server.port)).await;
    let mut wire: Box<dyn Wire> = Box::new(tcp.map_err(|error| server.unreachable(error))?);
    if server.security == Security::StartTls {
        let mut plain = Client::new(wire);
        let agreed = plain.run_command_and_check_ok("STARTTLS", None).await;
        agreed.map_err(|error| server.unreachable(format!("STARTTLS failed ({error})")))?;
        // Whatever else came in the clear is dropped with the client's buffer.
        wire = plain.into_inner();
    }
    if server.security != Security::Plain {
        let secured = talaria_net::tls::secure(&server.host, wire).await;
        wire = Box::new(secured.map_err(|error| server.unreachable(error))?);
    }
    let mut client = Client::new(wire);
    if server.security != Security::StartTls {
        client.read_response().await.map_err(|error| server.unreachable(error))?;
    }
    Ok(client)
}

fn failed(server: &Server, error: Error) -> Fault {
    // A parser's error quotes all that it had read, which may be a whole mail.
    let cause: String = error.to_string().chars().take(200).collect();
    server.fault(FaultKind::Passing, format!("failed: {cause}"))
}

/// The server's own words, out of the library's `code: None, info: Some("…")`.
fn reason(said: &str) -> &str {
    said.split_once("Some(\"").map_or(said, |(_, words)| words.trim_end_matches("\")"))
}
