"""Reads the peak memory of an agent and its helpers from /proc."""

import os
import re
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, order=True)
class Peak:
    """In bytes, over all of an agent's processes."""

    shared_once: int
    summed: int


def peak() -> Peak:
    """The peak resident sizes of every other process in this PID namespace.

    The benchmark is alone there with one agent, so this also finds a helper that has detached itself.
    """
    summed = repeated = 0
    for process in Path("/proc").glob("[0-9]*"):
        if int(process.name) == os.getpid():
            continue
        try:
            sizes = (process / "status").read_bytes() + (process / "smaps_rollup").read_bytes()
        except (FileNotFoundError, ProcessLookupError):
            continue
        summed += _field(sizes, b"VmHWM")
        repeated += _field(sizes, b"Rss") - _field(sizes, b"Pss")
    return Peak(summed - repeated, summed)


def _field(sizes: bytes, name: bytes) -> int:
    found = re.search(rb"^" + name + rb":\s+(\d+) kB", sizes, re.MULTILINE)
    # A zombie has no such line, and no memory.
    return int(found[1]) * 1024 if found else 0
