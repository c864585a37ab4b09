//! Tests of workflows, and learning them from runs.
