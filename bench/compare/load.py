"""Many HTTP clients and a scripted model on one event loop, cheap enough to share two cores with an agent.

Each request holds a ticket that the model says back, so an answer counts only if it is that request's own.
"""

import asyncio
import itertools
import json
import re
import time
from dataclasses import dataclass, field

KEY = "a-key-for-the-benchmark-0123456789abcdef"
PATIENCE_SECONDS = 90
LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)
TICKET = re.compile(rb"ticket-\d+-end")
BROKEN = (OSError, asyncio.IncompleteReadError)

USAGE = {"prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 12}
SAID = {"role": "assistant", "content": "Heard %s."}


def completion(kind: str, part: str) -> bytes:
    choice = {"index": 0, part: SAID, "finish_reason": "stop"}
    whole = {"id": "1", "object": kind, "created": 0, "model": "m", "choices": [choice], "usage": USAGE}
    return json.dumps(whole).encode()


WHOLE = completion("chat.completion", "message")
STREAMED = b"data: " + completion("chat.completion.chunk", "delta") + b"\n\ndata: [DONE]\n\n"
REPLY = b"HTTP/1.1 %s\r\ncontent-type: %s\r\ncontent-length: %d\r\n\r\n%s"
REQUEST = (
    b"POST /v1/chat/completions HTTP/1.1\r\nhost: 127.0.0.1:%d\r\nauthorization: Bearer %s\r\n"
    b"content-type: application/json\r\ncontent-length: %d\r\n\r\n%s"
)
BODY = b'{"model": "hermes-agent", "messages": [{"role": "user", "content": "Say back %s"}]}'
tickets = itertools.count()


async def read_message(reader: asyncio.StreamReader) -> tuple[bytes, bytes]:
    head = await reader.readuntil(b"\r\n\r\n")
    if length := LENGTH.search(head):
        return head, await reader.readexactly(int(length[1]))
    body = b""
    while b"chunked" in head:
        size = int(await reader.readline(), 16)
        body += (await reader.readexactly(size + 2))[:-2]
        if size == 0:
            break
    return head, body


@dataclass
class Model:
    #: Seconds before each answer.
    delay: float = 0
    waiting: int = 0
    most_waiting: int = 0

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while True:
                writer.write(await self.answer(*await read_message(reader)))
        except (*BROKEN, asyncio.CancelledError):
            writer.close()

    async def answer(self, head: bytes, body: bytes) -> bytes:
        if not head.startswith(b"POST /v1/chat/completions"):
            return REPLY % (b"404 Not Found", b"application/json", 2, b"{}")
        if self.delay:
            self.waiting += 1
            self.most_waiting = max(self.most_waiting, self.waiting)
            await asyncio.sleep(self.delay)
            self.waiting -= 1
        found = TICKET.search(body)
        streams = b'"stream":true' in body or b'"stream": true' in body
        kind, form = (b"text/event-stream", STREAMED) if streams else (b"application/json", WHOLE)
        text = form % (found[0] if found else b"nothing")
        return REPLY % (b"200 OK", kind, len(text), text)


@dataclass
class Tally:
    #: Of each answered turn, from before its request was sent. A client's first includes connecting.
    seconds: list[float] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    elapsed: float = 0

    def rate(self) -> float:
        return len(self.seconds) / self.elapsed

    def percentile(self, share: float) -> float:
        return sorted(self.seconds)[min(int(len(self.seconds) * share), len(self.seconds) - 1)]


async def client(port: int, wait: float, until: float, tally: Tally) -> None:
    """Begins one new session after another, at least one, until the time is up or one fails."""
    await asyncio.sleep(wait)
    began = time.perf_counter()
    try:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        while True:
            ticket = b"ticket-%d-end" % next(tickets)
            body = BODY % ticket
            writer.write(REQUEST % (port, KEY.encode(), len(body), body))
            head, answer = await read_message(reader)
            if not head.startswith(b"HTTP/1.1 200") or b"Heard " + ticket not in answer:
                tally.errors.append(f"{head.splitlines()[0]!r}: {answer[:300]!r}")
                break
            now = time.perf_counter()
            tally.seconds.append(now - began)
            began = now
            if now > until:
                break
        writer.close()
    except BROKEN as error:
        tally.errors.append(repr(error))


async def drive(port: int, clients: int, seconds: float, ramp: float = 0) -> Tally:
    """The clients set out evenly over `ramp` seconds. The time counts until the last has its answer."""
    tally, began = Tally(), time.perf_counter()
    tasks = [
        asyncio.create_task(client(port, ramp * number / clients, began + seconds, tally))
        for number in range(clients)
    ]
    _, stuck = await asyncio.wait(tasks, timeout=seconds + PATIENCE_SECONDS)
    tally.elapsed = time.perf_counter() - began
    tally.errors += [f"no answer in {PATIENCE_SECONDS} s" for task in stuck if task.cancel()]
    return tally
