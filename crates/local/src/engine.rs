//! The loaded model, as a [`Model`].
//!
//! Each reply is written on a thread of its own, which stops within one layer of its future being
//! dropped. Replies take turns on one cache, and read only what differs from the reply before.

use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result, anyhow};
use async_trait::async_trait;
use llguidance::Matcher;
use llguidance::toktrie::TokenizerEnv;
use serde_json::Value;
use talaria_protocol::{Message, Model, ModelError, ModelInfo, Progress, Reply, Request, Usage, Watch};
use tokio::sync::{mpsc, oneshot};

use crate::Options;
use crate::decoder::{Cache, Decoder};
use crate::draft::{Draft, Habits};
use crate::grammar::Grammars;
use crate::template::{Template, Turn};
use crate::vocabulary::Vocabulary;

/// Under this many parameters a model is tiny: chance only makes it worse, and it loops readily.
const TINY: usize = 500_000_000;
/// A prompt must leave room for this many tokens.
const LEAST_REPLY: usize = 64;

const TINY_HABITS: Habits = Habits { temperature: 0.0, max_tokens: 512, loop_span: 48 };
const USUAL_HABITS: Habits = Habits { temperature: 0.7, max_tokens: 4096, loop_span: 256 };

pub struct Engine(Arc<Shared>);

struct Shared {
    info: ModelInfo,
    decoder: Decoder,
    vocabulary: Arc<Vocabulary>,
    template: Template,
    grammars: Grammars,
    cache: Mutex<Cache>,
    habits: Habits,
    parameters: usize,
    context: usize,
}

impl Engine {
    pub fn new(
        name: &str,
        decoder: Decoder,
        vocabulary: Vocabulary,
        template: Template,
        parameters: usize,
        context: usize,
        options: &Options,
    ) -> Result<Self> {
        let usual = if parameters < TINY { TINY_HABITS } else { USUAL_HABITS };
        Ok(Self(Arc::new(Shared {
            info: ModelInfo {
                provider: "local".to_owned(),
                name: name.to_owned(),
                context_length: context.try_into().ok(),
                small: true,
            },
            cache: Mutex::new(decoder.cache(context)?),
            decoder,
            vocabulary: Arc::new(vocabulary),
            template,
            grammars: Grammars::default(),
            habits: Habits {
                temperature: options.temperature.unwrap_or(usual.temperature),
                max_tokens: options.max_tokens.map_or(usual.max_tokens, |cap| cap as usize),
                ..usual
            },
            parameters,
            context,
        })))
    }

    pub fn context_length(&self) -> usize {
        self.0.context
    }

    pub fn parameters(&self) -> usize {
        self.0.parameters
    }

    pub fn is_tiny(&self) -> bool {
        self.0.parameters < TINY
    }
}

#[async_trait]
impl Model for Engine {
    fn info(&self) -> &ModelInfo {
        &self.0.info
    }

    async fn reply(&self, request: Request<'_>, watch: Watch<'_>) -> Result<Reply, ModelError> {
        let (shared, turns, schema) = (self.0.clone(), turns(request)?, request.schema.cloned());
        let (sender, mut progress) = mpsc::unbounded_channel();
        let reply = in_background(move || shared.reply(turns, schema, &sender));
        while let Some(progress) = progress.recv().await {
            watch(progress);
        }
        reply.await.map_err(|error| {
            error.downcast().unwrap_or_else(|error| {
                ModelError::permanent(format!(
                    "{} failed: {error:#}; try again, or choose another model",
                    self.0.info.name
                ))
            })
        })
    }
}

/// Starts `work` at once. Unlike tokio's blocking pool, its thread does not hold up the process's exit.
pub fn in_background<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> impl Future<Output = Result<T>> {
    let (sender, result) = oneshot::channel();
    let started =
        std::thread::Builder::new().name("local-model".to_owned()).spawn(move || drop(sender.send(work())));
    async move {
        started.context("cannot start a thread")?;
        result.await.map_err(|_| anyhow!("a library stopped on it"))?
    }
}

