"""Runs ntfy on loopback for one test, and acts as its users.

Usage: ntfy_server.py FOLDER NTFY

`bot` and `ann` may use the topics `in` and `out`, `eve` only `eves`, and anyone `open`.
A request is {"as": USER or null, "method": …, "path": …} with optional "headers" and a "body" of text.
Its answer has the "status" and the "text".
"""

import json
import sys
from http.client import HTTPConnection
from pathlib import Path

from counterpart import LOOPBACK, Json, converse, free_ports, running

TOKENS = {user: f"tk_{user}".ljust(32, "7") for user in ["bot", "ann", "eve"]}
PASSWORD = "horse:FAKE"
PASSWORD_HASH = "$2a$10$4FWBCzfpCk270.G.N1Vl3.VHrs5bZ9rFl6X1IYxDLi8iy6Lo6ODiG"


def config(folder: Path, port: int) -> Json:
    shared = [f"{user}:{topic}:rw" for user in ["bot", "ann"] for topic in ["in", "out"]]
    return {
        "listen-http": f"{LOOPBACK}:{port}",
        "base-url": f"http://{LOOPBACK}:{port}",
        "attachment-cache-dir": str(folder / "files"),
        "attachment-file-size-limit": "1M",
        # With its cache in memory, ntfy can fail a message that arrives while another is being read.
        "cache-file": str(folder / "messages.db"),
        "cache-startup-queries": "pragma journal_mode = WAL; pragma synchronous = off;",
        "auth-file": str(folder / "users.db"),
        "auth-default-access": "deny-all",
        "auth-users": [f"{user}:{PASSWORD_HASH}:user" for user in TOKENS],
        "auth-tokens": [f"{user}:{token}" for user, token in TOKENS.items()],
        "auth-access": [*shared, "eve:eves:rw", "everyone:open:rw"],
        "visitor-request-limit-exempt-hosts": LOOPBACK,
        "template-dir": str(folder),
        "web-root": "disable",
    }


def call(port: int, request: Json) -> Json:
    headers = dict(request.get("headers") or {})
    if request["as"]:
        headers["Authorization"] = f"Bearer {TOKENS[request['as']]}"
    connection = HTTPConnection(LOOPBACK, port, timeout=120)
    connection.request(request["method"], request["path"], request.get("body", "").encode(), headers)
    response = connection.getresponse()
    answer = {"status": response.status, "text": response.read().decode()}
    connection.close()
    return answer


def main() -> None:
    folder, ntfy = Path(sys.argv[1]), sys.argv[2]
    [port] = free_ports(1)
    (folder / "server.yml").write_text(json.dumps(config(folder, port)))
    with running([ntfy, "serve", "--config", str(folder / "server.yml")], port, folder / "ntfy.log"):
        greeting = {"port": port, "token": TOKENS["bot"], "password": PASSWORD}
        converse(greeting, lambda request: call(port, request))


if __name__ == "__main__":
    main()
