"""Runs one script for `execute_code`, and gives it the session's tools as a module.

The first line of input is the job. Each further line answers a call. Calls go out among the script's own
output, in marked pieces that are small enough for no other writer to split.
"""

from __future__ import annotations

import itertools
import json
import linecache
import os
import queue
import shlex
import sys
import threading
import time
import traceback
import types
from collections.abc import Callable
from typing import Any

PIECE = 400
FILE = "script.py"


class Tools:
    def __init__(self) -> None:
        self.answers = os.fdopen(os.dup(0), "rb")
        self.requests = os.dup(1)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        self.job = json.loads(self.answers.readline())
        self.pid = os.getpid()
        self.numbers = itertools.count()
        self.waiting: dict[int, queue.SimpleQueue[Any]] = {}
        self.sending = threading.Lock()
        self.listener = threading.Thread(target=self.listen, daemon=True)

    def listen(self) -> None:
        for line in self.answers:
            answer = json.loads(line)
            self.waiting.pop(answer["id"]).put(answer["result"])

    def call(self, tool: str, /, **arguments: Any) -> Any:
        if os.getpid() != self.pid:
            raise RuntimeError("tools can be called from threads, but not from another process")
        given = {name: value for name, value in arguments.items() if value is not None}
        number = next(self.numbers)
        request = {"id": number, "tool": tool, "arguments": given}
        text = json.dumps(request, default=os.fspath, allow_nan=False)
        answer = self.waiting[number] = queue.SimpleQueue()
        with self.sending:
            if self.listener.ident is None:
                self.listener.start()
            # An empty piece ends the request.
            for piece in [text[at : at + PIECE] for at in range(0, len(text), PIECE)] + [""]:
                os.write(self.requests, f"{self.job['marker']}{piece}\n".encode())
        return answer.get()

    def function(self, tool: str) -> Callable[..., Any]:
        if tool.startswith("_"):
            raise AttributeError(tool)
        names = self.job["parameters"].get(tool, [])

        def call(*values: Any, **arguments: Any) -> Any:
            if len(values) > len(names):
                raise TypeError(f"{tool} takes {len(names)} positional arguments; give the others by name")
            return self.call(tool, **{names[at]: value for at, value in enumerate(values)}, **arguments)

        return call

    def module(self) -> types.ModuleType:
        module = types.ModuleType("talaria_tools")
        members: dict[str, Any] = {tool: self.function(tool) for tool in self.job["parameters"]}
        members.update(call=self.call, json_parse=json_parse, shell_quote=shlex.quote, retry=retry)
        vars(module).update(members, __getattr__=self.function)
        return module


def json_parse(text: str) -> Any:
    return json.loads(text, strict=False)


def retry(fn: Callable[[], Any], max_attempts: int = 3, delay: float = 2) -> Any:
    for attempt in range(max_attempts - 1):
        try:
            return fn()
        except Exception:
            time.sleep(delay * 2**attempt)
    return fn()


def main() -> None:
    tools = Tools()
    sys.modules["talaria_tools"] = sys.modules["hermes_tools"] = tools.module()
    code = tools.job["code"]
    linecache.cache[FILE] = (len(code), None, code.splitlines(keepends=True), FILE)
    script = sys.modules["__main__"] = types.ModuleType("__main__")
    # So that JSON can stand in the code, which is how a workflow passes values.
    vars(script).update(true=True, false=False, null=None)
    sys.argv = [FILE]
    try:
        exec(compile(code, FILE, "exec", dont_inherit=True), vars(script))
    except Exception as error:
        own_frame = error.__traceback__
        traceback.print_exception(type(error), error, own_frame.tb_next if own_frame else None)
        sys.exit(1)


main()
