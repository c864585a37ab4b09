//! Tests of Python plugins and hooks.
#![allow(clippy::unwrap_used)]

mod hooks;
