"""Runs `FOLDER -c SOURCE ARGUMENT` as Python would, with Modal's sandboxes replaced by local shells.

Each replaced call must fit the signature that it has in the real SDK, and is written to FOLDER/log.
"""

import inspect
import os
import pty
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import modal
import modal.exception
import modal.io_streams

FOLDER = Path(sys.argv[1])


def like(owner: type, name: str, act: Callable[..., Any]) -> Callable[..., Any]:
    signature = inspect.signature(getattr(owner, name))
    instance = [None] if {"self", "cls"} & set(signature.parameters) else []

    def call(*args: Any, **options: Any) -> Any:
        signature.bind(*instance, *args, **options)
        if owner is not modal.io_streams.StreamWriter:
            with (FOLDER / "log").open("a") as log:
                print(f"{owner.__name__}.{name}", args, options, file=log)
        if os.environ.get("MODAL_TOKEN_SECRET") != "as-test":
            raise modal.exception.AuthError("Token not found")
        return act(*args, **options)

    return call


def writer(send: Callable[[bytes], object], close: Callable[[], object]) -> SimpleNamespace:
    """As in the SDK, nothing is sent before `drain`."""
    waiting: list[bytes | None] = []

    def drain() -> None:
        while waiting:
            data = waiting.pop(0)
            close() if data is None else send(data)

    acts: dict[str, Callable[..., Any]] = {
        "write": waiting.append,
        "write_eof": lambda: waiting.append(None),
        "drain": drain,
    }
    return SimpleNamespace(
        **{name: like(modal.io_streams.StreamWriter, name, act) for name, act in acts.items()}
    )


def execute(*argv: str, text: bool = True, **options: Any) -> SimpleNamespace:
    assert not text
    if options.get("pty"):
        output, theirs = pty.openpty()
        keys, their_input, argv = os.dup(output), os.dup(theirs), ("setsid", "--ctty", *argv)
    else:
        (output, theirs), (their_input, keys) = os.pipe(), os.pipe()
    variables = {"PATH": "/usr/bin:/bin", "HOME": str(FOLDER / "home")}
    subprocess.Popen(argv, stdin=their_input, stdout=theirs, stderr=theirs, env=variables)
    os.close(theirs)
    os.close(their_input)
    stdin = os.fdopen(keys, "wb")

    def send(data: bytes) -> None:
        stdin.write(data)
        stdin.flush()

    def chunks() -> Iterator[bytes]:
        while data := os.read(output, 65536):
            yield data

    return SimpleNamespace(stdin=writer(send, stdin.close), stdout=chunks())


def sandbox(*_: Any, **__: Any) -> SimpleNamespace:
    acts: dict[str, Callable[..., Any]] = {"exec": execute, "poll": lambda: None, "terminate": lambda: None}
    methods = {name: like(modal.Sandbox, name, act) for name, act in acts.items()}
    return SimpleNamespace(object_id="sb-test", stdin=writer(len, list), **methods)


# Images and volumes are lazy in the SDK, so the real ones are used.
replaced: list[tuple[type, str, Callable[..., Any]]] = [
    (modal.App, "lookup", lambda name, **_: name),
    (modal.Image, "from_registry", modal.Image.from_registry),
    (modal.Sandbox, "create", sandbox),
    (modal.Sandbox, "from_id", sandbox),
]
for kind, method, stand_in in replaced:
    setattr(kind, method, like(kind, method, stand_in))
source, sys.argv = sys.argv[3], ["-c", *sys.argv[4:]]
exec(source, {"__name__": "__main__"})
