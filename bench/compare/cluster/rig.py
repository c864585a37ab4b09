"""A main node, a Temporal server and workers, each a process of its own with a home of its own."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..errors import BenchError
from ..install import ROOT, cache
from ..measure import new_home

Process = subprocess.Popen[bytes]
PATH = f"{os.environ.get('PATH', os.defpath)}:/usr/sbin:/sbin"
PATIENCE_SECONDS = 400


def wait_until(what: str, happened: Callable[[], object], seconds: float = PATIENCE_SECONDS) -> None:
    deadline = time.monotonic() + seconds
    while not happened():
        if time.monotonic() > deadline:
            raise BenchError(f"gave up waiting until {what}")
        time.sleep(0.1)


def temporal_program() -> str:
    found = shutil.which("temporal", path=f"{cache() / 'temporal/bin'}:{PATH}")
    if not found:
        raise BenchError("there is no `temporal` program; run scripts/counterparts")
    return found


class Rig:
    def __init__(self, talaria: Path, folder: Path, site: str) -> None:
        self.talaria, self.folder, self.site, self.work = talaria, folder, site, folder / "work"
        self.processes: list[Process] = []
        self.cluster: dict[str, Any] = {}
        self.work.mkdir()
        with socket.create_server(("127.0.0.1", 0)) as held:
            self.port = held.getsockname()[1]

    def spawn(self, name: str, command: Sequence[str | Path]) -> Process:
        """What it prints is in `said(name)`."""
        home = self.folder / name
        home.mkdir(exist_ok=True)
        config: dict[str, Any] = {
            "security": {"allow_private_urls": True},
            "approvals": {"allow": ["host:127.0.0.1"]},
        }
        config |= {"web": {"timeout": 900}}
        (home / "config.yaml").write_text(json.dumps(config | {"cluster": self.cluster}))
        environment = {"TALARIA_HOME": str(home), "HOME": str(self.folder / "user"), "PATH": PATH}
        with (home / "out").open("wb") as out, (home / "err").open("wb") as err:
            process = subprocess.Popen(
                command, cwd=self.work, env=environment, stdin=subprocess.DEVNULL, stdout=out, stderr=err
            )
        self.processes.append(process)
        return process

    def said(self, name: str, stream: str = "out") -> str:
        return (self.folder / name / stream).read_text(errors="replace")

    def start(self, name: str, command: Sequence[str | Path], is_ready: Callable[[], object]) -> Process:
        process = self.spawn(name, command)
        wait_until(f"{name} is ready", lambda: process.poll() is not None or is_ready())
        if process.poll() is not None:
            raise BenchError(f"{name} did not start:\n{self.said(name, 'err')[-2000:]}")
        return process

    def start_temporal(self, lost_after: int) -> Process:
        address = f"127.0.0.1:{self.port}"
        self.cluster = {"address": address, "toolsets": ["web"], "lost_after": lost_after}
        command = [temporal_program(), "server", "start-dev", "--headless", "--port", str(self.port)]
        command += ["--db-filename", str(self.folder / "temporal.db"), "--sqlite-pragma", "journal_mode=WAL"]
        # That survives a kill, and spares a shared disk the server's flushes.
        command += ["--sqlite-pragma", "synchronous=NORMAL"]
        return self.start("temporal", command, lambda: "Temporal Server" in self.said("temporal"))

    def start_worker(self, name: str, concurrency: int, within: Sequence[str] = ()) -> Process:
        options = ["--toolsets", "web", "--name", name, "--concurrency", str(concurrency)]
        return self.start(
            name, [*within, self.talaria, "worker", *options], lambda: "serves" in self.said(name, "err")
        )

    def make_namespace(self, ports: list[int]) -> list[str]:
        """Gives the words that run a command in a new network namespace, which reaches only `ports`."""

        def bridge(side: str) -> list[str]:
            return [
                sys.executable,
                "-I",
                str(Path(__file__).with_name("bridge.py")),
                side,
                "..",
                *map(str, ports),
            ]

        self.start("outside", bridge("outside"), lambda: self.said("outside"))
        unshare = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]
        inside = self.start("inside", unshare + bridge("inside"), lambda: self.said("inside"))
        return ["nsenter", "--target", str(inside.pid), "--user", "--net", "--preserve-credentials"]

    def write_pages(self, count: int, concurrency: int) -> None:
        """Pages with a link each, and the example that checks them."""
        for number in range(count):
            (self.work / f"{number:05}.md").write_text(f"See [this]({self.site}/page/{number}).\n")
        example = (ROOT / "examples/workflows/check-links.yaml").read_text()
        self.write_workflow("check-links", example.replace("concurrency: 8", f"concurrency: {concurrency}"))

    def write_workflow(self, name: str, text: str) -> None:
        (self.folder / "main/workflows").mkdir(parents=True, exist_ok=True)
        (self.folder / f"main/workflows/{name}.yaml").write_text(text)

    def main(self, *words: str) -> Process:
        return self.spawn("main", [self.talaria, *words])

    def output(self, main: Process) -> str:
        if main.wait() != 0:
            raise BenchError(f"the main node failed:\n{self.said('main', 'err')[-2000:]}")
        return self.said("main")

    def timed(self, workflow: str) -> tuple[float, str]:
        began = time.perf_counter()
        output = self.output(self.main("workflow", "run", workflow))
        return time.perf_counter() - began, output


@contextmanager
def rigged(talaria: Path, site: str) -> Iterator[Rig]:
    with new_home() as folder:
        rig = Rig(talaria, folder, site)
        try:
            yield rig
        finally:
            for process in rig.processes:
                process.kill()
                process.wait()
