//! The daemon's one HTTP server, which serves the API of each of its profiles.

use std::sync::Arc;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::json;
use talaria_protocol::{CancellationToken, Facts};
use talaria_server::{Listening, Server};

use super::profile::Profile;
use super::warn;
use crate::cli::output;
use crate::config::Loaded;
use crate::features::api::{LISTENING, settings};
use crate::logging;

/// Commands inherit the limit, and some programs are slow under a much higher one.
const OPEN_FILES: u64 = 16_384;

pub fn is_on(loaded: &Loaded) -> bool {
    settings(loaded).is_ok_and(|settings| settings.is_on())
}

pub fn serve(
    loaded: &Loaded,
    own: &Profile,
    others: &[Profile],
    hide: &logging::Hide,
    stop: CancellationToken,
) -> impl Future<Output = ()> + Send + use<> {
    let access_log = Box::new(logging::access(&loaded.home, &loaded.config.logging, hide));
    let server =
        Server::new(own.api.clone(), others.iter().map(|other| other.api.clone()).collect(), access_log);
    let facts: Arc<dyn Facts> = own.store.clone();
    server.run(stop, raise_open_files, move |state| report(&*facts, state))
}

fn report(facts: &dyn Facts, state: &Listening) {
    let failure = match state {
        Listening::Off => None,
        Listening::At(address) => {
            let line = format!("the API listens on http://{address}");
            tracing::info!("{line}");
            output::note(&line);
            None
        }
        Listening::Failed(cause) => Some(format!("the API {cause}")),
    };
    failure.iter().for_each(|failure| warn(failure));
    let new = (*state != Listening::Off).then(|| json!(state));
    let noted = facts.get(LISTENING).and_then(|old| match old == new {
        true => Ok(true),
        false => facts.swap(LISTENING, old.as_ref(), new.as_ref(), failure.as_deref()),
    });
    noted.err().into_iter().for_each(|error| tracing::error!("{error}"));
}

/// The usual limit of 1,024 would do for only 300 sessions.
fn raise_open_files() -> usize {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let current = current.unwrap_or(OPEN_FILES);
    // macOS refuses more than 10,240, whatever it gives as the maximum.
    let wanted = [OPEN_FILES, 10_240].map(|wanted| wanted.min(maximum.unwrap_or(wanted)));
    let is_granted = |wanted: &u64| {
        *wanted > current && setrlimit(Resource::Nofile, Rlimit { current: Some(*wanted), maximum }).is_ok()
    };
    wanted.into_iter().find(is_granted).unwrap_or(current).min(OPEN_FILES) as usize
}
