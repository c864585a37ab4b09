"""Memory providers and context engines: their base classes, and the calls that Talaria's events become."""

from __future__ import annotations

import atexit
import copy
import json
import logging
import threading
from typing import Any

from . import modules, wire
from .loading import host, import_folder
from .tables import Context, ctx, describer, loader, member, method, note
from .tools import accepted

MAX_ENGINES = 64


class MemoryProvider:
    """A subclass has `name`, `is_available`, `initialize` and `get_tool_schemas`."""

    def _ignore(self, *_: Any, **__: Any) -> None:
        return None

    def _say_nothing(self, *_: Any, **__: Any) -> str:
        return ""

    def _list_nothing(self) -> list[Any]:
        return []

    queue_prefetch = sync_turn = shutdown = save_config = _ignore
    on_turn_start = on_session_end = on_session_switch = on_delegation = on_memory_write = _ignore
    system_prompt_block = prefetch = on_pre_compress = _say_nothing
    get_tool_schemas = get_config_schema = backup_paths = _list_nothing


class ContextEngine:
    """A subclass has `name` and `compress`."""

    last_prompt_tokens = last_completion_tokens = last_total_tokens = 0
    threshold_tokens = context_length = compression_count = 0
    threshold_percent, protect_first_n, protect_last_n = 0.75, 3, 6

    def _ignore(self, *_: Any, **__: Any) -> None:
        return None

    update_from_response = on_session_start = on_session_end = on_session_reset = _ignore

    def get_tool_schemas(self) -> list[Any]:
        return []

    def get_status(self) -> dict[str, Any]:
        names = ("last_prompt_tokens", "threshold_tokens", "context_length", "compression_count")
        return {name: getattr(self, name) for name in names}

    def update_model(self, model: str, context_length: int, *_: Any, **__: Any) -> None:
        self.context_length, self.threshold_tokens = (
            context_length,
            int(context_length * self.threshold_percent),
        )


modules.provide("agent.memory_provider", MemoryProvider=MemoryProvider)
modules.provide("agent.context_engine", ContextEngine=ContextEngine)
modules.provide(
    "hermes_state",
    apply_wal_with_fallback=lambda database, **_: database.execute("PRAGMA journal_mode=WAL").fetchone()[0],
)

# By `memory_provider` and `context_engine`.
_registered: dict[str, Any] = {}


@member
def register_memory_provider(provider: Any) -> None:
    _register("memory_provider", provider)


@member
def register_context_engine(engine: Any) -> None:
    _register("context_engine", engine)


def _register(kind: str, provider: Any) -> None:
    if _registered.setdefault(kind, provider) is not provider:
        note(f"only its first {kind.replace('_', ' ')} is used")


@loader("provider")
def _from_provider_folder(ctx: Context) -> None:
    module = import_folder(ctx.folder)
    if callable(getattr(module, "register", None)):
        wire.settle(module.register(ctx))
        return
    for kind, base in (("memory_provider", MemoryProvider), ("context_engine", ContextEngine)):
        classes = (own for own in vars(module).values() if isinstance(own, type) and own is not base)
        if own := next((own for own in classes if issubclass(own, base)), None):
            _register(kind, own())


@describer
def _describe() -> dict[str, Any]:
    return {kind: {"name": str(own.name), "tools": _schemas(own)} for kind, own in _registered.items()}


def _schemas(provider: Any) -> list[dict[str, Any]]:
    schemas = [schema.get("function", schema) for schema in _call(provider, "get_tool_schemas") or []]
    return [
        {
            "name": str(schema["name"]),
            "description": str(schema.get("description") or ""),
            "parameters": {"type": "object", **(schema.get("parameters") or {})},
        }
        for schema in schemas
    ]


def _call(provider: Any, name: str, /, *args: Any, **keywords: Any) -> Any:
    """Older providers lack some methods, and take fewer keywords."""
    function = getattr(provider, name, None)
    return wire.settle(function(*args, **accepted(function, keywords))) if function else None


def _find(kind: str) -> Any:
    if kind not in _registered:
        raise wire.RefusedError(f"it registers no {kind.replace('_', ' ')}")
    return _registered[kind]


def _use_tool(provider: Any, arguments: dict[str, Any]) -> dict[str, str]:
    result = _call(provider, "handle_tool_call", arguments["name"], arguments["args"])
    return {"text": result if isinstance(result, str) else json.dumps(result, default=str)}


