"""Runs Synapse on loopback for one test, and acts as its users.

Usage: matrix_server.py FOLDER SYNAPSE_PYTHON

A request is {"as": USER, "method": …, "path": …} with a "body" of JSON or a "text" to upload.
"""

import json
import sys
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

from counterpart import LOOPBACK, Json, converse, free_ports, running

USERS = ["bot", "ann", "bob", "eve"]
PASSWORD = "correct horse"
SIGNING_KEY = "ed25519 test AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA\n"


def config(folder: Path, port: int) -> Json:
    plenty = {"per_second": 1000, "burst_count": 1000}
    client_only = [{"names": ["client"], "compress": False}]
    return {
        "server_name": "home.test",
        "listeners": [{"port": port, "bind_addresses": [LOOPBACK], "type": "http", "resources": client_only}],
        "database": {"name": "sqlite3", "args": {"database": ":memory:"}},
        "media_store_path": str(folder / "media"),
        "signing_key_path": str(folder / "signing.key"),
        "macaroon_secret_key": "only for tests",
        "report_stats": False,
        "trusted_key_servers": [],
        "federation_domain_whitelist": [],
        "send_federation": False,
        "enable_registration": True,
        "enable_registration_without_verification": True,
        "bcrypt_rounds": 4,
        "max_upload_size": "1M",
        # A repeated /sync would be answered from the cache, with nothing of what came since.
        "caches": {"sync_response_cache_duration": 0},
        "rc_message": plenty,
        "rc_registration": plenty,
        "rc_room_creation": plenty,
        "rc_joins": {"local": plenty},
        "rc_invites": {"per_room": plenty, "per_user": plenty, "per_issuer": plenty},
        # A second wrong password meets the rate limit.
        "rc_login": {
            "address": plenty,
            "account": plenty,
            "failed_attempts": {"per_second": 0.001, "burst_count": 1},
        },
    }


def call(port: int, token: str | None, request: Json) -> Any:
    headers = {"Content-Type": "text/plain" if "text" in request else "application/json"}
    if token:
        headers["Authorization"] = f"Bearer {token}"
    body = request.get("text", json.dumps(request.get("body") or {})).encode()
    connection = HTTPConnection(LOOPBACK, port, timeout=120)
    method = request["method"]
    connection.request(method, request["path"], None if method == "GET" else body, headers)
    response = connection.getresponse()
    content = response.read()
    connection.close()
    if response.headers.get_content_type() == "application/json":
        return json.loads(content)
    return content.decode()


def register(port: int, user: str) -> str:
    body = {"username": user, "password": PASSWORD, "auth": {"type": "m.login.dummy"}}
    answer = call(port, None, {"method": "POST", "path": "/_matrix/client/v3/register", "body": body})
    return str(answer["access_token"])


def main() -> None:
    folder, python = Path(sys.argv[1]), sys.argv[2]
    [port] = free_ports(1)
    (folder / "signing.key").write_text(SIGNING_KEY)
    (folder / "homeserver.yaml").write_text(json.dumps(config(folder, port)))
    command = [python, "-m", "synapse.app.homeserver", "--config-path", str(folder / "homeserver.yaml")]
    with running(command, port, folder / "synapse.log"):
        tokens = {user: register(port, user) for user in USERS}
        greeting = {"url": f"http://{LOOPBACK}:{port}", "token": tokens["bot"], "password": PASSWORD}
        converse(greeting, lambda request: call(port, tokens[request["as"]], request))


if __name__ == "__main__":
    main()
