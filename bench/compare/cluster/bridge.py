"""Joins a network namespace to ports on the machine's loopback, through Unix sockets in a folder.

So nothing of the machine's own network is changed, and taking the namespace's one interface down cuts it
off in silence, as a pulled cable would.

    bridge.py outside|inside FOLDER PORT...
"""

import asyncio
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path


async def copy(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
    with suppress(OSError):
        while data := await source.read(65536):
            sink.write(data)
            await sink.drain()
    sink.close()


async def join(to: Path | int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    try:
        opening = (
            asyncio.open_unix_connection(to)
            if isinstance(to, Path)
            else asyncio.open_connection("127.0.0.1", to)
        )
        far_reader, far_writer = await opening
    except OSError:
        return writer.close()
    await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))


async def main(side: str, folder: Path, ports: list[int]) -> None:
    servers = []
    for port in ports:
        path = folder / f"{port}.socket"
        if side == "inside":
            servers.append(await asyncio.start_server(partial(join, path), "127.0.0.1", port))
        else:
            servers.append(await asyncio.start_unix_server(partial(join, port), path))
    print("ready", flush=True)
    await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], Path(sys.argv[2]), [int(port) for port in sys.argv[3:]]))
