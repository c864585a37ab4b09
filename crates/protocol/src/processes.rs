//! Commands on whichever machine the tools work on.
