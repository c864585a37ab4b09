"""Measures what a warm plugin call adds to a built-in tool's, as steps of a workflow taken one at a time.

Exits with 0 if every target is met, 1 if one is missed, and 2 if nothing could be measured.
"""

import json
import os
import subprocess
import sys
import time
from dataclasses import asdict
from pathlib import Path
from statistics import median

from . import install, launch, report
from .errors import BenchError
from .measure import new_home
from .report import Row

RUNS = 5
FLUSHES = 500
LIMIT_MS = 2
PLUGIN = """
def register(ctx):
    ctx.register_tool("look", "bench", {}, lambda args, **_: '{"ok": true}', read_only=True)
    ctx.register_tool("change", "bench", {}, lambda args, **_: '{"ok": true}')
"""


def main() -> int:
    parser = launch.parser("bench/plugins", "Measure what a warm plugin call adds.")
    parser.add_argument("--calls", type=int, default=2000, metavar="N", help="in each run (default: 2000)")
    args = parser.parse_args()
    if not 10 <= args.calls <= 20_000:
        parser.error("--calls must be from 10 to 20000")
    talaria = install.talaria(args.talaria)

    with new_home() as folder:
        home = folder / "home"
        for name, text in {
            "home/config.yaml": json.dumps({"plugins": {"enabled": ["bench"], "python": sys.executable}}),
            "home/plugins/bench/plugin.yaml": "name: bench\n",
            "home/plugins/bench/__init__.py": PLUGIN,
            "home/workflows/bench.yaml": "",
            "work/note": "One short line.\n",
        }.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)
        run(talaria, home, 1, "look")
        tools, counts = ("read_file", "look", "change"), (1, args.calls + 1)
        # In turns, so that a busy moment of the machine weighs on all alike.
        rounds = [{(t, n): run(talaria, home, n, t) for t in tools for n in counts} for _ in range(RUNS)]
        flush = flush_ms(home / "flushed")

    def typical(tool: str, calls: int) -> float:
        return median(times[tool, calls] for times in rounds) * 1e3

    built_in, look, change = ((typical(t, counts[1]) - typical(t, 1)) / args.calls for t in tools)

    def added(name: str, each: float) -> Row:
        extra = each - built_in
        return Row(name, "ms", extra, None, each / built_in, f"under {LIMIT_MS} ms", extra < LIMIT_MS)

    rows = [
        Row("A call of read_file", "ms", built_in),
        added("Added by a plugin's tool that only reads", look),
        Row("Added by any other", "ms", change - built_in),
        Row("A flush on this disk, as before any call that changes things", "ms", flush),
        added("Added by any other, less one flush", change - flush),
        Row("Added by starting the plugin's process", "ms", typical("look", 1) - typical("read_file", 1)),
    ]
    print(json.dumps([asdict(row) for row in rows], indent=2) if args.json else report.as_table(rows))
    return 0 if all(row.met for row in rows) else 1


def flush_ms(path: Path) -> float:
    """The mean, as the calls' figure is one, for about as much as a call adds to the journal."""
    with path.open("wb", buffering=0) as file:
        began = time.perf_counter()
        for _ in range(FLUSHES):
            file.write(bytes(16_384))
            os.fsync(file.fileno())
    return (time.perf_counter() - began) / FLUSHES * 1e3


def run(talaria: Path, home: Path, calls: int, tool: str) -> float:
    """Seconds for the whole command, from its start to its exit."""
    items = f"{{{{ range({calls}) | list }}}}"
    step = {"id": "each", "foreach": items, "tool": tool, "args": {"path": "note"}}
    workflow = {"name": "bench", "concurrency": 1, "steps": [step], "output": "{{ each | length }}"}
    (home / "workflows/bench.yaml").write_text(json.dumps(workflow))
    environment = {"TALARIA_HOME": str(home), "HOME": str(home.parent), "PATH": os.defpath}
    began = time.perf_counter()
    ran = subprocess.run(
        [talaria, "workflow", "run", "bench"],
        cwd=home.with_name("work"),
        env=environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    seconds = time.perf_counter() - began
    if ran.returncode != 0 or str(calls) not in ran.stdout.splitlines():
        raise BenchError(f"{calls} calls of {tool} did not all succeed:\n{(ran.stdout + ran.stderr)[-2000:]}")
    return seconds


if __name__ == "__main__":
    launch.run(main)
