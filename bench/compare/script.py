"""What the scripted model says, and the check that an agent really did as it was told.

No two steps share a file, a command or a result, so that no agent's repeat detection takes part.
"""

import json
import os
import secrets
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from .errors import BenchError

MODEL = "scripted"
ANSWER = "All steps are done."
#: Ends the name of each file that a `write` step creates.
WRITTEN = ".upper"

#: The file tool, a command that only reads, or a command that writes a file.
Work = Literal["read_file", "cat", "write"]


@dataclass(frozen=True)
class Step:
    tool: str
    arguments: dict[str, str]
    #: Random text that an agent can learn only by running the call.
    proof: str


def make_steps(work: Work, count: int, workspace: Path) -> list[Step]:
    """Writes a file for each step, which that step then has to show."""
    steps = []
    for number in range(count):
        name, proof = f"file-{number}.txt", f"value {secrets.randbelow(10**9):09}"
        (workspace / name).write_text(f"{proof}\n")
        if work == "read_file":
            steps.append(Step("read_file", {"path": name}, proof))
        elif work == "cat":
            steps.append(Step("terminal", {"command": f"cat {name}"}, proof))
        else:
            command = f"tr a-z A-Z < {name} | tee {name}{WRITTEN}"
            steps.append(Step("terminal", {"command": command}, proof.upper()))
    return steps


def fill(workspace: Path, files: int) -> None:
    """Adds that many files of 2 kB, each different, 50 to a folder."""
    for number in range(files):
        folder = workspace / f"part-{number // 1000}" / f"module-{number // 50}"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"source-{number}.txt").write_text(secrets.token_hex(1000))
    # Or the agent's first flush would wait for these.
    os.sync()


def replies(steps: list[Step]) -> list[bytes]:
    """The event stream of each reply: a call for each step, then the answer."""
    streams = []
    for number, step in enumerate(steps):
        function = {"name": step.tool, "arguments": json.dumps(step.arguments)}
        call = {"index": 0, "id": f"call_{number}", "type": "function", "function": function}
        streams.append(event_stream({"tool_calls": [call]}, "tool_calls"))
    return [*streams, event_stream({"content": ANSWER}, "stop")]


def event_stream(delta: dict[str, object], finish: str, read: int = 1000) -> bytes:
    head = {"id": "reply", "object": "chat.completion.chunk", "created": 0, "model": MODEL}
    chunks: list[dict[str, object]] = [
        {"choices": [{"index": 0, "delta": {"role": "assistant", **delta}, "finish_reason": None}]},
        {"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]},
        {"choices": [], "usage": {"prompt_tokens": read, "completion_tokens": 10, "total_tokens": read + 10}},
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
