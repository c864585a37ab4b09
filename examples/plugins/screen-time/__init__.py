"""Tools for the day-review workflow. Replace `recorded` with whatever keeps your own history."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

# Each tool's description, and the field of a day that it gives.
TOOLS = {
    "screen_time": ("Minutes spent in each app on a day.", "apps"),
    "chrome_history": ("Pages visited on a day.", "pages"),
    "bilibili_history": ("Videos watched on a day.", "videos"),
}
PARAMETERS = {
    "type": "object",
    "properties": {"date": {"type": "string", "description": "Such as 2026-03-01"}},
    "required": ["date"],
}


def recorded(field: str) -> Callable[..., str]:
    def handler(arguments: dict[str, Any], **_: object) -> str:
        days = json.loads(Path(__file__).with_name("days.json").read_text(encoding="utf-8"))
        day = days.get(arguments["date"], {})
        if field not in day:
            return json.dumps({"error": f"days.json has no {field} for {arguments['date']}"})
        return json.dumps({field: day[field]})

    return handler


def register(ctx: Any) -> None:
    for name, (description, field) in TOOLS.items():
        schema = {"name": name, "description": description, "parameters": PARAMETERS}
        ctx.register_tool(name=name, toolset="screen_time", schema=schema, handler=recorded(field))
