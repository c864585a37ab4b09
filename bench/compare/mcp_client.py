"""What a warm MCP call adds over calling the server directly, and what ten configured servers cost.

The server is the reference `everything`, over stdio. A step is timed at the scripted model, from its reply
to the next request, so what a call adds includes the gate, the journal and the request to the model.
"""

import argparse
import json
import os
import secrets
import subprocess
import tempfile
import time
from itertools import pairwise
from pathlib import Path
from statistics import median

from . import install, launch
from .errors import BenchError
from .script import MODEL, Step, replies, verify
from .server import CONTEXT_LENGTH, Exchange, ScriptedServer

CACHE = Path(os.environ.get("TALARIA_TEST_CACHE") or Path.home() / ".cache/talaria-test") / "mcp-servers"
PROGRAM = CACHE / "node_modules/@modelcontextprotocol/server-everything/dist/index.js"
COMMAND = [str(CACHE / "node/bin/node"), str(PROGRAM), "stdio"]
TARGET_MS = 2.0
#: Calls that are left out, while the server starts and its code is compiled.
WARM_UP = 10
SERVERS = 10


class Home:
    """With that many servers, each of which has its list cached."""

    def __init__(self, talaria: Path, folder: Path, servers: int) -> None:
        self.talaria, self.folder = talaria, folder
        server = {"command": COMMAND[0], "args": COMMAND[1:]}
        self.servers = {f"server{number}": server for number in range(servers)}
        (folder / "work").mkdir(parents=True)
        (folder / "home").mkdir()
        self.configure("http://127.0.0.1/v1")
        for name in self.servers:
            self.run("mcp", "test", name)

    def configure(self, url: str) -> None:
        model = {"provider": "custom", "default": MODEL, "base_url": url, "context_length": CONTEXT_LENGTH}
        config = {"model": model, "agent": {"max_turns": 1000}, "mcp_servers": self.servers}
        (self.folder / "home/config.yaml").write_text(json.dumps(config))

    def run(self, *arguments: str) -> None:
        env = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.folder),
            "TALARIA_HOME": str(self.folder / "home"),
        }
        ran = subprocess.run(
            [self.talaria, *arguments],
            cwd=self.folder / "work",
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=False,
        )
        if ran.returncode:
            raise BenchError(f"talaria {' '.join(arguments)} failed: {ran.stderr}")

    def turn(self, steps: list[Step]) -> tuple[float, list[Exchange]]:
        """When it was started, and what the model saw."""
        with ScriptedServer(replies(steps), lambda: None) as model:
            self.configure(model.url)
            began = time.perf_counter()
            self.run("-z", "Go")
        verify(steps, [exchange.body for exchange in model.exchanges])
        return began, model.exchanges


def through_talaria(home: Home, words: list[str]) -> list[float]:
    _, exchanges = home.turn([Step("mcp__server0__echo", {"message": word}, word) for word in words])
    return [(after.arrived - before.replied) * 1000 for before, after in pairwise(exchanges)][WARM_UP:]


def directly(words: list[str]) -> list[float]:
    with subprocess.Popen(
        COMMAND, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as server:

        def ask(number: int, method: str, params: object, proof: str) -> float:
            assert server.stdin and server.stdout
            request = json.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": params})
            line, wanted = f"{request}\n".encode(), proof.encode()
            began = time.perf_counter()
            server.stdin.write(line)
            server.stdin.flush()
            while wanted not in (answer := server.stdout.readline()):
                if not answer:
                    raise BenchError(f"the server did not answer {request}")
            return (time.perf_counter() - began) * 1000

        client = {"name": "bench", "version": "1"}
        hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client}
        ask(0, "initialize", hello, "serverInfo")
        times = [
            ask(number, "tools/call", {"name": "echo", "arguments": {"message": word}}, word)
            for number, word in enumerate(words, 1)
        ]
        server.terminate()
    return times[WARM_UP:]


def measure(talaria: Path, folder: Path, calls: int, rounds: int) -> dict[str, float]:
    bare, full = Home(talaria, folder / "bare", 0), Home(talaria, folder / "full", SERVERS)
    ours, direct = [], []
    for _ in range(rounds):
        words = [secrets.token_hex(6) for _ in range(WARM_UP + calls)]
        ours += through_talaria(full, words)
        direct += directly(words)
    figures = {"step_ms": median(ours), "direct_ms": median(direct)}
    figures["added_ms"] = figures["step_ms"] - figures["direct_ms"]
    # The first start of a home makes its database.
    starts = [[home.turn([]) for home in (bare, full)] for _ in range(1 + 3 * rounds)][1:]
    for name, turns in zip(("none", "ten"), zip(*starts, strict=True), strict=True):
        figures[f"start_{name}_ms"] = median((seen[0].arrived - began) * 1000 for began, seen in turns)
        figures[f"request_{name}_bytes"] = len(turns[0][1][0].body)
    return figures


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench/mcp", description=__doc__)
    parser.add_argument("--talaria", type=Path, metavar="PATH", help="measure this binary; else one is built")
    parser.add_argument("--calls", type=int, default=50, help="timed calls in a round")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--json", action="store_true", help="print JSON instead of text")
    args = parser.parse_args()
    if not PROGRAM.exists():
        raise BenchError("the reference server is missing; run scripts/counterparts")
    talaria = install.talaria(args.talaria)
    with tempfile.TemporaryDirectory() as folder:
        figures = measure(talaria, Path(folder), args.calls, args.rounds)
    met = figures["added_ms"] < TARGET_MS
    text = (
        "A step with an MCP call: {step_ms:.2f} ms; the same call made directly: {direct_ms:.2f} ms\n"
        "Added: {added_ms:.2f} ms (target: under {target:.0f} ms, {verdict})\n"
        "Start to first request: {start_none_ms:.1f} ms with no server, {start_ten_ms:.1f} ms with ten\n"
        "First request: {request_none_bytes:,} B with no server, {request_ten_bytes:,} B with ten"
    ).format(**figures, target=TARGET_MS, verdict="met" if met else "missed")
    print(json.dumps(figures, indent=2) if args.json else text)
    return 0 if met else 1


if __name__ == "__main__":
    launch.run(main)
