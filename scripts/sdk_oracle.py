"""Tells Talaria's tests what the OpenAI and Anthropic SDKs make of a stand-in server and of a request.

Usage: sdk_oracle.py, with a JSON list of cases on stdin and one of results on stdout. A case has a
`mode`, the `port` of a stand-in on 127.0.0.1, and the `bodies` of requests to check.
"""

import json
import sys
from collections.abc import Iterable, Sequence
from functools import cache
from types import UnionType
from typing import Annotated, Any, Literal, Required, Union, get_args, get_origin, get_type_hints

import anthropic
import openai
from anthropic.types.message_create_params import MessageCreateParamsStreaming
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

#: What one reply amounts to, and the history that follows from it.
Step = tuple[dict[str, Any], list[Any]]


@cache
def fields(kind: Any) -> dict[str, Any]:
    return get_type_hints(kind, include_extras=True)


def misfits(value: Any, kind: Any, path: str) -> list[str]:
    """Where a value departs from one of the SDKs' parameter types. Unlike pydantic, it minds extra fields."""
    origin, inner = get_origin(kind), get_args(kind)
    if origin in (Required, Annotated):
        return misfits(value, inner[0], path)
    if origin in (Union, UnionType):
        wrong_branch = (f"{path} is", f"{path}.type is", f"{path}.role is")
        branches = (misfits(value, branch, path) for branch in inner)
        return min(branches, key=lambda found: (any(m.startswith(wrong_branch) for m in found), len(found)))
    if origin is Literal:
        fits = value in inner
    elif origin in (list, Iterable, Sequence):
        if isinstance(value, list):
            return [m for at, member in enumerate(value) for m in misfits(member, inner[0], f"{path}[{at}]")]
        fits = False
    elif hasattr(kind, "__required_keys__"):
        return object_misfits(value, fields(kind), path)
    elif kind is float:
        fits = isinstance(value, int | float)
    else:
        fits = (origin or kind) in (object, dict, str, int, bool, type(None)) and isinstance(
            value, origin or kind
        )
    return [] if fits else [f"{path} is not {kind}"]


def object_misfits(value: Any, known: dict[str, Any], path: str) -> list[str]:
    if not isinstance(value, dict):
        return [f"{path} is not an object"]
    required = [name for name, kind in known.items() if get_origin(kind) is Required]
    found = [f"{path}.{name} is missing" for name in required if name not in value]
    for name, member in value.items():
        where = f"{path}.{name}"
        found += misfits(member, known[name], where) if name in known else [f"{where} is unknown"]
    return found


def chat(client: Any, history: list[Any]) -> Step:
    with client.chat.completions.stream(model="scripted", messages=history) as stream:
        completion = stream.get_final_completion()
    message, usage = completion.choices[0].message, completion.usage
    calls = [[call.id, call.function.name, call.function.arguments] for call in message.tool_calls or []]
    tokens = [usage.prompt_tokens, usage.prompt_tokens_details.cached_tokens, usage.completion_tokens]
    made = [{"id": i, "type": "function", "function": {"name": n, "arguments": a}} for i, n, a in calls]
    results = [{"role": "tool", "tool_call_id": call[0], "content": "four"} for call in calls]
    said = {"role": "assistant", "content": message.content, "tool_calls": made}
    return {"text": message.content, "calls": calls, "tokens": tokens}, [*history, said, *results]


def responses(client: Any, history: list[Any]) -> Step:
    with client.responses.stream(model="scripted", input=history, store=False) as stream:
        last = list(stream)[-1]
    response, usage = last.response, last.response.usage
    if response.error:
        raise openai.OpenAIError(response.error.message)
    calls = [[i.call_id, i.name, i.arguments] for i in response.output if i.type == "function_call"]
    tokens = [usage.input_tokens, usage.input_tokens_details.cached_tokens, usage.output_tokens]
    said = [item.model_dump(exclude_none=True) for item in response.output]
    results = [{"type": "function_call_output", "call_id": call[0], "output": "four"} for call in calls]
    return {"text": response.output_text, "calls": calls, "tokens": tokens}, [*history, *said, *results]


def messages(client: Any, history: list[Any]) -> Step:
    with client.messages.stream(model="scripted", max_tokens=100, messages=history) as stream:
        message = stream.get_final_message()
    usage, uses = message.usage, [block for block in message.content if block.type == "tool_use"]
    text = "".join(block.text for block in message.content if block.type == "text")
    calls = [[use.id, use.name, json.dumps(use.input, separators=(",", ":"))] for use in uses]
    cached = usage.cache_read_input_tokens
    tokens = [usage.input_tokens + cached, cached, usage.output_tokens]
    results = [{"type": "tool_result", "tool_use_id": use.id, "content": "four"} for use in uses]
    turns = [{"role": "assistant", "content": message.content}, {"role": "user", "content": results}]
    return {"text": text, "calls": calls, "tokens": tokens}, [*history, *turns]


MODES: dict[str, tuple[Any, str, Any, Any]] = {
    "chat_completions": (openai.OpenAI, "/v1", chat, CompletionCreateParamsStreaming),
    "codex_responses": (openai.OpenAI, "/v1", responses, ResponseCreateParamsStreaming),
    "anthropic_messages": (anthropic.Anthropic, "", messages, MessageCreateParamsStreaming),
}


def examine(case: dict[str, Any]) -> dict[str, Any]:
    """Has a call made and answered, then expects two errors: one in a stream, and one for a lost result."""
    connect, prefix, step, parameters = MODES[case["mode"]]
    url = f"http://127.0.0.1:{int(case['port'])}{prefix}"
    client = connect(base_url=url, api_key="made-up", max_retries=0, _strict_response_validation=True)
    question = [{"role": "user", "content": "When is tea?"}]
    first, history = step(client, question)
    second, _ = step(client, history)
    errors = []
    for failing in (question, history[:-1]):
        try:
            step(client, failing)
        except (openai.OpenAIError, anthropic.APIError) as error:
            errors.append(str(error))
    found = [misfit for body in case["bodies"] for misfit in misfits(body, parameters, "body")]
    return {"replies": [first, second], "errors": errors, "misfits": found}


if __name__ == "__main__":
    json.dump([examine(case) for case in json.load(sys.stdin)], sys.stdout)
