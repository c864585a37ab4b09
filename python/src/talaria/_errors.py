"""Why there is no answer. Each message names the cause and the cure."""


class TalariaError(Exception):
    """The base of the others. By itself: the agent is closed, busy or has died."""


class SetupError(TalariaError):
    """The agent could not start: its program, home, config, options or tools are at fault."""


class TurnError(TalariaError):
    """A turn ended with no answer. The agent can still be used."""

    def __init__(self, message: str, reason: str = "failed", partial: str = "") -> None:
        super().__init__(message)
        self.reason = reason
        """`failed`, `interrupted`, `max_turns`, `time_limit`, `budget`, `cut_off` or `repeated_failure`."""
        self.partial = partial
        """What the model last said, if anything."""


class Interrupted(TurnError):
    """The turn was interrupted."""


class LimitReached(TurnError):
    """The turn reached a limit on requests, time, spending or output, or kept failing in one way."""
