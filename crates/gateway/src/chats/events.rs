//! Turns a session's events into what the chat sees.

use std::path::Path;
use std::time::Duration;

use talaria_protocol::{EndReason, Ending, Event, EventKind, Level, split_media};
use tokio::time::Instant;

use super::{Chat, Done};
use crate::outbox::{MAX_FILES, Reply, left_out};
use crate::pairing::fingerprint;
use crate::render::literal;
use crate::settings::ReplyTo;

const SILENCE: &[&str] = &["[SILENT]", "SILENT", "NO_REPLY", "NO REPLY"];
/// Of one turn, since a workflow may leave thousands.
const MAX_DRAFTS: usize = 10;
/// The cause may name the owner's providers and files.
const TO_A_GUEST: &str = "I could not answer that. Try again later.";

/// Whether the model has chosen to say nothing.
pub(crate) fn is_silence(text: &str) -> bool {
    let text = text.trim();
    text.is_empty()
        || text.starts_with(SILENCE[0])
        || SILENCE.iter().any(|mark| mark.eq_ignore_ascii_case(text))
}

impl Chat<'_> {
    pub(super) async fn show(&mut self, Event { seq, replayed, kind }: Event) -> Done {
        let is_ours = !(replayed && self.open()?.elsewhere.contains(&seq));
        if is_ours {
            self.show_subagents(&kind, replayed).await?;
        }
        if !replayed {
            self.tell_hooks_of(&kind);
            self.show_activity(&kind).await?;
        }
        let link = self.open()?;
        link.seq = link.seq.max(seq);
        let session = link.session.clone();
        match kind {
            EventKind::Hello { commands, .. } => link.commands = commands,
            EventKind::Session { workspace, .. } => link.door.workspace = workspace,
            EventKind::Busy => {
                link.busy = true;
                self.type_on()?;
            }
            EventKind::Idle => {
                link.busy = false;
                link.typing.abort_all();
                self.note_background()?;
                self.close_question(None, None).await?;
            }
            EventKind::Input { steering, .. } => {
                link.busy = true;
                if !steering {
                    link.drafts = 0;
                    self.pass(seq)?;
                }
            }
            EventKind::TextDelta { text } => self.stream(&text)?,
            EventKind::Restart => link.written.0.clear(),
            EventKind::Reply { text, .. } => {
                if is_ours {
                    self.post_answer(&text).await?;
                }
                self.pass(seq)?;
            }
            EventKind::Asked { call, question } if is_ours => self.ask(call, question).await?,
            EventKind::Answered { call, answer } => self.close_question(Some(&call), Some(&answer)).await?,
            EventKind::ToolFinished { call, .. } => self.close_question(Some(&call), None).await?,
            EventKind::Ended { ending, .. } => {
                link.typing.abort_all();
                if let Some(text) = self.words_for(&ending, replayed).filter(|_| is_ours) {
                    self.say(format!("{session}:{seq}:ended"), &text).await?;
                }
                (self.state.reply_to, self.state.active_ms) = (None, self.gateway.now_ms());
                self.pass(seq)?;
            }
            EventKind::Drafted { id, markdown } => {
                link.drafts += 1;
                match link.drafts.checked_sub(MAX_DRAFTS) {
                    None | Some(0) => self.offer_draft(&id, &markdown).await?,
                    Some(1) if self.is_owner() => {
                        self.tell("There are more drafts; /approvals lists them.").await?
                    }
                    Some(_) => {}
                }
            }
            EventKind::Marked { source } => self.state.marked = Some((session, source)),
            EventKind::Learnt { text } => self.tell(&literal(&text)).await?,
            EventKind::Report { markdown } => self.tell(&markdown).await?,
            EventKind::Notice { text, .. } if link.command.is_some() => self.tell(&literal(&text)).await?,
            EventKind::Notice { level: Level::Error, text } if link.last_error.as_ref() != Some(&text) => {
                link.last_error = Some(text.clone());
                let text = if self.is_owner() { literal(&text) } else { TO_A_GUEST.to_owned() };
                self.say(format!("{session}:error:{}", fastrand::u64(..)), &text).await?;
            }
            EventKind::Notice { level: Level::Warning, text } => tracing::warn!("session {session}: {text}"),
            _ => {}
        }
        Ok(())
    }

    /// Notes that all up to this entry has been posted.
    fn pass(&mut self, seq: u64) -> Done {
        self.gateway.ground.outbox.abandon(&self.answer_key()?);
        self.open()?.written = (String::new(), None);
        self.state.seen = seq;
        self.save(&[])
    }

    /// The key of the next reply, which is known before the reply is.
    pub(super) fn answer_key(&self) -> Done<String> {
        Ok(format!("{}:{}", self.link.as_ref().ok_or_else(super::link::closed)?.session, self.state.seen))
    }

    fn answer_with(&self, text: &str) -> Done<Reply> {
        let is_this =
            |(session, _): &(String, String)| self.link.as_ref().is_some_and(|link| link.session == *session);
        let marked = self.state.marked.clone().filter(is_this).map(|(_, source)| source);
        Ok(Reply {
            reply_to: self.state.reply_to.clone(),
            outside: marked.or_else(|| (!self.is_owner()).then(|| "a guest's message".to_owned())),
            archive: true,
            ..self.reply(self.answer_key()?, text)
        })
    }

    async fn post_answer(&mut self, text: &str) -> Done {
        if is_silence(text) {
            return Ok(());
        }
        let (mut text, named) = split_media(text);
        let mut files = Vec::new();
        for path in named.iter().map(Path::new) {
            match self.sendable(path) {
                Ok(_) if files.len() == MAX_FILES => {
                    text += &format!("\n\n{}", literal(&left_out(path, "there are too many files")));
                }
                Ok(file) => files.push(file),
                Err(cause) => text += &format!("\n\n{}", literal(&left_out(path, &cause))),
            }
        }
        // The model may have spoken by itself.
        if !files.iter().any(|file| file.extension().is_some_and(|ending| ending == "ogg"))
            && files.len() < MAX_FILES
        {
            files.extend(self.spoken(&mut text).await?);
        }
        self.post(Reply { files, ..self.answer_with(&text)? }).await?;
        let mode = self.gateway.served().view.platform(&self.state.chat.platform).map(|open| open.reply_to);
        self.state.reply_to.take_if(|_| mode != Some(ReplyTo::All));
        Ok(())
    }

    fn stream(&mut self, delta: &str) -> Done {
        let platform = self.state.chat.platform.clone();
        let link = self.open()?;
        let (settings, (written, shown_at)) = (&link.served.view.settings.streaming, &mut link.written);
        if !settings.enabled || link.door.background || !link.served.view.manners.may_stream_on(&platform) {
            return Ok(());
        }
        written.push_str(delta);
        let may_be_silence = || {
            is_silence(written) || SILENCE.iter().any(|mark| mark.starts_with(&written.trim().to_uppercase()))
        };
        let pause = Duration::try_from_secs_f64(settings.edit_interval).unwrap_or_default();
        if shown_at.is_some_and(|at| at.elapsed() < pause) || may_be_silence() {
            return Ok(());
        }
        *shown_at = Some(Instant::now());
        let (text, _) = split_media(written);
        if !text.trim().is_empty() {
            self.gateway.ground.outbox.stream(self.answer_with(&text)?);
        }
        Ok(())
    }

    pub(super) fn type_on(&mut self) -> Done {
        let (outbox, chat) = (self.gateway.ground.outbox.clone(), self.state.chat.clone());
        let link = self.open()?;
        // Dropping the set ends its task.
        link.typing = tokio::task::JoinSet::new();
        if !link.door.background && link.served.view.platform(&chat.platform).is_some_and(|open| open.typing)
        {
            link.typing.spawn(async move { match outbox.typing(&chat).await {} });
        }
        Ok(())
    }

    /// Posts what no entry stands for: under the running command's key, if there is one.
    async fn tell(&mut self, markdown: &str) -> Done {
        let link = self.open()?;
        let key = match &mut link.command {
            Some((key, count)) => format!("{key}:{}", std::mem::replace(count, *count + 1)),
            None => format!("{}:{}:{}", link.session, link.seq, fingerprint(markdown)),
        };
        self.say(key, markdown).await
    }

    fn words_for(&self, Ending { reason, message, .. }: &Ending, replayed: bool) -> Option<String> {
        match reason {
            // As when a fault of the disk cost the chat its link.
            EndReason::Interrupted if replayed => {
                Some("The turn was stopped before it had an answer.".to_owned())
            }
            EndReason::Answered | EndReason::Interrupted => None,
            _ if self.is_owner() => Some(literal(message)),
            _ => Some(TO_A_GUEST.to_owned()),
        }
    }
}
