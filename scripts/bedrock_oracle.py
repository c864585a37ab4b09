"""Tells Talaria's tests what botocore makes of a Bedrock request or event stream.

Usage: bedrock_oracle.py call|streams, with a JSON list on stdin and one on stdout.

It uses only the keys that it is given, and connects only to 127.0.0.1.
"""

import base64
import json
import os
import random
import struct
import sys
import zlib
from datetime import datetime
from typing import Any
from unittest.mock import patch
from urllib.parse import urlsplit

import botocore.config  # type: ignore[import-untyped]
import botocore.eventstream  # type: ignore[import-untyped]
import botocore.exceptions  # type: ignore[import-untyped]
import botocore.session  # type: ignore[import-untyped]

#: The header types whose values have a fixed size, with that size.
FIXED_SIZES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}
BYTES, TEXT = 6, 7


def call(session: Any, case: dict[str, Any]) -> dict[str, Any]:
    """Repeats a request of Talaria's through botocore's client, at the same instant and with the same bytes.

    Gives the body that botocore would have written, the events that it read, and its error.
    """
    if urlsplit(case["endpoint"]).hostname != "127.0.0.1":
        sys.exit("the endpoint must be on 127.0.0.1")
    client = session.create_client(
        "bedrock-runtime",
        region_name=case["region"],
        endpoint_url=case["endpoint"],
        aws_access_key_id=case["id"],
        aws_secret_access_key=case["secret"],
        aws_session_token=case["token"],
        config=botocore.config.Config(retries={"total_max_attempts": 1}, proxies={}),
    )
    outcome: dict[str, Any] = {"events": []}

    def swap_body(request: Any, **_: Any) -> None:
        outcome["body"] = json.loads(request.data)
        request.data = case["body"].encode()
        for name, value in case["headers"].items():
            request.headers[name] = value

    client.meta.events.register("before-sign.*.*", swap_body)
    now = datetime.strptime(case["time"], "%Y%m%dT%H%M%SZ")
    parameters = json.loads(case["body"], object_hook=decode_blobs)
    try:
        with patch("botocore.auth.get_current_datetime", return_value=now):
            response = client.converse_stream(modelId=case["model"], **parameters)
        for event in response["stream"]:
            outcome["events"].append(event)
    except botocore.exceptions.ClientError as error:
        outcome["error"] = error.response["Error"]
    return outcome


def decode_blobs(fields: dict[str, Any]) -> dict[str, Any]:
    blobs = ("bytes", "redactedContent")
    return {name: base64.b64decode(value) if name in blobs else value for name, value in fields.items()}


def stream(seed: int) -> dict[str, Any]:
    """Writes a reply, damaged if the seed is odd, and gives the text that botocore reads from it, if any.

    botocore cannot write frames, so its parser vouches for those written here.
    """
    chance = random.Random(seed)
    words = chance.choices(["tea ", "茶", '"', "\n", "🍵", "x" * 70_000], k=chance.randint(1, 6))
    deltas = [{"contentBlockIndex": 0, "delta": {"text": word}, "p": "abcd"} for word in words]
    frames = [frame(chance, "contentBlockDelta", delta) for delta in deltas]
    data = bytearray(b"".join([*frames, frame(chance, "messageStop", {"stopReason": "end_turn"})]))
    if seed % 2:
        data[chance.randrange(len(data))] ^= 1 << chance.randrange(8)

    buffer = botocore.eventstream.EventStreamBuffer()
    buffer.add_data(bytes(data))
    try:
        *events, last = buffer
    except (botocore.eventstream.ParserError, ValueError):
        return {"bytes": bytes(data), "text": None}
    text = "".join(json.loads(event.payload)["delta"]["text"] for event in events)
    return {"bytes": bytes(data), "text": text if last.headers[":event-type"] == "messageStop" else None}


def frame(chance: random.Random, kind: str, event: dict[str, Any]) -> bytes:
    """With a header of every type, in any order."""
    values = [(f"x{code}", code, chance.randbytes(size)) for code, size in FIXED_SIZES.items()]
    sized = [
        ("blob", BYTES, b"\xff\x00"),
        (":message-type", TEXT, b"event"),
        (":event-type", TEXT, kind.encode()),
    ]
    values += [(name, code, struct.pack(">H", len(value)) + value) for name, code, value in sized]
    chance.shuffle(values)
    headers = b"".join(bytes([len(name), *name.encode(), code, *value]) for name, code, value in values)
    payload = json.dumps(event, ensure_ascii=chance.random() < 0.5).encode()
    prelude = checksummed(struct.pack(">II", len(headers) + len(payload) + 16, len(headers)))
    return checksummed(prelude + headers + payload)


def checksummed(data: bytes) -> bytes:
    return data + struct.pack(">I", zlib.crc32(data))


def main() -> None:
    os.environ.update(
        AWS_EC2_METADATA_DISABLED="true", AWS_CONFIG_FILE=os.devnull, AWS_SHARED_CREDENTIALS_FILE=os.devnull
    )
    cases = json.load(sys.stdin)
    if sys.argv[1] == "call":
        session = botocore.session.Session()
        outcomes = [call(session, case) for case in cases]
    else:
        outcomes = [stream(seed) for seed in cases]
    json.dump(outcomes, sys.stdout, default=lambda data: base64.b64encode(data).decode())


if __name__ == "__main__":
    main()
