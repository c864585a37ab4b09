"""A program's functions, and the patterns by which a linker script names them in a later build."""

import re
import subprocess
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from ..errors import BenchError

#: A module, or all instances of a generic function, are named as one if this share of their code was run.
USED_SHARE = 0.5


@dataclass(frozen=True)
class Function:
    name: str
    size: int


def functions(program: Path) -> dict[int, Function]:
    """By their addresses."""
    listing = subprocess.run(["nm", "--defined-only", "-S", program], capture_output=True, text=True).stdout
    rows = re.findall(r"^(\w+) (\w+) [tT] (\S+)$", listing, re.MULTILINE)
    if not rows:
        raise BenchError(f"{program} has no symbols; build it as docs/performance.md says")
    return {int(address, 16): Function(name, int(size, 16)) for address, size, name in rows}


def patterns(everything: list[Function], used: list[Function]) -> tuple[set[str], set[str]]:
    """Beginnings of symbols: those that fit closely, and those to fall back on.

    Only its hash tells one instance of a generic function from the others. That changes with the compiler,
    the features and the dependencies, and then all the instances have to do.
    """
    whole, run = sizes(everything), sizes(used)
    close, loose = set(), set()
    for function in used:
        names = prefixes(function.name)
        widest = next((name for name in names if run[name] >= USED_SHARE * whole[name]), None)
        hashed = re.search(r"17h[0-9a-f]{6}(?=[0-9a-f]{10}E)", function.name)
        if widest or not hashed:
            close.add(widest or names[-1])
        else:
            close.add(f"{names[-1][:24]}*{hashed[0]}")
            loose.add(names[-1])
    return close, loose


def sizes(of: list[Function]) -> Counter[str]:
    total: Counter[str] = Counter()
    for function in of:
        for prefix in prefixes(function.name):
            total[prefix] += function.size
    return total


def prefixes(symbol: str) -> list[str]:
    """From its crate down to itself, without the hashes."""
    if not symbol.startswith("_ZN"):
        return [re.sub(r"Cs[0-9a-zA-Z]+_", "Cs*_", symbol.split(".")[0])]
    found, end = [], len("_ZN")
    while (length := re.match(r"(?!17h[0-9a-f]{16}E)\d+", symbol[end:])) is not None:
        end += len(length[0]) + int(length[0])
        found.append(symbol[:end])
    return found or [symbol]
