"""Talaria, a self-hosted personal agent, as a library.

from talaria import Agent

with Agent() as agent:
    print(agent.ask("What is in this folder?").text)
"""

from ._agent import Agent
from ._errors import Interrupted, LimitReached, SetupError, TalariaError, TurnError
from ._events import (
    Answer,
    Approval,
    Decision,
    Event,
    Notice,
    Question,
    Restart,
    Text,
    Thinking,
    ToolFinished,
    ToolStarted,
)
from ._tools import Tool

__all__ = [
    "Agent",
    "Answer",
    "Approval",
    "Decision",
    "Event",
    "Interrupted",
    "LimitReached",
    "Notice",
    "Question",
    "Restart",
    "SetupError",
    "TalariaError",
    "Text",
    "Thinking",
    "Tool",
    "ToolFinished",
    "ToolStarted",
    "TurnError",
]
