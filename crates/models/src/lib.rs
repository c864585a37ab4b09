//! Internal to Talaria: finding models and talking to them over HTTP. Not a public API.
//!
//! A wire format is a module, a provider is a row of data, and retrying wraps a `Model`.

mod address;
mod bedrock;
mod chat;
mod choice;
mod constrained;
mod dialect;
mod discover;
mod endpoint;
mod failure;
mod learn;
mod overflow;
mod providers;
mod remote;
mod resolve;
mod retry;
mod settings;
mod think;

pub use constrained::Constrained;
pub use discover::{Learnt, list_models};
pub use endpoint::Endpoint;
pub use failure::{refuses_the_key, unreached};
pub use providers::{PROVIDERS, Provider};
pub use remote::Remote;
pub use resolve::{Resolver, Target};
pub use retry::Retrying;
pub use settings::{ApiMode, CacheTtl, Effort, ModelSettings, Price, ProviderRouting, ToolCalling};
