"""Runs a plugin that was written for Hermes. It needs only the standard library."""
