"""Runs Talaria and Hermes Agent against the same scripted model, and compares what each costs."""
