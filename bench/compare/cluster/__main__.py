"""Checks the links of many files on one node and on three workers, and then again under each fault.

Exits with 0 if every target is met, 1 if one is missed, and 2 if nothing could be measured.
"""

import json
import sys
from dataclasses import asdict
from pathlib import Path

from .. import install, launch, report
from ..report import Row
from . import faults
from .rig import rigged
from .site import serving

CONCURRENCY = 8
WORKERS = 3
SPEED_UP = 2.7
CALLS = 200
PARTS = ["cost", "speed", *faults.FAULTS]


def main() -> int:
    parser = launch.parser(
        "bench/cluster", "Measure three workers against one node, and have them meet faults."
    )
    add = parser.add_argument
    add("--files", type=int, default=2000, metavar="N", help="files, with a link each (default: 2000)")
    add(
        "--delay",
        type=float,
        default=3,
        metavar="S",
        help="seconds that the site takes to answer (default: 3)",
    )
    add("--only", choices=PARTS, nargs="+", default=PARTS, help="the parts to run")
    args = parser.parse_args()
    if not 60 <= args.files <= 50_000 or not 0 <= args.delay <= 10:
        parser.error("--files must be from 60 to 50000, and --delay from 0 to 10")
    talaria = install.talaria(args.talaria)

    rows = cost(talaria) if "cost" in args.only else []
    rows += speed(talaria, args.files, args.delay) if "speed" in args.only else []
    chosen = [fault for fault in faults.FAULTS if fault in args.only]
    expected = faults.one_nodes_report(talaria, args.files) if chosen else ""
    for fault in chosen:
        outcome, name = faults.run(talaria, fault, args.files, expected), faults.FAULTS[fault]
        for flaw in outcome.flaws:
            print(f"{name}: {flaw}", file=sys.stderr)
        target = "same report, no repeat"
        rows.append(Row(name, "unknown", outcome.unknown, target=target, met=not outcome.flaws))
    print(json.dumps([asdict(row) for row in rows], indent=2) if args.json else report.as_table(rows))
    return 0 if all(row.met for row in rows) else 1


def cost(talaria: Path) -> list[Row]:
    """Requests one after another, to a site that answers at once."""
    with serving(0) as site, rigged(talaria, site.url) as rig:

        def each_ms() -> float:
            seconds = []
            for calls in (1, 1 + CALLS):
                step = {"id": "each", "foreach": f"{{{{ range({calls}) | list }}}}", "tool": "http_request"}
                steps = [{**step, "args": {"url": f"{site.url}/page/0"}}]
                rig.write_workflow("calls", json.dumps({"concurrency": 1, "steps": steps}))
                seconds.append(rig.timed("calls")[0])
            return (seconds[1] - seconds[0]) / CALLS * 1e3

        here = each_ms()
        rig.start_temporal(lost_after=30)
        rig.start_worker("only", CONCURRENCY)
        there = each_ms()
    return [
        Row("A call on the main node", "ms", here),
        Row("The same on a worker", "ms", there),
        Row("The cost of one remote call", "ms", there - here),
    ]


def speed(talaria: Path, files: int, delay: float) -> list[Row]:
    with serving(delay) as site, rigged(talaria, site.url) as rig:
        rig.write_pages(files, CONCURRENCY)
        alone, expected = rig.timed("check-links")
        rig.start_temporal(lost_after=30)
        for number in range(WORKERS):
            rig.start_worker(f"worker-{number}", CONCURRENCY)
        # The workers keep to their concurrency. The rest waits in the queue, ready for a free slot.
        rig.write_pages(files, (WORKERS + 1) * CONCURRENCY)
        together, found = rig.timed("check-links")
    is_same, ratio = found == expected and f"in {files} files" in found, alone / together
    if not is_same:
        print(f"The reports differ:\n{expected[-500:]}\n{found[-500:]}", file=sys.stderr)
    target = f"{SPEED_UP}x, same report"
    return [
        Row(f"Links of {files:,} files, {delay:g} s each, one node", "s", alone),
        Row(
            f"The same on {WORKERS} workers",
            "s",
            together,
            None,
            ratio,
            target,
            is_same and ratio >= SPEED_UP,
        ),
    ]


if __name__ == "__main__":
    launch.run(main)
