//! Internal to Talaria: the MCP client and server. Not a public API.

pub mod client;
pub mod serve;
