"""Serves the part of Daytona's API that Talaria uses, on loopback, until its input ends.

Processes run on this machine, with FOLDER/home as their home. Each body must fit the SDK's own model
of it, and each request is written to FOLDER/log. The file FOLDER/stopped stops the sandboxes. To be
awkward, a token is good for 50 requests, and a stream of logs breaks off after 20 frames.
"""

import base64
import contextlib
import itertools
import json
import os
import pty
import signal
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urlsplit

from daytona.v2._gen import api, toolbox

Json = dict[str, Any]
FOLDER = Path(sys.argv[1])
NOW = "2026-01-01T00:00:00Z"
numbers = itertools.count(1)
sandboxes: dict[str, str] = {}
deleted: set[str] = set()
tokens: dict[str, int] = {}
processes: dict[str, "Process"] = {}


class Process:
    def __init__(self, request: Json) -> None:
        argv, self.channel = request["argv"], "stdout"
        if request.get("kind") == "pty":
            self.output, theirs = pty.openpty()
            keys, their_input = os.dup(self.output), os.dup(theirs)
            argv, self.channel = ["setsid", "--ctty", *argv], "pty"
        else:
            (self.output, theirs), (their_input, keys) = os.pipe(), os.pipe()
        variables = {"PATH": "/usr/bin:/bin", "HOME": str(FOLDER / "home")}
        self.child = subprocess.Popen(argv, stdin=their_input, stdout=theirs, stderr=theirs, env=variables)
        os.close(theirs)
        os.close(their_input)
        self.stdin = os.fdopen(keys, "wb")
        self.frames: list[bytes] = []
        self.changed = threading.Condition()
        threading.Thread(target=self.collect, daemon=True).start()

    def collect(self) -> None:
        """An empty frame is the end."""
        while self.frames[-1:] != [b""]:
            data = b""
            with contextlib.suppress(OSError):
                data = os.read(self.output, 65536)
            with self.changed:
                self.frames.append(data)
                self.changed.notify_all()
        self.child.wait()

    def frame(self, index: int) -> bytes:
        with self.changed:
            self.changed.wait_for(lambda: len(self.frames) > index)
        return self.frames[index]


def check(model: Any, body: Json) -> None:
    known = {field.alias or name for name, field in model.model_fields.items()}
    assert set(body) <= known, f"unknown fields in {body}"
    model.from_dict(body)


def described(sandbox: str) -> Json:
    status = "deleted" if sandbox in deleted else "stopped" if (FOLDER / "stopped").exists() else "running"
    sizes = {"cpu": 1, "cores_max": 1, "disk_mib": 1, "memory_mib": 1, "port_map": [], "wait_cap_seconds": 0}
    names = {"id": sandbox, "name": sandbox, "class": "linux", "region_id": "earth"}
    return {**sizes, **names, "status": status, "toolbox_proxy_url": f"{URL}/toolbox"}


class Handler(BaseHTTPRequestHandler):
    def serve(self) -> None:
        url = urlsplit(self.path)
        body = json.loads(self.rfile.read(int(self.headers["content-length"] or 0)) or "{}")
        route, token = url.path.split("/")[1:], str(self.headers["authorization"]).removeprefix("Bearer ")
        with (FOLDER / "log").open("a") as log:
            print(self.command, url.path, "" if "data" in body else json.dumps(body), file=log)
        tokens[token] = tokens.get(token, 0) - 1
        if not (tokens[token] >= 0 if route[0] == "toolbox" else token == "dtn_test"):
            self.answer(401, {"message": "invalid credentials"})
        elif route[-1] == "logs":
            self.stream(processes[route[3]], parse_qs(url.query))
        else:
            try:
                self.answer(200, self.act(route, body))
            except (AssertionError, ValueError, OSError) as error:
                self.answer(400, {"message": str(error)})

    def act(self, route: list[str], body: Json) -> Json:
        match self.command, *route:
            case "POST", "images":
                check(api.CreateImageRequest, body)
                return {"id": "img_1", "status": "pending"}
            case "GET", "images", image:
                flags = dict.fromkeys(
                    ["anonymous", "default", "deprecated", "format_outdated", "platform"], False
                )
                facts = {"class": "linux", "format_version": 2, "origin": "import", "retention": "permanent"}
                place = {"created_at": NOW, "updated_at": NOW, "region_id": "earth", "region_ids": []}
                return {"id": image, "status": "ready", **flags, **facts, **place}
            case "POST", "sandboxes":
                check(api.CreateSandboxRequest, body)
                check(api.UpdateSandboxLifecyclePolicyRequest, body.get("lifecycle_policy", {}))
                return described(
                    sandboxes.setdefault(self.headers["idempotency-key"], f"sbx_{len(sandboxes) + 1}")
                )
            case "GET", "sandboxes", "batch-wait":
                return {"sandboxes": [described(sandbox) for sandbox in sandboxes.values()]}
            case "GET", "sandboxes", sandbox:
                return described(sandbox)
            case "DELETE", "sandboxes", sandbox:
                deleted.add(sandbox)
                return {"id": sandbox, "status": "deleting"}
            case "POST", "sandboxes", sandbox, "start":
                (FOLDER / "stopped").unlink()
                return {"id": sandbox, "status": "booting"}
            case "PATCH", "sandboxes", sandbox, "lifecycle-policy":
                check(api.UpdateSandboxLifecyclePolicyRequest, body)
                return {"id": sandbox, "lifecycle_policy": {"wake_on_request": False, **body}}
            case "POST", "sandboxes", _, "access-token":
                check(api.MintSandboxAccessTokenRequest, body)
                token = f"token{next(numbers)}"
                tokens[token] = 50
                grant = {
                    "expires_at": "2100-01-01T00:00:00Z",
                    "operations": ["toolbox"],
                    "token_type": "Bearer",
                }
                return {"access_token": token, **grant}
            case "POST", "toolbox", _, "processes":
                check(toolbox.CreateProcessRequest, body)
                name = f"prc_{next(numbers)}"
                processes[name] = Process(body)
                facts = {"createdAt": NOW, "cwd": "/", "keepLogs": "on_exit_ttl", "truncatedHead": False}
                return {
                    "id": name,
                    "kind": body.get("kind", "exec"),
                    "state": "running",
                    "stdin": "open",
                    **facts,
                }
            case "POST", "toolbox", _, "processes", name, "stdin":
                check(toolbox.StdinRequest, body)
                stdin, data = processes[name].stdin, body.get("data", "")
                stdin.write(base64.b64decode(data) if body.get("encoding") == "base64" else data.encode())
                stdin.close() if body.get("eof") else stdin.flush()
                return {}
        raise ValueError("no such route")

    def stream(self, process: Process, query: dict[str, list[str]]) -> None:
        assert (query["encoding"], query["follow"]) == (["base64"], ["true"])
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        start = int(query.get("cursor", ["0"])[0])
        for index in range(start, start + 20):
            data = base64.b64encode(process.frame(index)).decode()
            frame = {"channel": process.channel, "cursor": str(index + 1), "data": data, "timestamp": 0}
            self.wfile.write(f"event: {'log' if data else 'eof'}\ndata: {json.dumps(frame)}\n\n".encode())
            if not data:
                return

    def answer(self, status: int, body: Json) -> None:
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):
            super().handle()

    def log_message(self, *_: Any) -> None:
        pass

    do_GET = do_POST = do_PATCH = do_DELETE = serve


# A shell ignores it for a job in the background, and the commands would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
URL = f"http://127.0.0.1:{server.server_port}"
threading.Thread(target=server.serve_forever, daemon=True).start()
print(URL, flush=True)
sys.stdin.read()
