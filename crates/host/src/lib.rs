//! Internal to Talaria: files and processes on this machine.
