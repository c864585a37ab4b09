"""Runs one turn of either agent in the same way, and returns only what was verified."""

import itertools
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from . import memory, script
from .errors import BenchError
from .server import CONTEXT_LENGTH, ScriptedServer

TIMEOUT_SECONDS = 900
REQUEST = "Follow the steps."
#: Hermes runs `python3` and `pip` as it starts, which a version manager's shims would slow down.
SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"


@dataclass(frozen=True)
class Turn:
    #: Seconds from starting the process until its first request had arrived.
    start: float
    #: For each step, seconds from the reply until the next request had arrived.
    gaps: list[float]
    first_request_bytes: int
    peak_memory: memory.Peak
    last_request: bytes


@dataclass(frozen=True)
class Agent:
    name: str
    program: Path
    #: Whether it takes snapshots as shipped, so that its writes can be checked to have been covered.
    undoes: bool = False

    def run(
        self,
        home: Path,
        work: script.Work = "read_file",
        count: int = 0,
        files: int = 0,
        steps: list[script.Step] | None = None,
    ) -> Turn:
        """A turn of `count` steps, in a new workspace with `files` more. `home` stands in for the user's."""
        workspace = Path(tempfile.mkdtemp(prefix="work-", dir=home))
        steps = steps or script.make_steps(work, count, workspace)
        if files:
            script.fill(workspace, files)
        peaks: list[memory.Peak] = []
        command = [str(self.program), "chat", "-Q", "-q", REQUEST, "--max-turns", str(len(steps) + 50)]
        with ScriptedServer(script.replies(steps), lambda: peaks.append(memory.peak())) as server:
            environment = self.configure(home, server.url)
            started = run_turn(self.name, command, workspace, environment)
        exchanges = server.exchanges
        try:
            script.verify(steps, [exchange.body for exchange in exchanges])
        except BenchError as error:
            raise BenchError(f"{self.name} did not follow the script: {error}") from error
        if work == "write" and self.undoes:
            self.check_undo(workspace, environment, count)
        gaps = [after.arrived - before.replied for before, after in itertools.pairwise(exchanges)]
        return Turn(
            exchanges[0].arrived - started, gaps, len(exchanges[0].body), peaks[0], exchanges[-1].body
        )

    def check_undo(self, workspace: Path, environment: dict[str, str], count: int) -> None:
        """Fails unless snapshots were at work during the turn."""
        written = list(workspace.glob(f"*{script.WRITTEN}"))
        command = [str(self.program), "undo", "--yes"]
        done = subprocess.run(command, cwd=workspace, env=environment, capture_output=True, text=True)
        if len(written) != count or any(path.exists() for path in written):
            raise BenchError(f"{self.name} could not undo its commands:\n{done.stdout}{done.stderr}")

    def configure(self, home: Path, url: str) -> dict[str, str]:
        """Writes the config, and returns an environment without the user's keys, proxies or settings."""
        own = home / f".{self.name.lower()}"
        own.mkdir(exist_ok=True)
        (own / "config.yaml").write_text(
            f"model:\n  provider: custom\n  default: {script.MODEL}\n  base_url: {url}\n"
            f"  api_key: unused\n  context_length: {CONTEXT_LENGTH}\n"
        )
        return {
            "HOME": str(home),
            f"{self.name.upper()}_HOME": str(own),
            "PATH": SYSTEM_PATH,
            "LANG": "C.UTF-8",
        }


def run_turn(name: str, command: list[str], workspace: Path, environment: dict[str, str]) -> float:
    """Returns `time.perf_counter()` as it was started. Fails unless it printed the script's answer."""
    started = time.perf_counter()
    try:
        done = subprocess.run(
            command,
            cwd=workspace,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=TIMEOUT_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise BenchError(f"{name} did not finish: {error}") from error
    if done.returncode != 0 or script.ANSWER not in done.stdout:
        raise BenchError(f"{name} failed with status {done.returncode}:\n{done.stdout}{done.stderr}")
    return started
