"""What the scripted model says, and the check that an agent really did as it was told.

No two steps share a file, a command or a result, so that no agent's repeat detection takes part.
"""

import json
import secrets
from dataclasses import dataclass
from pathlib import Path

from .errors import BenchError

MODEL = "scripted"
ANSWER = "All steps are done."


@dataclass(frozen=True)
class Step:
    tool: str
    arguments: dict[str, str]
    #: Random text that an agent can learn only by running the call.
    proof: str


def make_steps(tool: str, count: int, workspace: Path) -> list[Step]:
    """Writes a file for each step, which `tool` (`read_file` or `terminal`) then has to show."""
    steps = []
    for number in range(count):
        name, proof = f"file-{number}.txt", f"value {secrets.randbelow(10**9):09}"
        (workspace / name).write_text(f"{proof}\n")
        steps.append(Step(tool, {"path": name} if tool == "read_file" else {"command": f"cat {name}"}, proof))
    return steps


def replies(steps: list[Step]) -> list[bytes]:
    """The event stream of each reply: a call for each step, then the answer."""
    streams = []
    for number, step in enumerate(steps):
        function = {"name": step.tool, "arguments": json.dumps(step.arguments)}
        call = {"index": 0, "id": f"call_{number}", "type": "function", "function": function}
        streams.append(event_stream({"tool_calls": [call]}, "tool_calls"))
    return [*streams, event_stream({"content": ANSWER}, "stop")]


def event_stream(delta: dict[str, object], finish: str) -> bytes:
    head = {"id": "reply", "object": "chat.completion.chunk", "created": 0, "model": MODEL}
    chunks: list[dict[str, object]] = [
        {"choices": [{"index": 0, "delta": {"role": "assistant", **delta}, "finish_reason": None}]},
        {"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]},
        {"choices": [], "usage": {"prompt_tokens": 1000, "completion_tokens": 10, "total_tokens": 1010}},
    ]
    events = [*(json.dumps(head | chunk) for chunk in chunks), "[DONE]"]
    return "".join(f"data: {event}\n\n" for event in events).encode()


def verify(steps: list[Step], requests: list[bytes]) -> None:
    """Fails unless the request after each step ends with its result, and carries all earlier ones."""
    if len(requests) != len(steps) + 1:
        raise BenchError(f"{len(requests)} requests arrived instead of {len(steps) + 1}")
    for number, (step, request) in enumerate(zip(steps, requests[1:], strict=True)):
        results = [message for message in json.loads(request)["messages"] if message["role"] == "tool"]
        if len(results) != number + 1:
            raise BenchError(f"the request after step {number + 1} has {len(results)} tool results")
        if step.proof not in str(results[-1]["content"]):
            raise BenchError(f"step {number + 1}, {step.tool} {step.arguments}, came back as {results[-1]}")
