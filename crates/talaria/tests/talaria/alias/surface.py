"""Writes what the installed Hermes accepts to the file named, as JSON. It runs none of its commands."""

import argparse
import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hermes_cli.commands import COMMAND_REGISTRY
from hermes_cli.config import DEFAULT_CONFIG
from hermes_cli.main import main

OUTPUT = Path(sys.argv[1])


def samples(action: argparse.Action) -> list[list[str]]:
    if action.nargs == 0:
        return [[]]
    return [[str(choice)] for choice in action.choices or ["1"]]


def lines(parser: argparse.ArgumentParser, verbs: list[str]) -> Iterator[list[str]]:
    """Each verb by itself, and with each of its options and choices."""
    branches = [own for own in parser._actions if isinstance(own, argparse._SubParsersAction)]
    values = [own for own in parser._actions if not own.option_strings and own not in branches]
    start = verbs + [samples(own)[0][0] for own in values if own.required]
    yield start
    for own in values:
        if not own.required:
            yield from (start + sample for sample in samples(own))
    for own in parser._actions:
        if own.dest != "help" and own.nargs != argparse.REMAINDER:
            yield from ([*start, name, *sample] for name in own.option_strings for sample in samples(own))
    for branch in branches:
        for verb, below in branch.choices.items():
            yield from lines(below, [*verbs, verb])


def write_instead(parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
    slash = [name for command in COMMAND_REGISTRY for name in (command.name, *command.aliases)]
    OUTPUT.write_text(
        json.dumps({"lines": list(lines(parser, [])), "slash": slash, "config": DEFAULT_CONFIG})
    )
    os._exit(0)


argparse.ArgumentParser.parse_args = write_instead
sys.argv = ["hermes", "status"]
main()
