"""Tells Talaria's tests what each chat platform's established library makes of its stand-in.

Usage: chat_oracle.py telegram|discord|slack PORT TOKEN [APP_TOKEN], for a stand-in on 127.0.0.1.

The bot waits for a message with a file, sends the file back, and asks a question with a button. When that
is pressed it edits the question, breaks some rules on purpose, and prints all that it saw as JSON.
"""

import asyncio
import io
import json
import queue
import sys
import urllib.request
from collections.abc import Awaitable
from typing import Any

PATIENCE = 60


async def outcome(call: Awaitable[Any]) -> str:
    """The name of the error that the library raises."""
    try:
        await call
    except Exception as error:
        return type(error).__name__
    return "accepted"


async def on_telegram(origin: str, token: str) -> dict[str, Any]:
    from telegram import Bot, InlineKeyboardButton, InlineKeyboardMarkup

    def keyboard(data: str) -> Any:
        return InlineKeyboardMarkup([[InlineKeyboardButton("Yes", callback_data=data)]])

    async with Bot(token, base_url=f"{origin}/bot", base_file_url=f"{origin}/file/bot") as bot:
        (update,) = await bot.get_updates(timeout=PATIENCE)
        message = update.message
        content = bytes(await (await message.document.get_file()).download_as_bytearray())
        await message.reply_chat_action("typing")
        await message.reply_document(content, filename=message.document.file_name)
        question = await message.reply_html("Sure?", reply_markup=keyboard("yes"))
        (update,) = await bot.get_updates(offset=update.update_id + 1, timeout=PATIENCE)
        await update.callback_query.answer()
        await question.edit_text("<b>Done</b>", parse_mode="HTML")
        refused = [
            await outcome(message.reply_text("😀" * 2049)),
            await outcome(message.reply_html("<b>open")),
            await outcome(message.reply_text("?", reply_markup=keyboard("x" * 65))),
            await outcome(Bot("1:wrong", base_url=f"{origin}/bot").get_me()),
        ]
        while (limited := await outcome(message.reply_text("again"))) == "accepted":
            pass
    return {
        "sender": str(message.from_user.id),
        "text": message.caption,
        "thread": str(message.message_thread_id),
        "press": update.callback_query.data,
        "refused": [*refused, limited],
    }


async def on_discord(origin: str, token: str) -> dict[str, Any]:
    import discord
    import yarl

    discord.http.Route.BASE = f"{origin}/api/v10"
    discord.gateway.DiscordWebSocket.DEFAULT_GATEWAY = yarl.URL(origin).with_scheme("ws")
    intents = discord.Intents.default()
    intents.message_content = True

    def buttons(data: str) -> Any:
        return discord.ui.View().add_item(discord.ui.Button(label="Yes", custom_id=data))

    async with discord.Client(intents=intents) as client, discord.Client(intents=intents) as stranger:
        heard = client.wait_for("message", timeout=PATIENCE)
        await client.login(token)
        connection = asyncio.create_task(client.connect())
        message = await heard
        channel, attachment = message.channel, message.attachments[0]
        await channel.typing()
        await channel.send(file=discord.File(io.BytesIO(await attachment.read()), attachment.filename))
        pressed = client.wait_for("interaction", timeout=PATIENCE)
        question = await channel.send("Sure?", view=buttons("yes"), nonce="once")
        press = await pressed
        await press.response.defer()
        await question.edit(content="Done", view=None)
        repeat = await channel.send("Sure?", nonce="once")
        # The library keeps to the rate by the stand-in's headers.
        for _ in range(3):
            await channel.send("again")
        refused = [
            await outcome(channel.send("x" * 2001)),
            await outcome(channel.send("?", view=buttons("x" * 101))),
            await outcome(stranger.login("wrong")),
        ]
        oldest = [old.content async for old in channel.history(after=discord.Object(1), limit=1)]
        connection.cancel()
    return {
        "sender": str(message.author.id),
        "text": message.content,
        "thread": str(channel.id),
        "press": press.data["custom_id"],
        "refused": refused,
        "repeat_is_the_same": repeat.id == question.id,
        "oldest": oldest,
    }


def on_slack(origin: str, token: str, app_token: str) -> dict[str, Any]:
    from slack_sdk import WebClient
    from slack_sdk.errors import SlackApiError
    from slack_sdk.models.blocks import ActionsBlock, ButtonElement, SectionBlock
    from slack_sdk.socket_mode import SocketModeClient
    from slack_sdk.socket_mode.response import SocketModeResponse

    web = WebClient(token, base_url=f"{origin}/api/")
    client = SocketModeClient(app_token, web_client=web, concurrency=1)
    payloads: queue.Queue[Any] = queue.Queue()

    def listen(client: Any, request: Any) -> None:
        client.send_socket_mode_response(SocketModeResponse(request.envelope_id))
        if "bot_id" not in request.payload.get("event", {}):
            payloads.put(request.payload)

    def error_of(method: Any, **params: Any) -> str:
        try:
            method(channel=message["channel"], **params)
        except SlackApiError as error:
            return str(error.response["error"])
        return "accepted"

    client.socket_mode_request_listeners.append(listen)
    client.connect()
    message, mention = (payloads.get(timeout=PATIENCE)["event"] for _ in range(2))
    file, place = message["files"][0], {"channel": message["channel"], "thread_ts": message["thread_ts"]}
    bearer = {"Authorization": f"Bearer {token}"}
    with urllib.request.urlopen(urllib.request.Request(file["url_private_download"], headers=bearer)) as body:
        web.files_upload_v2(content=body.read(), filename=file["name"], **place)
    blocks = [SectionBlock(text="Sure?"), ActionsBlock(elements=[ButtonElement(text="Yes", value="yes")])]
    question = web.chat_postMessage(text="Sure?", blocks=blocks, **place)
    press = payloads.get(timeout=PATIENCE)
    web.chat_update(channel=message["channel"], ts=question["ts"], text="Done", blocks=[])
    long_section = {"type": "section", "text": {"type": "mrkdwn", "text": "x" * 3001}}
    refused = [
        error_of(web.chat_update, ts=question["ts"], text="x" * 4001),
        error_of(web.chat_postMessage, text="?", blocks=[long_section]),
        error_of(WebClient("xoxb-wrong", base_url=f"{origin}/api/").chat_postMessage, text="?"),
    ]
    while (limited := error_of(web.chat_postMessage, text="again")) == "accepted":
        pass
    pages = web.conversations_replies(channel=message["channel"], ts=message["thread_ts"], limit=1)
    replies = [reply["text"] for page in pages for reply in page["messages"]]
    client.close()
    return {
        "sender": message["user"],
        "text": message["text"],
        "thread": message["thread_ts"],
        "press": press["actions"][0]["value"],
        "refused": [*refused, limited],
        "twice": [message["type"], mention["type"], message["ts"] == mention["ts"]],
        "replies": len(replies),
    }


def main() -> None:
    platform, port, *tokens = sys.argv[1:]
    origin = f"http://127.0.0.1:{int(port)}"
    if platform == "slack":
        seen = on_slack(origin, *tokens)
    else:
        seen = asyncio.run({"telegram": on_telegram, "discord": on_discord}[platform](origin, *tokens))
    json.dump(seen, sys.stdout)


if __name__ == "__main__":
    main()
