"""Holds the figures against their targets, as a table or as JSON."""

import json
import os
import platform
from collections.abc import Mapping
from dataclasses import asdict, dataclass

from .install import CODEX_VERSION, HERMES_VERSION
from .measure import EARLY_STEP, Figures, Growth

FIRST_REQUEST_LIMIT = 10_000
#: Every request carries the whole history, so a late step cannot cost exactly what an early one does.
GROWTH_LIMIT = 1.5


@dataclass(frozen=True)
class Row:
    name: str
    unit: str
    talaria: float
    hermes: float | None = None
    #: The peer's figure over Talaria's; in the row of the late step, that step's over the early one's.
    ratio: float | None = None
    target: str | None = None
    met: bool = True
    #: In the one row that has Codex for its peer.
    codex: float | None = None


def compare(ours: Figures, theirs: Figures, codex_ms: float, files: int) -> list[Row]:
    def lower(name: str, unit: str, talaria: float, hermes: float, times: int) -> Row:
        return Row(name, unit, talaria, hermes, hermes / talaria, f"{times}x", hermes / talaria >= times)

    summed = ours.summed_memory_mb, theirs.summed_memory_mb
    size, their_size = ours.first_request_bytes, theirs.first_request_bytes
    limit, fits = f"at most {FIRST_REQUEST_LIMIT:,} B", size <= FIRST_REQUEST_LIMIT
    return [
        lower("Start to first request", "ms", ours.start_ms, theirs.start_ms, 150),
        Row(
            "The same, beside Codex CLI", "ms", ours.start_ms, ratio=codex_ms / ours.start_ms, codex=codex_ms
        ),
        lower("Overhead per read_file step", "ms", ours.read_file_ms, theirs.read_file_ms, 40),
        lower("Overhead per terminal step", "ms", ours.terminal_ms, theirs.terminal_ms, 10),
        lower("The same, writing a file", "ms", ours.writing_ms, theirs.writing_ms, 10),
        lower(f"The same, among {files:,} files", "ms", ours.large_ms, theirs.large_ms, 1),
        Row("First such step, with its snapshot", "ms", ours.large_first_ms, theirs.large_first_ms),
        lower("Peak memory", "MB", ours.peak_memory_mb, theirs.peak_memory_mb, 5),
        Row("The same, shared pages repeated", "MB", *summed, summed[1] / summed[0]),
        Row("First request", "B", size, their_size, their_size / size, limit, fits),
    ]


def growth(long: Growth, late_step: int) -> list[Row]:
    ratio, target = long.late_ms / long.early_ms, f"at most {GROWTH_LIMIT}x step {EARLY_STEP}"
    return [
        Row(f"Overhead around step {EARLY_STEP}", "ms", long.early_ms),
        Row(
            f"Overhead around step {late_step:,}",
            "ms",
            long.late_ms,
            None,
            ratio,
            target,
            ratio <= GROWTH_LIMIT,
        ),
    ]


def as_table(rows: list[Row]) -> str:
    def amount(value: float | None, unit: str) -> str:
        return "" if value is None else f"{value:,.{2 if value < 10 else 1 if value < 1000 else 0}f} {unit}"

    table = [["Measure", "Talaria", f"Hermes {HERMES_VERSION}", "Ratio", "Target", "Result"]]
    for row in rows:
        ratio = "" if row.ratio is None else f"{row.ratio:.1f}x"
        result = "" if row.target is None else "met" if row.met else "missed"
        peer = amount(row.hermes, row.unit)
        if row.codex is not None:
            peer = f"Codex {CODEX_VERSION}: {amount(row.codex, row.unit)}"
        figures = [amount(row.talaria, row.unit), peer]
        table.append([row.name, *figures, ratio, row.target or "", result])
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    table.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in table)


def as_json(rows: list[Row], sizes: Mapping[str, int]) -> str:
    machine = {"system": platform.platform(), "cores": len(os.sched_getaffinity(0))}
    head = {"hermes": HERMES_VERSION, "machine": machine, "sizes": sizes}
    if any(row.codex is not None for row in rows):
        head["codex"] = CODEX_VERSION
    return json.dumps(head | {"rows": [asdict(row) for row in rows]}, indent=2)
