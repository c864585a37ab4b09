"""A Telegram with one user, and a model that answers whatever that user says, on one port."""

import json
import queue
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

from .errors import BenchError
from .script import MODEL, event_stream

USER = 42
TOKEN = "1234:benchmark-token"
PATIENCE_SECONDS = 120
#: A usual window, so that a long session is compacted as it would be in use.
CONTEXT_LENGTH = 32_000


class Chat(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Call)
        self.origin = f"http://127.0.0.1:{self.server_address[1]}"
        self.updates: queue.Queue[dict[str, object]] = queue.Queue()
        self.replies: queue.Queue[str] = queue.Queue()
        self.polled = threading.Event()
        self.turns = self.model_requests = 0

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.2,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def handle_error(self, *_: object) -> None:
        """A daemon that stops hangs up on its poll."""

    def turn(self) -> None:
        """Says something new, and fails unless the model's answer to it comes back."""
        self.turns += 1
        proof, user = f"#{self.turns}#", {"id": USER, "is_bot": False, "first_name": "Owner"}
        text = f"Please note item {proof} for me, along with a sentence of about the usual length."
        message = {"message_id": self.turns, "from": user, "chat": {"id": USER, "type": "private"}}
        self.updates.put({"update_id": self.turns, "message": message | {"date": 0, "text": text}})
        try:
            reply = self.replies.get(timeout=PATIENCE_SECONDS)
        except queue.Empty:
            reply = "nothing"
        if proof not in reply:
            raise BenchError(f"turn {self.turns} was answered with: {reply}")


class Call(BaseHTTPRequestHandler):
    server: Chat
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_: object) -> None:
        pass

    def do_GET(self) -> None:
        self.answer(json.dumps({"data": [{"id": MODEL, "context_length": CONTEXT_LENGTH}]}).encode())

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        request = json.loads(body or "{}")
        if self.path.endswith("/chat/completions"):
            self.server.model_requests += 1
            said = str(request["messages"][-1]["content"])
            stream = event_stream({"content": f"I have noted this. {said[-300:]}"}, "stop", len(body) // 4)
            self.answer(stream, "text/event-stream")
        else:
            result = self.telegram(self.path.rpartition("/")[2], request)
            self.answer(json.dumps({"ok": True, "result": result}).encode())

    def telegram(self, method: str, request: dict[str, Any]) -> object:
        if method == "getUpdates":
            self.server.polled.set()
            try:
                return [self.server.updates.get(timeout=request.get("timeout", 0))]
            except queue.Empty:
                return []
        if method == "sendMessage":
            self.server.replies.put(request["text"])
            return {"message_id": self.server.turns}
        return {"id": 1234, "is_bot": True, "username": "benchmark_bot"} if method == "getMe" else True

    def answer(self, body: bytes, kind: str = "application/json") -> None:
        self.send_response(200)
        self.send_header("content-type", kind)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