fn turns(request: Request<'_>) -> Result<Vec<Turn>, ModelError> {
    let no_tools = || {
        ModelError::permanent(
            "the built-in model has no native tool calling; use it with constrained tool calls",
        )
    };
    if !request.tools.is_empty() {
        return Err(no_tools());
    }
    let system =
        (!request.system.is_empty()).then(|| Ok(Turn { role: "system", content: request.system.to_owned() }));
    let messages = request.messages.iter().map(|message| match message {
        Message::User { images, .. } if !images.is_empty() => Err(ModelError::permanent(
            "the built-in model cannot see images; name one that can in `auxiliary.vision`",
        )),
        Message::User { text, stamp, .. } if stamp.is_empty() => {
            Ok(Turn { role: "user", content: text.clone() })
        }
        Message::User { text, stamp, .. } => {
            Ok(Turn { role: "user", content: format!("{text}\n\n[{stamp}]") })
        }
        Message::Assistant(reply) if reply.calls.is_empty() => {
            Ok(Turn { role: "assistant", content: reply.text.clone() })
        }
        Message::Assistant(_) | Message::Tool { .. } => Err(no_tools()),
    });
    system.into_iter().chain(messages).collect()
}

impl Shared {
    fn reply(
        &self,
        turns: Vec<Turn>,
        schema: Option<Value>,
        watcher: &mpsc::UnboundedSender<Progress>,
    ) -> Result<Reply> {
        let prompt = self.prompt(turns)?;
        let matcher = schema.map(|schema| self.grammars.compile(&self.vocabulary, schema)).transpose()?;
        let cap = self.habits.max_tokens.min(self.context - prompt.len());
        let mut cache = self.cache.lock().unwrap_or_else(PoisonError::into_inner);
        let cached = cache.rewind(&prompt);

        let mut draft = Draft::new(&self.vocabulary, &self.habits, &prompt, matcher, watcher);
        let mut unread = prompt[cached..].to_vec();
        let cut_off = loop {
            if draft.matcher.as_ref().is_some_and(Matcher::is_stopped) {
                break false;
            }
            if draft.tokens.len() >= cap {
                break true;
            }
            // What the schema dictates needs no prediction, and is read later in one batch.
            let mut next = draft.matcher.as_mut().map(Matcher::compute_ff_tokens).unwrap_or_default();
            if next.is_empty() {
                let scores = self
                    .decoder
                    .predict(&std::mem::take(&mut unread), &mut cache, &|| !watcher.is_closed())?;
                let Some(token) = draft.choose(&scores)? else { break false };
                next.push(token);
            }
            next.truncate(cap - draft.tokens.len());
            for &token in &next {
                draft.push(token)?;
            }
            unread.extend(next);
        };
        if let Some(error) = draft.matcher.as_ref().and_then(Matcher::get_error) {
            return Err(anyhow!(error).context("it could not follow the JSON schema"));
        }
        let usage = Usage {
            cache_write_tokens: 0,
            input_tokens: prompt.len() as u64,
            cached_tokens: cached as u64,
            output_tokens: draft.tokens.len() as u64,
        };
        let ModelInfo { provider, name: model, .. } = self.info.clone();
        Ok(Reply {
            text: draft.finish(),
            cut_off,
            usage,
            cost_usd: Some(0.0),
            provider,
            model,
            ..Reply::default()
        })
    }

    fn prompt(&self, mut turns: Vec<Turn>) -> Result<Vec<u32>> {
        let room = self.context.saturating_sub(self.habits.max_tokens.min(LEAST_REPLY));
        let overflow = |length: String| {
            let ModelInfo { name, .. } = &self.info;
            ModelError::overflow(format!(
                "the prompt is {length} tokens, and {name} has room for {room} in its context of {}; \
                 start a new session with /new, or send less",
                self.context
            ))
        };
        // Text that cannot possibly fit is not worth the time and memory of encoding it.
        let least = turns.iter().map(|turn| turn.content.len()).sum::<usize>()
            / self.vocabulary.tok_trie().max_token_len().max(1);
        if least > room {
            return Err(overflow(format!("over {least}")).into());
        }
        for turn in &mut turns {
            turn.content = self.vocabulary.escape(&turn.content);
        }
        let rendered = self.template.render(&turns).context("its chat template refused the conversation")?;
        let prompt = self.vocabulary.encode(&rendered)?;
        if prompt.len() > room {
            return Err(overflow(prompt.len().to_string()).into());
        }
        Ok(prompt)
    }
}
