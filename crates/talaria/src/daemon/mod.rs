//! `talaria gateway run`: the process that stays on.

mod view;

pub use view::{view, workspace};
