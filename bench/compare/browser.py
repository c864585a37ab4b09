"""Has Talaria log in, fill in a form and download a file in a real Chromium, many times in a row.

The scripted model takes each reference from the last snapshot, and never repeats an action. A run passes
if no call failed or asked, the shop got each form once and nothing else, and the saved file is the shop's.
"""

import argparse
import json
import os
import random
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Generator
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from statistics import median
from typing import Any

from . import install, launch
from .browser_site import Shop, Visit
from .script import ANSWER, MODEL, event_stream
from .server import CONTEXT_LENGTH

#: One failure is allowed in this many runs.
RUNS = 200
#: How often the model looks again for a control that a snapshot does not have yet.
MOST_LOOKS = 3

Result = dict[str, Any]
Calls = Generator[tuple[str, dict[str, str]], Result, None]


class RunFailed(Exception):
    pass


@dataclass
class Tally:
    seconds: list[float] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    extra_looks: int = 0

    def runs(self) -> int:
        return len(self.seconds) + len(self.failures)


def task(shop: Shop, work: Path, tally: Tally) -> Calls:
    visit, snapshot = shop.visit, ""
    name, size = f"王小明 {visit.seed}", visit.chance.choice(["Medium", "Large"])

    def call(tool: str, **arguments: str) -> Calls:
        nonlocal snapshot
        result = yield f"browser_{tool}", arguments
        if "error" in result:
            raise RunFailed(f"{tool} {arguments}: {result}")
        snapshot = result.get("snapshot", snapshot)

    def use(control: str, text: str | None = None) -> Calls:
        for _ in range(MOST_LOOKS):
            if found := re.search(rf'"{control}" \[ref=(e\d+)\]', snapshot):
                yield from (
                    call("click", ref=found[1]) if text is None else call("type", ref=found[1], text=text)
                )
                return
            tally.extra_looks += 1
            yield from call("snapshot")
        raise RunFailed(f"no {control} in {snapshot!r}")

    yield from call("navigate", url=f"{shop.origin}/login")
    yield from use("User", "alice")
    yield from use("Password", visit.password)
    yield from use("Sign in")
    yield from use("收货人", name)
    yield from use("Size", size)
    yield from use("Gift wrap")
    yield from use("Send order")
    yield from use("Download receipt")
    yield from call("download", path=f"{visit.seed}.bin")
    wanted = [
        ("/login", {"user": "alice", "password": visit.password, "act": "in"}),
        ("/order", {"name": name, "size": size, "gift": "on", "act": "send"}),
        ("/receipt", {}),
    ]
    if visit.deeds != wanted:
        raise RunFailed(f"the shop got {visit.deeds}")
    if (work / f"{visit.seed}.bin").read_bytes() != visit.receipt:
        raise RunFailed("the saved file differs")


def tasks(shop: Shop, seeds: range, work: Path, tally: Tally) -> Calls:
    for seed in seeds:
        shop.visit, began = Visit(seed), time.monotonic()
        try:
            yield from task(shop, work, tally)
            tally.seconds.append(time.monotonic() - began)
        except RunFailed as failure:
            tally.failures.append(f"seed {seed}: {failure}")


class Model(ThreadingHTTPServer):
    def __init__(self, calls: Calls) -> None:
        super().__init__(("127.0.0.1", 0), Turn)
        self.calls = calls


class Turn(BaseHTTPRequestHandler):
    server: Model

    def do_POST(self) -> None:
        messages = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"]
        results = [message["content"] for message in messages if message["role"] == "tool"]
        try:
            calls = self.server.calls
            tool, arguments = (
                calls.send(json.JSONDecoder().raw_decode(results[-1])[0]) if results else next(calls)
            )
            function = {"name": tool, "arguments": json.dumps(arguments)}
            call = {"index": 0, "id": f"call_{len(results)}", "type": "function", "function": function}
            body = event_stream({"tool_calls": [call]}, "tool_calls")
        except StopIteration:
            body = event_stream({"content": ANSWER}, "stop")
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        pass


def session(talaria: Path, seeds: range, tally: Tally) -> None:
    """One process, with a new home and a new browser, does the task once for each seed."""
    expected = tally.runs() + len(seeds)
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
        Shop() as shop,
        Model(tasks(shop, seeds, Path(folder, "work"), tally)) as model,
    ):
        for server in (shop, model):
            threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        url = f"http://127.0.0.1:{model.server_address[1]}/v1"
        config = {
            "model": {
                "provider": "custom",
                "default": MODEL,
                "base_url": url,
                "context_length": CONTEXT_LENGTH,
            },
            "agent": {"max_turns": 100_000},
            "review": {"enabled": False},
            "security": {"allow_private_urls": True},
        }
        for name in ("home", "work"):
            Path(folder, name).mkdir()
        Path(folder, "home/config.yaml").write_text(json.dumps(config))
        ran = subprocess.run(
            [talaria, "-z", f"Log in at {shop.origin}/login, send an order, and save its receipt."],
            cwd=Path(folder, "work"),
            env={"PATH": os.environ["PATH"], "HOME": folder, "TALARIA_HOME": f"{folder}/home"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=False,
        )
        shop.shutdown()
        model.shutdown()
    tally.failures += [f"talaria ended early: {ran.stderr.strip()}"] * (expected - tally.runs())


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench/browser", description=__doc__)
    parser.add_argument("--talaria", type=Path, metavar="PATH", help="use this binary; else one is built")
    parser.add_argument("--runs", type=int, default=RUNS)
    parser.add_argument("--batch", type=int, default=1, help="runs that share a process and its browser")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="of the first run's delays")
    parser.add_argument("--json", action="store_true", help="print JSON instead of text")
    args = parser.parse_args()
    if min(args.runs, args.batch) < 1:
        parser.error("--runs and --batch must be 1 or more")
    talaria = install.talaria(args.talaria)
    tally, end = Tally(), args.seed + args.runs
    for first in range(args.seed, end, args.batch):
        known = len(tally.failures)
        session(talaria, range(first, min(first + args.batch, end)), tally)
        print(f"{tally.runs()} of {args.runs}", *tally.failures[known:], sep="\n", file=sys.stderr)
    seconds = median(tally.seconds or [0])
    if args.json:
        figures = {"passed": len(tally.seconds), "failures": tally.failures, "extra_looks": tally.extra_looks}
        print(json.dumps(figures | {"median_seconds": seconds, "seed": args.seed}, indent=2))
    else:
        print(f"{len(tally.seconds)} of {args.runs} runs passed, from seed {args.seed}")
        print(f"Median run: {seconds:.1f} s. Snapshots that had to be taken again: {tally.extra_looks}")
    return 0 if len(tally.failures) <= args.runs // RUNS else 1


if __name__ == "__main__":
    launch.run(main)
