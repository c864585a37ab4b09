"""`register_tool`, `dispatch_tool` and `inject_message`."""

from __future__ import annotations

import inspect
import json
import logging
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from . import wire
from .tables import ctx, describer, member, method, note

MAX_TOOLS = 500


@dataclass
class Tool:
    handler: Callable[..., Any]
    check: Callable[[], Any] | None
    needs: list[str]
    described: dict[str, Any]

    def hindrance(self) -> str | None:
        """Why it cannot be used now, if it cannot."""
        try:
            if self.check is None or wire.settle(self.check()):
                return None
        except Exception as error:
            return f"its check failed with {type(error).__name__}: {error}"
        unset = [name for name in self.needs if not os.environ.get(name)]
        return f"it needs {', '.join(unset)} in .env" if unset else "its `check_fn` says that it is not ready"


_tools: dict[str, Tool] = {}


@member
def register_tool(
    name: str,
    toolset: str,
    schema: dict[str, Any],
    handler: Callable[..., Any],
    check_fn: Callable[[], Any] | None = None,
    requires_env: list[Any] | None = None,
    is_async: bool = False,
    description: str = "",
    emoji: str = "",
    override: bool = False,
    *,
    requires_skill: str | None = None,
    read_only: bool = False,
    **others: Any,
) -> None:
    if not re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,127}", str(name)):
        return note(f"the tool {name!r} is left out: a name is letters, digits, `_`, `-` and `.`")
    if not isinstance(schema, dict) or not callable(handler):
        return note(f"the tool `{name}` is left out: its schema must be a dict, and its handler a function")
    if len(_tools) >= MAX_TOOLS:
        return note(f"tools after the first {MAX_TOOLS} are left out")
    for other in others:
        note(f"`register_tool` ignores `{other}`")
    schema = schema["function"] if isinstance(schema.get("function"), dict) else schema
    parameters = schema.get("parameters")
    described = {
        "name": name,
        "toolset": str(toolset or ctx.name),
        "description": str(schema.get("description") or description or ""),
        "parameters": {"type": "object", **(parameters if isinstance(parameters, dict) else {})},
        "requires_skill": str(requires_skill) if requires_skill else None,
        "read_only": bool(read_only),
        "overrides": bool(override),
    }
    needs = [str(need.get("name") if isinstance(need, dict) else need) for need in requires_env or []]
    _tools[name] = Tool(handler, check_fn, needs, described)


@describer
def _describe() -> dict[str, Any]:
    return {"tools": [{**tool.described, "hindrance": tool.hindrance()} for tool in list(_tools.values())]}


@method("tool")
def _call(name: str, args: dict[str, Any], **context: Any) -> dict[str, Any]:
    tool = _tools.get(name)
    if tool is None:
        raise wire.RefusedError(f"the plugin no longer has the tool `{name}`")
    if hindrance := tool.hindrance():
        raise wire.RefusedError(f"`{name}` is not available: {hindrance}")
    result = wire.settle(tool.handler(args, **accepted(tool.handler, context)))
    if isinstance(result, str):
        return {"text": result}
    if isinstance(result, dict) and result.get("_multimodal") and isinstance(result.get("content"), list):
        text, images = split_parts(result["content"])
        return {"text": text or str(result.get("text_summary") or ""), "images": images}
    raise wire.RefusedError(f"the handler returned {type(result).__name__}; it must return a string")


def accepted(function: Callable[..., Any], keywords: dict[str, Any]) -> dict[str, Any]:
    """Those of the keywords that the function takes."""
    if inspect.isfunction(function) and function.__code__.co_flags & inspect.CO_VARKEYWORDS:
        return keywords
    try:
        parameters = inspect.signature(function).parameters
    except (TypeError, ValueError):
        return keywords
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    return {name: value for name, value in keywords.items() if takes_any or name in parameters}


def split_parts(content: Any) -> tuple[str, list[dict[str, str]]]:
    """The text and images of a message's content, in OpenAI's form."""
    texts, images = [], []
    for part in content if isinstance(content, list) else [content or ""]:
        if not isinstance(part, dict):
            texts.append(str(part))
        elif link := part.get("image_url"):
            url = str(link.get("url") if isinstance(link, dict) else link)
            if found := re.fullmatch(r"data:(image/(?:png|jpeg|gif|webp));base64,([\w+/=\s]+)", url):
                images.append({"media_type": found[1], "base64": "".join(found[2].split())})
            else:
                texts.append(f"[an image is left out, as it is no PNG, JPEG, GIF or WebP data: {url[:200]}]")
        else:
            texts.append(str(part.get("text", "")))
    return "\n".join(texts), images


@member
def dispatch_tool(tool_name: str, args: dict[str, Any] | None = None, **_: Any) -> str:
    try:
        result = wire.ask("tool", tool=tool_name, arguments=args or {})
    except wire.RefusedError as error:
        result = {"error": str(error)}
    return json.dumps(result, ensure_ascii=False)


@member
def inject_message(content: str, role: str = "user") -> bool:
    try:
        wire.ask("inject", text=str(content) if role == "user" else f"[{role}] {content}")
    except wire.RefusedError as error:
        logging.getLogger("host").warning("a message was not injected: %s", error)
        return False
    return True
