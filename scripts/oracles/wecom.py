"""Tells Talaria's tests what wechatpy and WeCom's own SDK for bots make of WeCom's protocols.

Usage: wecom.py seal|app|bot JSON. It prints JSON, and talks only to the stand-in that the JSON names.
"""

import asyncio
import io
import json
import sys
import time
from typing import Any

PATIENCE = 60


def seal(given: dict[str, Any]) -> list[dict[str, str]]:
    """Encrypts and signs each message as WeCom does."""
    import xmltodict
    from wechatpy.enterprise.crypto import WeChatCrypto

    crypto = WeChatCrypto(given["token"], given["key"], given["corp"])
    when = str(int(time.time()) - given["age"])
    sealed = [xmltodict.parse(crypto.encrypt_message(text, "77", when))["xml"] for text in given["messages"]]
    return [{"sealed": one["Encrypt"], "signature": one["MsgSignature"], "time": when} for one in sealed]


def app(given: dict[str, Any]) -> dict[str, Any]:
    """Reads one of the stand-in's calls, and answers with a text, a file and a text that is too long."""
    from urllib.parse import parse_qsl, urlsplit

    from wechatpy.enterprise import WeChatClient, parse_message
    from wechatpy.enterprise.crypto import WeChatCrypto
    from wechatpy.exceptions import WeChatClientException

    query = dict(parse_qsl(urlsplit(given["target"]).query))
    crypto = WeChatCrypto(given["token"], given["key"], given["corp"])
    xml = crypto.decrypt_message(given["body"], query["msg_signature"], query["timestamp"], query["nonce"])
    message = parse_message(xml)

    client = WeChatClient(given["corp"], given["secret"], access_token="expired")
    client.API_BASE_URL = base = f"{given['origin']}/cgi-bin/"
    credentials = {"corpid": given["corp"], "corpsecret": given["secret"]}
    # The library's own has WeCom's host written into it.
    client.fetch_access_token = lambda: client._fetch_access_token(f"{base}gettoken", credentials)
    client.message.send_text(message.agent, message.source, message.content)
    media = client.media.upload("file", ("a.txt", io.BytesIO(b"hello")))["media_id"]
    client.message.send_file(message.agent, message.source, media)
    try:
        client.message.send_text(message.agent, message.source, "长" * 683)
    except WeChatClientException as error:
        return {"name": client.agent.get(message.agent)["name"], "refused": error.errcode}
    return {}


async def bot(given: dict[str, Any]) -> dict[str, Any]:
    """Waits for a file, streams its text back, asks with a card, and waits for the press."""
    import aibot

    # The SDK insists on TLS, which the stand-in has not.
    aibot.ws._SSL_CONTEXT = None
    quiet = type("Quiet", (), dict.fromkeys(["debug", "info", "warn", "error"], lambda *_: None))()
    options = aibot.WSClientOptions(given["bot"], given["secret"], ws_url=given["url"], logger=quiet)
    client = aibot.WSClient(options)
    heard: asyncio.Queue[dict[str, Any]] = asyncio.Queue()
    client.on("message.file", heard.put_nowait)
    client.on("event.template_card_event", heard.put_nowait)
    await client.connect()

    frame = await asyncio.wait_for(heard.get(), PATIENCE)
    file, user = frame["body"]["file"], frame["body"]["from"]["userid"]
    content, name = await client.download_file(file["url"], file["aeskey"])
    await client.reply_stream(frame, "s1", "Reading", False)
    await client.reply_stream(frame, "s1", content.decode(), True)
    card = {
        "card_type": "button_interaction",
        "task_id": "t1",
        "main_title": {"title": "Sure?"},
        "button_list": [{"text": "Yes", "key": "yes"}],
    }
    await client.send_message(user, {"msgtype": "template_card", "template_card": card})
    press = await asyncio.wait_for(heard.get(), PATIENCE)
    await client.update_template_card(press, card)
    client.disconnect()
    return {"name": name, "press": press["body"]["event"]["template_card_event"]["event_key"]}


if __name__ == "__main__":
    mode, given = sys.argv[1], json.loads(sys.argv[2])
    print(json.dumps(asyncio.run(bot(given)) if mode == "bot" else {"seal": seal, "app": app}[mode](given)))
