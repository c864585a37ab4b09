"""Runs Home Assistant for one test, and acts as its administrator.

Usage: home_assistant_server.py FOLDER ITS_PYTHON

A request is {"path": …} below /api/, with a "body" to post.
{"socket": COMMAND} gives the result of a command of the WebSocket API.
"""

import asyncio
import contextlib
import json
import sys
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import aiohttp
from counterpart import LOOPBACK, Json, converse, free_ports, running


async def call(port: int, token: str, request: Json) -> Any:
    headers = {"Authorization": f"Bearer {token}"}
    async with aiohttp.ClientSession(f"http://{LOOPBACK}:{port}", headers=headers) as session:
        if "socket" not in request:
            method = "POST" if "body" in request else "GET"
            async with session.request(method, f"/api/{request['path']}", json=request.get("body")) as answer:
                return await answer.json()
        async with session.ws_connect("/api/websocket") as socket:
            for frame in [{"type": "auth", "access_token": token}, {"id": 1, **request["socket"]}]:
                await socket.receive_json()
                await socket.send_json(frame)
            return (await socket.receive_json())["result"]


def main() -> None:
    folder, python = Path(sys.argv[1]), sys.argv[2]
    [port] = free_ports(1)
    command = [python, str(Path(__file__).with_name("home_assistant.py")), str(folder), str(port)]
    with running(command, port, folder / "home-assistant.log"):
        # The port is bound early, but nothing is answered until all is set up.
        with contextlib.closing(HTTPConnection(LOOPBACK, port, timeout=300)) as probe:
            probe.request("GET", "/")
            probe.getresponse()
        about = json.loads((folder / "about.json").read_text())
        greeting = {"port": port, "token": about["users"], "door": about["door"]}
        converse(greeting, lambda request: asyncio.run(call(port, about["admin"], request)))


if __name__ == "__main__":
    main()
