"""The benchmark's one error."""


class BenchError(Exception):
    """No honest figure can be given. The message names the cause."""
