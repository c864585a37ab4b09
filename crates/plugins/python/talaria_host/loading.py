"""Imports the plugin, has it register, and says what it registered and on which variables that depended."""

from __future__ import annotations

import importlib.util
import logging
import os
import re
import sys
import time
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

from . import modules, wire
from .tables import DESCRIBERS, LOADERS, NOTES, Context, ctx, loader, method

ENTRY_POINTS = "hermes_agent.plugins"
MANIFEST = {
    "version": "",
    "description": "",
    "author": "",
    "kind": "standalone",
    "requires_env": [],
    "provides_tools": [],
    "provides_hooks": [],
}

# What Talaria says of itself: `home`, `program` and `config`.
host: dict[str, Any] = {}
began = time.time()
_variables: set[str] = set()


@method("load")
def load(
    name: str, how: str, folder: str | None, manifest: dict[str, Any], profile: str, **rest: Any
) -> dict[str, Any]:
    host.update(rest)
    os.chdir(rest["cwd"])
    os.environ["PWD"] = rest["cwd"]
    if rest["debug"]:
        logging.getLogger().setLevel(logging.DEBUG)
    ctx.name, ctx.profile_name = name, profile
    ctx.manifest = SimpleNamespace(**{**MANIFEST, **manifest, "name": name, "key": name, "path": folder})
    _watch_variables()
    if folder is not None:
        ctx.folder = Path(folder)
        modules.prepare_for(ctx.folder)
    LOADERS[how](ctx)
    return describe()


@method("describe")
def describe() -> dict[str, Any]:
    fields = {key: value for describer in DESCRIBERS for key, value in describer().items()}
    folder = str(ctx.folder) if ctx.folder.is_absolute() else None
    return {**fields, "notes": NOTES, "variables": sorted(_variables.copy()), "folder": folder}


def import_folder(folder: Path, file: str = "__init__.py") -> ModuleType:
    """As a package under `hermes_plugins`, so that relative imports work."""
    path, short = folder / file, re.sub(r"\W", "_", ctx.name.replace("/", "__"))
    spec = importlib.util.spec_from_file_location(
        f"hermes_plugins.{short}", path, submodule_search_locations=[str(folder)]
    )
    if spec is None or spec.loader is None or not path.is_file():
        raise wire.RefusedError(f"there is no {path}")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    setattr(modules.provide("hermes_plugins"), short, module)
    spec.loader.exec_module(module)
    return module


@loader("folder")
def _from_folder(ctx: Context) -> None:
    _register(import_folder(ctx.folder))


@loader("entry_point")
def _from_entry_point(ctx: Context) -> None:
    from importlib.metadata import entry_points

    found = next((entry for entry in entry_points(group=ENTRY_POINTS) if entry.name == ctx.name), None)
    if found is None:
        raise wire.RefusedError(
            "it is enabled, but no folder or Python package has it; "
            f"install it, or run `talaria plugins disable {ctx.name}`"
        )
    spec = importlib.util.find_spec(found.module.partition(".")[0])
    if spec is not None and (place := next(iter(spec.submodule_search_locations or []), spec.origin)):
        ctx.folder = Path(place)
        ctx.manifest.path = str(ctx.folder)
        modules.prepare_for(ctx.folder)
    loaded = found.load()
    _register(loaded if hasattr(loaded, "register") else SimpleNamespace(register=loaded))


def _register(module: Any) -> None:
    register = getattr(module, "register", None)
    if not callable(register):
        raise wire.RefusedError("it has no function `register(ctx)`")
    wire.settle(register(ctx))


def _watch_variables() -> None:
    class Watched(type(os.environ)):  # type: ignore[misc]
        def __getitem__(self, name: str) -> Any:
            _variables.add(name)
            return super().__getitem__(name)

    os.environ.__class__ = Watched
