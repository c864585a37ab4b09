"""The `talaria stdio` process of one agent. A thread reads it, so that it never waits to write."""

import asyncio
import contextlib
import json
import os
import queue
import shutil
import subprocess
import tempfile
import threading
from collections import deque
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from typing import IO, Any, TypeAlias

from ._errors import SetupError, TalariaError

Message: TypeAlias = dict[str, Any]

WIRE_VERSION = 1
MAX_LINE_BYTES = 64_000_000
SECONDS_TO_LEAVE = 30


def find_program() -> str:
    """$TALARIA_BINARY, or else the one that came with this package, whether or not that is on the PATH."""
    if given := os.environ.get("TALARIA_BINARY"):
        return given
    with contextlib.suppress(metadata.PackageNotFoundError):
        for file in metadata.files("talaria-agent") or ():
            if file.name == "talaria" and Path(file.locate()).is_file():
                return str(Path(file.locate()).resolve())
    # `pip install --target` puts it here, and records another place.
    beside = Path(__file__).parent.parent / "bin"
    if found := shutil.which("talaria", path=beside) or shutil.which("talaria"):
        return found
    raise SetupError("the talaria program is missing; install the wheel again, or set TALARIA_BINARY")


class Process:
    def __init__(self, variables: dict[str, str]) -> None:
        program = find_program()
        self._stderr = tempfile.TemporaryFile()  # noqa: SIM115 (it is closed with the process)
        try:
            # In a session of its own, Ctrl-C reaches only Python, which interrupts the turn.
            self._child = subprocess.Popen(
                [program, "stdio"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._stderr,
                env=os.environ | variables,
                start_new_session=True,
            )
        except OSError as error:
            self._stderr.close()
            raise SetupError(f"cannot run {program}: {error}; install the wheel for this system") from error
        assert self._child.stdin and self._child.stdout
        self._stdin = self._child.stdin
        self._owner = os.getpid()
        # It is reentrant, as a signal handler may interrupt in the middle of a write.
        self._writing = threading.RLock()
        self._unwritten: deque[bytes] = deque()
        self._is_writing = False
        self._arrived = threading.Condition()
        self._inbox: deque[Message] = deque()
        self._wake: Callable[[], object] | None = None
        self._replies: queue.SimpleQueue[Message | None] = queue.SimpleQueue()
        self._end: str | None = None
        self._is_closed = False
        self.wanted: set[int] = set()
        """The function calls whose result is still awaited, however far the inbox has been read."""
        self._reader = threading.Thread(
            target=self._read, args=[self._child.stdout], name="talaria", daemon=True
        )
        self._reader.start()

    def check(self) -> None:
        """Raises unless the process can be used."""
        if os.getpid() != self._owner:
            raise TalariaError("an agent cannot be used after a fork; make one in each process")
        if self._is_closed or self._end:
            raise self._ended()

    def send(self, message: Message) -> None:
        """A process that has gone is noticed by whoever reads it."""
        line = json.dumps(message, ensure_ascii=False).encode(errors="replace") + b"\n"
        if len(line) > MAX_LINE_BYTES:
            raise ValueError("it is larger than 64 MB; save it as a file and name that instead")
        if os.getpid() != self._owner:
            return
        with self._writing:
            self._unwritten.append(line)
            if self._is_writing:
                return
            self._is_writing = True
            try:
                with contextlib.suppress(OSError, ValueError):
                    while self._unwritten:
                        self._stdin.write(self._unwritten.popleft())
                        self._stdin.flush()
            finally:
                self._is_writing = False

    def request(self, message: Message) -> Message:
        """The reply to a request, which does not queue behind events."""
        self.check()
        self.send(message)
        if (reply := self._replies.get()) is None:
            raise self._ended()
        return reply

    def receive(self) -> Message:
        with self._arrived:
            self._arrived.wait_for(lambda: self._inbox or self._end)
            return self._take()

    async def receive_async(self) -> Message:
        loop, arrived = asyncio.get_running_loop(), asyncio.Event()
        while True:
            with self._arrived:
                if self._inbox or self._end:
                    return self._take()
                self._wake = lambda: loop.call_soon_threadsafe(arrived.set)
            await arrived.wait()
            arrived.clear()

    def close(self) -> None:
        """Stops what the session began, and waits for the process to exit."""
        if os.getpid() != self._owner:
            return
        self._is_closed = True
        # Only to leave would keep an open question for later.
        self.send({"type": "interrupt"})
        self.send({"type": "leave"})
        with self._writing, contextlib.suppress(OSError):
            self._stdin.close()
        try:
            self._child.wait(SECONDS_TO_LEAVE)
        except subprocess.TimeoutExpired:
            self._child.kill()
            self._child.wait()
        if threading.current_thread() is not self._reader:
            self._reader.join(SECONDS_TO_LEAVE)

    def _take(self) -> Message:
        if not self._inbox:
            raise self._ended()
        return self._inbox.popleft()

    def _ended(self) -> TalariaError:
        return TalariaError("the agent is closed; make another to resume" if self._is_closed else self._end)

    def _read(self, stdout: IO[bytes]) -> None:
        cause = ""
        with stdout, self._stderr:
            for line in stdout:
                try:
                    message = json.loads(line)
                    kind = message["type"]
                except (ValueError, TypeError, KeyError):
                    # It was cut off by the death of the process, which is what is reported.
                    continue
                if kind == "refused":
                    cause = message["message"]
                elif kind == "messages":
                    self._replies.put(message)
                else:
                    if kind == "function_call":
                        self.wanted.add(message["id"])
                    elif kind == "function_cancel":
                        self.wanted.discard(message["id"])
                    self._deliver(message)
            self._stderr.seek(max(0, self._stderr.seek(0, os.SEEK_END) - 2000))
            said = self._stderr.read().decode(errors="replace").strip() or "see `talaria logs`"
        self._end = cause or f"the talaria program has ended with status {self._child.wait()}; {said}"
        self._replies.put(None)
        self._deliver(None)

    def _deliver(self, message: Message | None) -> None:
        with self._arrived:
            if message:
                self._inbox.append(message)
            self._arrived.notify_all()
            wake, self._wake = self._wake, None
        if wake:
            # The loop that last waited may have been closed since.
            with contextlib.suppress(RuntimeError):
                wake()
