//! Tests of Python plugins and hooks.
