"""Drives /v1/socket with the `websockets` library. Takes the address, a full key and a narrowed one."""

import json
import pathlib
import socket
import sys

from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

address, full, narrowed = sys.argv[1:]


def dial(query="", key=full, version=1, **more):
    url = f"ws://{address}/v1/socket?version={version}&{query}"
    headers = {"Authorization": f"Bearer {key}"}
    return connect(url, additional_headers=headers, open_timeout=120, proxy=None, ping_interval=None, **more)


def refusal(*arguments, **more):
    try:
        dial(*arguments, **more)
    except InvalidStatus as error:
        return error.response.status_code


def until(link, kind):
    events = []
    while not events or events[-1]["type"] != kind:
        events.append(json.loads(link.recv(120)))
    return events


def send(link, kind, **fields):
    link.send(json.dumps({"type": kind, **fields}))


def closing_code(link):
    try:
        until(link, "nothing")
    except ConnectionClosed as closed:
        return closed.rcvd.code


assert refusal(key="wrong") == 401
assert refusal(version=2) == 400
assert refusal(origin="https://elsewhere.example") == 403

first = dial("ask=true")
hello, opened, *_ = until(first, "idle")
assert (hello["type"], hello["version"]) == ("hello", 1)
session = f"session={opened['id']}"
for wrong in ["{", '{"type": "dance"}', b"\0"]:
    first.send(wrong)
    assert until(first, "idle")[0]["level"] == "error"

# The turn goes on with nobody connected, and what was missed comes once.
here = pathlib.Path(opened["workspace"])
send(first, "input", key="a", text="run until [ -e go ]; do sleep 0.1; done; echo once >> ran")
seq = until(first, "tool_started")[-1]["seq"]
first.socket.shutdown(socket.SHUT_RDWR)
(here / "go").touch()
assert refusal(session, key=narrowed) == 404
second = dial(f"{session}&after={seq}")
missed = [event["type"] for event in until(second, "idle")]
stored = [kind for kind in missed if kind in ("input", "tool_started", "tool_finished", "reply", "ended")]
assert stored == ["tool_finished", "reply", "ended"], missed
assert (here / "ran").read_text() == "once\n"

# An open question follows the session to its next client.
(here / "old").mkdir()
send(second, "input", key="b", text="run rm -rf old")
call = until(second, "asked")[-1]["call"]
third = dial(session)
assert closing_code(second) == 4001
assert until(third, "asked")[-1]["call"] == call
send(third, "answer", call=call, answer={"type": "once"})
until(third, "idle")
assert not (here / "old").exists()
send(third, "leave")
assert closing_code(third) == 1000

with dial("ask=true", key=narrowed) as bot:
    until(bot, "idle")
    send(bot, "command", line=f"/resume {opened['id']}")
    assert "narrowed" in until(bot, "idle")[0]["text"]
    send(bot, "call", key="c", text="x", call={"tool": "terminal", "arguments": {"command": "true"}})
    assert "narrowed" in until(bot, "idle")[0]["text"]

# However many a narrowed key opens, the owner has room.
held = []
try:
    while len(held) <= 100:
        held.append(dial(key=narrowed))
except InvalidStatus as error:
    assert error.response.status_code == 429
assert 90 < len(held) <= 100
with dial() as own:
    until(own, "idle")
for link in held:
    link.close_socket()
