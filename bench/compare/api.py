"""Measures both API servers under many clients, and Talaria's with many sessions that wait for a slow model.

Every turn begins a new session, and both agents store theirs. Hermes' cap on runs is lifted.
Exits with 0 if every target is met, 1 if one is missed, and 2 if nothing could be measured.
"""

import argparse
import asyncio
import contextlib
import json
import resource
import sqlite3
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator
from dataclasses import asdict
from pathlib import Path

from . import install, launch, load, report
from .agents import Agent
from .daemon import resident_mb, total
from .errors import BenchError
from .report import Row

PORT, MODEL_PORT = 8642, 8000
TIMES, P99_LIMIT, MEMORY_LIMIT = 50, 1.5, 200
#: What a service gets unless it raises its own limit.
USUAL_OPEN_FILES = 1024


def main() -> int:
    args = parse_arguments()
    launch.isolate(args, "compare.api")
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    rows = asyncio.run(measure(args))
    print(json.dumps([asdict(row) for row in rows], indent=2) if args.json else report.as_table(rows))
    return 0 if all(row.met for row in rows) else 1


async def measure(args: argparse.Namespace) -> list[Row]:
    model, talaria = load.Model(), Agent("Talaria", args.talaria)
    listener = await asyncio.start_server(model.serve, "127.0.0.1", MODEL_PORT, backlog=4096)
    async with gateway(talaria) as home:
        ours, cpu = await throughput(talaria, args)
        check_journal(home, len(ours.seconds))
    name = f"Turns a second, {args.clients} clients"
    if args.alone:
        rows = [Row(name, "", ours.rate()), Row("CPU per turn", "ms", cpu)]
    else:
        hermes = Agent("Hermes", install.hermes_program())
        async with gateway(hermes):
            theirs, their_cpu = await throughput(hermes, args)
        times = ours.rate() / theirs.rate()
        rows = [
            Row(name, "", ours.rate(), theirs.rate(), times, f"{TIMES}x", times >= TIMES),
            Row("CPU per turn", "ms", cpu, their_cpu, their_cpu / cpu),
        ]
    errors = len(ours.errors)
    rows.append(Row("Errors", "", errors, target="none", met=not errors))
    async with gateway(talaria):
        model.delay = 1
        rows += await crowd(model, args)
    # A second start, so that the peak of memory above is not this one's.
    async with gateway(talaria):
        burst = answered(talaria, await load.drive(PORT, args.sessions, 0))
    rows.append(Row("p99 if all arrive at one instant", "s", burst.percentile(0.99)))
    rows.append(Row("Errors then", "", len(burst.errors), target="none", met=not burst.errors))
    listener.close()
    return rows


async def throughput(agent: Agent, args: argparse.Namespace) -> tuple[load.Tally, float]:
    """Also the milliseconds of CPU that a turn took."""
    before = ticks()
    tally = answered(agent, await load.drive(PORT, args.clients, args.seconds))
    return tally, 10 * (ticks() - before) / len(tally.seconds)


def ticks() -> int:
    """Hundredths of a second in user and system code, also of threads that have ended."""
    return sum(total("stat", rb"\) (?:\S+ ){%d}(\d+)" % skipped) for skipped in (11, 12))


async def crowd(model: load.Model, args: argparse.Namespace) -> list[Row]:
    tally = answered(Agent("Talaria", args.talaria), await load.drive(PORT, args.sessions, args.seconds, 1))
    p99, peak, errors = tally.percentile(0.99), resident_mb(b"VmHWM"), len(tally.errors)
    return [
        Row(f"{args.sessions:,} clients, a model of 1 s: turns", "", len(tally.seconds)),
        Row("Most that waited for the model at once", "", model.most_waiting),
        Row("Errors", "", errors, target="none", met=not errors),
        Row("Median", "s", tally.percentile(0.5)),
        Row("p99", "s", p99, target=f"under {P99_LIMIT} s", met=p99 < P99_LIMIT),
        Row("Peak memory", "MB", peak, target=f"under {MEMORY_LIMIT} MB", met=peak < MEMORY_LIMIT),
    ]


def answered(agent: Agent, tally: load.Tally) -> load.Tally:
    if not tally.seconds:
        raise BenchError(f"{agent.name} answered no request: {tally.errors[0]}")
    if tally.errors:
        print(f"{agent.name} failed {len(tally.errors)} times, first: {tally.errors[0]}", file=sys.stderr)
    return tally


def check_journal(home: Path, turns: int) -> None:
    with contextlib.closing(sqlite3.connect(home / "talaria.db")) as database:
        query = """SELECT count(DISTINCT session) FROM entries WHERE entry LIKE '{"type":"ended"%'"""
        (stored,) = database.execute(query).fetchone()
    if stored < turns:
        raise BenchError(f"Talaria answered {turns} turns, but its journal has {stored}")


@contextlib.asynccontextmanager
async def gateway(agent: Agent) -> AsyncIterator[Path]:
    """Runs it in a fresh home, which it yields once a first turn has been answered."""
    # /tmp may be in memory, where a flush costs nothing.
    with (
        tempfile.TemporaryDirectory(dir="/var/tmp", ignore_cleanup_errors=True) as folder,
        tempfile.TemporaryFile() as log,
    ):
        environment = agent.configure(Path(folder), f"http://127.0.0.1:{MODEL_PORT}/v1")
        environment |= {
            "API_SERVER_ENABLED": "true",
            "API_SERVER_KEY": load.KEY,
            "API_SERVER_PORT": f"{PORT}",
        }
        home = Path(environment[f"{agent.name.upper()}_HOME"])
        command = [str(agent.program), "gateway", "run"]
        if agent.name == "Hermes":
            with (home / "config.yaml").open("a") as config:
                config.write("gateway:\n  api_server:\n    max_concurrent_runs: 0\n")
        else:
            command = ["prlimit", f"--nofile={USUAL_OPEN_FILES}:", *command]
        process = subprocess.Popen(
            command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        )
        try:
            deadline = asyncio.get_running_loop().time() + load.PATIENCE_SECONDS
            while errors := (await load.drive(PORT, 1, 0)).errors:
                if process.poll() is not None or asyncio.get_running_loop().time() > deadline:
                    log.seek(0)
                    said = log.read().decode(errors="replace")
                    raise BenchError(f"{agent.name}'s API did not answer: {errors[0]}\n{said}")
                await asyncio.sleep(0.2)
            yield home
        finally:
            process.kill()
            process.wait()


def parse_arguments() -> argparse.Namespace:
    parser = launch.parser("bench/api", "Measure the HTTP API against Hermes'.")
    add = parser.add_argument
    add("--clients", type=int, default=100, metavar="N", help="with a model that is instant (default: 100)")
    add("--sessions", type=int, default=1000, metavar="N", help="with a model of 1 s (default: 1000)")
    add("--seconds", type=float, default=10, metavar="S", help="how long each load lasts (default: 10)")
    add("--alone", action="store_true", help="leave Hermes out")
    args = parser.parse_args()
    if min(args.clients, args.sessions) < 1 or args.seconds <= 0:
        parser.error("--clients and --sessions must be at least 1, and --seconds above 0")
    return args


if __name__ == "__main__":
    launch.run(main)
