"""Times the start of Codex CLI, a second peer that is also one native program."""

import json
import tempfile
from dataclasses import dataclass
from pathlib import Path

from . import script
from .agents import REQUEST, SYSTEM_PATH, run_turn
from .errors import BenchError
from .server import CONTEXT_LENGTH, ScriptedServer


@dataclass(frozen=True)
class Codex:
    program: Path
    name: str = "Codex"

    def start(self, home: Path) -> float:
        """Seconds from starting the process until its first request had arrived."""
        workspace = Path(tempfile.mkdtemp(prefix="work-", dir=home))
        command = [str(self.program), "exec", "--skip-git-repo-check", REQUEST]
        with ScriptedServer([answer()], lambda: None, "/responses") as server:
            started = run_turn(self.name, command, workspace, configure(home, server.url))
        first = server.exchanges[0]
        said = [item["content"] for item in json.loads(first.body)["input"] if item.get("role") == "user"]
        if not any(part.get("text") == REQUEST for parts in said for part in parts):
            raise BenchError(f"{self.name}'s first request does not hold the prompt")
        return first.arrived - started


def configure(home: Path, url: str) -> dict[str, str]:
    """Writes the config, and returns an environment without the user's keys, proxies or settings."""
    own = home / ".codex"
    own.mkdir(exist_ok=True)
    (own / "config.toml").write_text(
        f'model = "{script.MODEL}"\nmodel_provider = "loopback"\nmodel_context_window = {CONTEXT_LENGTH}\n'
        f'[model_providers.loopback]\nname = "loopback"\nbase_url = "{url}"\nwire_api = "responses"\n'
    )
    return {"HOME": str(home), "CODEX_HOME": str(own), "PATH": SYSTEM_PATH, "LANG": "C.UTF-8"}


def answer() -> bytes:
    """The script's answer, as an event stream of the Responses API."""
    content = [{"type": "output_text", "text": script.ANSWER}]
    message = {"type": "message", "id": "answer", "role": "assistant", "content": content}
    usage = {"input_tokens": 1000, "output_tokens": 10, "total_tokens": 1010}
    events: list[dict[str, object]] = [
        {"type": "response.created", "response": {"id": "reply"}},
        {"type": "response.output_item.done", "output_index": 0, "item": message},
        {"type": "response.completed", "response": {"id": "reply", "usage": usage}},
    ]
    return "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events).encode()
