//! Checks and masks a message on its way into the journal.

use talaria_protocol::{Entry, Image, Lesson, Level, MAX_INPUT_BYTES, text};

use crate::session::Session;
use crate::sight;

/// A message that has yet to be stored.
#[derive(Default)]
pub(crate) struct Incoming {
    /// `None` for a person.
    pub source: Option<&'static str>,
    pub key: String,
    pub text: String,
    pub images: Vec<Image>,
    /// The skills that go with it.
    pub lessons: Vec<Lesson>,
}

impl Incoming {
    pub(super) fn notice(text: String) -> Self {
        Self { source: Some("tool"), text, ..Self::default() }
    }

    /// With its images as models take them, and a line in place of each that none can.
    pub(super) async fn fitted(mut self, session: &Session) -> Self {
        let sight::Fitted { images, refused, .. } = sight::fit(session, self.images).await;
        for line in refused {
            self.text.push_str(&format!("\n\n[{line}]"));
            session.notice(Level::Warning, line);
        }
        Self { images, ..self }
    }
}

/// The entry for a message, unless it is a repeat or is refused.
pub(super) fn input_entry(
    session: &Session,
    Incoming { source, key, text, images, .. }: Incoming,
) -> Option<Entry> {
    if text.trim().is_empty() && images.is_empty() {
        session.notice(Level::Error, "the message is empty");
        return None;
    }
    if text.len() > MAX_INPUT_BYTES {
        let limit = text::size(MAX_INPUT_BYTES as u64);
        session.notice(
            Level::Error,
            format!("the message is longer than {limit}; save it as a file and name that instead"),
        );
        return None;
    }
    // A person may mean to hand over a key that the home does not hold.
    let mask = session.agent.rule_book.mask();
    let text = if source.is_none() { mask.hide_known(&text) } else { mask.hide(&text) }.into_owned();
    let key = if key.is_empty() { format!("{:016x}", fastrand::u64(..)) } else { key };
    let stamp = (session.agent.clock)().strftime("%a %Y-%m-%d %H:%M %:z").to_string();
    (!session.fold().has_seen(&key)).then_some(Entry::Input { key, text, stamp, images })
}
