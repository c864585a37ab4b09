"""A model server that plays prepared replies and notes when each request has arrived.

Between the end of one reply and the last byte of the next request it only reads the socket: replies
are encoded beforehand, and bodies are looked at after the clock is read.
"""

import contextlib
import json
import mmap
import socket
import socketserver
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

from .script import MODEL

CONTEXT_LENGTH = 1_000_000
BUFFER_BYTES = 2_000_000


@dataclass(frozen=True)
class Exchange:
    body: bytes
    #: `time.perf_counter()` once the whole request was there.
    arrived: float
    #: The same clock as the reply was handed to the kernel, in one write.
    replied: float


class ScriptedServer(socketserver.ThreadingTCPServer):
    """`before_last` runs while the agent waits for the last reply, outside every measured gap."""

    daemon_threads = True

    def __init__(
        self, replies: list[bytes], before_last: Callable[[], None], route: str = "/chat/completions"
    ) -> None:
        super().__init__(("127.0.0.1", 0), Connection)
        self.responses = [response("200 OK", "text/event-stream", reply) for reply in replies]
        self.before_last = before_last
        self.step_line = f"POST /v1{route}".encode()
        #: What else runs so, by the number of the reply.
        self.before: dict[int, Callable[[], object]] = {}
        self.exchanges: list[Exchange] = []
        self.url = f"http://127.0.0.1:{self.server_address[1]}/v1"

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.2,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()


class Connection(socketserver.StreamRequestHandler):
    server: ScriptedServer

    def setup(self) -> None:
        super().setup()
        # Reading each body into new memory would put the server's own page faults into the gap.
        self.buffer = memoryview(mmap.mmap(-1, BUFFER_BYTES))

    def handle(self) -> None:
        self.connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with contextlib.suppress(ConnectionError):
            while line := self.rfile.readline():
                body = self.read_body()
                arrived = time.perf_counter()
                self.respond(line, bytes(body), arrived)

    def read_body(self) -> bytes | memoryview:
        length, chunked = 0, False
        while header := self.rfile.readline().strip().lower():
            if header.startswith(b"content-length:"):
                length = int(header.partition(b":")[2])
            chunked |= header == b"transfer-encoding: chunked"
        if not chunked:
            if length > BUFFER_BYTES:
                return self.rfile.read(length)
            return self.buffer[: self.rfile.readinto(self.buffer[:length])]
        chunks = []
        while length := int(self.rfile.readline() or b"0", 16):
            chunks.append(self.rfile.read(length))
            self.rfile.readline()
        self.rfile.readline()
        return b"".join(chunks)

    def respond(self, line: bytes, body: bytes, arrived: float) -> None:
        exchanges, responses = self.server.exchanges, self.server.responses
        # A request without tools is a side job, such as naming the session, and no step of the turn.
        is_step = line.startswith(self.server.step_line) and b'"tools"' in body
        if not is_step or len(exchanges) == len(responses):
            self.connection.sendall(aside(line))
            return
        reply = responses[len(exchanges)]
        if work := self.server.before.get(len(exchanges)):
            work()
        if len(exchanges) + 1 == len(responses):
            self.server.before_last()
        # The clock is read first because the agent may run, and finish, before `sendall` returns.
        exchanges.append(Exchange(body, arrived, time.perf_counter()))
        self.connection.sendall(reply)


def aside(line: bytes) -> bytes:
    """Answers a request that is outside the script, at once and so that it is not tried again."""
    status = "200 OK"
    body: dict[str, object]
    if line.startswith(b"GET /v1/models "):
        body = {
            "object": "list",
            "data": [{"id": MODEL, "object": "model", "context_length": CONTEXT_LENGTH}],
        }
    elif line.startswith(b"POST /v1/chat/completions"):
        choice = {
            "index": 0,
            "message": {"role": "assistant", "content": "Benchmark"},
            "finish_reason": "stop",
        }
        body = {"id": "aside", "object": "chat.completion", "created": 0, "model": MODEL, "choices": [choice]}
    else:
        status, body = "404 Not Found", {"error": {"message": "no such route"}}
    return response(status, "application/json", json.dumps(body).encode())


def response(status: str, kind: str, body: bytes) -> bytes:
    return f"HTTP/1.1 {status}\r\nContent-Type: {kind}\r\nContent-Length: {len(body)}\r\n\r\n".encode() + body
