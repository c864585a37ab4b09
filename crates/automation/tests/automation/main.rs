//! Jobs on the real store, with scripts that really run, and a clock that the test moves.
#![allow(clippy::unwrap_used)]

mod definitions;
mod home;
mod results;
mod schedules;
mod timing;
mod triggers;
