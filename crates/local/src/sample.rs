//! Chooses the next token, and notices when a reply has started to go round in circles.
//!
//! No token is penalised for having appeared before, so a path or a name is copied faithfully.

/// How many of the likeliest tokens take part in a draw.
const CHOICES: usize = 20;
/// How often a passage must follow itself to count as a loop.
const ROUNDS: usize = 3;

/// Draws one of the `allowed` tokens, or with a `temperature` of 0 takes the likeliest.
pub fn choose(scores: &[f32], temperature: f64, allowed: impl Fn(u32) -> bool) -> Option<u32> {
    let count = if temperature > 0.0 { CHOICES } else { 1 };
    let mut best: Vec<(u32, f32)> = Vec::with_capacity(count + 1);
    for (token, &score) in (0..).zip(scores) {
        if (best.len() < count || score > best[count - 1].1) && score.is_finite() && allowed(token) {
            best.insert(best.partition_point(|(_, other)| *other >= score), (token, score));
            best.truncate(count);
        }
    }
    let &(likeliest, top) = best.first()?;
    if best.len() == 1 {
        return Some(likeliest);
    }
    let weight = |score: f32| (f64::from(score - top) / temperature).exp();
    let mut draw = fastrand::f64() * best.iter().map(|(_, score)| weight(*score)).sum::<f64>();
    let drawn = best.iter().find(|(_, score)| {
        draw -= weight(*score);
        draw < 0.0
    });
    Some(drawn.map_or(likeliest, |(token, _)| *token))
}

/// If `reply` ends in one passage repeated over at least `span` tokens, the token that would go on
/// with it. Repetition that is in the `prompt` is being copied, and is no loop.
pub fn looping(prompt: &[u32], reply: &[u32], span: usize) -> Option<u32> {
    let (period, length) = (1..=reply.len() / ROUNDS).find_map(|period| {
        let matching =
            reply.iter().rev().zip(reply.iter().rev().skip(period)).take_while(|(a, b)| a == b).count();
        (period + matching >= span.max(period * ROUNDS)).then_some((period, period + matching))
    })?;
    // The first token may have been split differently in the prompt.
    let run = &reply[reply.len() - length + 1..];
    (!prompt.windows(run.len()).any(|window| window == run)).then(|| reply[reply.len() - period])
}
