"""Keeps the agents in a network namespace with only loopback, since Hermes' defaults contact other hosts."""

import fcntl
import os
import socket
import struct
import subprocess
import sys
from typing import NoReturn

from .errors import BenchError

# The PID namespace ends, with the benchmark, whatever an agent has left running.
UNSHARE = ["unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"]
SIOCGIFFLAGS = 0x8913
SIOCSIFFLAGS = 0x8914
IFF_UP = 0x1


def check_available() -> None:
    try:
        subprocess.run([*UNSHARE, "true"], check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        raise BenchError(
            f"cannot make a network namespace ({error}); use Linux with `unshare`, and either allow "
            "unprivileged user namespaces or run as root"
        ) from error


def restart_inside(arguments: list[str], module: str) -> NoReturn:
    os.execvp(UNSHARE[0], [*UNSHARE, sys.executable, "-m", module, *arguments])


def raise_loopback() -> None:
    """Brings loopback up, and refuses to go on if any other interface is up."""
    with socket.socket() as probe:
        # A new namespace may have idle tunnel devices, but never one that is up.
        for _, name in socket.if_nameindex():
            request = struct.pack("16sH22x", name.encode(), 0)
            (flags,) = struct.unpack_from("H", fcntl.ioctl(probe, SIOCGIFFLAGS, request), 16)
            if name != "lo" and flags & IFF_UP:
                raise BenchError(f"the network interface {name} is up; start the benchmark with bench/run")
        fcntl.ioctl(probe, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
