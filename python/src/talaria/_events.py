"""What a turn reports, and what it asks. Later versions may add events and fields."""

from dataclasses import dataclass
from typing import Literal, TypeAlias


@dataclass(frozen=True)
class Text:
    """The next piece of a reply."""

    text: str


@dataclass(frozen=True)
class Thinking:
    """The next piece of the model's reasoning."""

    text: str


@dataclass(frozen=True)
class Restart:
    """The pieces of the reply so far are void, and another attempt follows."""


@dataclass(frozen=True)
class ToolStarted:
    """A call has passed the gate. `summary` is its command, path or arguments."""

    id: str
    name: str
    summary: str


@dataclass(frozen=True)
class ToolFinished:
    """A call is over. One that was refused never started."""

    id: str
    name: str
    status: str
    """`ok`, `failed`, `denied`, `drafted`, `timed_out`, `interrupted` or `unknown`."""
    detail: str
    """A few lines of its result, or why it has none."""
    seconds: float


@dataclass(frozen=True)
class Notice:
    """Something that the owner should know, such as a fallback. The logger `talaria` has it too."""

    text: str


@dataclass(frozen=True)
class Answer:
    """What a turn came to, and the last event of its stream. The counts cover the whole turn."""

    text: str
    model: str
    provider: str
    input_tokens: int
    cached_tokens: int
    output_tokens: int
    cost_usd: float | None
    """None if the model's price is not known."""
    tool_calls: tuple[ToolFinished, ...]

    def __str__(self) -> str:
        return self.text


Event: TypeAlias = Text | Thinking | Restart | ToolStarted | ToolFinished | Notice | Answer


@dataclass(frozen=True)
class Approval:
    """A call that needs the owner's yes."""

    tool: str
    action: str
    """Exactly what would be done: the command, the path or the arguments."""
    reason: str
    """Completes "This call …"."""
    grants: tuple[str, ...]
    """The rules that the decision `session` or `always` would add."""


Decision: TypeAlias = bool | Literal["once", "session", "always", "deny"]


@dataclass(frozen=True)
class Question:
    """The model's own question. Any text is an answer; `choices` are suggestions."""

    text: str
    choices: tuple[str, ...]
