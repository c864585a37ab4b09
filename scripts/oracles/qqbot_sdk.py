"""Tells Talaria's tests what qq-botpy makes of the QQ stand-in, whose `extra` it reads as JSON.

The bot answers a group's message with a keyboard, takes the press, and breaks the rules of passive replies.
It then waits for a private message, which the test sends while the connection is cut.
"""

import asyncio
import json
import os
import sys
from collections.abc import Awaitable
from typing import Any

import botpy

PATIENCE = 120


def aim_at(origin: str) -> None:
    """Keeps the SDK, whose hosts are constants, on loopback."""
    session = botpy.http.aiohttp.ClientSession
    send = session._request

    def request(own: Any, method: str, url: Any, **options: Any) -> Any:
        return send(own, method, f"{origin}/{str(url).split('/', 3)[3]}", **options)

    session._request = request


async def is_taken(call: Awaitable[Any]) -> bool:
    try:
        await call
    except botpy.errors.ServerError:
        return False
    return True


async def converse(extra: dict[str, str]) -> dict[str, Any]:
    heard: asyncio.Queue[Any] = asyncio.Queue()
    client = botpy.Client(botpy.Intents(public_messages=True, interaction=True), PATIENCE, bot_log=False)
    for event in ("group_at_message_create", "interaction_create", "c2c_message_create"):
        setattr(client, f"on_{event}", heard.put)
    running = asyncio.create_task(client.start(extra["app_id"], extra["client_secret"]))
    message = await asyncio.wait_for(heard.get(), PATIENCE)
    button = {"id": "0", "render_data": {"label": "Yes"}, "action": {"type": 1, "data": "yes"}}
    keyboard = {"content": {"rows": [{"buttons": [button]}]}}
    await message.reply(msg_type=2, markdown={"content": "Sure?"}, keyboard=keyboard)
    press = await asyncio.wait_for(heard.get(), PATIENCE)
    await client.api.on_interaction_result(press.id, 0)
    replies = [await is_taken(message.reply(content="again", msg_seq=seq)) for seq in range(1, 6)]
    await client.api.post_group_message(message.group_openid, content="Done", event_id=press.event_id)
    missed = await asyncio.wait_for(heard.get(), PATIENCE)
    return {
        "message": [message.author.member_openid, message.content, message.attachments[0].filename],
        "press": [press.group_member_openid, press.data.resolved.button_data],
        "replies": replies,
        "missed": [missed.author.user_openid, missed.content],
        "is_listening": not running.done(),
    }


async def main() -> None:
    extra = json.load(sys.stdin)["extra"]
    aim_at(extra["base_url"])
    print(json.dumps(await converse(extra)), flush=True)
    # The SDK's client cannot be stopped cleanly.
    os._exit(0)


if __name__ == "__main__":
    asyncio.run(main())
