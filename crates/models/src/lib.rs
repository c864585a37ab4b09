//! Internal to Talaria: finding models and talking to them over HTTP. Not a public API.
//!
//! A wire format is a module, a provider is a row of data, and retrying and fallback wrap a `Model`.

mod address;
mod anthropic;
mod bedrock;
mod chat;
mod choice;
mod constrained;
mod dialect;
mod discover;
mod embeddings;
mod endpoint;
mod failure;
mod fallback;
mod health;
mod learn;
mod overflow;
mod providers;
mod remote;
mod resolve;
mod responses;
mod retry;
mod settings;
mod think;
mod tier;
mod vision;
mod wire;

pub use constrained::Constrained;
pub use discover::{Learnt, list_models};
pub use embeddings::{Embedded, EmbeddingSettings};
pub use endpoint::Endpoint;
pub use failure::{Cause, refuses_the_key};
pub use fallback::{Candidate, Fallback, FallbackRules, Opened, Unopened};
pub use health::{Health, Outage, Patient};
pub use providers::{PROBED, PROVIDERS, Provider};
pub use remote::Remote;
pub use resolve::{Resolver, Target};
pub use retry::Retrying;
pub use settings::{ApiMode, CacheTtl, ModelSettings, Price, ProviderRouting, ToolCalling};
pub use talaria_protocol::Effort;
