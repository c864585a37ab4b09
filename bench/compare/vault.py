"""Measures the vault's index and search on generated notes, at two sizes.

A search is timed as the model sees it: from its call until the next request, in one running process.
Every result is checked. Only the model is scripted, and it is on loopback.
"""

import argparse
import functools
import itertools
import os
import random
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from . import install, launch, script
from .agents import Agent
from .errors import BenchError
from .server import ScriptedServer

#: The size at which the targets are set, and by how much more than the notes a time may grow.
TARGET_NOTES, LINEAR_SLACK = 10_000, 1.5
REPEATS = 11
INDEX, CHANGED = "First index", "Search after a note has changed"
FIRST, FRESH = "First search of a process", "`talaria vault search`, start to exit"
SEARCHES = [
    "Search, a word of one note",
    "Search, two common words",
    "Search, a word of every note",
    "Search, a question",
    "Search in Chinese",
]
LIMITS_MS = {INDEX: 10_000, CHANGED: 50} | dict.fromkeys(SEARCHES, 20)


class Language:
    """Made-up words whose frequencies follow Zipf's law."""

    def __init__(self, letters: list[str], length: int, space: str) -> None:
        chance = random.Random(1)
        self.words = ["".join(chance.choices(letters, k=length)) for _ in range(30_000)]
        self.weights = list(itertools.accumulate(1 / rank for rank in range(1, len(self.words) + 1)))
        self.space = space

    def text(self, chance: random.Random, words: int) -> str:
        return self.space.join(chance.choices(self.words, cum_weights=self.weights, k=words))


LATIN = Language([first + second for first in "bdfgklmnprtvz" for second in "aiou"], 3, " ")
CHINESE = Language([chr(0x4E00 + 7 * number) for number in range(2500)], 2, "")


def place(vault: Path, number: int) -> Path:
    return vault / f"Area {number // 2000}" / f"Topic {number // 100}" / f"Note {number}.md"


def fill(vault: Path, count: int) -> None:
    """Notes of about 2 kB with frontmatter, headings, links and a task. One in five is in Chinese."""
    chance = random.Random(2)
    (vault / ".obsidian").mkdir(parents=True)
    for number in range(count):
        language = CHINESE if number % 5 == 0 else LATIN
        parts = [f"---\nstatus: open\ntags: [area/{number % 20}]\ncreated: 2026-01-{1 + number % 28:02}\n---"]
        for _ in range(4):
            link = f"[[Note {chance.randrange(count)}]]"
            parts.append(f"## {language.text(chance, 2)}\n\n{language.text(chance, 60)} {link}")
        parts.append(f"- [ ] review only{number}x\n")
        place(vault, number).parent.mkdir(parents=True, exist_ok=True)
        place(vault, number).write_text("\n\n".join(parts))
    os.sync()


def search(query: str, proof: str) -> script.Step:
    return script.Step("vault_search", {"query": query}, proof)


def searches(count: int, turn: int) -> list[script.Step]:
    """One for each of `SEARCHES`. No two are alike, or the agent would take them for a loop."""
    number, words, chinese = turn * count // REPEATS, LATIN.words, CHINESE.words[20 + turn]
    return [
        search(f"only{number}x", f"Note {number}#"),
        search(f"{words[20 + turn]} {words[40 + turn]}", words[20 + turn]),
        search(f"review{' ' * turn}", "] review"),
        search(f"what is the {words[5 + turn]} of {words[300 + turn]} and absent{turn}?", words[300 + turn]),
        search(chinese, '"cite"'),
    ]


def append(note: Path, word: str) -> None:
    note.write_text(f"{note.read_text()}\n{word}\n")


def measure(program: Path, count: int, home: Path) -> dict[str, float]:
    """Milliseconds; but for the first index and the first search, each is a median."""
    vault = home / "vault"
    fill(vault, count)
    steps = [search("only1x", "Note 1#")]
    steps += [step for turn in range(REPEATS) for step in searches(count, turn)]
    edits: dict[int, Callable[[], object]] = {}
    for turn in range(REPEATS):
        edits[len(steps)] = functools.partial(append, place(vault, turn), f"changed{turn}x")
        steps.append(search(f"changed{turn}x", f"Note {turn}#"))
    with ScriptedServer(script.replies(steps), lambda: None) as server:
        server.before = edits
        environment = Agent("Talaria", program).configure(home, server.url)
        (home / "work").mkdir()

        def run(expected: str, *words: str) -> float:
            started = time.perf_counter()
            done = subprocess.run(
                [program, *words],
                cwd=home / "work",
                env=environment,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
            )
            if done.returncode != 0 or expected not in done.stdout:
                raise BenchError(f"talaria {' '.join(words)} failed:\n{done.stdout}{done.stderr}")
            return (time.perf_counter() - started) * 1000

        figures = {INDEX: run(f"Notes indexed: {count}.", "vault", "init", str(vault))}
        fresh = [run("Note 1#", "vault", "search", "only1x") for _ in range(5)]
        run(script.ANSWER, "-z", "Follow the steps.", "--max-turns", str(len(steps) + 50))
    script.verify(steps, [exchange.body for exchange in server.exchanges])
    first, *gaps = [(b.arrived - a.replied) * 1000 for a, b in itertools.pairwise(server.exchanges)]
    for at, name in enumerate(SEARCHES):
        figures[name] = statistics.median(gaps[at : -REPEATS : len(SEARCHES)])
    figures[CHANGED] = statistics.median(gaps[-REPEATS:])
    return figures | {FIRST: first, FRESH: statistics.median(fresh)}


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench/vault", description=__doc__)
    add = parser.add_argument
    add("--talaria", type=Path, metavar="PATH", help="measure this binary instead of building one")
    add("--notes", type=int, nargs=2, default=[TARGET_NOTES, 100_000], metavar=("FEW", "MANY"))
    args = parser.parse_args()
    program = install.talaria(args.talaria)
    (few, many), figures = args.notes, []
    for count in args.notes:
        with tempfile.TemporaryDirectory(prefix="talaria-vault-") as home:
            figures.append(measure(program, count, Path(home)))
    print(f"| Measure | {few:,} notes | {many:,} notes | Growth | Target | Result |\n{'|---' * 6}|")
    missed = False
    for name, small in figures[0].items():
        large, limit = figures[1][name], LIMITS_MS.get(name) if few == TARGET_NOTES else None
        met = large / small <= LINEAR_SLACK * many / few and (limit is None or small < limit)
        target = f"under {limit:,} ms, linear" if limit else "linear"
        cells = [name, f"{small:,.1f} ms", f"{large:,.1f} ms", f"{large / small:.1f}x", target]
        print(f"| {' | '.join(cells)} | {'met' if met else 'missed'} |")
        missed |= not met
    return int(missed)


if __name__ == "__main__":
    launch.run(main)
