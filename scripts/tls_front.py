"""Gives Temporal's development server the TLS and the API key that a hosted one has.

    tls_front.py FOLDER PORT API_KEY

It writes ca.pem, cert.pem and key.pem to the folder, prints its port, and serves until its input ends.
A client needs that certificate, and a connection is dropped at the first request that lacks the key.
"""

import asyncio
import ssl
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path

import hpack
import trustme

PREFACE_BYTES, FRAME_HEAD_BYTES, HEADERS = 24, 9, 1


async def check(source: asyncio.StreamReader, sink: asyncio.StreamWriter, api_key: str) -> None:
    decoder = hpack.Decoder()
    with suppress(OSError, EOFError):
        sink.write(await source.readexactly(PREFACE_BYTES))
        while True:
            head = await source.readexactly(FRAME_HEAD_BYTES)
            body = await source.readexactly(int.from_bytes(head[:3]))
            if head[3] == HEADERS:
                headers = {header[0]: header[1] for header in decoder.decode(body, raw=True)}
                if headers.get(b"authorization") != f"Bearer {api_key}".encode():
                    break
            sink.write(head + body)
    sink.close()


async def join(port: int, api_key: str, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
    checking = asyncio.create_task(check(reader, far_writer, api_key))
    with suppress(OSError):
        while data := await far_reader.read(65536):
            writer.write(data)
    writer.close()
    await checking


async def main(folder: Path, port: int, api_key: str) -> None:
    authority = trustme.CA()
    client = authority.issue_cert("node.example")
    authority.cert_pem.write_to_path(folder / "ca.pem")
    client.cert_chain_pems[0].write_to_path(folder / "cert.pem")
    client.private_key_pem.write_to_path(folder / "key.pem")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.verify_mode = ssl.CERT_REQUIRED
    context.set_alpn_protocols(["h2"])
    authority.configure_trust(context)
    authority.issue_cert("temporal.example").configure_cert(context)
    server = await asyncio.start_server(partial(join, port, api_key), "127.0.0.1", 0, ssl=context)
    print(server.sockets[0].getsockname()[1], flush=True)
    await asyncio.to_thread(sys.stdin.read)


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3]))
