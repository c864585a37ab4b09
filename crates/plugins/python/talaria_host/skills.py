"""`register_skill`. The file is read here, so a plugin can offer no more than it may read."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from . import loading
from .tables import ctx, describer, member, note

MAX_BYTES = 1_000_000

_skills: dict[str, dict[str, Any]] = {}


@member
def register_skill(name: str, path: Path | str, description: str = "", **_: Any) -> None:
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", str(name)):
        return note(f"the skill {name!r} is left out: a name is up to 64 letters, digits, `_` and `-`")
    file = Path(path).resolve()
    try:
        about = file.stat()
        if about.st_size > MAX_BYTES or not file.is_file():
            return note(f"the skill `{name}` is left out: {file} must be a file of at most 1 MB")
        text = file.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        return note(f"the skill `{name}` is left out: cannot read {file} as UTF-8 text: {error}")
    is_own = file.is_relative_to(ctx.folder.resolve())
    _skills[name] = {
        "name": name,
        "description": str(description or ""),
        "text": text,
        "folder": str(file.parent) if is_own and file.name == "SKILL.md" else None,
        "file": str(file) if is_own and about.st_mtime < loading.began - 0.01 else None,
    }


@describer
def _describe() -> dict[str, Any]:
    return {"skills": list(_skills.values())}
