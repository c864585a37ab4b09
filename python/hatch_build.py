"""Puts the program into the wheel: the one at $TALARIA_BINARY, or else a release build of this checkout."""

import json
import os
import shutil
import subprocess
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from packaging.tags import platform_tags


class ProgramHook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        given = os.environ.get("TALARIA_BINARY")
        program = Path(given) if given else build(Path(self.root).parent)
        if not (program.is_absolute() and program.is_file()):
            raise RuntimeError(f"{program} is not a file; set TALARIA_BINARY to the program's absolute path")
        build_data["shared_scripts"] = {str(program): "talaria"}
        build_data["extra_metadata"] = {str(Path(self.root).parent / "LICENSE"): "LICENSE"}
        build_data["pure_python"] = False
        # The program needs no particular Python, but this machine's system and processor.
        build_data["tag"] = f"py3-none-{next(iter(platform_tags()))}"


def build(checkout: Path) -> Path:
    if not shutil.which("cargo"):
        raise RuntimeError("cargo is missing; install Rust, or set TALARIA_BINARY to a built program")
    command = ["cargo", "build", "--release", "--locked", "--message-format=json-render-diagnostics"]
    said = subprocess.run(command, cwd=checkout, check=True, stdout=subprocess.PIPE).stdout
    built = (json.loads(line).get("executable") for line in said.splitlines())
    return next(Path(path) for path in built if path and Path(path).name == "talaria")
