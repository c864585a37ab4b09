"""What the parts of the host add to: the wire's methods, the members of `ctx`, and ways to load."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])

# By name. Each is called on a thread of its own, with the request's `params` as keywords.
METHODS: dict[str, Callable[..., Any]] = {}
# By the name that Talaria asks for. Each is given `ctx` in place of an ordinary import and `register`.
LOADERS: dict[str, Callable[[Context], None]] = {}
# Each gives some fields of what the plugin registered, which Talaria caches.
DESCRIBERS: list[Callable[[], dict[str, Any]]] = []
NOTES: list[str] = []


class Context:
    """The `ctx` that `register` is given. A process has one, for its one plugin."""

    name = ""
    folder = Path()
    manifest = SimpleNamespace()
    profile_name = "default"
    llm: Any = None

    def __getattr__(self, name: str) -> Callable[..., None]:
        if not name.startswith("register_"):
            raise AttributeError(f"`ctx.{name}` is not supported in Talaria")
        return lambda *_, **__: note(f"`ctx.{name}` is not supported, so what it adds is left out")


ctx = Context()


def note(text: str) -> None:
    """Tells the owner of something in the plugin that will not work."""
    if text not in NOTES:
        NOTES.append(text)


def method(name: str) -> Callable[[Function], Function]:
    """Makes the function answer Talaria's requests of this name. It returns anything that JSON can hold."""

    def add(function: Function) -> Function:
        METHODS[name] = function
        return function

    return add


def loader(name: str) -> Callable[[Function], Function]:
    def add(function: Function) -> Function:
        LOADERS[name] = function
        return function

    return add


def member(function: Function) -> Function:
    """Makes the function, which takes no `self`, a member of `ctx`."""
    setattr(Context, function.__name__, staticmethod(function))
    return function


def describer(function: Function) -> Function:
    DESCRIBERS.append(function)
    return function