class _Memory:
    """The one provider serves one session at a time, and is told when that changes."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.session: str | None = None
        self.turns: dict[str, int] = {}
        self.goals: dict[str, str] = {}

    def enter(self, provider: Any, session: dict[str, Any]) -> None:
        if self.session is None:
            chat = {"chat_id": session["chat_id"]} if session["chat_id"] else {}
            about = {"hermes_home": host["home"], "platform": session["platform"], "agent_context": "primary"}
            about.update(chat, agent_identity=ctx.profile_name, agent_workspace="hermes")
            _call(provider, "initialize", session["id"], **about)
            atexit.register(_call, provider, "shutdown")
        elif self.session != session["id"]:
            is_new = session["id"] not in self.turns
            _call(provider, "on_session_switch", session["id"], parent_session_id=self.session, reset=is_new)
        self.session = session["id"]
        self.turns.setdefault(session["id"], 0)

    def answer(self, provider: Any, what: str, session: dict[str, Any], given: dict[str, Any]) -> Any:
        id_, is_clean = session["id"], not session["after_outside_text"]
        if what == "standing":
            return _call(provider, "system_prompt_block")
        if what == "recall":
            self.turns[id_] += 1
            _call(provider, "on_turn_start", self.turns[id_], given["message"], platform=session["platform"])
            return _call(provider, "prefetch", given["message"], session_id=id_)
        if what == "tool":
            return _use_tool(provider, given)
        # What it stores is told to later sessions, so after outside text it gets only the owner's words.
        if what == "post_llm_call":
            answer, messages = (
                (given["assistant_response"], given["conversation_history"]) if is_clean else ("", None)
            )
            _call(provider, "sync_turn", given["user_message"], answer, session_id=id_, messages=messages)
            _call(provider, "queue_prefetch", given["user_message"], session_id=id_)
        elif what == "post_tool_call":
            for change in given["args"].get("operations") or [given["args"]]:
                written = (
                    change.get("action") or "add",
                    given["args"].get("target"),
                    change.get("content") or "",
                )
                _call(
                    provider, "on_memory_write", *written, metadata={"session_id": id_, "tool_name": "memory"}
                )
        elif what == "subagent_start":
            self.goals[given["child_session_id"]] = given["child_goal"]
        elif what == "subagent_stop":
            goal = self.goals.pop(child := given["child_session_id"], "")
            if is_clean:
                _call(provider, "on_delegation", goal, given["child_summary"], child_session_id=child)
        elif what == "talaria:before_summary" and is_clean:
            return _call(provider, "on_pre_compress", given["messages"])
        elif what == "talaria:conversation_end":
            del self.turns[id_]
            _call(provider, "on_session_end", given["messages"] if is_clean else [])
            # Talaria waits for this, and not for a process that is ending.
            if given["reason"] == "shutdown" and not self.turns:
                self.session = None
                atexit.unregister(_call)
                _call(provider, "shutdown")
        return None


_memory = _Memory()


@method("memory_provider")
def _ask_memory(what: str, session: dict[str, Any], arguments: dict[str, Any]) -> Any:
    provider = _find("memory_provider")
    with _memory.lock:
        try:
            if _memory.session is None and not _call(provider, "is_available"):
                raise wire.RefusedError("its memory provider says that it is not available; check its keys")
            if what == "check":
                return None
            _memory.enter(provider, session)
        except Exception:
            # Once a turn is enough to be told that it cannot start.
            if what in ("check", "recall", "tool"):
                raise
            return None
        return _memory.answer(provider, what, session, arguments)


# By session, the one that was used last at the end.
_engines: dict[str, Any] = {}
_engine_lock = threading.RLock()


def _engine_for(session: dict[str, Any]) -> Any:
    engine = _engines.pop(session["id"], None)
    if engine is None:
        try:
            engine = copy.deepcopy(_find("context_engine"))
        except TypeError as error:
            logging.getLogger("host").info(
                "sessions share the context engine, which cannot be copied: %s", error
            )
            engine = _find("context_engine")
        _call(
            engine, "on_session_start", session["id"], hermes_home=host["home"], platform=session["platform"]
        )
    _engines[session["id"]] = engine
    if len(_engines) > MAX_ENGINES:
        del _engines[next(iter(_engines))]
    return engine


@method("context_engine")
def _ask_engine(what: str, session: dict[str, Any], arguments: dict[str, Any]) -> Any:
    if what == "check":
        return str(_find("context_engine").name)
    with _engine_lock:
        engine = _engine_for(session)
        if what == "tool":
            return _use_tool(engine, arguments)
        if what == "post_api_request":
            usage = arguments["usage"]
            _call(engine, "update_from_response", {**usage, "completion_tokens": usage["output_tokens"]})
        elif what == "talaria:conversation_end":
            _call(_engines.pop(session["id"]), "on_session_end", session["id"], arguments["messages"])
        elif what == "talaria:compress":
            _call(engine, "update_model", arguments["model"], arguments["context_length"] or 0)
            more = {name: arguments[name] for name in ("current_tokens", "memory_context", "focus_topic")}
            return _call(engine, "compress", arguments["messages"], force=True, **more)
    return None
