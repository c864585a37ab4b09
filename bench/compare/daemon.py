"""Measures both gateways while they idle, and Talaria's memory over one long conversation.

Talaria polls a Telegram stand-in. Hermes runs with no platform at all, which is its lightest form.
Exits with 0 if every target is met, 1 if one is missed, and 2 if nothing could be measured.
"""

import argparse
import contextlib
import json
import os
import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

from . import chat, install, launch, report
from .agents import Agent
from .errors import BenchError
from .report import Row
from .script import MODEL

#: Per cent of one core.
CPU_LIMIT = 0.1
GROWTH_LIMIT = 1.2


def main() -> int:
    args = parse_arguments()
    launch.isolate(args, "compare.daemon")
    with chat.Chat() as server, gateway(Agent("Talaria", args.talaria), server):
        if not server.polled.wait(chat.PATIENCE_SECONDS):
            raise BenchError("Talaria never asked Telegram for updates")
        memory, own, cpu = idle(args.settle, args.idle)
        peak = resident_mb(b"VmHWM")
        if server.model_requests:
            raise BenchError("Talaria asked the model while it was idle")
        early, late = converse(server, args.turns)
    with chat.Chat() as server, gateway(Agent("Hermes", install.hermes_program()), server):
        their_memory, their_own, their_cpu = idle(args.settle, args.idle)
        their_peak = resident_mb(b"VmHWM")
    less, growth, flat = their_memory / memory, late / early, f"at most {GROWTH_LIMIT}x"
    rows = [
        Row("Idle memory", "MB", memory, their_memory, less, "5x", less >= 5),
        Row("The same, without pages of files", "MB", own, their_own, their_own / own),
        Row("Its peak since the start", "MB", peak, their_peak, their_peak / peak),
        Row("Idle CPU, of one core", "%", cpu, their_cpu, None, f"at most {CPU_LIMIT} %", cpu <= CPU_LIMIT),
        Row(f"Memory up to turn {args.turns // 5:,}", "MB", early),
        Row(f"Memory up to turn {args.turns:,}", "MB", late, None, growth, flat, growth <= GROWTH_LIMIT),
    ]
    print(json.dumps([asdict(row) for row in rows], indent=2) if args.json else report.as_table(rows))
    return 0 if all(row.met for row in rows) else 1


@contextlib.contextmanager
def gateway(agent: Agent, server: chat.Chat) -> Iterator[None]:
    """Runs it in a fresh home, and fails if it has not lasted."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, tempfile.TemporaryFile() as log:
        environment = agent.configure(Path(folder), f"{server.origin}/v1")
        if agent.name == "Talaria":
            model = {"provider": "custom", "default": MODEL, "base_url": f"{server.origin}/v1"}
            extra = {"base_url": f"{server.origin}/bot", "pace_ms": 0}
            config = {
                "model": model | {"context_length": chat.CONTEXT_LENGTH},
                "telegram": {"token": chat.TOKEN, "allow_from": chat.USER, "extra": extra},
            }
            Path(environment["TALARIA_HOME"], "config.yaml").write_text(json.dumps(config))
        command = [str(agent.program), "gateway", "run"]
        process = subprocess.Popen(
            command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        )
        try:
            yield
        finally:
            has_ended = process.poll() is not None
            process.terminate()
            process.wait()
            if has_ended:
                log.seek(0)
                raise BenchError(f"{agent.name}'s gateway ended:\n{log.read().decode(errors='replace')}")


def idle(settle: float, seconds: float) -> tuple[float, float, float]:
    """Resident MB at the end, those that the kernel cannot drop, and per cent of one core meanwhile."""
    time.sleep(settle)
    before, began = total("task/*/schedstat", rb"^(\d+)"), time.monotonic()
    time.sleep(seconds)
    busy = (total("task/*/schedstat", rb"^(\d+)") - before) / 1e9
    return resident_mb(), resident_mb(b"RssAnon"), 100 * busy / (time.monotonic() - began)


def converse(server: chat.Chat, turns: int) -> tuple[float, float]:
    """The median resident MB in the second tenth of the turns, and in the last."""
    sizes = []
    for _ in range(turns):
        server.turn()
        sizes.append(resident_mb())
    tenth = turns // 10
    return statistics.median(sizes[tenth : 2 * tenth]), statistics.median(sizes[-tenth:])


def resident_mb(field: bytes = b"VmRSS") -> float:
    return total("status", b"^" + field + rb":\s+(\d+) kB") * 1024 / 1e6


def total(files: str, pattern: bytes) -> int:
    """Adds up a number over every other process of this PID namespace, where one gateway is alone."""
    found = 0
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            for file in process.glob(files) if int(process.name) != os.getpid() else []:
                found += sum(map(int, re.findall(pattern, file.read_bytes(), re.MULTILINE)))
    return found


def parse_arguments() -> argparse.Namespace:
    parser = launch.parser("bench/daemon", "Measure the daemon against Hermes'.")
    add = parser.add_argument
    add("--settle", type=float, default=70, metavar="S", help="seconds left for starting (default: 70)")
    add("--idle", type=float, default=120, metavar="S", help="idle seconds to measure (default: 120)")
    add("--turns", type=int, default=10_000, metavar="N", help="turns of one session (default: 10000)")
    args = parser.parse_args()
    if args.turns < 10 or args.idle <= 0 or args.settle < 0:
        parser.error("--turns must be at least 10, --idle above 0, and --settle 0 or more")
    return args


if __name__ == "__main__":
    launch.run(main)
