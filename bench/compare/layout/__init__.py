"""Finds the functions that everyday work runs, so that the linker can put them side by side."""
