//! The dashboard: a web app in `web/app`, and the routes that it calls.
//!
//! `listen` takes connections, `guard` checks each request and finds its route here, and the route does what the
//! command line would, through the same functions. It needs no daemon, and shares only the home with one.

mod account;
mod assets;
mod chat;
pub mod devices;
mod guard;
mod inbox;
mod knowledge;
pub mod listen;
pub mod logins;
mod markdown;
mod profile;
mod request;
mod sessions;
mod settings;
mod switcher;
mod watch;

use std::sync::Mutex;

use profile::{Profile, locked};
use request::{Request, Route, refuse};

/// The front door's name, its sessions' source, and its key in `platform_toolsets`.
pub const DOOR: &str = "dashboard";

/// To see whether a lock is held is to take it for a moment. No request may mistake another's look for an owner.
fn undisturbed<T>(work: impl FnOnce() -> T) -> T {
    static LOOKING: Mutex<()> = Mutex::new(());
    let _looking = locked(&LOOKING);
    work()
}

fn routes() -> Vec<Route> {
    // One part a line.
    #[rustfmt::skip]
    let parts = [
        account::routes(),
        chat::routes(),
        markdown::routes(),
        sessions::routes(),
        inbox::routes(),
        knowledge::routes(),
        settings::routes(),
        devices::routes(),
        switcher::routes(),
        watch::routes(),
    ];
    parts.into_iter().flatten().collect()
}
