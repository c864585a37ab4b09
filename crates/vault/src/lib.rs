//! Internal to Talaria: the Obsidian vault. Not a public API.

pub mod check;
pub mod contracts;
pub mod daily;
pub mod index;
pub mod ladder;
pub mod names;
pub mod note;
pub mod read;
pub mod routines;
mod settings;
pub mod storage;
mod survey;
pub mod sync;
mod vault;
pub mod write;

pub use settings::{RestSettings, Settings};
pub use survey::Survey;
pub use vault::{Mask, OUTSIDE_MARK, Setup, Vault, is_dotted};
