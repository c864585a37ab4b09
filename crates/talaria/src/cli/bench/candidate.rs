//! The model under test, with a record of each reply and how long it took.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use serde::Serialize;
use talaria_protocol::{
    Memo, Message, Model, ModelError, Progress, Reply, Request, ToolSchema, Usage, Watch,
};

const SYSTEM: &str = "You are a careful assistant. Do exactly what is asked.";

pub struct Candidate<'a> {
    model: &'a dyn Model,
    watch: Watch<'a>,
    patience: Duration,
    memo: Memo,
    pub replies: Vec<Timed>,
}

#[derive(Serialize)]
pub struct Timed {
    pub text: String,
    pub calls: Vec<Call>,
    pub cut_off: bool,
    pub seconds: f64,
    /// `None` for a reply that streamed neither text nor reasoning.
    pub first_token_seconds: Option<f64>,
    pub usage: Usage,
    pub cost_usd: Option<f64>,
}

#[derive(Serialize)]
pub struct Call {
    name: String,
    arguments: String,
}

impl<'a> Candidate<'a> {
    pub fn new(model: &'a dyn Model, watch: Watch<'a>, patience: Duration) -> Self {
        Self { model, watch, patience, memo: Memo::default(), replies: Vec::new() }
    }

    /// One message starts a conversation; more must continue the last one.
    pub async fn ask(&mut self, tools: &[ToolSchema], messages: &[Message]) -> Result<Reply, ModelError> {
        if messages.len() == 1 {
            self.memo = Memo::default();
        }
        let (start, first_token) = (Instant::now(), Mutex::new(None));
        let first = || first_token.lock().unwrap_or_else(PoisonError::into_inner);
        let watch = |progress| match progress {
            Progress::Text(_) | Progress::Thinking(_) => {
                first().get_or_insert(start.elapsed().as_secs_f64());
            }
            Progress::Restart => *first() = None,
            Progress::Warning(_) | Progress::Download { .. } | Progress::Discarded(_) => {
                (self.watch)(progress)
            }
        };
        let request = Request { system: SYSTEM, tools, messages, schema: None, memo: &self.memo };
        let late = |_| {
            let seconds = self.patience.as_secs();
            ModelError::transient(format!("a reply took over {seconds} s; to wait longer, raise --timeout"))
        };
        let reply = tokio::time::timeout(self.patience, self.model.reply(request, &watch));
        let reply = reply.await.map_err(late)??;
        let calls = reply.calls.iter().cloned();
        self.replies.push(Timed {
            text: reply.text.clone(),
            calls: calls.map(|call| Call { name: call.name, arguments: call.arguments }).collect(),
            cut_off: reply.cut_off,
            seconds: start.elapsed().as_secs_f64(),
            first_token_seconds: *first(),
            // A speed is given only for tokens that were really counted.
            usage: if reply.estimated { Usage::default() } else { reply.usage },
            cost_usd: reply.cost_usd,
        });
        Ok(reply)
    }
}

pub fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    let last = values.len().checked_sub(1)?;
    Some(values[last / 2].midpoint(values[last.div_ceil(2)]))
}
