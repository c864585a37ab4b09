//! Internal to Talaria: the terminal chat.
