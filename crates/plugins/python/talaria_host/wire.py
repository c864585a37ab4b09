"""One JSON object a line, each way.

A request is `{id, method, params}`, and its answer `{id, result}` or `{id, error}`. What this side sends
also has `within`: the request of Talaria's on whose account it is made. A message with no `id` has no answer.
Talaria's requests also have `session`: the variables that name the session and chat that they are for.
"""

from __future__ import annotations

import contextvars
import faulthandler
import itertools
import json
import logging
import os
import queue
import signal
import sys
import threading
from collections.abc import Awaitable, Callable
from typing import Any, BinaryIO

from .tables import METHODS

MAX_MESSAGE_BYTES = 32_000_000
END_MARK = "\0drained\n"

within: contextvars.ContextVar[int | None] = contextvars.ContextVar("within", default=None)
# The `session` of each request that is under way.
sessions: dict[int | None, dict[str, str]] = {}

_incoming: BinaryIO
_outgoing: BinaryIO
_sending = threading.Lock()
_numbers = itertools.count(1)
_waiting: dict[int, queue.SimpleQueue[dict[str, Any]]] = {}
_drained = threading.Event()
_loop: Any = None
_starting_loop = threading.Lock()


class RefusedError(RuntimeError):
    """Its text says all, so it needs no traceback."""


def take_over_streams() -> None:
    """Keeps the wire to itself, so that nothing which a plugin or its children print can damage it."""
    global _incoming, _outgoing
    _incoming, _outgoing = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    stray, printed = os.pipe()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(printed, 1)
    os.dup2(printed, 2)
    os.close(printed)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(line_buffering=True, encoding="utf-8", errors="replace")  # type: ignore[union-attr]
    faulthandler.enable(_outgoing, all_threads=False)
    threading.Thread(target=_pass_on, args=(stray,), daemon=True).start()
    logging.basicConfig(level=logging.INFO, handlers=[_Log()], format="%(name)s: %(message)s")
    logging.captureWarnings(True)
    _inherit_within()


def serve() -> None:
    # So that the plugin's `atexit` functions run.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    for line in _incoming:
        message = json.loads(line)
        if "method" in message:
            threading.Thread(target=_answer, args=(message,), daemon=True).start()
        else:
            _waiting.pop(message["id"]).put(message)


def ask(method: str, **params: Any) -> Any:
    """Waits for Talaria's answer."""
    number = next(_numbers)
    answers = _waiting[number] = queue.SimpleQueue()
    _send({"id": number, "method": method, "params": params, "within": within.get()})
    answer = answers.get()
    if "error" in answer:
        raise RefusedError(answer["error"])
    return answer["result"]


def tell(method: str, **params: Any) -> None:
    _send({"method": method, "params": params})


def drain_stray_output() -> None:
    """Returns once Talaria has been sent what was printed so far."""
    os.write(1, END_MARK.encode())
    _drained.wait(5)


def settle(value: Any) -> Any:
    """The value, awaited if it must be. All coroutines share one loop, so clients can outlive a call."""
    global _loop
    if not isinstance(value, Awaitable):
        return value
    import asyncio  # It is slow to import, and most plugins have no use for it.

    with _starting_loop:
        if _loop is None:
            _loop = asyncio.new_event_loop()
            threading.Thread(target=_loop.run_forever, daemon=True).start()

    async def run() -> Any:
        try:
            return await value
        except (SystemExit, KeyboardInterrupt) as error:
            # It would end the loop, and every other call with it.
            raise RuntimeError(f"it tried to exit with {error}") from error

    if asyncio._get_running_loop() is _loop:
        # A coroutine has called blocking code, which waits for another: the shared loop is held up.
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(1) as pool:
            return pool.submit(asyncio.run, run()).result()
    return asyncio.run_coroutine_threadsafe(run(), _loop).result()


def explain(error: BaseException) -> str:
    """A line for the error. Its traceback goes to the logs."""
    if isinstance(error, RefusedError):
        return str(error)
    logging.getLogger("host").error("the plugin raised an exception", exc_info=error)
    return f"{type(error).__name__}: {error}"


def _answer(request: dict[str, Any]) -> None:
    within.set(request["id"])
    sessions[request["id"]] = request.get("session", {})
    try:
        _send({"id": request["id"], "result": settle(METHODS[request["method"]](**request["params"]))})
    except BaseException as error:
        _send({"id": request["id"], "error": explain(error)[:4000]})
    finally:
        del sessions[request["id"]]


def _send(message: dict[str, Any]) -> None:
    text = json.dumps(message, ensure_ascii=False, allow_nan=False, default=str)
    line = text.encode(errors="replace")
    if len(line) > MAX_MESSAGE_BYTES:
        raise RefusedError(f"it gave more than {MAX_MESSAGE_BYTES // 1_000_000} MB at once")
    with _sending:
        _outgoing.write(line + b"\n")
        _outgoing.flush()


def _pass_on(stray: int) -> None:
    with os.fdopen(stray, encoding="utf-8", errors="replace") as lines:
        while line := lines.readline(8000):
            tell("print", text=line.removesuffix(END_MARK))
            if line.endswith(END_MARK):
                _drained.set()


class _Log(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        try:
            tell("log", level=record.levelno, text=self.format(record)[:20_000])
        except Exception:
            self.handleError(record)


def _inherit_within() -> None:
    """Work that a call hands to another thread is still that call's."""
    from concurrent.futures import ThreadPoolExecutor

    def bound(function: Callable[..., Any]) -> Callable[..., Any]:
        request = within.get()

        def run(*args: Any, **kwargs: Any) -> Any:
            within.set(request)
            return function(*args, **kwargs)

        return run

    plain_start, plain_submit = threading.Thread.start, ThreadPoolExecutor.submit

    def start(thread: Any) -> None:
        thread.run = bound(thread.run)
        plain_start(thread)

    def submit(pool: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        return plain_submit(pool, bound(function), *args, **kwargs)

    threading.Thread.start = start  # type: ignore[method-assign,assignment]
    ThreadPoolExecutor.submit = submit  # type: ignore[method-assign]
