"""Tells Talaria's tests what lark-oapi makes of the Feishu stand-in, and of frames and calls.

It reads JSON: the stand-in's `extra`, the `calls` of its webhook, and the `frames` that Talaria sent. As a
bot it then waits for a file, sends that back, asks with a card, and edits the card when it is pressed.
"""

import io
import json
import os
import queue
import sys
import threading
from typing import Any

import lark_oapi as lark
from lark_oapi.api.im import v1 as im
from lark_oapi.event.callback.model.p2_card_action_trigger import P2CardActionTriggerResponse
from lark_oapi.ws.pb.pbbp2_pb2 import Frame

PATIENCE = 120


def dispatcher(key: str, token: str, heard: queue.Queue[Any]) -> Any:
    def on_press(press: Any) -> Any:
        heard.put(press.event)
        return P2CardActionTriggerResponse({})

    builder = lark.EventDispatcherHandler.builder(key, token)
    builder.register_p2_im_message_receive_v1(lambda message: heard.put(message.event))
    return builder.register_p2_card_action_trigger(on_press).build()


def judge_call(extra: dict[str, str], call: dict[str, Any]) -> list[Any]:
    heard: queue.Queue[Any] = queue.Queue()
    request = lark.RawRequest()
    request.uri, request.headers, request.body = "/", dict(call["headers"]), bytes(call["body"])
    answer = dispatcher(extra["encrypt_key"], extra["verification_token"], heard).do(request)
    return [answer.status_code, json.loads(answer.content if heard.empty() else heard.get().message.content)]


def judge_frame(data: list[int]) -> list[Any]:
    frame = Frame()
    frame.ParseFromString(bytes(data))
    headers = {header.key: header.value for header in frame.headers}
    return [frame.IsInitialized(), frame.service, frame.method, headers["type"], frame.payload.decode()]


def card(*elements: dict[str, Any]) -> str:
    return json.dumps({"schema": "2.0", "config": {"update_multi": True}, "body": {"elements": elements}})


def converse(extra: dict[str, str]) -> dict[str, Any]:
    heard: queue.Queue[Any] = queue.Queue()
    app, secret, origin = extra["app_id"], extra["app_secret"], extra["base_url"]
    socket = lark.ws.Client(app, secret, lark.LogLevel.CRITICAL, dispatcher("", "", heard), origin)
    threading.Thread(target=socket.start, daemon=True).start()
    client = lark.Client.builder().app_id(app).app_secret(secret).domain(origin).build().im.v1
    event = heard.get(timeout=PATIENCE)
    message, content = event.message, json.loads(event.message.content)

    def reply(kind: str, content: str, uuid: str) -> Any:
        body = im.ReplyMessageRequestBody.builder().msg_type(kind).content(content).uuid(uuid).build()
        request = im.ReplyMessageRequest.builder().message_id(message.message_id).request_body(body)
        return client.message.reply(request.build())

    wanted = im.GetMessageResourceRequest.builder().message_id(message.message_id).type("file")
    data = client.message_resource.get(wanted.file_key(content["file_key"]).build()).file.read()
    name = content["file_name"]
    file = (name, io.BytesIO(data))
    upload = im.CreateFileRequestBody.builder().file_type("stream").file_name(name).file(file).build()
    key = client.file.create(im.CreateFileRequest.builder().request_body(upload).build()).data.file_key
    copies = {reply("file", json.dumps({"file_key": key}), "same").data.message_id for _ in range(2)}

    behaviors = [{"type": "callback", "value": {"data": "yes"}}]
    button = {"tag": "button", "text": {"tag": "plain_text", "content": "Yes"}, "behaviors": behaviors}
    reply("interactive", card({"tag": "markdown", "content": "Sure?"}, button), "question")
    press = heard.get(timeout=PATIENCE)
    done = im.PatchMessageRequestBody.builder().content(card({"tag": "markdown", "content": "Done"})).build()
    patch = im.PatchMessageRequest.builder().message_id(press.context.open_message_id).request_body(done)
    client.message.patch(patch.build())
    return {
        "sender": event.sender.sender_id.open_id,
        "mentions": [mention.id.open_id for mention in message.mentions],
        "copies": len(copies),
        "press": [press.operator.open_id, press.action.value],
        "too_long": reply("interactive", card({"tag": "markdown", "content": "x" * 31000}), "long").code,
    }


def main() -> None:
    given = json.load(sys.stdin)
    seen = converse(given["extra"])
    seen["calls"] = [judge_call(given["webhook"], call) for call in given["calls"]]
    seen["frames"] = [judge_frame(frame) for frame in given["frames"]]
    print(json.dumps(seen), flush=True)
    # The SDK's socket cannot be stopped.
    os._exit(0)


if __name__ == "__main__":
    main()
