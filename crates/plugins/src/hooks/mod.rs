//! The owner's code that hears of events: shell hooks, plugins' hooks, the folders in `hooks/`, memory
//! providers and context engines. The core and the gateway decide when an event happens, and what an answer means.

pub mod consent;
mod folders;
mod provider_tools;
mod providers;
mod python;
mod settings;
mod shell;

pub use folders::Folders;
pub use providers::{Kind, Provider};
pub use python::PluginHooks;
pub(crate) use python::vet;
pub use settings::{ContextSettings, Settings, ShellHook};
pub use shell::Shell;

/// The one event whose hooks must answer for a call to run.
pub const GUARD: &str = "pre_tool_call";
/// Hermes adds it to every event's arguments.
const SCHEMA_VERSION: (&str, &str) = ("telemetry_schema_version", "hermes.observer.v1");
