"""`register_command` and `register_cli_command`."""

from __future__ import annotations

import io
import re
import sys
from collections.abc import Callable
from typing import Any

from . import wire
from .tables import describer, member, method, note

Handler = Callable[..., Any]

_slash: dict[str, tuple[Handler, dict[str, str]]] = {}
_cli: dict[str, tuple[Handler, Handler | None, str]] = {}


@member
def register_command(name: str, handler: Handler, description: str = "", args_hint: str = "") -> None:
    name = str(name).strip().lstrip("/").lower().replace(" ", "-")
    if not re.fullmatch(r"[\w-]{1,64}", name):
        return note(f"the command {name!r} is left out: a name is up to 64 letters, digits, `_` and `-`")
    _slash[name] = handler, {"name": name, "about": str(description), "arguments": str(args_hint)}


@member
def register_cli_command(
    name: str, help: str, setup_fn: Handler, handler_fn: Handler | None = None, description: str = ""
) -> None:
    _cli[str(name)] = setup_fn, handler_fn, str(description or help)


@describer
def _describe() -> dict[str, Any]:
    return {"commands": [described for _, described in _slash.values()], "cli_commands": list(_cli)}


@method("command")
def _command(name: str, argument: str) -> dict[str, str]:
    result = wire.settle(_slash[name][0](argument))
    return {"text": "" if result is None else str(result)}


@method("cli")
def _run(name: str, words: list[str]) -> int:
    """Gives the exit status. The process serves nothing else, so its streams can be the terminal's."""
    import argparse

    setup, handler, description = _cli[name]
    sys.stdin, sys.stdout, sys.stderr = _Terminal(False), _Terminal(False), _Terminal(True)
    parser = argparse.ArgumentParser(prog=f"talaria {name}", description=description)
    try:
        setup(parser)
        if handler is not None:
            parser.set_defaults(func=handler)
        parsed = parser.parse_args(words)
        status = wire.settle(getattr(parsed, "func", lambda _: parser.print_help())(parsed))
    except SystemExit as ending:
        status = ending.code
        if isinstance(status, str):
            print(status, file=sys.stderr)
            status = 1
    wire.drain_stray_output()
    return status if type(status) is int else 0


class _Terminal(io.TextIOBase):
    encoding = "utf-8"

    def __init__(self, is_error: bool) -> None:
        self.is_error = is_error

    def write(self, text: str) -> int:
        wire.tell("print", text=text, is_error=self.is_error)
        return len(text)

    def readline(self, size: int = -1, /) -> str:  # type: ignore[override]
        return str(wire.ask("input"))

    def read(self, size: int | None = -1, /) -> str:
        return "".join(iter(self.readline, ""))
