"""A shop that answers late, draws its pages late, and then keeps replacing and moving their controls."""

import json
import random
import secrets
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

LONGEST_DELAY = 0.3

#: Redraws come from `setInterval`, which settling does not wait for, so they fall within the actions.
PAGE = """<!doctype html><meta charset=utf-8><title>Shop</title><div id=banner></div><main>Loading…</main>
<script>
const main = document.querySelector("main"), plan = %s;
function draw(html) {
  const kept = [...main.querySelectorAll("[name]")].map((old) => [old.name, old.value, old.checked]);
  main.innerHTML = html;
  for (const [name, value, checked] of kept) {
    Object.assign(main.querySelector(`[name=${name}]`), {value, checked});
  }
}
setTimeout(async () => {
  const html = await (await fetch("/part" + location.pathname)).text();
  draw(html);
  for (const [ms, height] of plan.redraws) {
    const once = setInterval(() => {
      clearInterval(once);
      banner.style.height = height + "px";
      draw(html);
    }, ms);
  }
}, plan.first);
</script>"""
PARTS = {
    "/login": """<form method=post action=/login><p><label>User <input name=user></label>
        <p><label>Password <input name=password type=password></label>
        <p><button name=act value=reset>Reset password</button>
        <p><button name=act value=in>Sign in</button>""",
    "/order": """<form method=post action=/order><p><label>收货人 <input name=name></label>
        <p><label>Size <select name=size><option>Small<option>Medium<option>Large</select></label>
        <p><label><input type=checkbox name=gift> Gift wrap</label>
        <p><button name=act value=cancel>Cancel order</button>
        <p><button name=act value=send>Send order</button>""",
    "/done": "<h1>Thank you</h1><p><a href=/logout>Sign out</a><p><a href=/receipt>Download receipt</a>",
}


@dataclass
class Visit:
    """One doing of the task."""

    seed: int
    password: str = field(default_factory=lambda: secrets.token_hex(6))
    receipt: bytes = field(default_factory=lambda: secrets.token_bytes(200_000))
    cookie: str = field(default_factory=lambda: f"visit={secrets.token_hex(8)}")
    #: Each form that was sent, and each file and other path that was asked for.
    deeds: list[tuple[str, dict[str, str]]] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.chance = random.Random(self.seed)


class Shop(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Counter)
        self.origin = f"http://127.0.0.1:{self.server_address[1]}"
        self.visit = Visit(0)


class Counter(BaseHTTPRequestHandler):
    server: Shop

    def do_GET(self) -> None:
        visit, page = self.server.visit, self.path.removeprefix("/part")
        if self.path == "/favicon.ico":
            self.answer(204)
        elif page != "/login" and self.headers["Cookie"] != visit.cookie:
            self.answer(403, b"Sign in first")
        elif self.path in PARTS:
            chance = visit.chance
            redraws = [[chance.randrange(50, 3000), chance.randrange(120)] for _ in range(4)]
            plan = json.dumps({"first": chance.randrange(400), "redraws": redraws})
            self.answer(200, (PAGE % plan).encode())
        elif page in PARTS:
            self.answer(200, PARTS[page].encode())
        else:
            visit.deeds.append((self.path, {}))
            self.answer(200, visit.receipt, {"Content-Disposition": "attachment; filename=receipt.bin"})

    def do_POST(self) -> None:
        visit = self.server.visit
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        visit.deeds.append((self.path, form))
        if self.path == "/login" and form.get("password") == visit.password:
            self.answer(303, headers={"Location": "/order", "Set-Cookie": visit.cookie})
        elif self.path == "/order" and self.headers["Cookie"] == visit.cookie:
            self.answer(303, headers={"Location": "/done"})
        else:
            self.answer(403, b"Refused")

    def answer(self, status: int, body: bytes = b"", headers: dict[str, str] | None = None) -> None:
        time.sleep(self.server.visit.chance.uniform(0, LONGEST_DELAY))
        self.send_response(status)
        usual = {"Content-Type": "text/html; charset=utf-8", "Content-Length": str(len(body))}
        for name, value in (usual | (headers or {})).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        pass
