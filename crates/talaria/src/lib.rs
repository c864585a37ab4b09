//! A self-hosted personal agent that can be left alone.
