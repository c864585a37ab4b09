"""Reads the peak memory of an agent and its helpers from /proc."""

import os
import re
from pathlib import Path


def peak_bytes() -> int:
    """The sum of the peak resident sizes of every other process in this PID namespace.

    The benchmark is alone there with one agent, so this also finds a helper that has detached itself.
    """
    total = 0
    for status in Path("/proc").glob("[0-9]*/status"):
        if int(status.parent.name) == os.getpid():
            continue
        try:
            peak = re.search(rb"^VmHWM:\s+(\d+) kB", status.read_bytes(), re.MULTILINE)
        except (FileNotFoundError, ProcessLookupError):
            continue
        # A zombie has no such line, and no memory.
        total += int(peak[1]) * 1024 if peak else 0
    return total
