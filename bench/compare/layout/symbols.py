"""A program's functions, and the patterns by which a linker script names them in any later build."""

import re
import subprocess
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from ..errors import BenchError

#: A whole module is named if at least this share of its code was run.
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
        raise BenchError(f"{program} has no symbols; build it with CARGO_PROFILE_RELEASE_STRIP=none")
    return {int(address, 16): Function(name, int(size, 16)) for address, size, name in rows}


def patterns(everything: list[Function], used: list[Function]) -> list[str]:
    """Each stands for the symbols that begin with it."""
    whole, run = sizes(everything), sizes(used)

    def widest(function: Function) -> str:
        *modules, own = prefixes(function.name)
        return next((module for module in modules if run[module] >= USED_SHARE * whole[module]), own)

    return sorted({widest(function) for function in used})


def sizes(of: list[Function]) -> Counter[str]:
    total: Counter[str] = Counter()
    for function in of:
        for prefix in prefixes(function.name):
            total[prefix] += function.size
    return total


def prefixes(symbol: str) -> list[str]:
    """From its crate down to itself, without the hashes, which differ from build to build."""
    if not symbol.startswith("_ZN"):
        return [re.sub(r"Cs[0-9a-zA-Z]+_", "Cs*_", symbol.split(".")[0])]
    found, end = [], len("_ZN")
    while (length := re.match(r"(?!17h[0-9a-f]{16}E)\d+", symbol[end:])) is not None:
        end += len(length[0]) + int(length[0])
        found.append(symbol[:end])
    return found or [symbol]
