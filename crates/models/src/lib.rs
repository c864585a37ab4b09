//! Internal to Talaria: finding models and talking to them over HTTP. Not a public API.
//!
//! A wire format is a module, a provider is a row of data, and retrying wraps a `Model`.

mod chat;
mod constrained;
mod dialect;
mod discover;
mod endpoint;
mod failure;
mod providers;
mod remote;
mod resolve;
mod retry;
mod settings;
mod think;

pub use constrained::Constrained;
pub use endpoint::Endpoint;
pub use remote::Remote;
pub use resolve::{Resolver, Target};
pub use retry::Retrying;
pub use settings::{ApiMode, CacheTtl, Effort, ModelSettings, Price, ProviderRouting, ToolCalling};
