"""Picks one message's turn out of a session's events, which also tell of turns that nobody asked for.

Nothing here waits or calls the user's code, so the blocking and the async calls share it.
"""

import contextlib
import logging
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from ._errors import Interrupted, LimitReached, SetupError, TalariaError, TurnError
from ._events import Answer, Event, Notice, Restart, Text, Thinking, ToolFinished, ToolStarted
from ._process import WIRE_VERSION, Message, Process

log = logging.getLogger("talaria")


@dataclass
class Turn:
    unsent: str | None
    """The message, until the session is free for it."""
    outcome: Answer | TurnError | None = None
    account: Answer | None = None
    """What it said and cost, however it ended."""
    calls: list[ToolFinished] = field(default_factory=list)
    has_pieces: bool = False
    is_interrupted: bool = False
    is_over: bool = False

    def answer(self) -> Answer:
        if not isinstance(self.outcome, Answer):
            raise self.outcome or TurnError("the turn ended with no answer; see `talaria logs`")
        return self.outcome


class Session:
    def __init__(self, options: Message, tools: list[Message], variables: dict[str, str]) -> None:
        self.process = Process(variables)
        self.turn: Turn | None = None
        self.since = 0
        """The entry with which the latest message was stored, or 0 if it was not."""
        self._model: Message = {"name": "", "provider": ""}
        # How the latest message stands. A session that is opening is busy too.
        self._phase: Literal["busy", "sent", "free"] = "busy"
        self._refusal: str | None = None
        self._reading = threading.Lock()
        try:
            self.id = self._open({"version": WIRE_VERSION, "options": options, "tools": tools})
        except BaseException as error:
            self.process.close()
            if isinstance(error, TalariaError):
                raise SetupError(str(error)) from None
            raise

    def _open(self, request: Message) -> str:
        self.process.send({"type": "open", **request})
        while True:
            match self.process.receive():
                case {"type": "warning", "text": text}:
                    log.warning("%s", text)
                case {"type": "hello", "version": version} if version != WIRE_VERSION:
                    raise SetupError("this package and its program differ; install both from one wheel")
                case {"type": "session", "id": session}:
                    return str(session)

    @contextlib.contextmanager
    def reading(self, turn: Turn) -> Iterator[None]:
        """Held while a turn is advanced, but not while its stream waits to be read."""
        if not self._reading.acquire(blocking=False):
            raise TalariaError("this agent is in the middle of a turn; use one agent for each conversation")
        try:
            self.process.check()
            if self.turn is not turn:
                if turn.is_over:
                    raise Interrupted("a later message has interrupted this turn", "interrupted")
                if self.turn:
                    self.leave(self.turn)
                self.turn = turn
            yield
        finally:
            self._reading.release()

    def goes_on(self, turn: Turn) -> bool:
        """Whether there is more to read. It sends the message once the session is free."""
        if self._phase != "free":
            return True
        if turn.unsent is None:
            turn.is_over = True
            return False
        self.process.send({"type": "input", "key": "", "text": turn.unsent})
        turn.unsent, self._phase, self._refusal, self.since = None, "sent", None, 0
        if turn.is_interrupted:
            self.process.send({"type": "interrupt"})
        return True

    def interrupt(self) -> None:
        if (turn := self.turn) and not turn.is_over:
            turn.is_interrupted = True
            self.process.send({"type": "interrupt"})

    def leave(self, turn: Turn) -> None:
        """Nobody will read the rest of it. The next turn passes over that."""
        if not turn.is_over and turn.unsent is None:
            self.process.send({"type": "interrupt"})
        turn.is_over = True

    def messages(self) -> list[Message]:
        """The latest turn so far, in OpenAI's form."""
        if not self.since:
            return []
        return list(self.process.request({"type": "messages", "since": self.since})["messages"])

    def take(self, turn: Turn, message: Message) -> Event | None:
        match self._phase, message:
            case _, {"type": "model", "info": info}:
                self._model = info
            case _, {"type": "notice", "level": "warning", "text": text}:
                log.warning("%s", text)
                return Notice(text)
            case "sent", {"type": "notice", "level": "error", "text": text}:
                self._refusal = text
            case "sent", {"type": "input", "source": None, "seq": seq}:
                self._phase, self.since = "busy", seq
            case "sent", {"type": "idle"} if self._refusal:
                self._phase = "free"
                if turn.unsent is None:
                    turn.outcome = _failure(self._refusal, "interrupted" if turn.is_interrupted else "failed")
            case "busy", {"type": "idle"}:
                self._phase = "free"
            case "busy", _ if turn.unsent is None:
                return self._take_own(turn, message)
        return None

    def _take_own(self, turn: Turn, message: Message) -> Event | None:
        match message:
            case {"type": "text_delta", "text": text}:
                turn.has_pieces = True
                return Text(text)
            case {"type": "thinking_delta", "text": text}:
                return Thinking(text)
            case {"type": "restart"}:
                turn.has_pieces = False
                return Restart()
            case {"type": "reply", "text": text}:
                had_pieces, turn.has_pieces = turn.has_pieces, False
                return Text(text) if text and not had_pieces else None
            case {"type": "tool_started", "call": call, "tool": tool, "summary": summary}:
                return ToolStarted(call, tool, summary)
            case {"type": "tool_finished", "call": call, "tool": tool, "status": status, "detail": detail}:
                turn.calls.append(ToolFinished(call, tool, status, detail, message["duration_ms"] / 1000))
                return turn.calls[-1]
            case {"type": "notice", "level": "error", "text": text}:
                turn.outcome = turn.outcome or TurnError(text)
                return Notice(text)
            case {"type": "ended", "ending": ending, "answer": text, "usage": usage}:
                answer = Answer(
                    text,
                    self._model["name"],
                    self._model["provider"],
                    usage["input_tokens"],
                    usage["cached_tokens"],
                    usage["output_tokens"],
                    message["cost_usd"],
                    tuple(turn.calls),
                )
                turn.account = answer
                is_answered = ending["reason"] == "answered"
                turn.outcome = answer if is_answered else _failure(ending["message"], ending["reason"], text)
        return None


def _failure(message: str, reason: str, partial: str = "") -> TurnError:
    kind = {"failed": TurnError, "interrupted": Interrupted}.get(reason, LimitReached)
    return kind(message or reason, reason, partial)
