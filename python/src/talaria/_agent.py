"""The agent: one session, in a process of its own."""

import asyncio
import os
import weakref
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator, Iterable
from typing import Literal, Self

from ._callbacks import Callbacks, call, call_async
from ._events import Answer, Approval, Decision, Event, Question
from ._process import Message
from ._session import Session, Turn
from ._tools import Tool

KEY_VARIABLE = "TALARIA_CALLER_API_KEY"


class Agent:
    """One conversation with Talaria. Each message is a turn in the same session.

    What is not given here follows the resumed session, and then the home's config.

    Args:
        home: The folder with the config, keys and sessions. By default the `talaria` program's.
        workspace: The folder to work in. By default the current one.
        model: The model's name, as for `talaria -m`.
        provider: The provider's id, as for `talaria --provider`.
        base_url: An endpoint to use in place of the config's.
        api_key: The key for `base_url` or `provider`. It is not stored.
        instructions: Text to add to the system prompt.
        toolsets: Talaria's toolsets or tools to offer, as for `talaria -t`. An empty list means none.
        tools: Functions of yours, which are offered whatever `toolsets` says.
        permissions: How much may be changed. The config's level still applies if it is stricter.
        allow: Rules such as `host:example.com`, as for `talaria --allow`.
        max_turns: The model requests that one turn may make.
        resume: The id or title of a session to go on with.
        on_approval: Decides on calls that need a yes, which are otherwise refused.
        on_clarify: Answers the model's questions. Without it, the model cannot ask any.

    Raises:
        SetupError: The program, the config, an option or a tool cannot be used.
    """

    def __init__(
        self,
        *,
        home: str | os.PathLike[str] | None = None,
        workspace: str | os.PathLike[str] | None = None,
        model: str | None = None,
        provider: str | None = None,
        base_url: str | None = None,
        api_key: str | None = None,
        instructions: str | None = None,
        toolsets: Iterable[str] | None = None,
        tools: Iterable[Tool | Callable[..., object]] = (),
        permissions: Literal["read-only", "draft", "write"] | None = None,
        allow: Iterable[str] = (),
        max_turns: int | None = None,
        resume: str | None = None,
        on_approval: Callable[[Approval], Decision | Awaitable[Decision]] | None = None,
        on_clarify: Callable[[Question], str | Awaitable[str]] | None = None,
        _more: Message | None = None,
    ) -> None:
        own = [tool if isinstance(tool, Tool) else Tool(tool) for tool in tools]
        options = {
            "home": None if home is None else os.fspath(home),
            "workspace": None if workspace is None else os.fspath(workspace),
            "model": model or None,
            "provider": provider or None,
            "base_url": base_url or None,
            "key_env": KEY_VARIABLE if api_key else None,
            "instructions": instructions,
            "toolsets": None if toolsets is None else names(toolsets),
            "permissions": permissions,
            "allow": [allow] if isinstance(allow, str) else list(allow),
            "max_turns": max_turns,
            "resume": resume,
            "approves": on_approval is not None,
            "clarifies": on_clarify is not None,
        } | (_more or {})
        variables = {KEY_VARIABLE: api_key} if api_key else {}
        self._session = Session(options, [tool._declaration for tool in own], variables)
        process = self._session.process
        self._callbacks = Callbacks(process, {tool.name: tool for tool in own}, on_approval, on_clarify)
        self._close = weakref.finalize(self, process.close)

    @property
    def session_id(self) -> str:
        """The id by which the session can be resumed, once it has had a message."""
        return self._session.id

    def ask(self, message: str) -> Answer:
        """Sends a message and waits for its answer. Raises `TurnError` if the turn ends in any other way."""
        turn = _turn(message)
        for _ in self._run(turn):
            pass
        return turn.answer()

    async def ask_async(self, message: str) -> Answer:
        """`ask`, for asyncio. Cancelling it interrupts the turn."""
        turn = _turn(message)
        async for _ in self._run_async(turn):
            pass
        return turn.answer()

    def stream(self, message: str) -> Generator[Event, None, None]:
        """The events of a turn, ending in its `Answer` or a `TurnError`. Leaving sooner interrupts it."""
        return self._run(_turn(message))

    def stream_async(self, message: str) -> AsyncGenerator[Event, None]:
        """`stream`, for `async for`."""
        return self._run_async(_turn(message))

    def interrupt(self) -> None:
        """Ends the running turn, if there is one, with `Interrupted`. Any thread or callback may call it."""
        self._session.interrupt()

    def close(self) -> None:
        """Stops what the agent began, and waits for its process to exit. The session stays in the home."""
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.to_thread(self.close)

    def _run(self, turn: Turn) -> Generator[Event, None, None]:
        try:
            while event := self._advance(turn):
                yield event
        finally:
            self._session.leave(turn)
        yield turn.answer()

    async def _run_async(self, turn: Turn) -> AsyncGenerator[Event, None]:
        running: dict[int, asyncio.Task[None]] = {}
        try:
            while event := await self._advance_async(turn, running):
                yield event
        finally:
            self._session.leave(turn)
            for task in running.values():
                task.cancel()
        yield turn.answer()

    def _advance(self, turn: Turn) -> Event | None:
        session, callbacks = self._session, self._callbacks
        with session.reading(turn):
            while session.goes_on(turn):
                message = session.process.receive()
                if self._is_to_run(turn, message):
                    callbacks.run(message)
                elif self._is_to_answer(turn, message):
                    callbacks.answer(message, call(callbacks.asker(message)))
                elif event := session.take(turn, message):
                    return event
        return None

    async def _advance_async(self, turn: Turn, running: dict[int, asyncio.Task[None]]) -> Event | None:
        session, callbacks = self._session, self._callbacks
        with session.reading(turn):
            while session.goes_on(turn):
                message = await session.process.receive_async()
                if self._is_to_run(turn, message):
                    running[message["id"]] = asyncio.create_task(callbacks.run_async(message))
                elif message["type"] == "function_cancel" and message["id"] in running:
                    running.pop(message["id"]).cancel()
                elif self._is_to_answer(turn, message):
                    callbacks.answer(message, await call_async(callbacks.asker(message)))
                elif event := session.take(turn, message):
                    return event
        return None

    def _is_to_run(self, turn: Turn, message: Message) -> bool:
        """A call that has timed out, or whose turn was stopped, must not begin late."""
        is_call = message["type"] == "function_call" and message["id"] in self._session.process.wanted
        return is_call and turn.unsent is None and not turn.is_interrupted

    def _is_to_answer(self, turn: Turn, message: Message) -> bool:
        return message["type"] == "asked" and turn.unsent is None and not turn.is_interrupted


def names(given: Iterable[str]) -> list[str]:
    """A lone string is read as on the command line, and not letter by letter."""
    return given.split(",") if isinstance(given, str) else list(given)


def _turn(message: str) -> Turn:
    if not isinstance(message, str):
        raise TypeError(f"a message is a str, not a {type(message).__name__}")
    return Turn(message)
