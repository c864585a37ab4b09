//! Writes one reply a token at a time: holds it to its schema, ends its loops, and streams whole characters.

use anyhow::{Context, Result};
use llguidance::Matcher;
use talaria_protocol::Progress;
use tokio::sync::mpsc;

use crate::sample::{choose, looping};
use crate::vocabulary::Vocabulary;

pub struct Habits {
    pub temperature: f64,
    pub max_tokens: usize,
    /// How many tokens of repetition make a loop.
    pub loop_span: usize,
}

/// A reply that is being written.
pub struct Draft<'a> {
    vocabulary: &'a Vocabulary,
    habits: &'a Habits,
    prompt: &'a [u32],
    pub matcher: Option<Matcher>,
    watcher: &'a mpsc::UnboundedSender<Progress>,
    pub tokens: Vec<u32>,
    /// Bytes that may end in half a character.
    held: Vec<u8>,
    text: String,
    looped: bool,
}

impl<'a> Draft<'a> {
    pub fn new(
        vocabulary: &'a Vocabulary,
        habits: &'a Habits,
        prompt: &'a [u32],
        matcher: Option<Matcher>,
        watcher: &'a mpsc::UnboundedSender<Progress>,
    ) -> Self {
        let (tokens, held, text) = Default::default();
        Self { vocabulary, habits, prompt, matcher, watcher, tokens, held, text, looped: false }
    }

    /// The next token, or `None` at the end of the reply.
    pub fn choose(&mut self, scores: &[f32]) -> Result<Option<u32>> {
        let (vocabulary, habits) = (self.vocabulary, self.habits);
        let mask = self.matcher.as_mut().map(Matcher::compute_mask_or_eos).transpose()?;
        let allowed = |token| match &mask {
            Some(mask) => mask.is_allowed(token),
            None => vocabulary.is_end(token) || !vocabulary.bytes(token).is_empty(),
        };
        // The way out of a loop is to end the reply, or in JSON the value that loops.
        let exit = looping(self.prompt, &self.tokens, habits.loop_span).and_then(|again| {
            let closes =
                |token| mask.is_some() && matches!(vocabulary.bytes(token), [b'"' | b']' | b'}', ..]);
            choose(scores, 0.0, |token| {
                token != again && allowed(token) && (vocabulary.is_end(token) || closes(token))
            })
        });
        if exit.is_some() && !std::mem::replace(&mut self.looped, true) {
            self.send(Progress::Warning(
                "the model kept repeating itself, so that passage was ended".to_owned(),
            ));
        }
        let token = exit
            .or_else(|| choose(scores, habits.temperature, allowed))
            .context("its weights give no usable prediction")?;
        Ok((!vocabulary.is_end(token)).then_some(token))
    }

    pub fn push(&mut self, token: u32) -> Result<()> {
        if let Some(matcher) = &mut self.matcher {
            matcher.consume_token(token)?;
        }
        self.tokens.push(token);
        self.held.extend(self.vocabulary.bytes(token));
        if !std::str::from_utf8(&self.held).is_err_and(|error| error.error_len().is_none()) {
            self.release();
        }
        Ok(())
    }

    /// Streams what is held, leaving out bytes that make no character.
    fn release(&mut self) {
        let text: String = std::mem::take(&mut self.held).utf8_chunks().map(|chunk| chunk.valid()).collect();
        if !text.is_empty() {
            self.text.push_str(&text);
            self.send(Progress::Text(text));
        }
    }

    pub fn finish(mut self) -> String {
        self.release();
        self.text
    }

    fn send(&self, progress: Progress) {
        // If nobody listens any more, the next prediction notices and stops.
        let _ = self.watcher.send(progress);
    }
}
