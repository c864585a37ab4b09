"""Runs the user's functions and callbacks, plain or async, for a blocking or an async caller."""

import asyncio
import contextvars
import functools
import inspect
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from ._events import Approval, Question
from ._process import Message, Process
from ._session import log
from ._tools import Tool, as_text

NOBODY = "Nobody can answer; make the most reasonable choice and say which."


def call(function: Callable[[], object]) -> object:
    """On this thread, so that it may use what belongs to the thread, such as an SQLite connection."""
    result = function()
    if not inspect.isawaitable(result):
        return result

    async def finish(awaitable: Awaitable[object]) -> object:
        return await awaitable

    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        # As in a notebook, this thread's loop is blocked by the very call that is being served.
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(contextvars.copy_context().run, asyncio.run, finish(result)).result()
    return asyncio.run(finish(result))


async def call_async(function: Callable[[], object]) -> object:
    """On this loop if it is async, and else on a thread, so that the loop is not held up."""
    result = function() if inspect.iscoroutinefunction(function) else await asyncio.to_thread(function)
    return await result if inspect.isawaitable(result) else result


@dataclass
class Callbacks:
    process: Process
    tools: dict[str, Tool]
    on_approval: Callable[[Approval], object] | None
    on_clarify: Callable[[Question], object] | None

    def run(self, request: Message) -> None:
        try:
            self._report(request, call(self._bound(request)))
        except Exception as error:
            self._report_failure(request, error)

    async def run_async(self, request: Message) -> None:
        try:
            self._report(request, await call_async(self._bound(request)))
        except Exception as error:
            self._report_failure(request, error)

    def asker(self, asked: Message) -> Callable[[], object]:
        """What puts the question to the user's code."""
        match asked["question"]:
            case {"type": "approval", "tool": tool, "action": action} as question if self.on_approval:
                approval = Approval(tool, action, question["reason"], tuple(question["grants"]))
                return functools.partial(self.on_approval, approval)
            case {"type": "clarify", "text": text, "choices": choices} if self.on_clarify:
                return functools.partial(self.on_clarify, Question(text, tuple(choices)))
        return lambda: None

    def answer(self, asked: Message, said: Any) -> None:
        if asked["question"]["type"] == "clarify":
            answer = {"type": "text", "text": NOBODY if said is None else str(said)}
        elif said is None or isinstance(said, bool):
            answer = {"type": "once" if said else "deny"}
        elif said in ("once", "session", "always", "deny"):
            answer = {"type": said}
        else:
            # "no" is true, so nothing else is taken for a yes.
            raise TypeError(
                f"on_approval gave {said!r}; return a bool, 'once', 'session', 'always' or 'deny'"
            )
        self.process.send({"type": "answer", "call": asked["call"], "answer": answer})

    def _bound(self, request: Message) -> Callable[[], object]:
        return self.tools[request["name"]]._bind(request["arguments"])

    def _report(self, request: Message, result: object, failed: bool = False) -> None:
        try:
            self.process.send(
                {"type": "function_result", "id": request["id"], "text": as_text(result), "failed": failed}
            )
        except ValueError as error:
            raise ValueError(f"it ran, but its result cannot be sent: {error}") from error
        self.process.wanted.discard(request["id"])

    def _report_failure(self, request: Message, error: Exception) -> None:
        log.info("the tool %s failed", request["name"], exc_info=error)
        self._report(request, f"{type(error).__name__}: {error}"[:4000], failed=True)
