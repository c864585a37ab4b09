//! `talaria cluster status`.

use anyhow::Result;
use talaria_cluster::{AGENTS, Status};

use super::{Action, Args};
use crate::cli::transcript::local_time;
use crate::cli::{config, output};
use crate::features::cluster::{self, settings};
use crate::home::Home;

pub async fn run(home: &Home, Args { action: Action::Status { calls, json } }: Args) -> Result<()> {
    let loaded = config::load_aloud(home)?;
    let (options, own, zone) =
        (cluster::options(&loaded)?, &loaded.config.cluster, loaded.config.time_zone()?);
    let heading = format!(
        "Temporal at {}, namespace {}, {} TLS. Payloads are {}.\n",
        options.address,
        options.namespace,
        if options.tls.is_some() { "with" } else { "without" },
        if options.encryption_key.is_some() { "encrypted" } else { "not encrypted" },
    );
    let mut status = talaria_cluster::status(options, &settings::TOOLSETS, calls).await?;
    let is_used =
        |kind: &str| if kind == AGENTS { !settings::names(&own.agents).is_empty() } else { own.sends(kind) };
    status.queues.retain(|queue| is_used(queue.serves) || !queue.workers.is_empty());
    for queue in status.queues.iter().filter(|queue| queue.workers.is_empty()) {
        output::warning(&format!("no worker serves {}, so those calls fail", queue.serves));
    }
    if json {
        return output::json(&status);
    }
    let Status { queues, workers, calls } = status;
    output::print(heading)?;
    let queues = queues.into_iter().map(|queue| {
        let workers = if queue.workers.is_empty() { "none".to_owned() } else { queue.workers.join(", ") };
        [queue.serves.to_owned(), workers, queue.waiting.to_string()]
    });
    output::table(["QUEUE", "WORKERS", "WAITING"], queues)?;
    output::print("")?;
    let workers = workers.into_iter().map(|worker| match worker.presence {
        Some(it) => [
            worker.name,
            it.concurrency.to_string(),
            it.running.to_string(),
            it.finished.to_string(),
            it.version,
        ],
        None => [worker.name, "-".into(), "-".into(), "-".into(), worker.error.unwrap_or_default()],
    });
    output::table(["WORKER", "AT ONCE", "RUNNING", "FINISHED", "VERSION"], workers)?;
    if !calls.is_empty() {
        output::print("")?;
        let calls = calls.into_iter().map(|call| {
            let again = if call.attempt > 1 { format!(" (try {})", call.attempt) } else { String::new() };
            [
                local_time(call.sent_at_ms, &zone),
                call.tool,
                call.session,
                call.worker,
                format!("{}{again}", call.state),
            ]
        });
        output::table(["SENT", "CALL", "SESSION", "WORKER", "STATE"], calls)?;
    }
    Ok(())
}
