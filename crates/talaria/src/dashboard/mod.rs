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
pub mod markdown;
pub mod presence;
mod profile;
mod request;
mod sessions;
mod settings;
mod switcher;
mod watch;

use profile::Profile;
use request::{Request, Route, refuse};

/// The front door's name, its sessions' source, and its key in `platform_toolsets`.
pub const DOOR: &str = "dashboard";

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
