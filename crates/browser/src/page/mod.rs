//! Reads a page and acts on it.

mod element;
pub mod keys;
pub mod outline;
pub mod refs;
pub mod scan;
mod settle;
mod walk;

pub(crate) use element::Hand;
