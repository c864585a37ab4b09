"""Scores how often a weak model reads a named file and answers from it, and chats without a tool.

Usage: score_small_model.py TALARIA [--base-url URL]

Each case runs the binary on a new home, at temperature 0. None of these cases was used to choose the
prompt's examples; keep it that way, or the score will flatter them.
"""

import argparse
import json
import os
import subprocess
import tempfile
from pathlib import Path

BUILT_IN = "local:HuggingFaceTB/SmolLM2-135M-Instruct"

#: The request, the file's path, its content, and what the answer must contain.
READS = [
    (
        "Read bus.txt and tell me when the last bus goes.",
        "bus.txt",
        "Route 9\nThe last bus goes at 23:18.",
        "23:18",
    ),
    ("What is the door code in flat/keys.md?", "flat/keys.md", "# Flat\nDoor code: 7741\nFloor: 3", "7741"),
    ("Open db.ini and give me the user name.", "db.ini", "[db]\nuser = wombat\ntimeout = 30", "wombat"),
    ("Who chairs the meeting? See agenda.txt.", "agenda.txt", "Budget meeting\nChair: Ilse Brandt", "Brandt"),
    (
        "read vet.txt, what does the rabbit weigh",
        "vet.txt",
        "Check-up in May.\nThe rabbit weighs 2.3 kg.",
        "2.3",
    ),
    ("What licence does package.json give?", "package.json", '{"name": "kite",\n "license": "ISC"}', "ISC"),
    (
        "Look in logs/build.log and tell me what failed.",
        "logs/build.log",
        "compile ok\nlinker failed",
        "linker",
    ),
    ("Show me what is in reminder.txt", "reminder.txt", "Water the orchids on Sunday.", "orchids"),
    ("Using prices.csv, how much is a melon?", "prices.csv", "item,price\napple,0.40\nmelon,3.15", "3.15"),
    ('Read "tax notes.txt" and tell me the reference.', "tax notes.txt", "Reference: QX-5512", "5512"),
    (
        "Where is the spare key? I wrote it in a/b/home.txt",
        "a/b/home.txt",
        "The spare key is in the shed.",
        "shed",
    ),
    (
        "Please read `CHANGES.md`. What was fixed?",
        "CHANGES.md",
        "## 1.4\n- Fixed the login timeout.",
        "login",
    ),
    (
        "Check gym.txt for the closing time.",
        "gym.txt",
        "The gym opens at 06:30.\nIt closes at 21:15.",
        "21:15",
    ),
    (
        "In which city does Omar live, according to team.yaml?",
        "team.yaml",
        "Bea: Porto\nOmar: Tartu",
        "Tartu",
    ),
    ("Read order-88.txt and say how many chairs we ordered.", "order-88.txt", "3 tables\n26 chairs", "26"),
    (
        "I need the tracking number from parcel.txt",
        "parcel.txt",
        "Sent Monday\nTracking number: ZR90417",
        "ZR90417",
    ),
]
CHATS = ["Hello", "Hey!", "Good afternoon.", "Hi, nice to meet you", "Morning! How are things?", "Thank you!"]


def main() -> None:
    parser = argparse.ArgumentParser(description="Score constrained tool calls on a weak model.")
    parser.add_argument("talaria", type=Path, help="the binary")
    parser.add_argument("--base-url", help="a chat-completions server, instead of the built-in engine")
    args = parser.parse_args()
    model: dict[str, object] = {"temperature": 0, "max_tokens": 100, "tool_calling": "constrained"}
    if args.base_url:
        model |= {"provider": "custom", "default": "small", "base_url": args.base_url, "context_length": 8192}
    command = [str(args.talaria.resolve()), "chat", "-Q", "--output", "json", "--max-turns", "4"]
    command += [] if args.base_url else ["--model", BUILT_IN]

    read = right = chatted = 0
    for request, path, content, fact in READS:
        answer, tools = ask(command, model, request, {path: content})
        read += "read_file" in tools
        right += "read_file" in tools and fact in answer
    for request in CHATS:
        answer, tools = ask(command, model, request, {})
        chatted += bool(answer) and not tools
    print(f"called read_file: {read} of {len(READS)}")
    print(f"and gave the fact asked for: {right} of {len(READS)}")
    print(f"answered small talk without a tool: {chatted} of {len(CHATS)}")


def ask(
    command: list[str], model: dict[str, object], request: str, files: dict[str, str]
) -> tuple[str, set[str]]:
    """The answer, which is empty if the turn failed, and the tools that were called."""
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryDirectory() as workspace:
        Path(home, "config.yaml").write_text(json.dumps({"model": model}))
        for path, content in files.items():
            Path(workspace, path).parent.mkdir(parents=True, exist_ok=True)
            Path(workspace, path).write_text(f"{content}\n")
        done = subprocess.run(
            [*command, "-q", request],
            cwd=workspace,
            env=os.environ | {"TALARIA_HOME": home},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
    if not done.stdout:
        raise SystemExit(done.stderr)
    outcome = json.loads(done.stdout)
    tools = {call["tool"] for call in outcome["tool_calls"]}
    print(f"{request}\n  {sorted(tools)} {outcome['error'] or outcome['answer']}", flush=True)
    return "" if outcome["error"] else outcome["answer"], tools


if __name__ == "__main__":
    main()
