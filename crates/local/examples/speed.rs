//! Measures a model on the built-in engine, for docs/built-in-model.md. It takes the model's folder or GGUF file.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use talaria_local::Options;
use talaria_net::Http;
use talaria_protocol::{Memo, Message, Model, Request, Usage};

#[tokio::main]
async fn main() -> Result<()> {
    let path = std::env::args().nth(1).context("name a model's folder or GGUF file")?;
    let options = Options {
        cache_dir: Default::default(),
        endpoint: String::new(),
        token: None,
        offline: true,
        temperature: None,
        max_tokens: Some(64),
        context_length: None,
        memory: None,
    };
    let started = Instant::now();
    let model = talaria_local::open(Some(&path), &options, &Http::default(), &|_| {}).await?;
    println!("load: {:.2?}", started.elapsed());

    let facts: String = (0..60)
        .map(|day| format!("On day {day} the fox crossed the river and found a new friend. "))
        .collect();
    let messages = [Message::user(format!("{facts}Write a long story about the fox."))];
    // The second reply finds the prompt in the cache, so the difference is the time to read it.
    let (first, cold) = timed(&*model, &messages).await?;
    let (second, warm) = timed(&*model, &messages).await?;
    ensure!(second.cached_tokens + 1 == first.input_tokens, "the prompt was not cached");
    println!("prompt: {}", rate(first.input_tokens, cold.saturating_sub(warm)));
    println!("reply: {}", rate(second.output_tokens, warm));
    Ok(())
}

async fn timed(model: &dyn Model, messages: &[Message]) -> Result<(Usage, Duration)> {
    let (memo, started) = (Memo::default(), Instant::now());
    let request = Request { system: "", tools: &[], messages, schema: None, memo: &memo };
    Ok((model.reply(request, &|_| {}).await?.usage, started.elapsed()))
}

fn rate(tokens: u64, time: Duration) -> String {
    format!("{tokens} tokens, {:.0} a second", tokens as f64 / time.as_secs_f64())
}
