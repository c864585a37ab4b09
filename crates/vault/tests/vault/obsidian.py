"""Stands in for Obsidian's Local REST API plugin: obsidian.py FOLDER KEY CERTIFICATE PRIVATE_KEY.

It serves FOLDER and prints its port. The file FOLDER/.open names the note that is open.
"""

import json
import os
import ssl
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote

ROOT, KEY = Path(sys.argv[1]), sys.argv[2]


def files():
    paths = (path.relative_to(ROOT).as_posix() for path in ROOT.rglob("*") if path.is_file())
    return sorted(path for path in paths if "/." not in f"/{path}")


def stat(path):
    found = (ROOT / path).stat()
    return {"ctime": found.st_ctime_ns // 10**6, "mtime": found.st_mtime_ns // 10**6, "size": found.st_size}


def error(code, message):
    return code // 100, {"message": message, "errorCode": code}


class Plugin(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self):
        with (ROOT / ".requests").open("a") as log:
            print(self.command, self.path, file=log)
        status, body = self.route(self.rfile.read(int(self.headers.get("Content-Length", 0))))
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_PUT = do_POST = do_DELETE = answer

    def route(self, body):
        missing = error(40400, "Not Found")
        if self.headers["Authorization"] != f"Bearer {KEY}":
            return error(40101, "Authorization required.")
        if (self.command, self.path) == ("GET", "/active/"):
            if not (ROOT / ".open").exists():
                return missing
            path = (ROOT / ".open").read_text()
            if self.headers["Accept"] != "application/vnd.olrapi.note+json":
                return 200, (ROOT / path).read_bytes()
            content = (ROOT / path).read_text()
            return 200, {"path": path, "content": content, "tags": [], "frontmatter": {}, "stat": stat(path)}
        if (self.command, self.path) == ("POST", "/search/"):
            is_logic = self.headers["Content-Type"] == "application/vnd.olrapi.jsonlogic+json"
            if not is_logic or json.loads(body) != {"var": "stat"}:
                return error(40012, "Unknown or invalid Content-Type, or a query that this does not know.")
            return 200, [{"filename": path, "result": stat(path)} for path in files() if path.endswith(".md")]
        if not self.path.startswith("/vault/"):
            return missing
        path = unquote(self.path.removeprefix("/vault/"))
        if self.command == "GET" and (not path or path.endswith("/")):
            below = (own.removeprefix(path).partition("/") for own in files() if own.startswith(path))
            names = sorted({name + slash for name, slash, _ in below})
            return (200, {"files": names}) if names else missing
        if self.command == "PUT":
            (ROOT / path).parent.mkdir(parents=True, exist_ok=True)
            (ROOT / path).write_bytes(body)
            return 204, b""
        if not (ROOT / path).is_file():
            return missing
        if self.command == "DELETE":
            (ROOT / path).unlink()
            return 204, b""
        return 200, (ROOT / path).read_bytes()

    def log_message(self, *_):
        pass


server = ThreadingHTTPServer(("127.0.0.1", 0), Plugin)
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain(*sys.argv[3:])
server.socket = context.wrap_socket(server.socket, server_side=True)
threading.Thread(target=server.serve_forever, daemon=True).start()
print(server.server_address[1], flush=True)
sys.stdin.read()
os._exit(0)
