"""Stand-ins for the parts of Hermes that published plugins import."""

from __future__ import annotations

import json
import os
import re
from pathlib import Path
from typing import Any

from . import loading, wire
from .modules import provide
from .tables import Context

TRUE_WORDS = ("1", "true", "yes", "on")


def home() -> Path:
    return Path(loading.host["home"])


def load_config() -> dict[str, Any]:
    def filled(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: filled(inner) for key, inner in value.items()}
        if isinstance(value, list):
            return [filled(inner) for inner in value]
        if isinstance(value, str):
            return re.sub(r"\$\{(\w+)\}", lambda found: os.environ.get(found[1], found[0]), value)
        return value

    return dict(filled(loading.host["config"] or {}))


def cfg_get(cfg: Any, *keys: str, default: Any = None) -> Any:
    for key in keys:
        if not isinstance(cfg, dict) or key not in cfg:
            return default
        cfg = cfg[key]
    return cfg


def is_truthy_value(value: Any, default: bool = False) -> bool:
    if isinstance(value, str):
        return value.strip().lower() in TRUE_WORDS
    return default if value is None else bool(value)


def get_session_env(name: str, default: str = "") -> str:
    session = wire.sessions.get(wire.within.get())
    # The process may have inherited those of another session, from the command that started Talaria.
    known = session if session and name.startswith("HERMES_SESSION_") else os.environ
    return known.get(name, default)


def atomic_json_write(
    path: str | Path, data: Any, *, indent: int = 2, mode: int = 0o600, **more: Any
) -> None:
    import tempfile

    target, text = Path(path).resolve(), json.dumps(data, indent=indent, ensure_ascii=False, **more)
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=target.parent, delete=False) as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    Path(file.name).chmod(mode)
    Path(file.name).replace(target)


def _talaria(*words: str) -> Any:
    """What Talaria's own command line prints, so that its rules for sessions and jobs hold."""
    import subprocess

    if loading.host["program"] is None:
        raise PermissionError("a narrowed plugin cannot reach sessions or jobs")
    # The home of any profile can stand as the root.
    command = [loading.host["program"], "--profile=default", *words]
    ran = subprocess.run(command, capture_output=True, check=False)
    if ran.returncode != 0:
        raise ValueError(ran.stderr.decode(errors="replace").strip().removeprefix("error: "))
    return json.loads(ran.stdout)


class SessionDB:
    """It only reads."""

    def __init__(self, *_: Any, **__: Any) -> None:
        self._read: dict[str, dict[str, Any]] = {}

    def list_sessions_rich(
        self, source: str | None = None, limit: int = 20, offset: int = 0, **_: Any
    ) -> list[dict[str, Any]]:
        chosen = [f"--source={source}"] if source else []
        rows = _talaria("sessions", "list", "--json", f"--limit={limit + offset}", *chosen)[offset:]
        self._read = {row["id"]: self._export(row["id"]) for row in rows}
        return [self.get_session(session_id) for session_id in self._read]

    def get_session(self, session_id: str) -> dict[str, Any]:
        session = self._read.get(session_id) or self._export(session_id)
        return {key: value for key, value in session.items() if key != "messages"}

    def get_messages(self, session_id: str, **_: Any) -> list[dict[str, Any]]:
        return list((self._read.pop(session_id, None) or self._export(session_id))["messages"])

    def close(self) -> None:
        self._read.clear()

    def _export(self, session_id: str) -> dict[str, Any]:
        return dict(_talaria("sessions", "export", f"--session-id={session_id}"))


def list_jobs(include_disabled: bool = False) -> list[dict[str, Any]]:
    jobs = _talaria("cron", "list", "--json", "--all")
    return [job for job in jobs if include_disabled or job.get("enabled", True)]


def create_job(prompt: str | None, schedule: str, name: str | None = None, **more: Any) -> dict[str, Any]:
    given = {key: value for key, value in {"prompt": prompt, "name": name, **more}.items() if value}
    words = [f"--schedule={schedule}", *(f"--skill={skill}" for skill in given.pop("skills", []))]
    for key, value in given.items():
        flag = "toolsets" if key == "enabled_toolsets" else key.replace("_", "-")
        text = ",".join(value) if isinstance(value, list) else value
        words.append(f"--{flag}" if value is True else f"--{flag}={text}")
    return dict(_talaria("cron", "create", "--json", *words))


PLACES = {
    "get_hermes_home": home,
    "display_hermes_home": lambda: str(home()),
    "get_config_path": lambda: home() / "config.yaml",
    "get_env_path": lambda: home() / ".env",
    "get_skills_dir": lambda: home() / "skills",
}
provide("hermes_constants", **PLACES)
provide(
    "hermes_cli.config",
    **PLACES,
    load_config=load_config,
    load_config_readonly=load_config,
    cfg_get=cfg_get,
    get_env_value=lambda key: os.environ.get(key),
)
provide("hermes_cli.plugins", PluginContext=Context)
provide("gateway.session_context", get_session_env=get_session_env)
provide("hermes_state", SessionDB=SessionDB)
provide("cron.jobs", create_job=create_job, list_jobs=list_jobs)
provide("agent.web_search_provider", get_provider_env=lambda name: os.environ.get(name, "").strip())
provide("model_tools", _run_async=wire.settle)
provide(
    "tools.registry",
    tool_error=lambda message, **more: json.dumps({"error": str(message), **more}, ensure_ascii=False),
    tool_result=lambda data=None, **fields: json.dumps(fields if data is None else data, ensure_ascii=False),
)
provide(
    "utils",
    is_truthy_value=is_truthy_value,
    env_var_enabled=lambda name, default="": is_truthy_value(os.environ.get(name, default)),
    atomic_json_write=atomic_json_write,
)
