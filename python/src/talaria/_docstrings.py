"""Splits a docstring into the function's description and its parameters': Google, Sphinx or NumPy style."""

import re
from collections.abc import Container

HEADING = re.compile(r"(args|arguments|parameters|params|keyword args):?", re.IGNORECASE)
SPHINX = re.compile(r":param\s+(?:[^:]*\s)?(\w+):(.*)")
GOOGLE = re.compile(r"(\w+)\s*(?:\(.*?\))?\s*[:\uff1a](.*)")
NUMPY = re.compile(r"(\w+)(?:\s*:.*)?()")


def split(docstring: str, names: Container[str]) -> tuple[str, dict[str, str]]:
    """Whatever is not recognised stays in the description, so the model still reads it."""
    rest: list[str] = []
    about: dict[str, list[str]] = {}
    # The pattern of the open section's entries, and the entry that deeper lines add to.
    section: re.Pattern[str] | None = None
    entry: list[str] | None = None
    entry_indent = 0
    for line in docstring.splitlines():
        text, indent = line.strip(), len(line) - len(line.lstrip())
        if entry is not None and text and indent > entry_indent:
            entry.append(text)
        elif HEADING.fullmatch(text):
            section, entry = GOOGLE, None
        elif section and text and not text.strip("-"):
            section = NUMPY
        elif (found := SPHINX.fullmatch(text) or (section and section.fullmatch(text))) and found[1] in names:
            entry, entry_indent = about.setdefault(found[1], []), indent
            entry.append(found[2])
        elif text:
            section, entry = section if indent else None, None
            rest.append(line)
        elif not section:
            rest.append(line)
    return "\n".join(rest).strip(), {name: " ".join(lines).strip() for name, lines in about.items()}
