"""Holds a Modal sandbox, or joins this program's input and output to a shell in one."""

import json
import os
import select
import sys
import threading
from typing import Any

import modal

LONGEST_LIFE = 24 * 60 * 60
BEAT_EVERY = 60
# The sandbox ends by itself when the beats stop, as they do if this machine loses power.
WHILE_BEATING = 'while [ -n "$(timeout 300 head -c 1)" ]; do :; done'


def hold(order: dict[str, Any]) -> None:
    volumes: dict[Any, Any] = {}
    if order["volume"]:
        volumes[order["workspace"]] = modal.Volume.from_name(order["volume"], create_if_missing=True)
    cpu, memory = order["cpu"], order["memory"]
    sandbox = modal.Sandbox.create(
        "sh",
        "-c",
        WHILE_BEATING,
        app=modal.App.lookup("talaria", create_if_missing=True),
        image=modal.Image.from_registry(order["image"]).entrypoint([]),
        timeout=LONGEST_LIFE,
        cpu=(cpu, cpu) if cpu > 0 else None,
        memory=(memory, memory) if memory else None,
        volumes=volumes,
    )
    try:
        os.write(1, f"\x1e{order['mark']}ready {sandbox.object_id}\0".encode())
        while not select.select([0], [], [], BEAT_EVERY)[0] and sandbox.poll() is None:
            sandbox.stdin.write(b".")
            sandbox.stdin.drain()
    finally:
        sandbox.terminate()


def join(order: dict[str, Any]) -> None:
    sandbox = modal.Sandbox.from_id(order["sandbox"])
    shell = sandbox.exec("sh", "-c", order["script"], text=False, pty=order["terminal"])

    def send() -> None:
        try:
            while data := os.read(0, 1 << 18):
                shell.stdin.write(data)
                shell.stdin.drain()
            shell.stdin.write_eof()
            shell.stdin.drain()
        except Exception as error:
            fail(error)

    threading.Thread(target=send, daemon=True).start()
    for data in shell.stdout:
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()


def fail(error: Exception) -> None:
    print(f"{type(error).__name__}: {error}".replace("\n", " "), file=sys.stderr, flush=True)
    os._exit(1)


if __name__ == "__main__":
    try:
        given = json.loads(sys.argv[1])
        (join if "sandbox" in given else hold)(given)
    except Exception as failure:
        fail(failure)
