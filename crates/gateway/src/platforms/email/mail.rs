//! Turns a mail into an arrival. The headers are judged first; the body is read only if they pass.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use mail_parser::{HeaderName, Message, MessageParser, MessagePart, MimeHeaders, PartType};
use ring::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};
use talaria_protocol::Address;

use super::quotes::{Parted, part_html, part_text};
use super::{Email, PLATFORM, trust};
use crate::adapter::{Attachment, Body, Inbound, Sender};

const MAX_TEXT_CHARS: usize = 50_000;
const MAX_BODY_BYTES: usize = 1 << 20;
const MAX_SUBJECT_CHARS: usize = 200;
const MAX_ATTACHMENTS: usize = 20;
/// Mail within mail is freed by recursion, so this also bounds the stack.
const MAX_PARTS: usize = 500;
const ROBOTS: [&str; 4] = ["mailerdaemon", "postmaster", "noreply", "donotreply"];
const FORWARD_MARKS: [&str; 9] = ["fwd", "fw", "wg", "tr", "rv", "转发", "轉寄", "轉發", "転送"];
const REPLY_MARKS: [&str; 7] = ["re", "aw", "sv", "回复", "答复", "回覆", "返信"];

/// What an answer needs to join a thread. As JSON it is the message's id, so the outbox keeps it.
#[derive(Default, Serialize, Deserialize)]
pub struct Thread {
    pub subject: String,
    /// Without angle brackets: the thread's first mail, if that is another, and then this one.
    pub ids: Vec<String>,
}

pub struct Head {
    pub sender: Sender,
    key: String,
    thread: Thread,
}

impl Head {
    /// `None` for mail that no person sent, which an answer could start a loop with.
    pub fn read(email: &Email, raw: &[u8]) -> Option<Self> {
        let mail = MessageParser::default().parse_headers(raw).filter(|mail| !mail.parts.is_empty())?;
        let from = mail.from()?.first()?;
        let id = super::address(from.address()?).ok()?.0;
        if email.own.contains(&id) || is_automatic(&mail, &id) {
            tracing::info!("mail from {id} is automatic, and gets no answer");
            return None;
        }
        let verified = verify(email, &mail, raw, &id)
            .inspect_err(|why| tracing::warn!("mail that claims to be from {id} is ignored: {why}"))
            .is_ok();
        // Forged mail must not use up the key of a real one.
        let identity = match mail.message_id().filter(|_| verified) {
            Some(message) => digest(&SHA256, format!("{id} {message}").as_bytes()),
            None => digest(&SHA256, raw),
        };
        let first = mail.references().as_text_list().and_then(<[_]>::first).map(|first| &**first);
        let ids = first.or(mail.in_reply_to().as_text()).into_iter().chain(mail.message_id());
        let is_id =
            |id: &&str| id.len() <= 250 && id.bytes().all(|c| c.is_ascii_graphic() && !b"<>".contains(&c));
        Some(Self {
            key: BASE64_URL_SAFE_NO_PAD.encode(identity),
            thread: Thread {
                subject: one_line(mail.subject().unwrap_or_default(), MAX_SUBJECT_CHARS),
                ids: ids.filter(is_id).map(str::to_owned).collect(),
            },
            sender: Sender {
                name: one_line(from.name().unwrap_or(&id), 100),
                id,
                verified,
                roles: Vec::new(),
            },
        })
    }

    /// Says only that the sender wrote.
    pub fn unopened(self) -> Inbound {
        self.inbound("[This mail was not opened.]".to_owned(), String::new(), Vec::new())
    }

