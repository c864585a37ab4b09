//! Puts the sound in a message into words.
//!
//! Only a voice message that the sender recorded counts as the sender's words; any other recording is
//! outside text. Neither is ever read as a command or an approval.
//!
//! Invariant: the message stays in the inbox meanwhile, and goes on to the session whatever becomes of this.

use std::path::Path;

use async_trait::async_trait;
use talaria_protocol::{Entry, Op, text};

use super::{Chat, Done, Line, RETRY, link};
use crate::adapter::Attachment;
use crate::inbox::Arrival;
use crate::render::literal;

/// More than is said in an hour.
const MAX_TRANSCRIPT_BYTES: usize = 100_000;

#[async_trait]
pub trait Transcriber: Send + Sync {
    /// Whether the chat is shown what was heard.
    fn echoes(&self) -> bool;

    /// Whether the next recording has to wait for a model's download.
    fn must_download(&self) -> bool;

    /// Empty if nothing is said. Dropping the future stops the work.
    async fn transcribe(&self, recording: Recording<'_>) -> Result<String, String>;
}

pub struct Recording<'a> {
    pub path: &'a Path,
    pub is_owners: bool,
    /// Whether it must not go to a cloud model.
    pub local_only: bool,
}

/// What a file adds to its message.
pub(super) enum Heard {
    Nothing,
    /// The sender's own.
    Words(String),
    /// A line for the model.
    Remark(String),
}

impl Chat<'_> {
    /// `key` is the file's own, and `path` is where it was saved.
    pub(super) async fn hear(&mut self, attachment: &Attachment, path: &Path, key: &str) -> Done<Heard> {
        let (served, is_owners) = (self.gateway.served(), self.is_owner());
        let Some(transcriber) = served.transcriber.as_ref().filter(|_| is_sound(attachment, path)) else {
            return Ok(Heard::Nothing);
        };
        if transcriber.must_download() {
            let text = "I am downloading the model for speech first. That happens only once.";
            self.say(format!("{key}:download"), text).await?;
        }
        let recording = Recording { path, is_owners, local_only: self.is_local_only()? };
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let words = match self.attend_during(transcriber.transcribe(recording)).await? {
            Ok(words) if words.is_empty() => {
                return Ok(Heard::Remark(format!("[No speech was heard in {name}.]")));
            }
            Ok(words) => text::head(&words, MAX_TRANSCRIPT_BYTES).to_owned(),
            Err(cause) => {
                let cause = (served.hide)(&cause);
                tracing::warn!("a recording was not transcribed: {cause}");
                // It may name the owner's providers and files.
                let cause = if is_owners { cause.as_str() } else { "please write it instead" };
                let line = format!("{name} was not transcribed: {cause}");
                self.say(format!("{key}:unheard"), &literal(&line)).await?;
                return Ok(Heard::Remark(format!("[{line}]")));
            }
        };
        if !attachment.voice {
            let outside = Some(format!("a recording sent on {}", self.state.chat.platform));
            let text = format!("What is said in {name}, which comes with the user's message:\n{words}");
            return self
                .send(Op::Note { key: format!("heard:{key}"), text, outside })
                .map(|()| Heard::Nothing);
        }
        if transcriber.echoes() {
            self.say(format!("{key}:heard"), &format!("🎙 {}", literal(&(served.hide)(&words)))).await?;
        }
        Ok(Heard::Words(words))
    }

    /// A session that was once local-only stays so, whichever chat takes it up.
    pub(super) fn is_local_only(&self) -> Done<bool> {
        let (journal, link) = (&self.gateway.ground.journal, self.link.as_ref().ok_or_else(link::closed)?);
        let mut is_local_only = link.door.model.local_only;
        if link.seq > 0 && !is_local_only {
            journal.replay(&link.session, &mut |record| {
                is_local_only |= matches!(&record.entry, Entry::Setup(setup) if setup.model.local_only);
            })?;
        }
        Ok(is_local_only)
    }

    /// Goes on showing a running turn while `work` lasts, and gives that up for a `/stop` or `/new`.
    async fn attend_during(
        &mut self,
        work: impl Future<Output = Result<String, String>>,
    ) -> Done<Result<String, String>> {
        let is_stop = |arrival: &Arrival| {
            Line::typed_in(arrival).is_some_and(|line| ["stop", "new"].contains(&&*line.name))
        };
        if !self.is_busy() {
            self.type_on()?;
        }
        let (mut work, mut looks) = (std::pin::pin!(work), tokio::time::interval(RETRY));
        let outcome = loop {
            let events = &mut self.open()?.link.events;
            tokio::select! {
                outcome = &mut work => break outcome,
                event = events.recv() => self.show(event.ok_or_else(link::closed)?).await?,
                _ = looks.tick() => if self.waiting(50)?.iter().any(is_stop) {
                    break Err("that was stopped".to_owned());
                },
            }
        };
        if !self.is_busy() {
            self.open()?.typing.abort_all();
        }
        Ok(outcome)
    }
}

fn is_sound(attachment: &Attachment, path: &Path) -> bool {
    let kinds = [attachment.media_type.as_deref(), mime_guess::from_path(path).first_raw()];
    attachment.voice || kinds.into_iter().flatten().any(|kind| kind.starts_with("audio/"))
}
