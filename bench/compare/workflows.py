"""Measures a workflow's cost for each step, its growth with the number of items, and its concurrency.

Exits with 0 if every target is met, 1 if one is missed, and 2 if nothing could be measured.
"""

import json
import os
import subprocess
import tempfile
import threading
import time
from dataclasses import asdict, dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from statistics import median

from . import install, launch, report
from .errors import BenchError
from .measure import new_home
from .report import Row

RUNS = 3
#: What ten times the items may cost.
GROWTH_LIMIT = 12
WAIT_SECONDS = 0.2
WAITS = 256


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_mb: float


class SlowPage(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        time.sleep(WAIT_SECONDS)
        self.send_response(200)
        self.send_header("Content-Type", "text/plain")
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, format: str, *args: object) -> None:
        pass


class SlowSite(ThreadingHTTPServer):
    request_queue_size = 256


def main() -> int:
    parser = launch.parser("bench/workflows", "Measure what the steps of a workflow cost.")
    parser.add_argument(
        "--items", type=int, default=2000, metavar="N", help="the smaller run (default: 2000)"
    )
    args = parser.parse_args()
    if not 10 <= args.items <= 10_000:
        parser.error("--items must be from 10 to 10000")
    talaria = install.talaria(args.talaria)
    few, many = args.items, 10 * args.items

    def typical(items: int, tool: str, arguments: dict[str, str]) -> Cost:
        costs = [run(talaria, items, tool, arguments) for _ in range(RUNS)]
        return Cost(median(cost.seconds for cost in costs), median(cost.peak_mb for cost in costs))

    one, small, large = (typical(items, "read_file", {"path": "note"}) for items in (1, few, many))
    writes = typical(few, "write_file", {"path": "{{ item }}.txt", "content": "x"})
    with SlowSite(("127.0.0.1", 0), SlowPage) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        page = {"url": f"http://127.0.0.1:{site.server_port}/{{{{ item }}}}"}
        narrow, middle, wide = (run(talaria, WAITS, "http_request", page, width) for width in (4, 16, 64))
        site.shutdown()

    step_ms = (large.seconds - one.seconds) / many * 1e3
    rows = [
        Row("A step that reads a file", "ms", step_ms, target="under 1 ms", met=step_ms < 1),
        Row("A step that writes one, flushed", "ms", (writes.seconds - one.seconds) / few * 1e3),
        Row(f"Time for {few:,} items", "s", small.seconds),
        growth(f"Time for {many:,}", "s", large.seconds, small.seconds),
        Row("Peak memory for 1 item", "MB", one.peak_mb),
        Row(f"Peak memory for {few:,}", "MB", small.peak_mb),
        growth(f"Peak memory for {many:,}", "MB", large.peak_mb, small.peak_mb),
        Row(f"{WAITS} waits of {WAIT_SECONDS} s, 4 at once", "s", narrow.seconds),
        speed_up("The same, 16 at once", middle, narrow, 3),
        speed_up("The same, 64 at once", wide, narrow, 12),
    ]
    print(json.dumps([asdict(row) for row in rows], indent=2) if args.json else report.as_table(rows))
    return 0 if all(row.met for row in rows) else 1


def growth(name: str, unit: str, large: float, small: float) -> Row:
    ratio = large / small
    return Row(name, unit, large, None, ratio, f"at most {GROWTH_LIMIT}x", ratio <= GROWTH_LIMIT)


def speed_up(name: str, wider: Cost, narrow: Cost, times: int) -> Row:
    ratio = narrow.seconds / wider.seconds
    return Row(name, "s", wider.seconds, None, ratio, f"{times}x", ratio >= times)


def run(talaria: Path, items: int, tool: str, arguments: dict[str, str], concurrency: int = 4) -> Cost:
    """The whole command on a new home with no model, from its start to its exit."""
    step = {"id": "each", "foreach": f"{{{{ range({items}) | list }}}}", "tool": tool, "args": arguments}
    workflow = {"name": "bench", "concurrency": concurrency, "steps": [step], "output": "{{ each | length }}"}
    with new_home() as folder, tempfile.TemporaryFile() as log:
        home, work = folder / "home", folder / "work"
        (home / "workflows").mkdir(parents=True)
        work.mkdir()
        (work / "note").write_text("One short line.\n")
        (home / "config.yaml").write_text("security: {allow_private_urls: true}\n")
        (home / "workflows/bench.yaml").write_text(json.dumps(workflow))
        environment = {"TALARIA_HOME": str(home), "HOME": str(folder), "PATH": os.defpath}
        began = time.perf_counter()
        process = subprocess.Popen(
            [talaria, "workflow", "run", "bench"], cwd=work, env=environment, stdout=log, stderr=log
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - began, status
        log.seek(0)
        said = log.read().decode(errors="replace")
    if status != 0 or str(items) not in said.splitlines():
        raise BenchError(f"{items} calls of {tool} did not all succeed:\n{said[-2000:]}")
    return Cost(seconds, usage.ru_maxrss * 1024 / 1e6)


if __name__ == "__main__":
    launch.run(main)
