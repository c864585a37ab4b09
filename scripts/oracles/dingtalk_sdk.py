"""Tells Talaria's tests what dingtalk-stream makes of the DingTalk stand-in, whose `extra` it reads as JSON.

The bot waits for a picture, downloads and uploads it, answers by the session's webhook, and sends and edits a
card.
"""

import asyncio
import json
import os
import sys
from typing import Any

import dingtalk_stream as sdk

PATIENCE = 120


def aim_at(origin: str) -> None:
    """Keeps the SDK on loopback: its hosts are constants, and it looks for this machine's address."""
    requests = sdk.stream.requests
    send = requests.Session.request

    def request(session: Any, method: str, url: str, **options: Any) -> Any:
        return send(session, method, f"{origin}/{url.split('/', 3)[3]}", **options)

    requests.Session.request = request
    sdk.DingTalkStreamClient.get_host_ip = lambda _: "127.0.0.1"


async def converse(extra: dict[str, str]) -> dict[str, Any]:
    heard: asyncio.Queue[Any] = asyncio.Queue()

    async def process(callback: Any) -> tuple[int, str]:
        heard.put_nowait(sdk.ChatbotMessage.from_dict(callback.data))
        return sdk.AckMessage.STATUS_OK, "OK"

    client = sdk.DingTalkStreamClient(sdk.Credential(extra["client_id"], extra["client_secret"]))
    bot = sdk.ChatbotHandler()
    bot.process = process
    client.register_callback_handler(sdk.ChatbotMessage.TOPIC, bot)
    stream = asyncio.create_task(client.start())
    message = await asyncio.wait_for(heard.get(), PATIENCE)
    picture = sdk.stream.requests.get(bot.get_image_download_url(message.get_image_list()[0])).content
    cards = sdk.CardReplier(client, message)
    answer = bot.reply_markdown("Title", "**Seen**", message)
    cards.put_card_data(
        cards.create_and_deliver_card(extra["template"], {"content": "Sure?"}), {"content": "Done"}
    )
    return {
        "sender": message.sender_staff_id,
        "group": [message.conversation_type, message.conversation_id, message.is_in_at_list],
        "picture": list(picture),
        "media": client.upload_to_dingtalk(picture),
        "answer": answer["errcode"],
        "is_listening": not stream.done(),
    }


async def main() -> None:
    extra = json.load(sys.stdin)["extra"]
    aim_at(extra["base_url"])
    print(json.dumps(await converse(extra)), flush=True)
    # The SDK's stream reconnects when it is cancelled.
    os._exit(0)


if __name__ == "__main__":
    asyncio.run(main())
