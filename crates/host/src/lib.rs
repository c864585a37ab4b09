//! Internal to Talaria: files and processes on this machine.

mod files;

pub use files::LocalFiles;
