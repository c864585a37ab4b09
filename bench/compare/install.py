"""Gets the programs. This is the only part of the benchmark that may use the network."""

import json
import os
import subprocess
import sys
from pathlib import Path

from .errors import BenchError

HERMES_VERSION = "0.19.0"
CODEX_VERSION = "0.177.4"
ROOT = Path(__file__).resolve().parents[2]


def cache() -> Path:
    return Path(os.environ.get("TALARIA_TEST_CACHE") or Path.home() / ".cache/talaria-test").resolve()


def hermes_program() -> Path:
    return cache() / f"hermes-{HERMES_VERSION}/bin/hermes"


def install_hermes() -> None:
    venv = hermes_program().parents[1]
    finished = venv / "installed"
    if finished.exists():
        return
    print(f"installing Hermes {HERMES_VERSION} in {venv}", file=sys.stderr)
    run([sys.executable, "-m", "venv", str(venv)])
    # Hermes fetches this extra at its first start. Offline it would try, for seconds, at every start.
    run([str(venv / "bin/pip"), "install", "--quiet", f"hermes-agent[edge-tts]=={HERMES_VERSION}"])
    finished.touch()


def codex_folder() -> Path:
    return cache() / f"codex-{CODEX_VERSION}"


def codex_program() -> Path:
    """The native program. The package's own command would first start Node, which is not Codex's cost."""
    found = next(codex_folder().glob("node_modules/@openai/codex-linux-*/vendor/*/bin/codex"), None)
    if found is None:
        raise BenchError(f"{codex_folder()} has no program for this machine; delete it to install it again")
    return found


def install_codex() -> None:
    finished = codex_folder() / "installed"
    if finished.exists():
        return
    print(f"installing Codex CLI {CODEX_VERSION} in {codex_folder()}", file=sys.stderr)
    options = ["--prefix", str(codex_folder()), "--ignore-scripts", "--no-package-lock", "--no-audit"]
    run(["npm", "install", *options, f"@openai/codex@{CODEX_VERSION}"])
    finished.touch()


def talaria(given: Path | None) -> Path:
    return find_talaria(given) if given else build_talaria()


def build_talaria() -> Path:
    options = ["--release", "--locked", "--all-features", "--message-format=json-render-diagnostics"]
    output = run(["cargo", "build", *options])
    for message in map(json.loads, output.splitlines()):
        if message.get("executable") and message["target"]["name"] == "talaria":
            return Path(message["executable"])
    raise BenchError("cargo built no `talaria` binary; name one with --talaria")


def find_talaria(path: Path) -> Path:
    if not path.is_file() or not os.access(path, os.X_OK):
        raise BenchError(f"{path} is not a program; leave out --talaria to build one")
    return path.resolve()


def run(command: list[str]) -> str:
    try:
        return subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout
    except (OSError, subprocess.CalledProcessError) as error:
        raise BenchError(f"`{' '.join(command)}` failed: {error}") from error
