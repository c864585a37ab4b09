"""crates/talaria/tests/talaria/libraries.rs installs the wheel, plays the model and runs these tests."""

import json
import os
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

from talaria import Agent

MODEL_URL = os.environ["MODEL_URL"]
ECHO = ["echo"]


def steps(*script):
    """A message that has the model do these in turn: say, call, stall, fail, or echo its request."""
    return f"<steps>{json.dumps(script)}</steps>"


def call(tool, /, **arguments):
    return ["call", tool, arguments]


def sent(answer, role):
    """What an echo shows that the model was sent."""
    return [m["content"] for m in json.loads(str(answer))["request"]["messages"] if m["role"] == role]


def results(answer):
    return [json.loads(content) for content in sent(answer, "tool")]


def offered(answer):
    return {t["function"]["name"]: t["function"] for t in json.loads(str(answer))["request"].get("tools", [])}


def is_running(pid):
    state = subprocess.run(
        ["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True
    ).stdout.strip()
    return bool(state) and not state.startswith("Z")


def eventually(happened):
    deadline = time.monotonic() + 120
    while not happened():
        assert time.monotonic() < deadline, "it did not happen"
        time.sleep(0.02)


class InAHome:
    def setUp(self):
        folder = Path(self.enterContext(tempfile.TemporaryDirectory())).resolve()
        self.home, self.workspace = folder / "home", folder / "work"
        self.home.mkdir()
        self.workspace.mkdir()
        self.configure("")

    def configure(self, more):
        config = f"model:\n  provider: custom\n  default: scripted\n  base_url: {MODEL_URL}\n{more}"
        (self.home / "config.yaml").write_text(config)

    def agent(self, **options):
        agent = Agent(**{"home": self.home, "workspace": self.workspace} | options)
        self.addCleanup(agent.close)
        return agent


class Case(InAHome, unittest.TestCase):
    pass
