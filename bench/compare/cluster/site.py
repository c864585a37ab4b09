"""A slow site that counts what is posted, and can hold requests so that a fault meets them in flight."""

import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

#: One link in so many is broken.
BROKEN_EVERY = 20


class Site(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, delay: float, hold_from: int | None) -> None:
        """With `hold_from`, the pages and posts from that number on wait for `released`."""
        super().__init__(("127.0.0.1", 0), Page)
        self.delay, self.hold_from = delay, hold_from
        self.released, self.lock = threading.Event(), threading.Lock()
        self.posts: Counter[int] = Counter()
        self.held: list[tuple[str, int]] = []
        self.url = f"http://127.0.0.1:{self.server_port}"

    def take(self, method: str, number: int) -> None:
        is_held = self.hold_from is not None and number >= self.hold_from and not self.released.is_set()
        with self.lock:
            if method == "POST":
                self.posts[number] += 1
            if is_held:
                self.held.append((method, number))
        if is_held:
            self.released.wait()
        time.sleep(self.delay)


class Page(BaseHTTPRequestHandler):
    server: Site

    def answer(self) -> None:
        number = int(self.path.rpartition("/")[2])
        self.server.take(self.command, number)
        with suppress(ConnectionError):
            self.send_response(404 if self.command != "POST" and number % BROKEN_EVERY == 7 else 200)
            self.send_header("Content-Type", "text/plain")
            self.send_header("Content-Length", "0")
            self.end_headers()

    do_GET = do_HEAD = do_POST = answer

    def log_message(self, format: str, *args: object) -> None:
        pass


@contextmanager
def serving(delay: float, hold_from: int | None = None) -> Iterator[Site]:
    with Site(delay, hold_from) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        try:
            yield site
        finally:
            site.released.set()
            site.shutdown()
