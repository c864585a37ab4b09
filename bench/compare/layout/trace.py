"""Usage: trace PROGRAM MARKED LOG ARGUMENT...

Runs MARKED, a copy of PROGRAM with a breakpoint at the start of each function, and adds the address of each
one that is reached to LOG, in child processes too. For Linux on x86-64.
"""

import ctypes
import os
import re
import signal
import subprocess
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

TRACE_ME, PEEK_USER, POKE_USER, CONTINUE, SET_OPTIONS = 0, 3, 6, 7, 0x4200
#: Follows fork, vfork, clone and exec, and takes them all along when it is killed.
OPTIONS = 0x2 | 0x4 | 0x8 | 0x10 | 0x100000
WAIT_FOR_ALL = 0x40000000
INSTRUCTION_POINTER = 16 * 8
BREAKPOINT = 0xCC

ptrace = ctypes.CDLL(None).ptrace
ptrace.argtypes, ptrace.restype = [ctypes.c_long] * 4, ctypes.c_long


def mark(program: Path, addresses: Iterable[int], marked: Path) -> None:
    content, offset = bytearray(program.read_bytes()), file_offsets(program)
    for address in addresses:
        content[offset(address)] = BREAKPOINT
    marked.write_bytes(content)
    marked.chmod(0o755)


def file_offsets(program: Path) -> Callable[[int], int]:
    headers = subprocess.run(["readelf", "-lW", program], capture_output=True, text=True, check=True).stdout
    ((offset, start),) = re.findall(r"LOAD +(\S+) (\S+) .* R E ", headers)
    return lambda address: address - int(start, 16) + int(offset, 16)


def main(program: Path, marked: Path, log: Path, arguments: list[str]) -> int:
    original, offset = program.read_bytes(), file_offsets(program)
    if (first := os.fork()) == 0:
        ptrace(TRACE_ME, 0, 0, 0)
        os.execv(marked, [str(marked), *arguments])
    os.waitpid(first, 0)
    ptrace(SET_OPTIONS, first, 0, OPTIONS)
    ptrace(CONTINUE, first, 0, 0)
    with log.open("a", buffering=1) as reached:
        while True:
            thread, status = os.waitpid(-1, WAIT_FOR_ALL)
            if not os.WIFSTOPPED(status):
                if thread == first:
                    return os.waitstatus_to_exitcode(status)
                continue
            cause, is_event = os.WSTOPSIG(status), status >> 16
            if cause == signal.SIGTRAP and not is_event:
                place = ptrace(PEEK_USER, thread, INSTRUCTION_POINTER, 0) - 1
                own = Path(f"/proc/{thread}")
                with (own / "maps").open() as maps, (own / "mem").open("wb", 0) as memory:
                    address = place - int(maps.readline().split("-")[0], 16)
                    os.pwrite(memory.fileno(), bytes([original[offset(address)]]), place)
                ptrace(POKE_USER, thread, INSTRUCTION_POINTER, place)
                print(address, file=reached)
            ptrace(CONTINUE, thread, 0, 0 if cause in (signal.SIGTRAP, signal.SIGSTOP) else cause)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), Path(sys.argv[2]), Path(sys.argv[3]), sys.argv[4:]))
