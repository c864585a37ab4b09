"""Uses the installed Hermes as its owner would. Prints the ids of the sessions, by name, as JSON.

The scripted model makes the calls that a message's `call TOOL ARGUMENTS` lines name.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

from gateway.pairing import PairingStore
from hermes_state import SessionDB
from run_agent import AIAgent

HOME = Path(os.environ["HERMES_HOME"])
DATABASE = SessionDB()


def hermes(*words: str) -> str:
    done = subprocess.run([Path(sys.executable).with_name("hermes"), *words], capture_output=True, text=True)
    assert done.returncode == 0, done
    return done.stderr


def chat(text: str, *options: str) -> str:
    return hermes(*options, "chat", "-Q", "-q", text).split("session_id:")[1].split()[0]


def call(tool: str, **arguments: str) -> str:
    return f"\ncall {tool} {json.dumps(arguments)}"


def agent_on(session: str) -> AIAgent:
    return AIAgent(
        base_url=os.environ["MODEL_URL"],
        api_key="unused",
        model="scripted",
        session_id=session,
        session_db=DATABASE,
        quiet_mode=True,
        enabled_toolsets=["todo", "delegation"],
    )


def delegate() -> None:
    """In this process, since a one-shot run does not wait for its subagent."""
    agent_on("parent").run_conversation("Hand it on" + call("delegate_task", goal="Count the teacups"))
    deadline = time.monotonic() + 120
    while not any(child["message_count"] > 1 for child in DATABASE.search_sessions(source="subagent")):
        assert time.monotonic() < deadline
        time.sleep(0.1)


def compacted(name: str, in_place: bool) -> str:
    """A long conversation, which Hermes' own compressor then shortens."""
    DATABASE.create_session(name, "cli")
    for turn in range(40):
        DATABASE.append_message(name, "user", f"{name}question{turn} " + "and so on " * 400)
        DATABASE.append_message(name, "assistant", f"{name}answer{turn}")
    agent = agent_on(name)
    agent.compression_in_place = in_place
    history, _ = agent._compress_context(DATABASE.get_messages_as_conversation(name), "", force=True)
    agent.run_conversation(f"{name}afterwards", conversation_history=history)
    return str(agent.session_id)


def begin() -> dict[str, str]:
    skill = "---\nname: brew\ndescription: Brew tea.\n---\nSteep for three minutes.\n"
    first = chat(
        "我住在台北。喜歡烏龍茶"
        + call("memory", target="user", action="add", content="使用者住在台北。")
        + call("skill_manage", action="create", name="brew", content=skill)
        + call("terminal", command="echo $((6 * 7))pots")
    )
    hermes("sessions", "rename", first, "Tea")
    hermes("curator", "pin", "brew")
    delegate()
    hermes("webhook", "subscribe", "orders", "--prompt", "An order came.")
    (HOME / "scripts").mkdir(exist_ok=True)
    (HOME / "scripts/stock.sh").write_text("echo 12 tins\nls ~/.hermes/memories >/dev/null\n")
    hermes("cron", "create", "every 2h", "--name", "stock", "--script", "stock.sh", "--no-agent")
    note = call("write_file", path="~/vault/prices.md", content="cheap")
    hermes("cron", "create", "0 9 * * *", f"Note the prices.{note}", "--name", "prices")
    hermes("cron", "run", "prices")
    pairing = PairingStore()
    assert pairing.approve_code("telegram", pairing.generate_code("telegram", "42", "Mei"))
    hermes("profile", "create", "work", "--clone", "--no-alias")
    return {
        "first": first,
        "work": chat("About the quarterly figures", "-p", "work"),
        "inplace": compacted("inplace", in_place=True),
        "chained": compacted("chained", in_place=False),
    }


def go_on(session: str) -> dict[str, str]:
    text = "And jasmine too" + call("memory", target="user", action="add", content="Likes jasmine.")
    hermes("chat", "-Q", "-r", session, "-q", text)
    return {}


sessions = go_on(sys.argv[1]) if sys.argv[1:] else begin()
print(json.dumps(sessions), flush=True)
# As after a crash, the newest rows are then only in the write-ahead log.
os._exit(0)
