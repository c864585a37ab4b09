//! File access on whichever machine the tools work on.
