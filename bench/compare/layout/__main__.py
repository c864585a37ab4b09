"""Traces a turn with tools and then the daemon with its API, and writes the linker script."""

import argparse
import asyncio
import shlex
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from .. import api, isolation, launch, load
from ..agents import Agent
from . import symbols, trace

BENCH = Path(__file__).parents[2]
SCRIPT = BENCH.parent / "crates/talaria/layout.ld"
HEAD = """\
/* Written by bench/layout; docs/performance.md says why. A pattern that no longer matches does no harm. */
SECTIONS {
.text.used : {
"""
TAIL = "*(.text.unlikely.*)\n}\n} INSERT BEFORE .text;\n"


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench/layout", description=f"Write {SCRIPT.name} anew.")
    parser.add_argument("programs", type=Path, nargs="+", help="release builds that have their symbols")
    parser.add_argument("--isolated", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if not args.isolated:
        isolation.check_available()
        programs = [str(program.resolve()) for program in args.programs]
        isolation.restart_inside([*programs, "--isolated"], "compare.layout")
    isolation.raise_loopback()
    of_turns: set[str] = set()
    of_daemon: set[str] = set()
    fallback: set[str] = set()
    for program in args.programs:
        for group, (close, loose) in zip((of_turns, of_daemon), traced(program), strict=True):
            group |= close
            fallback |= loose
    groups = (sorted(group) for group in (of_turns, of_daemon - of_turns, fallback))
    rules = ("*(\n" + "".join(f".text.{pattern}*\n" for pattern in group) + ")\n" for group in groups)
    SCRIPT.write_text(HEAD + "".join(rules) + TAIL)
    return 0


def traced(program: Path) -> Iterator[tuple[set[str], set[str]]]:
    """The patterns of what has run after the turns, and after the daemon too."""
    functions = symbols.functions(program)
    with tempfile.TemporaryDirectory() as folder:
        marked, log, wrapper, home = (Path(folder, name) for name in ("marked", "log", "talaria", "home"))
        trace.mark(program, functions, marked)
        tracer = shlex.join([sys.executable, "-m", trace.__name__, str(program), str(marked), str(log)])
        wrapper.write_text(f'#!/bin/sh\nPYTHONPATH={shlex.quote(str(BENCH))} exec {tracer} "$@"\n')
        wrapper.chmod(0o755)
        home.mkdir()
        for work in (turns, daemon):
            work(Agent("Talaria", wrapper), home)
            used = [functions[address] for address in set(map(int, log.read_text().split()))]
            print(f"{len(used):,} functions of {sum(it.size for it in used) / 1e6:.1f} MB so far")
            yield symbols.patterns(list(functions.values()), used)


def turns(agent: Agent, home: Path) -> None:
    agent.run(home, "read_file", 3)
    agent.run(home, "cat", 3)
    agent.run(home, "write", 3)


def daemon(agent: Agent, _: Path) -> None:
    asyncio.run(serve(agent))


async def serve(agent: Agent) -> None:
    listener = await asyncio.start_server(load.Model().serve, "127.0.0.1", api.MODEL_PORT)
    async with api.gateway(agent):
        api.answered(agent, await load.drive(api.PORT, 20, 5))
    listener.close()


if __name__ == "__main__":
    launch.run(main)
