//! Tests of the Agent Client Protocol, for editors.
