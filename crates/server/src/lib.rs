//! Internal to Talaria: the HTTP API. Not a public API.
//!
//! `listen` takes connections, `guard` checks each request and finds it in the table of [`routes`], and a route
//! that talks to the agent starts a [`run`] and follows it.

mod about;
mod api;
mod caller;
mod error;
mod guard;
mod jobs;
pub mod keys;
mod listen;
mod metrics;
mod openai;
mod openapi;
pub mod reply;
mod request;
pub mod routes;
pub mod run;
mod runs;
mod sessions;
mod settings;
mod socket;

pub use about::{SkillInfo, ToolsetInfo};
pub use api::{Api, DOOR, Download, Ground, Listing, Served, digest, now_ms};
pub use caller::Caller;
pub use error::{ApiError, Result};
pub use jobs::{JobChange, Jobs};
pub use listen::{Listening, Server};
pub use metrics::Metrics;
pub use request::{Request, checked_name};
pub use sessions::Shelf;
pub use settings::Settings;
pub use socket::{LEAVE, TAKEN_OVER, stands_for_an_entry};
