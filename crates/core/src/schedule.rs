//! Runs a reply's calls in order, side by side where their effects allow.

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use talaria_protocol::{Effect, JournalError};

use crate::fold::Call;
use crate::gate::{self, Gate};
use crate::turn::Turn;

/// Gives every open call its result, and returns how many there were.
pub(crate) async fn run_open_calls(turn: &Turn<'_>) -> Result<usize, JournalError> {
    let (open, reply): (Vec<(usize, Call)>, _) = match &turn.session.fold().turn {
        Some(state) => {
            let open = state.calls.iter().cloned().enumerate().filter(|(_, call)| call.result.is_none());
            (open.collect(), state.last_step)
        }
        None => return Ok(0),
    };
    let count = open.len();
    let limit = turn.session.agent.settings.max_concurrent_tools.get();
    let mut running = FuturesUnordered::new();
    let mut held: Vec<(usize, Vec<Effect>)> = Vec::new();

    for (index, call) in open {
        gate::discover(turn, &call, &turn.stop).await;
        let call = gate::rewritten(turn, call, &turn.stop).await?;
        let gate = loop {
            // Prepared afresh each time round, since what just finished may have changed what it means.
            let mut gate = Gate::prepare(turn, reply, index, call.clone());
            // The calls that run must go on meanwhile: one may hold what this waits for.
            tokio::select! {
                biased;
                () = gate.locate() => {}
                Some(finished) = running.next() => {
                    let finished: usize = finished?;
                    held.retain(|(index, _)| *index != finished);
                    continue;
                }
            }
            if held.is_empty()
                || (held.len() < limit && gate.effects().is_some_and(|own| is_free(own, &held)))
            {
                break gate;
            }
            let finished = running.next().await.transpose()?;
            held.retain(|(index, _)| Some(*index) != finished);
        };
        held.push((index, gate.effects().unwrap_or_default().to_vec()));
        running.push(async move { gate.pass().await.map(|()| index) });
    }
    while running.next().await.transpose()?.is_some() {}
    Ok(count)
}

fn is_free(effects: &[Effect], held: &[(usize, Vec<Effect>)]) -> bool {
    let mut others = held.iter().flat_map(|(_, effects)| effects);
    !others.any(|other| effects.iter().any(|own| own.conflicts_with(other)))
}
