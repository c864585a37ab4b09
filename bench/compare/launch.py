"""What the benchmarks' command lines have in common."""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from . import install, isolation
from .errors import BenchError


def parser(program: str, description: str) -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(prog=program, description=description)
    add = made.add_argument
    add("--talaria", type=Path, metavar="PATH", help="measure this binary instead of building one")
    add("--json", action="store_true", help="print JSON instead of a table")
    add("--isolated", action="store_true", help=argparse.SUPPRESS)
    return made


def isolate(args: argparse.Namespace, module: str) -> None:
    """Prepares both agents and starts `module` again where only loopback can be reached. Returns there."""
    if not args.isolated:
        isolation.check_available()
        talaria = install.talaria(args.talaria)
        install.install_hermes()
        isolation.restart_inside([*sys.argv[1:], "--talaria", str(talaria), "--isolated"], module)
    isolation.raise_loopback()


def run(main: Callable[[], int]) -> NoReturn:
    try:
        sys.exit(main())
    except BenchError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
