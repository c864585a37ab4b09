"""Builds the histories, times the searches and the starts, and holds them against their targets."""

import json
import os
import subprocess
import sys
import time
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import median

from .. import script
from ..agents import REQUEST, Agent
from ..errors import BenchError
from ..measure import new_home
from ..report import Row
from .corpus import Corpus, Turn
from .seed import seed

#: The medians of two sets of starts differ by some percent on any machine.
START_LIMIT = 1.15
GROWTH_LIMIT = 2
NOWHERE = "http://127.0.0.1:9/v1"


@dataclass(frozen=True)
class Sizes:
    starts: int
    messages: int
    many_messages: int


@dataclass(frozen=True)
class Ours:
    #: By kind of query: the tool's own time, and the whole step from the model's reply to the next request.
    tool_ms: dict[str, float]
    step_ms: dict[str, float]
    database_mb: float
    indexing_s: float
    #: With this history, and with none.
    start_ms: tuple[float, float]


def compare(talaria: Agent, hermes: Agent, sizes: Sizes) -> list[Row]:
    corpus = Corpus()
    ours = measure_ours(talaria, corpus, sizes.messages, sizes.starts)
    tool_ms, bare_ms, their_mb = measure_theirs(hermes, sizes.messages)
    large = measure_ours(talaria, corpus, sizes.many_messages, sizes.starts)

    def lower(name: str, unit: str, ours: float, theirs: float, times: int) -> Row:
        return Row(name, unit, ours, theirs, theirs / ours, f"{times}x", theirs / ours >= times)

    def grown(name: str, after: float, before: float, limit: float, than: str) -> Row:
        return Row(
            name, "ms", after, None, after / before, f"at most {limit}x {than}", after / before <= limit
        )

    rows, few, many = [], f"{sizes.messages:,}", f"{sizes.many_messages:,}"
    for kind, ms in ours.tool_ms.items():
        rows += [
            lower(
                f"A {kind} word in {few} messages", "ms", ms, tool_ms[kind], 20 if "Chinese" in kind else 1
            ),
            Row("The same, beside Hermes' query alone", "ms", ms, bare_ms[kind], bare_ms[kind] / ms),
            Row("The same, as a whole step", "ms", ours.step_ms[kind]),
        ]
    rows.append(lower(f"Database of {few} messages", "MB", ours.database_mb, their_mb, 2))
    rows.append(Row("Indexing them all, once", "s", ours.indexing_s))
    for kind in ("rare Chinese", "rare English"):
        name = f"A {kind} word in {many}"
        rows.append(grown(name, large.tool_ms[kind], ours.tool_ms[kind], GROWTH_LIMIT, few))
    return [
        *rows,
        Row(f"A common English word in {many}", "ms", large.tool_ms["common English"]),
        grown(f"Start to first request with {many}", *large.start_ms, START_LIMIT, "none"),
        Row(f"Database of {many} messages", "MB", large.database_mb),
    ]


def measure_ours(agent: Agent, corpus: Corpus, messages: int, starts: int) -> Ours:
    print(f"measuring {agent.name}'s search of {messages:,} messages", file=sys.stderr)
    with new_home() as home, new_home() as empty:
        seed(home / ".talaria/talaria.db", sample_turn(agent, home), corpus, messages)
        began = time.perf_counter()
        run([str(agent.program), "sessions", "search", "anything"], agent.configure(home, NOWHERE))
        indexing_s = time.perf_counter() - began
        database_mb = size_mb(home / ".talaria", "talaria.db")
        agent.run(empty)
        os.sync()
        # In turns, so that a busy moment falls on both.
        pairs = [(agent.run(home).start, agent.run(empty).start) for _ in range(starts)]
        tool_ms, step_ms = {}, {}
        for kind, words in corpus.queries.items():
            turn = agent.run(
                home, steps=[script.Step("session_search", {"query": word}, word) for word in words]
            )
            results = [
                row["content"] for row in json.loads(turn.last_request)["messages"] if row["role"] == "tool"
            ]
            tool_ms[kind] = median(json.loads(result)["took_ms"] for result in results)
            step_ms[kind] = median(turn.gaps) * 1e3
    start_ms = median(pair[0] for pair in pairs) * 1e3, median(pair[1] for pair in pairs) * 1e3
    return Ours(tool_ms, step_ms, database_mb, indexing_s, start_ms)


def measure_theirs(agent: Agent, messages: int) -> tuple[dict[str, float], dict[str, float], float]:
    print(f"measuring {agent.name}' search of {messages:,} messages", file=sys.stderr)
    with new_home() as home:
        sample = json.dumps(asdict(sample_turn(agent, home)))
        python = str(agent.program.with_name("python"))
        environment = agent.configure(home, NOWHERE) | {"PYTHONPATH": str(Path(__file__).parents[2])}
        printed = run([python, "-m", f"{__package__}.hermes_side", str(messages), sample], environment)
        times = json.loads(printed.splitlines()[-1])
        return times["tool"], times["bare"], size_mb(home / ".hermes", "state.db")


def sample_turn(agent: Agent, home: Path) -> Turn:
    """Has the agent read a file, and returns the texts of that turn."""
    agent.run(home, "read_file", 1)
    (file,) = home.glob("work-*/file-0.txt")
    return Turn(REQUEST, file.name, file.read_text().strip(), script.ANSWER)


def size_mb(folder: Path, database: str) -> float:
    return sum(path.stat().st_size for path in folder.glob(f"{database}*")) / 1e6


def run(command: list[str], environment: dict[str, str]) -> str:
    done = subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode != 0:
        raise BenchError(f"`{' '.join(command[:3])}` failed:\n{done.stdout}{done.stderr}")
    return done.stdout