    /// Its files are offered if `place` says where the mail is. `whole` is false if `raw` is only its start.
    pub fn opened(self, raw: &[u8], place: Option<&str>, whole: bool) -> Inbound {
        let Some(mail) = parse(raw) else {
            return self.inbound(
                format!("[This mail has over {MAX_PARTS} parts, and was not read.]"),
                String::new(),
                Vec::new(),
            );
        };
        let Parted { mut own, mut quoted } = written(&mail);
        for enclosed in
            mail.attachments().filter_map(MessagePart::message).filter(|mail| !mail.parts.is_empty())
        {
            let from = enclosed.from().and_then(|from| from.first()?.address()).unwrap_or_default();
            let (subject, text) = (enclosed.subject().unwrap_or_default(), written(enclosed));
            quoted += &format!("\n\nFrom: {from}\nSubject: {subject}\n\n{}\n{}", text.own, text.quoted);
        }
        let subject = &self.thread.subject;
        if is_marked(subject, &FORWARD_MARKS) {
            // If nothing shows where the forwarded text starts, all of it may be.
            let text = if quoted.is_empty() { std::mem::take(&mut own) } else { quoted };
            quoted = format!("Subject: {subject}\n\n{}", text.trim());
        } else if !subject.is_empty() && !is_reply(subject) && !own.starts_with('/') {
            own = if own.is_empty() { subject.clone() } else { format!("Subject: {subject}\n\n{own}") };
        }
        let mut own = clipped(own.trim());
        if !whole {
            own += "\n\n[This mail is too large: only its start was read, and none of its files.]";
        } else if place.is_some() && mail.attachment_count() > MAX_ATTACHMENTS {
            own += &format!("\n\n[Only the first {MAX_ATTACHMENTS} of this mail's files were read.]");
        }
        let files = place.map(|place| attachments(&mail, place)).unwrap_or_default();
        self.inbound(own, clipped(quoted.trim()), files)
    }

    fn inbound(self, text: String, quoted: String, attachments: Vec<Attachment>) -> Inbound {
        Inbound {
            ticket: None,
            key: self.key,
            // Never `Reply-To`, which no check covers.
            chat: Address { platform: PLATFORM.id.to_owned(), chat: self.sender.id.clone(), thread: None },
            chat_name: Some(self.sender.name.clone()),
            parent: None,
            direct: true,
            sender: self.sender,
            body: Body::Message {
                id: serde_json::json!(self.thread).to_string(),
                text,
                mentioned: true,
                quoted: Some(quoted).filter(|quoted| !quoted.is_empty()),
                attachments,
            },
        }
    }
}

pub fn attachment(raw: &[u8], index: u32) -> Option<Vec<u8>> {
    let mail = parse(raw)?;
    Some(mail.attachment(index)?.contents().to_vec())
}

pub fn is_reply(subject: &str) -> bool {
    is_marked(subject, &REPLY_MARKS)
}

/// Safe in a header.
pub fn one_line(text: &str, most: usize) -> String {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join(" ").chars().take(most).collect()
}

fn parse(raw: &[u8]) -> Option<Message<'_>> {
    let parts = raw.split(|byte| *byte == b'\n').filter(|line| {
        line.get(..b"content-type".len()).is_some_and(|start| start.eq_ignore_ascii_case(b"content-type"))
    });
    (parts.count() <= MAX_PARTS).then(|| MessageParser::default().parse(raw))?
}

