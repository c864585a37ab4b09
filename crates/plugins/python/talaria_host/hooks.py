"""`register_hook`, `register_middleware`, and the handler of a folder in `hooks/`."""

from __future__ import annotations

import difflib
from collections.abc import Callable
from datetime import datetime
from types import SimpleNamespace
from typing import Any

from . import wire
from .loading import import_folder
from .tables import Context, describer, loader, member, method, note
from .tools import accepted

EVENTS = [
    "api_request_error",
    "on_session_end",
    "on_session_finalize",
    "on_session_reset",
    "on_session_start",
    "post_api_request",
    "post_approval_response",
    "post_llm_call",
    "post_tool_call",
    "pre_api_request",
    "pre_approval_request",
    "pre_gateway_dispatch",
    "pre_llm_call",
    "pre_tool_call",
    "pre_verify",
    "subagent_start",
    "subagent_stop",
    "transform_llm_output",
    "transform_terminal_output",
    "transform_tool_result",
]
TOOL_REQUEST = "tool_request"

_callbacks: dict[str, list[Callable[..., Any]]] = {}
_handlers: list[Callable[..., Any]] = []


@member
def register_hook(hook_name: str, callback: Callable[..., Any]) -> None:
    if hook_name in EVENTS:
        _callbacks.setdefault(hook_name, []).append(callback)
        return
    near = difflib.get_close_matches(str(hook_name), EVENTS, 1, 0.8)
    cure = f"; did you mean `{near[0]}`?" if near else ""
    note(f"its hook `{hook_name}` is never called, as Talaria has no such event{cure}")


@member
def register_middleware(kind: str, callback: Callable[..., Any]) -> None:
    if kind == TOOL_REQUEST:
        _callbacks.setdefault(kind, []).append(callback)
    else:
        note(f"its `{kind}` middleware is never called, as only `{TOOL_REQUEST}` is supported")


@describer
def _describe() -> dict[str, Any]:
    return {"hooks": list(_callbacks)}


@method("hook")
def _fire(event: str, arguments: dict[str, Any]) -> list[dict[str, Any]]:
    if event == TOOL_REQUEST:
        arguments.update(
            original_args=dict(arguments["args"]), middleware_schema_version="hermes.middleware.v1"
        )
    elif event == "post_api_request":
        arguments["assistant_message"] = _with_attributes(arguments["assistant_message"])
    elif event == "pre_gateway_dispatch":
        arguments.update(event=_Message(arguments["event"]), gateway=None, session_store=None)
    return [_answer(callback, arguments) for callback in _callbacks.get(event, [])]


def _answer(callback: Callable[..., Any], arguments: dict[str, Any]) -> dict[str, Any]:
    try:
        value = wire.settle(callback(**accepted(callback, arguments)))
    except BaseException as error:
        return {"error": wire.explain(error)[:2000]}
    return {"value": value if isinstance(value, (str, dict)) else None}


@loader("hook_folder")
def _from_hook_folder(ctx: Context) -> None:
    handle = getattr(import_folder(ctx.folder, "handler.py"), "handle", None)
    if not callable(handle):
        raise wire.RefusedError("its handler.py has no function `handle(event_type, context)`")
    _handlers.append(handle)


@method("handle")
def _handle(event: str, context: dict[str, Any]) -> Any:
    value = wire.settle(_handlers[0](event, context))
    return value if isinstance(value, dict) else None


def _with_attributes(value: Any) -> Any:
    if isinstance(value, dict):
        return SimpleNamespace(**{name: _with_attributes(field) for name, field in value.items()})
    return [_with_attributes(item) for item in value] if isinstance(value, list) else value


class _Word(str):
    """Text that can also be read as the member of an enumeration."""

    @property
    def value(self) -> str:
        return str(self)


class _Message(SimpleNamespace):
    """A chat's message, with the fields that hooks read of Hermes' `MessageEvent`."""

    def __init__(self, fields: dict[str, Any]) -> None:
        super().__init__(**vars(_with_attributes(fields)))
        self.source.platform, self.message_type = _Word(self.source.platform), _Word("text")
        self.raw_message, self.internal, self.timestamp = None, False, datetime.now()

    def is_command(self) -> bool:
        return bool(self.text.startswith("/"))

    def get_command(self) -> str | None:
        return self.text.split()[0][1:].partition("@")[0].lower() if self.is_command() else None

    def get_command_args(self) -> str:
        return "".join(self.text.split(maxsplit=1)[1:]) if self.is_command() else str(self.text)
