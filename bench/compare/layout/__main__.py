"""Traces a turn with tools and then the daemon with its API, and writes the linker script."""

import argparse
import asyncio
import shlex
import sys
import tempfile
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
TAIL = "}\n} INSERT BEFORE .text;\n"


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench/layout", description=f"Write {SCRIPT.name} anew.")
    parser.add_argument("talaria", type=Path, help="a release build, with CARGO_PROFILE_RELEASE_STRIP=none")
    parser.add_argument("--isolated", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if not args.isolated:
        isolation.check_available()
        isolation.restart_inside([str(args.talaria.resolve()), "--isolated"], "compare.layout")
    isolation.raise_loopback()
    functions = symbols.functions(args.talaria)
    named: set[str] = set()
    groups = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        marked, log, wrapper, home = (folder / name for name in ("marked", "log", "talaria", "home"))
        trace.mark(args.talaria, functions, marked)
        tracer = [sys.executable, "-m", trace.__name__, str(args.talaria), str(marked), str(log)]
        wrapper.write_text(
            f'#!/bin/sh\nPYTHONPATH={shlex.quote(str(BENCH))} exec {shlex.join(tracer)} "$@"\n'
        )
        wrapper.chmod(0o755)
        home.mkdir()
        agent = Agent("Talaria", wrapper)
        for work in (turns, daemon):
            work(agent, home)
            used = [functions[address] for address in set(map(int, log.read_text().split()))]
            new = [it for it in symbols.patterns(list(functions.values()), used) if it not in named]
            named.update(new)
            groups.append("*(\n" + "".join(f".text.{pattern}*\n" for pattern in new) + ")\n")
            print(f"{len(used):,} functions of {sum(it.size for it in used) / 1e6:.1f} MB so far")
    SCRIPT.write_text(HEAD + "".join(groups) + "*(.text.unlikely.*)\n" + TAIL)
    return 0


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
