"""The command line: prepares the agents, then measures them where only loopback can be reached.

Exits with 0 if every target is met, 1 if one is missed, and 2 if nothing could be measured.
"""

import argparse
from dataclasses import asdict

from . import install, launch, report
from .agents import Agent
from .codex import Codex
from .measure import Sizes, measure, measure_codex_start, measure_long_turn
from .recall import measure as recall


def main() -> int:
    args = parse_arguments()
    if not args.isolated and not args.recall:
        install.install_codex()
    launch.isolate(args, "compare")
    sizes = Sizes(args.starts, args.steps, args.long_steps, args.files)
    ours, theirs = Agent("Talaria", args.talaria, undoes=True), Agent("Hermes", install.hermes_program())
    if args.recall:
        history = recall.Sizes(args.starts, args.messages, args.many_messages)
        rows, used = recall.compare(ours, theirs, history), asdict(history)
    else:
        figures, codex_ms = measure(ours, sizes), measure_codex_start(Codex(install.codex_program()), sizes)
        rows, used = report.compare(figures, measure(theirs, sizes), codex_ms, sizes.files), asdict(sizes)
        rows += report.growth(measure_long_turn(ours, sizes), sizes.long_steps)
    print(report.as_json(rows, used) if args.json else report.as_table(rows))
    return 0 if all(row.met for row in rows) else 1


def parse_arguments() -> argparse.Namespace:
    parser = launch.parser(
        "bench/run", "Measure Talaria against Hermes Agent, and its start against Codex CLI."
    )
    add = parser.add_argument
    add("--starts", type=int, default=7, metavar="N", help="starts to time (default: 7)")
    add("--steps", type=int, default=30, metavar="N", help="steps to time for each tool (default: 30)")
    add("--long-steps", type=int, default=1000, metavar="N", help="the late step to time (default: 1000)")
    add("--files", type=int, default=20_000, metavar="N", help="the large workspace (default: 20000)")
    add("--recall", action="store_true", help="measure the search of history instead")
    add("--messages", type=int, default=100_000, metavar="N", help="its size (default: 100000)")
    add("--many-messages", type=int, default=1_000_000, metavar="N", help="a larger one (default: 1000000)")
    args = parser.parse_args()
    if min(args.starts, args.steps, args.files) < 1 or args.long_steps < 10:
        parser.error("--starts, --steps and --files must be at least 1, and --long-steps at least 10")
    if min(args.messages, args.many_messages) < 1000:
        parser.error("--messages and --many-messages must be at least 1000")
    return args


if __name__ == "__main__":
    launch.run(main)
