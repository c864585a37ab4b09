"""The process in which one plugin runs. Talaria starts it, and speaks to it over stdin and stdout."""

import importlib

from talaria_host import wire

# Each adds to the tables in `talaria_host.tables` when it is imported.
PARTS = ["loading", "tools", "skills", "commands", "llm", "hooks", "providers", "standins"]

if __name__ == "__main__":
    wire.take_over_streams()
    for part in PARTS:
        importlib.import_module(f"talaria_host.{part}")
    wire.serve()
