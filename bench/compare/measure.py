"""Which turns are run, and how their timings become figures."""

import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from .agents import Agent
from .codex import Codex
from .install import hermes_program

EARLY_STEP = 10
#: Steps either side of the one that a figure is named after.
WINDOW = 5
LONG_TURNS = 3


@dataclass(frozen=True)
class Sizes:
    starts: int
    steps: int
    long_steps: int
    files: int


@dataclass(frozen=True)
class Figures:
    start_ms: float
    read_file_ms: float
    terminal_ms: float
    writing_ms: float
    #: The same in a large workspace: the first step, which copies it, and those after.
    large_first_ms: float
    large_ms: float
    peak_memory_mb: float
    summed_memory_mb: float
    first_request_bytes: int


@dataclass(frozen=True)
class Growth:
    early_ms: float
    late_ms: float


def measure(agent: Agent, sizes: Sizes) -> Figures:
    print(f"measuring {agent.name}", file=sys.stderr)
    with new_home() as home:
        # Not timed: an agent sets up its home once, and the system's file cache is cold.
        first = agent.run(home)
        starts = [agent.run(home).start for _ in range(sizes.starts)]
        reads = agent.run(home, "read_file", sizes.steps)
        commands = agent.run(home, "cat", sizes.steps)
        writes = agent.run(home, "write", sizes.steps)
        large = agent.run(home, "write", sizes.steps + 1, sizes.files)
    return Figures(
        start_ms=median(starts) * 1e3,
        read_file_ms=median(reads.gaps) * 1e3,
        terminal_ms=median(commands.gaps) * 1e3,
        writing_ms=median(writes.gaps) * 1e3,
        large_first_ms=large.gaps[0] * 1e3,
        large_ms=median(large.gaps[1:]) * 1e3,
        peak_memory_mb=max(turn.peak_memory.shared_once for turn in (reads, commands, writes)) / 1e6,
        summed_memory_mb=max(turn.peak_memory.summed for turn in (reads, commands, writes)) / 1e6,
        first_request_bytes=first.first_request_bytes,
    )


def measure_codex_start(codex: Codex, sizes: Sizes) -> float:
    """In milliseconds, after a start that is not timed, as for the others."""
    print(f"measuring {codex.name}", file=sys.stderr)
    with new_home() as home:
        codex.start(home)
        return median(codex.start(home) for _ in range(sizes.starts)) * 1e3


def measure_long_turn(agent: Agent, sizes: Sizes) -> Growth:
    print(f"measuring {agent.name} over {sizes.long_steps} steps", file=sys.stderr)
    with new_home() as home:
        turns = [agent.run(home, "read_file", sizes.long_steps + WINDOW) for _ in range(LONG_TURNS)]

    def around(step: int) -> float:
        return median(gap for turn in turns for gap in turn.gaps[step - 1 - WINDOW : step + WINDOW]) * 1e3

    return Growth(around(EARLY_STEP), around(sizes.long_steps))


@contextmanager
def new_home() -> Iterator[Path]:
    # In the cache folder, because /tmp is often in memory, where syncing a journal costs nothing.
    with tempfile.TemporaryDirectory(prefix="bench-", dir=hermes_program().parents[2]) as home:
        yield Path(home)
