//! The gateway, through its public interface.
#![allow(clippy::unwrap_used)]

mod calling_in;
mod fuzz;
mod outbox;
mod own_servers;
mod real;
mod render;
mod stood_in;
mod wechat;
