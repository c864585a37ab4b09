"""Run by Hermes' own Python: stores the history through its `SessionDB`, and times its own search.

Takes the number of messages and the sample turn as JSON, and prints milliseconds as JSON.
"""

import importlib
import json
import sys
import time
from collections.abc import Callable
from functools import partial
from statistics import median

from .corpus import Corpus, Turn, fill

KEPT = ("role", "content", "tool_call_id", "tool_calls", "tool_name", "finish_reason")


def main() -> None:
    messages, sample, corpus = int(sys.argv[1]), Turn(**json.loads(sys.argv[2])), Corpus()
    open_database = importlib.import_module("hermes_state").SessionDB
    tool = importlib.import_module("tools.session_search_tool").session_search
    db = open_database()
    real = db.get_session(db.search_sessions()[0]["id"])
    template = json.dumps([{key: row.get(key) for key in KEPT} for row in db.get_messages(real["id"])])
    for number, turns in enumerate(corpus.sessions(messages)):
        name = f"20260101_000000_{number:06x}"
        db.create_session(name, "cli", model=real["model"], system_prompt=real["system_prompt"])
        db.replace_messages(name, [row for turn in turns for row in json.loads(fill(template, sample, turn))])
    if db.message_count() < messages:
        sys.exit(f"Hermes stored {db.message_count()} messages of {messages}")
    db.close()

    db = open_database()
    tools = {kind: timed(partial(tool, db=db), words) for kind, words in corpus.queries.items()}
    bare = {
        kind: timed(partial(db.search_messages, limit=3), words) for kind, words in corpus.queries.items()
    }
    db.close()
    print(json.dumps({"tool": tools, "bare": bare}))


def timed(search: Callable[[str], object], words: list[str]) -> float:
    times = []
    for word in words:
        began = time.perf_counter()
        found = search(word)
        times.append(time.perf_counter() - began)
        if word not in str(json.loads(found)["results"] if isinstance(found, str) else found):
            sys.exit(f"Hermes did not find {word}: {found}")
    return median(times) * 1e3


if __name__ == "__main__":
    main()
