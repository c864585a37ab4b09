//! `talaria gateway run`: the process that stays on, and serves one home or all of them.
//!
//! It runs on one thread, with helpers for the disk. Nothing here must happen at a stop: a kill only costs the next start
//! some catching up.

mod api;
mod checks;
mod export;
mod footprint;
mod lanes;
mod lock;
mod profile;
mod view;
mod watch;

use std::collections::HashMap;
use std::os::unix::process::CommandExt;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Result, anyhow};
use talaria_core::Mask;
use talaria_protocol::CancellationToken;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;

use crate::cli::output;
use crate::config;
use crate::home::{DEFAULT_PROFILE, Home, Root};
use crate::{backup, logging, rules};
pub use checks::{check, flaw, warnings};
pub use lock::{restart, running};
use profile::Profile;
pub use profile::gist;
pub use view::{view, workspace};
pub use watch::{Stamps, Watch};

/// The secrets of each profile, for the log that they share.
type Masks = Arc<Mutex<HashMap<String, Arc<Mask>>>>;

/// `verbosity` counts the `-v`s.
pub async fn run(root: &Root, home: &Home, replace: bool, verbosity: u8) -> Result<()> {
    backup::wait_for_restore(root)?;
    // Now, while the path has this program. After an update it has the next.
    let program = std::env::current_exe()?;
    tokio::spawn(footprint::shrink_when_idle());
    let mut restart = signal(SignalKind::user_defined1())?;
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    // Before the lock, so that a broken file does not cost the daemon that runs its place.
    let loaded = config::load(home)?;
    let (lanes, has_api) = (Arc::new(lanes::Lanes::default()), api::is_on(&loaded));
    footprint::limit_heaps(if has_api { 1 + lanes::COUNT as i32 } else { 1 });
    if has_api {
        // Before any helper thread, so that each has a heap of its own.
        lanes.open()?;
    }
    output::keep_secret(rules::keys::mask(home, &loaded));
    let mut locks = vec![lock::take(home, replace).await?];
    let masks = Masks::default();
    let known = masks.clone();
    let hide: logging::Hide = Arc::new(move |line| {
        let masks = known.lock().unwrap_or_else(PoisonError::into_inner);
        masks.values().fold(line.to_owned(), |line, mask| mask.hide(&line).into_owned())
    });
    logging::start_for_daemon(home, &loaded.config.logging, &hide, verbosity)?;

    let others =
        if loaded.config.messaging.gateway.multiplex_profiles { other_homes(root, home) } else { Vec::new() };
    let mut profiles = vec![Profile::open(loaded.clone(), home, &masks, &lanes)?];
    for other in others {
        let opened = lock::take(&other, replace)
            .await
            .and_then(|lock| Ok((lock, Profile::open(config::load(&other)?, home, &masks, &lanes)?)));
        match opened {
            Ok((lock, profile)) => {
                locks.push(lock);
                profiles.push(profile);
            }
            Err(error) => warn(&hide(&format!("the profile {} is not served: {error:#}", other.profile))),
        }
    }
    let (stop, mut tasks) = (CancellationToken::new(), JoinSet::new());
    tasks.spawn(api::serve(&loaded, &profiles[0], &profiles[1..], &hide, stop.clone()));
    drop(loaded);
    for profile in profiles {
        let line = profile.describe();
        tracing::info!("{line}");
        if verbosity == 0 {
            output::note(&line);
        }
        tasks.spawn(profile.run(stop.clone()));
    }
    let (mut outcome, mut starts_again) = (Ok(()), false);
    loop {
        tokio::select! {
            _ = restart.recv() => {
                // A restore is about to replace the config.
                if !backup::is_restoring(root) && let Some(flaw) = flaw(home) {
                    warn(&hide(&format!("not restarted, since it could not start again: {flaw}")));
                    continue;
                }
                starts_again |= !stop.is_cancelled();
            }
            _ = terminate.recv() => starts_again = false,
            _ = interrupt.recv() => {
                starts_again = false;
                // A second one does not wait.
                if stop.is_cancelled() {
                    break;
                }
            }
            ended = tasks.join_next() => match ended {
                Some(Ok(())) => {}
                Some(Err(error)) => outcome = Err(anyhow!("the gateway failed: {error}")),
                None => break,
            },
        }
        if !stop.is_cancelled() {
            tracing::info!("stopping");
        }
        stop.cancel();
    }
    // Nothing is awaited after this, or a run that waits for an answer would be stored as failed.
    lanes.close();
    tracing::info!("stopped");
    if starts_again && outcome.is_ok() {
        // As the same process, so that whatever supervises it sees no end. Every file and lock is let go.
        let error = std::process::Command::new(&program).args(std::env::args_os().skip(1)).exec();
        return Err(anyhow!("cannot start {} again: {error}", program.display()));
    }
    outcome
}

fn other_homes(root: &Root, own: &Home) -> Vec<Home> {
    let folders = std::fs::read_dir(root.profiles()).into_iter().flatten().flatten();
    let names = folders.map(|folder| folder.file_name().to_string_lossy().into_owned());
    let homes = names.chain([DEFAULT_PROFILE.to_owned()]).filter_map(|name| root.place(&name).ok());
    homes.filter(|home| home.path.is_dir() && home.path != own.path).collect()
}

fn warn(text: &str) {
    tracing::warn!("{text}");
    output::warning(text);
}
