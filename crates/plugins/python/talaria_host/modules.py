"""Puts stand-ins where a plugin expects Hermes' modules, and names those that have none.

An unsupported import that the plugin guards with `try` fails, so that its own fallback runs. Any other
gets a placeholder, which fails only when it is used.
"""

from __future__ import annotations

import ast
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from .tables import note

ROOTS = (
    "agent|cli|cron|gateway|hermes_cli|hermes_constants|hermes_logging|hermes_state|hermes_time|"
    "model_tools|plugins|providers|run_agent|tools|toolsets|utils"
)
IMPORT = re.compile(rf"\b(?:from|import)\s+(?:{ROOTS})\b".encode())
SKIPPED = {"__pycache__", "docs", "examples", "node_modules", "scripts", "test", "tests", "venv"}
MAX_FILES = 2000

_provided: dict[str, ModuleType] = {}


def provide(module_name: str, /, **members: Any) -> ModuleType:
    """Makes `from module_name import member` work. It wins over a Hermes that is installed."""
    if module_name not in _provided:
        module = _provided[module_name] = sys.modules[module_name] = ModuleType(module_name)
        module.__path__ = []
        parent, _, own = module_name.rpartition(".")
        if parent:
            setattr(provide(parent), own, module)
    vars(_provided[module_name]).update(members)
    return _provided[module_name]


def prepare_for(source: Path) -> None:
    # Some plugins put their own folder on `sys.path`, and mean their own `utils` or `tools`.
    own = {path.stem for path in source.iterdir()} if source.is_dir() else set()
    wanted = [found for file in _files(source) for found in _imports(file)]
    missing = [found for found in wanted if not _has(found[0], found[1])]
    for module, name, is_guarded in missing:
        root = module.partition(".")[0]
        if root in own and _is_own(source, module):
            for taken in [known for known in _provided if known.partition(".")[0] == root]:
                sys.modules.pop(taken, None)
            continue
        full = f"{module}.{name}" if name else module
        note(f"it imports `{full}`, a part of Hermes that Talaria lacks, so what uses that will not work")
        if name and not is_guarded:
            provide(module, **{name: _placeholder(full)})
        elif not is_guarded:
            provide(module, __getattr__=_placeholder(full).member)


def _is_own(source: Path, module: str) -> bool:
    path = source.joinpath(*module.split("."))
    return path.is_dir() or path.with_suffix(".py").is_file()


def _has(module: str, name: str | None) -> bool:
    return module in _provided and (name is None or name == "*" or name in vars(_provided[module]))


def _files(source: Path) -> list[Path]:
    files = [source] if source.is_file() else []
    for folder, below, names in os.walk(source):
        below[:] = [name for name in below if name not in SKIPPED and not name.startswith(".")]
        files += [Path(folder, name) for name in names if name.endswith(".py")]
        if len(files) > MAX_FILES:
            break
    return sorted(files)


def _imports(file: Path) -> list[tuple[str, str | None, bool]]:
    try:
        code = file.read_bytes()
        return list(_imports_in(ast.parse(code), False)) if IMPORT.search(code) else []
    except (OSError, SyntaxError, ValueError, RecursionError):
        # If the file matters, its import says what is wrong.
        return []


def _imports_in(node: ast.AST, is_guarded: bool) -> Iterator[tuple[str, str | None, bool]]:
    named: list[tuple[str, str | None]] = []
    if isinstance(node, ast.Import):
        named = [(alias.name, None) for alias in node.names]
    elif isinstance(node, ast.ImportFrom) and node.module and node.level == 0:
        named = [(node.module, alias.name) for alias in node.names]
    elif isinstance(node, ast.If) and "TYPE_CHECKING" in ast.dump(node.test):
        return
    for module, name in named:
        if re.fullmatch(ROOTS, module.partition(".")[0]):
            yield module, name, is_guarded
    for child in ast.iter_child_nodes(node):
        is_tried = isinstance(node, ast.Try) and bool(node.handlers) and child in node.body
        yield from _imports_in(child, is_guarded or is_tried)


class _Absent(type):
    """It can be a base class or a type, and its subclasses can be made."""

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        if "_is_placeholder" in vars(cls):
            raise NotImplementedError(f"`{cls.__name__}` is a part of Hermes that Talaria lacks")
        return super().__call__(*args, **kwargs)

    def member(cls, name: str) -> _Absent:
        if name.startswith("__"):
            raise AttributeError(name)
        return _placeholder(f"{cls.__name__}.{name}")

    __getattr__ = member


def _placeholder(name: str) -> _Absent:
    return _Absent(name, (), {"_is_placeholder": True, "__init__": lambda *_, **__: None})
