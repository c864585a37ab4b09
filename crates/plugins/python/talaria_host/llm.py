"""`ctx.llm`: requests to the owner's model, which Talaria makes, counts and caps."""

from __future__ import annotations

import base64
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from . import modules, wire
from .tables import Context, ctx
from .tools import split_parts


@dataclass
class TextInput:
    text: str
    type: str = "text"


@dataclass
class ImageInput:
    data: bytes | None = None
    url: str | None = None
    mime_type: str = "image/png"
    file_name: str = ""
    type: str = "image"


@dataclass
class Usage:
    input_tokens: int = 0
    output_tokens: int = 0
    total_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    cost_usd: float | None = None


@dataclass
class Result:
    text: str
    provider: str
    model: str
    agent_id: str = "default"
    usage: Usage = field(default_factory=Usage)
    parsed: Any = None
    content_type: str = "text"
    audit: dict[str, Any] = field(default_factory=dict)


class Llm:
    def complete(self, messages: Sequence[dict[str, Any]], **options: Any) -> Result:
        return _ask(messages, None, **options)

    def complete_structured(
        self,
        *,
        instructions: str,
        input: Sequence[Any] = (),
        json_schema: Any = None,
        json_mode: bool = False,
        system_prompt: str | None = None,
        **options: Any,
    ) -> Result:
        wants_json = json_mode or json_schema is not None
        rules = [system_prompt, wants_json and "Reply with one JSON value and nothing else."]
        rules.append(json_schema is not None and f"It must fit this schema: {json.dumps(json_schema)}")
        messages: list[dict[str, Any]] = [
            {"role": "system", "content": "\n\n".join(rule for rule in rules if isinstance(rule, str))},
            {"role": "user", "content": [instructions, *map(_part, input)]},
        ]
        result = _ask(messages, json_schema, **options)
        if wants_json:
            fenced = re.search(r"```(?:json)?\s*(.*?)```", result.text, re.DOTALL)
            for text in [result.text, *([fenced[1]] if fenced else [])]:
                try:
                    result.parsed, result.content_type = json.loads(text), "json"
                    break
                except ValueError:
                    continue
        if json_schema is not None and result.content_type == "json":
            flaw = wire.ask("check", schema=json_schema, value=result.parsed)
            if flaw:
                raise ValueError(f"the model's reply does not fit the schema: {flaw}")
        return result

    async def acomplete(self, messages: Sequence[dict[str, Any]], **options: Any) -> Result:
        import asyncio

        return await asyncio.to_thread(self.complete, messages, **options)

    async def acomplete_structured(self, **options: Any) -> Result:
        import asyncio

        return await asyncio.to_thread(self.complete_structured, **options)


def _part(block: Any) -> Any:
    if isinstance(block, str):
        return block
    fields = block if isinstance(block, dict) else vars(block)
    if fields.get("type") != "image":
        return fields
    data = base64.b64encode(fields.get("data") or b"").decode()
    return {"image_url": fields.get("url") or f"data:{fields.get('mime_type') or 'image/png'};base64,{data}"}


def _ask(
    messages: Sequence[dict[str, Any]],
    schema: Any,
    *,
    provider: str | None = None,
    model: str | None = None,
    timeout: float | None = None,
    purpose: str | None = None,
    agent_id: str | None = None,
    profile: str | None = None,
    **_: Any,
) -> Result:
    if agent_id or profile:
        raise PermissionError("a plugin cannot choose `agent_id` or `profile` in Talaria")
    system, sayings = [], []
    for message in messages:
        text, images = split_parts(message.get("content"))
        if message.get("role") in ("system", "developer"):
            system.append(text)
        else:
            sayings.append({"by_model": message.get("role") == "assistant", "text": text, "images": images})
    prompt = {
        "task": "extension",
        "system": "\n\n".join(system),
        "messages": sayings,
        "schema": schema,
        "model": {"provider": provider, "model": model},
    }
    reply = wire.ask("model", prompt=prompt, timeout=timeout)
    counts = [
        (reply.get("usage") or {}).get(f"{kind}_tokens", 0)
        for kind in ("input", "output", "cached", "cache_write")
    ]
    usage = Usage(counts[0], counts[1], counts[0] + counts[1], counts[2], counts[3])
    audit = {"plugin_id": ctx.name, "purpose": purpose or ""}
    return Result(reply["text"], reply["provider"], reply["model"], usage=usage, audit=audit)


Context.llm = Llm()
modules.provide(
    "agent.plugin_llm",
    PluginLlm=Llm,
    PluginLlmTextInput=TextInput,
    PluginLlmImageInput=ImageInput,
    PluginLlmUsage=Usage,
    PluginLlmCompleteResult=Result,
    PluginLlmStructuredResult=Result,
    PluginLlmTrustError=PermissionError,
)