fn verify(email: &Email, mail: &Message<'_>, raw: &[u8], from: &str) -> Result<(), &'static str> {
    let ends = |blank: &[u8]| raw.windows(blank.len()).any(|window| window == blank);
    if raw.len() > 64 << 10 && !ends(b"\n\r\n") && !ends(b"\n\n") {
        return Err("its headers are too long");
    }
    let authors = mail
        .header_values(HeaderName::From)
        .map(|from| from.as_address().map_or(2, |all| all.iter().count()));
    if authors.sum::<usize>() != 1 {
        return Err("it has more than one From");
    }
    trust::vouches(header(mail, "Authentication-Results").as_deref(), email.authserv_id.as_deref(), from)?;
    // Otherwise whoever once got a signed mail from the owner could pass it on as an order.
    let untagged = |address: &str| match address.split_once('+').zip(address.rsplit_once('@')) {
        Some(((name, _), (_, domain))) => format!("{name}@{domain}").to_lowercase(),
        None => address.to_lowercase(),
    };
    // Nor may they add a `Cc` that the signature leaves out. They can add signatures, but remove none.
    let is_signed = |name| headers(mail, "DKIM-Signature").all(|signature| trust::signs(&signature, name));
    let lists = [mail.to().filter(|_| is_signed("to")), mail.cc().filter(|_| is_signed("cc"))];
    let mut recipients = lists.into_iter().flatten().flat_map(|list| list.iter());
    let is_own = |address: &str| email.own.iter().any(|own| untagged(own) == untagged(address));
    let repeated =
        [HeaderName::To, HeaderName::Cc].into_iter().any(|name| mail.header_values(name).count() > 1);
    match !repeated && recipients.any(|recipient| recipient.address().is_some_and(is_own)) {
        true => Ok(()),
        false => Err("no To or Cc that its signatures cover names EMAIL_ADDRESS or one of EMAIL_ALIASES"),
    }
}

/// The topmost of that name, as it was written.
fn header(mail: &Message<'_>, name: &str) -> Option<String> {
    headers(mail, name).next()
}

fn headers<'a>(mail: &'a Message<'a>, name: &'a str) -> impl Iterator<Item = String> + 'a {
    mail.headers().iter().filter(move |header| header.name().eq_ignore_ascii_case(name)).map(|found| {
        let value = mail.raw_message.get(found.offset_start as usize..found.offset_end as usize);
        String::from_utf8_lossy(value.unwrap_or_default()).trim().to_ascii_lowercase()
    })
}

fn is_automatic(mail: &Message<'_>, from: &str) -> bool {
    let says = |name: &str, test: fn(&str) -> bool| header(mail, name).is_some_and(|value| test(&value));
    let name = from.split(['@', '+']).next().unwrap_or_default().replace(['-', '_', '.'], "");
    says("Auto-Submitted", |value| !value.starts_with("no"))
        || says("Precedence", |value| ["bulk", "list", "junk", "auto_reply"].contains(&value))
        || says("Return-Path", |value| value == "<>")
        || says("Content-Type", |value| value.starts_with("multipart/report"))
        || ["List-Id", "List-Unsubscribe", "X-Autoreply", "X-Autorespond"]
            .iter()
            .any(|name| says(name, |_| true))
        || ROBOTS.contains(&name.as_str())
}

/// Apple Mail starts a new part after each picture, so a quotation runs on into the parts after it.
fn written(mail: &Message<'_>) -> Parted {
    let mut all = Parted::default();
    for part in mail.text_bodies() {
        let Parted { own, quoted } = match &part.body {
            PartType::Text(text) => part_text(&text[..text.floor_char_boundary(MAX_BODY_BYTES)]),
            PartType::Html(html) => part_html(&html[..html.floor_char_boundary(MAX_BODY_BYTES)]),
            _ => continue,
        };
        append(if all.quoted.is_empty() { &mut all.own } else { &mut all.quoted }, &own);
        append(&mut all.quoted, &quoted);
    }
    all
}

fn append(text: &mut String, more: &str) {
    if !text.is_empty() && !more.is_empty() {
        text.push('\n');
    }
    text.push_str(more);
}

fn attachments(mail: &Message<'_>, place: &str) -> Vec<Attachment> {
    let describe = |(index, part): (usize, &MessagePart<'_>)| Attachment {
        name: part
            .attachment_name()
            .unwrap_or(if part.is_message() { "mail.eml" } else { "file" })
            .to_owned(),
        media_type: part
            .content_type()
            .and_then(|kind| Some(format!("{}/{}", kind.ctype(), kind.subtype()?))),
        source: format!("{place}/{index}"),
        voice: false,
    };
    mail.attachments().take(MAX_ATTACHMENTS).enumerate().map(describe).collect()
}

fn is_marked(subject: &str, marks: &[&str]) -> bool {
    subject
        .split_once([':', '：'])
        .is_some_and(|(mark, _)| marks.contains(&mark.trim().to_lowercase().as_str()))
}

fn clipped(text: &str) -> String {
    match text.char_indices().nth(MAX_TEXT_CHARS) {
        Some((end, _)) => format!("{}\n[The text is cut after {MAX_TEXT_CHARS} characters.]", &text[..end]),
        None => text.to_owned(),
    }
}
