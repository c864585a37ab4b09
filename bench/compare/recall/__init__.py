"""Search of a long history, beside Hermes' own."""
