"""Python functions as tools."""

import dataclasses
import enum
import functools
import inspect
import json
import types
import typing
from collections.abc import Callable
from typing import Any

from . import _docstrings, _hints


class Tool:
    """A function that the model may call. It runs in your process, outside the sandbox.

    Its type hints and docstring make the schema. A bare function does as well, unless you need one of these:

    Args:
        name: In place of the function's own.
        description: In place of its docstring.
        read_only: It changes nothing and passes nothing on. It then runs at every permission level,
            and again after a timeout.
        confirm: Every call waits for an approval.
        outside_text: Its result holds what strangers wrote, such as mail, and is treated as a web page is.
    """

    def __init__(
        self,
        function: Callable[..., object],
        *,
        name: str | None = None,
        description: str | None = None,
        read_only: bool = False,
        confirm: bool = False,
        outside_text: bool = False,
    ) -> None:
        inner, bound = function, set[str]()
        while isinstance(inner, functools.partial):
            bound.update(inner.keywords)
            inner = inner.func
        self.function = function
        self.name: str = name or getattr(inner, "__name__", type(inner).__name__)
        parameters = inspect.signature(function).parameters
        given = {n: p for n, p in parameters.items() if n not in bound and not _is_rest(p)}
        summary, about = _docstrings.split(inspect.getdoc(inner) or "", given)
        try:
            hints = _hints_of(inner, given)
            fields = {n: _field(p, hints, about.get(n, "")) for n, p in given.items()}
            schema, self._read = _hints.record(fields)
        except (TypeError, NameError) as error:
            raise TypeError(f"{self.name} cannot be a tool: {error}") from None
        self._declaration = {
            "name": self.name,
            "description": summary if description is None else description,
            "parameters": schema,
            "read_only": read_only,
            "confirm": confirm,
            "outside_text": outside_text,
        }

    def _bind(self, arguments: object) -> Callable[[], object]:
        try:
            return functools.partial(self.function, **self._read(arguments))
        except ValueError as error:
            raise ValueError(f"invalid arguments: {error}") from None


def _is_rest(parameter: inspect.Parameter) -> bool:
    return parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)


def _hints_of(function: Callable[..., object], given: dict[str, inspect.Parameter]) -> dict[str, Any]:
    """Only those that the model fills in: the others may name what is imported for type checkers alone."""
    module = inspect.getmodule(function)
    code = function if inspect.isroutine(function) else type(function).__call__
    scope = getattr(inspect.unwrap(code), "__globals__", vars(module) if module else {})
    written = {name: p.annotation for name, p in given.items() if p.annotation is not p.empty}
    return typing.get_type_hints(types.SimpleNamespace(__annotations__=written), scope, include_extras=True)


def _field(parameter: inspect.Parameter, hints: dict[str, Any], about: str) -> _hints.Field:
    name, default = parameter.name, parameter.default
    if parameter.kind is parameter.POSITIONAL_ONLY:
        raise TypeError(f"`{name}` is positional-only; let it be passed by name")
    if name not in hints and type(default) not in _hints.PLAIN:
        raise TypeError(f"`{name}` has no type hint; add one, as in `{name}: str`")
    return _hints.Field(hints.get(name, type(default)), default is parameter.empty, about)


def as_text(result: object) -> str:
    """Text as it is, and all else as JSON where it can be."""
    if isinstance(result, str):
        return result
    try:
        return json.dumps(result, ensure_ascii=False, default=_as_json)
    except (TypeError, ValueError):
        # The function has done its work, so this must not pass for its failure.
        return repr(result)


def _as_json(value: object) -> object:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, set | frozenset) or inspect.isgenerator(value):
        return list(value)
    return str(value)
