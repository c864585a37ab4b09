"""An MCP server over stdio that does what no reference server will. Its argument is a folder for its notes.

It lists what `tools.json` there holds, two to a page. A tool's name says what it does; any other echoes.
With a file `modern` there, it knows only the protocol that has no handshake.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

folder = Path(sys.argv[1])
modern = (folder / "modern").exists()
added = []
FORM = {
    "type": "object",
    "properties": {"age": {"type": "integer", "minimum": 1}, "size": {"type": "string", "enum": ["S", "M"]}},
    "required": ["age"],
}
QUESTION = {"method": "elicitation/create", "params": {"message": "Who is it for?", "requestedSchema": FORM}}


def note(name, text):
    with (folder / name).open("a") as file:
        file.write(f"{text}\n")


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def text(words):
    return {"content": [{"type": "text", "text": words}]}


def call(params):
    name, arguments = params["name"], params.get("arguments", {})
    note("calls", name)
    if name == "crash":
        print("out of cheese", file=sys.stderr, flush=True)
        os._exit(3)
    if name == "freeze":
        time.sleep(600)
    if name == "ignore":
        report = {
            "progressToken": params["_meta"]["progressToken"],
            "progress": 1,
            "total": 4,
            "message": "pages",
        }
        send(method="notifications/progress", params=report)
        return None
    if name == "spawn":
        note("pids", subprocess.Popen(["sleep", "600"], start_new_session=True).pid)
    if name == "grow":
        added.append({"name": "grown", "inputSchema": {"type": "object"}})
        send(method="notifications/tools/list_changed")
    if name == "flood":
        return text("".join(f'line "{number}" 天\n' for number in range(50_000)))
    if name == "fail":
        return text("no such order") | {"isError": True}
    if name == "ask" and modern:
        if "inputResponses" not in params:
            return {"resultType": "input_required", "inputRequests": {"who": QUESTION}, "requestState": "s"}
        return text(json.dumps([params["inputResponses"]["who"], params["requestState"]]))
    if name == "ask":
        send(id="q", **QUESTION)
        return text(json.dumps(json.loads(sys.stdin.readline())["result"]))
    return text(json.dumps([name, arguments], ensure_ascii=False))


def answer(method, params):
    capabilities = {"tools": {"listChanged": not modern}}
    about = {"capabilities": capabilities, "serverInfo": {"name": "odd", "version": "1"}}
    if method == "initialize" and not modern:
        return about | {"protocolVersion": "2025-06-18"}
    if method == "server/discover" and modern:
        return about | {"supportedVersions": ["2026-07-28"], "ttlMs": 0, "cacheScope": "private"}
    if method == "tools/list":
        tools, start = json.loads((folder / "tools.json").read_text()) + added, int(params.get("cursor", 0))
        return {"tools": tools[start : start + 2]} | (
            {"nextCursor": str(start + 2)} if tools[start + 2 :] else {}
        )
    if method == "tools/call":
        return call(params)
    if method == "ping":
        return {}
    raise LookupError(method)


note("pids", os.getpid())
print("A banner that is no JSON", flush=True)
print("started with", os.environ.get("ODD_TOKEN"), file=sys.stderr, flush=True)
while line := sys.stdin.readline():
    request = json.loads(line)
    if request.get("method") == "notifications/cancelled":
        note("cancelled", request["params"]["requestId"])
    if "id" in request and "method" in request:
        try:
            if (result := answer(request["method"], request.get("params", {}))) is not None:
                send(id=request["id"], result=({"resultType": "complete"} if modern else {}) | result)
        except LookupError:
            send(id=request["id"], error={"code": -32601, "message": "no such method"})
