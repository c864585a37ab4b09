"""Turns a type hint into a JSON schema, and into a reader that holds a model's value to it."""

import dataclasses
import datetime
import enum
import inspect
import json
import types
import typing
from collections import abc
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

SUPPORTED = (
    "str, int, float, bool, Path, date, datetime, Literal, Enum, list, dict, a dataclass or a TypedDict"
)
MAX_DEPTH = 16
PLAIN: dict[Any, str] = {str: "string", int: "integer", float: "number", bool: "boolean"}
FROM_TEXT: dict[Any, tuple[abc.Callable[[str], Any], dict[str, str]]] = {
    Path: (Path, {}),
    datetime.date: (datetime.date.fromisoformat, {"description": "YYYY-MM-DD"}),
    datetime.datetime: (datetime.datetime.fromisoformat, {"description": "ISO 8601"}),
}
COLLECTIONS: dict[Any, type] = {
    list: list,
    set: set,
    frozenset: frozenset,
    tuple: tuple,
    abc.Sequence: list,
    abc.Iterable: list,
}


class Shape(NamedTuple):
    schema: dict[str, Any]
    read: abc.Callable[[Any], Any]
    """Raises ValueError, with words for the model, if the value does not fit."""


class Field(NamedTuple):
    hint: Any
    required: bool
    about: str = ""


def shape_of(hint: Any, depth: int = 0) -> Shape:
    """Keeps to what every provider accepts: no `$ref`, and one `type` on each property."""
    if depth > MAX_DEPTH:
        raise TypeError(f"it holds itself, or is nested more than {MAX_DEPTH} deep")
    origin, inner = typing.get_origin(hint) or hint, typing.get_args(hint)
    if origin is Annotated:
        schema, read = shape_of(inner[0], depth + 1)
        return Shape(_described(schema, " ".join(note for note in inner[1:] if isinstance(note, str))), read)
    if origin in (typing.Required, typing.NotRequired):
        return shape_of(inner[0], depth + 1)
    if origin in (typing.Union, types.UnionType):
        return _union(hint, depth)
    if origin is Literal:
        return _choice({value: value for value in inner})
    if isinstance(hint, type) and issubclass(hint, enum.Enum):
        return _choice({member.value: member for member in hint})
    if origin in PLAIN:
        return Shape({"type": PLAIN[origin]}, lambda value: _plain(value, origin))
    if origin in FROM_TEXT:
        parse, about = FROM_TEXT[origin]
        return Shape({"type": "string", **about}, lambda value: parse(_plain(value, str)))
    if origin in COLLECTIONS and inner and (origin is not tuple or inner[1:] == (...,)):
        item, gather = shape_of(inner[0], depth + 1), COLLECTIONS[origin]
        schema = {"type": "array", "items": item.schema}
        return Shape(schema, lambda value: gather(map(item.read, _plain(value, list))))
    if origin in (dict, abc.Mapping) and inner[:1] in ((), (str,)):
        if inner[1:] in ((), (Any,), (object,)):
            return Shape({"type": "object", "additionalProperties": True}, lambda value: _plain(value, dict))
        entry = shape_of(inner[1], depth + 1)
        schema = {"type": "object", "additionalProperties": entry.schema}
        return Shape(schema, lambda value: {key: entry.read(one) for key, one in _plain(value, dict).items()})
    if typing.is_typeddict(hint):
        hints = typing.get_type_hints(hint, include_extras=True)
        return record({name: Field(own, _is_required(hint, name, own)) for name, own in hints.items()}, depth)
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        hints, given = typing.get_type_hints(hint, include_extras=True), inspect.signature(hint).parameters
        schema, read = record({n: Field(hints[n], p.default is p.empty) for n, p in given.items()}, depth)
        return Shape(schema, lambda value: hint(**read(value)))
    raise TypeError(f"{hint!r} has no JSON schema; use {SUPPORTED}, with the type of a list's items")


def record(fields: dict[str, Field], depth: int = 0) -> Shape:
    """An object with exactly these fields."""
    shapes = {}
    for name, field in fields.items():
        try:
            shapes[name] = shape_of(field.hint, depth + 1)
        except TypeError as error:
            raise TypeError(f"`{name}`: {error}") from None
    # A model has no `null` in the schema to say "none" with, so it may leave such a field out.
    nullable = {name for name, field in fields.items() if _accepts_none(field.hint)}
    required = [name for name, field in fields.items() if field.required and name not in nullable]

    def read(value: Any) -> dict[str, Any]:
        given = _plain(value, dict)
        if unknown := [name for name in given if name not in fields]:
            raise ValueError(f"there is no `{unknown[0][:80]}`; use only: {', '.join(fields) or 'nothing'}")
        values: dict[str, Any] = {}
        for name, field in fields.items():
            if given.get(name) is not None:
                try:
                    values[name] = shapes[name].read(given[name])
                except ValueError as error:
                    raise ValueError(f"`{name}`: {error}") from None
            elif name in nullable and (field.required or name in given):
                values[name] = None
            elif field.required:
                raise ValueError(f"`{name}` is missing")
        return values

    properties = {name: _described(shapes[name].schema, field.about) for name, field in fields.items()}
    return Shape(
        {"type": "object", "properties": properties} | ({"required": required} if required else {}), read
    )


def _is_required(typed_dict: Any, name: str, hint: Any) -> bool:
    # Under `from __future__ import annotations`, `__required_keys__` does not see these marks.
    mark = typing.get_origin(hint)
    return mark is typing.Required or (
        mark is not typing.NotRequired and name in typed_dict.__required_keys__
    )


def _accepts_none(hint: Any) -> bool:
    origin, inner = typing.get_origin(hint), typing.get_args(hint)
    if origin in (Annotated, typing.Required, typing.NotRequired):
        return _accepts_none(inner[0])
    return origin in (typing.Union, types.UnionType) and type(None) in inner


def _described(schema: dict[str, Any], about: str) -> dict[str, Any]:
    own = schema.get("description")
    return schema | {"description": f"{about} ({own})" if own else about} if about else schema


def _union(hint: Any, depth: int) -> Shape:
    members = [member for member in typing.get_args(hint) if member is not type(None)]
    if members in ([int, float], [float, int]):
        members = [float]
    if len(members) != 1:
        raise TypeError(f"{hint!r} is one of several types, which many providers refuse; choose one")
    schema, read = shape_of(members[0], depth + 1)
    return Shape(schema, lambda value: None if value is None and _accepts_none(hint) else read(value))


def _choice(members: dict[Any, Any]) -> Shape:
    kinds = {type(value) for value in members}
    if len(kinds) != 1 or (kind := kinds.pop()) not in PLAIN:
        raise TypeError("its choices must all be of one of str, int, float and bool")

    def read(value: Any) -> Any:
        if _plain(value, kind) not in members:
            raise ValueError(f"it must be one of {json.dumps(list(members), ensure_ascii=False)}")
        return members[value]

    return Shape({"type": PLAIN[kind], "enum": list(members)}, read)


def _plain(value: Any, kind: type) -> Any:
    if kind is float and type(value) is int:
        return float(value)
    if type(value) is not kind:
        wanted = (PLAIN | {list: "array", dict: "object"})[kind]
        raise ValueError(f"it must be of type {wanted}, not {json.dumps(value, ensure_ascii=False)[:80]}")
    return value
