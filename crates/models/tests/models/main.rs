#![allow(clippy::unwrap_used)]

mod bedrock;
mod constrained;
mod formats;
mod talk;
