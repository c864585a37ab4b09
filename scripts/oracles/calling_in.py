"""Tells Talaria's tests what the libraries of the platforms that call in make of its calls and stand-ins.

Usage: calling_in.py whatsapp_cloud|line|sms|teams|google_chat SETTINGS GIVEN, the last two as JSON.

`calls` in GIVEN are bodies, each with the header that proves it. All that was seen is printed as JSON.
pywa is a community's library; the others are the vendors' own.
"""

import asyncio
import json
import sys
import time
from collections.abc import Callable
from typing import Any

Json = dict[str, Any]


def stay_on_loopback(event: str, arguments: tuple[Any, ...]) -> None:
    """Each of these libraries has its vendor's host as a default."""
    if event == "socket.getaddrinfo" and arguments[0] != "127.0.0.1":
        raise RuntimeError(f"the library tried to reach {arguments[0]}")


def failure(call: Callable[..., object], *arguments: Any, **named: Any) -> Any:
    """What the call raises, or None."""
    try:
        call(*arguments, **named)
    except Exception as error:
        return error
    return None


def whatsapp_cloud(settings: Json, given: Json) -> Json:
    import httpx
    from pywa import WhatsApp, types, utils

    def client(token: str) -> Any:
        session = httpx.Client()
        made = WhatsApp(phone_id=settings["phone_number_id"], token=token, session=session)
        session.base_url = f"{settings['base_url']}/v26.0"
        return made

    bot, user, secret = client(settings["access_token"]), given["user"], settings["app_secret"]
    taken = [utils.webhook_updates_validator(secret, body.encode(), proof) for body, proof in given["calls"]]
    document, button, row = (json.loads(body) for body, _ in given["calls"][:3])
    message = types.Message.from_update(bot, document)
    content = bot.get_media_bytes(url=bot.get_media_url(message.document.id).url)
    read = [
        [message.from_user.wa_id, message.caption, content.decode()],
        types.CallbackButton.from_update(bot, button).data,
        types.CallbackSelection.from_update(bot, row).data,
    ]

    bot.send_message(user, "hello")
    bot.send_message(user, "Sure?", buttons=[types.Button(title, f"q:{at}") for at, title in enumerate("AB")])
    rows = [types.SectionRow(title, f"q:{at}") for at, title in enumerate("ABCD")]
    bot.send_message(user, "Sure?", buttons=types.SectionList("Choose", [types.Section("Choices", rows)]))
    bot.send_image(user, bot.upload_media(bytes(given["image"]), mime_type="image/png", filename="a.png"))
    refused = [failure(bot.send_message, user, "x" * 4097), failure(client("wrong").send_message, user, "x")]
    return {"taken": taken, "read": read, "refused": [type(error).__name__ for error in refused]}


def line(settings: Json, given: Json) -> Json:
    from linebot.v3 import WebhookParser, messaging

    parser = WebhookParser(settings["channel_secret"])
    taken = [failure(parser.parse, body, proof) is None for body, proof in given["calls"]]
    (message,), (press,) = (parser.parse(body, proof) for body, proof in given["calls"][:2])
    mention = message.message.mention.mentionees[0]
    read = [[message.source.group_id, message.message.text, mention.is_self], press.postback.data]

    def through_its_models(body: Json) -> Any:
        """A field that the SDK does not know is lost on the way."""
        model = messaging.ReplyMessageRequest if "replyToken" in body else messaging.PushMessageRequest
        return model.from_dict(body).to_dict()["messages"]

    origin, token = settings["base_url"], settings["channel_access_token"]
    api = messaging.MessagingApi(
        messaging.ApiClient(messaging.Configuration(host=origin, access_token=token))
    )
    api.line_base_path = origin

    def push(text: str, **named: str) -> Any:
        request = messaging.PushMessageRequest(to="U42", messages=[messaging.TextMessage(text=text)])
        return failure(api.push_message, request, **named)

    key = "123e4567-e89b-12d3-a456-426614174000"
    late = messaging.ReplyMessageRequest(
        reply_token=message.reply_token, messages=[messaging.TextMessage(text="a")]
    )
    errors = [
        push("a", x_line_retry_key=key),
        push("a", x_line_retry_key=key),
        push("x" * 5001),
        failure(api.reply_message, late),
    ]
    return {
        "taken": taken,
        "read": read,
        "sent": [through_its_models(body) for body in given["requests"]],
        "bot": api.get_bot_info().basic_id,
        "statuses": [200 if error is None else error.status for error in errors],
    }


def sms(settings: Json, given: Json) -> Json:
    from twilio.request_validator import RequestValidator
    from twilio.rest import Client

    def messages(token: str) -> Any:
        client = Client(settings["account_sid"], token)
        client.api.base_url = settings["base_url"]
        return client.messages

    token, own, user = settings["auth_token"], settings["phone_number"], given["fields"]["From"]
    api = messages(token)
    api.create(to=user, from_=own, body="hello")
    listed = [
        [one.body, [medium.content_type for medium in api(one.sid).media.list()]] for one in api.list(to=own)
    ]
    refused = [
        failure(api.create, to=user, from_=own, body="x" * 1601),
        failure(messages("wrong").create, to=user, from_=own, body="x"),
    ]
    return {
        "signatures": [
            RequestValidator(token).compute_signature(url, given["fields"]) for url in given["urls"]
        ],
        "client": {"listed": listed, "refused": [error.code for error in refused]},
    }


def teams(settings: Json, given: Json) -> Json:
    import requests
    from botbuilder.schema import Activity
    from botframework.connector import ConnectorClient
    from botframework.connector.auth import (
        AuthenticationConstants,
        ChannelValidation,
        SimpleCredentialProvider,
    )
    from msrest.authentication import BasicTokenAuthentication

    ChannelValidation.open_id_metadata_endpoint = settings["keys_url"]
    bot = SimpleCredentialProvider(settings["client_id"], settings["client_secret"])

    def is_taken(body: str, proof: str) -> bool:
        activity = Activity.deserialize(json.loads(body))
        judge = ChannelValidation.authenticate_channel_token_with_service_url
        return failure(asyncio.run, judge(proof, bot, activity.service_url, activity.channel_id)) is None

    # MSAL signs in only over HTTPS, so the form is made here, from the SDK's constants.
    form = {
        "grant_type": "client_credentials",
        "client_id": settings["client_id"],
        "client_secret": settings["client_secret"],
        "scope": f"{AuthenticationConstants.TO_CHANNEL_FROM_BOT_OAUTH_SCOPE}/.default",
    }
    path = settings["tenant_id"] + AuthenticationConstants.TO_CHANNEL_FROM_BOT_TOKEN_ENDPOINT_PATH
    token = requests.post(f"{settings['login_url']}/{path}", form).json()
    heard = Activity.deserialize(json.loads(given["calls"][0][0]))
    api = ConnectorClient(BasicTokenAuthentication(token), base_url=heard.service_url).conversations
    first = api.send_to_conversation(heard.conversation.id, Activity(type="message", text="first"))
    api.update_activity(heard.conversation.id, first.id, Activity(type="message", text="edited"))
    sent = [Activity.deserialize(json.loads(raw)) for raw in given["sent"]]
    return {
        "taken": [is_taken(body, proof) for body, proof in given["calls"]],
        "read": [
            heard.from_property.aad_object_id,
            heard.entities[0].additional_properties["mentioned"]["name"],
        ],
        "sent": [[one.text, [file.content_type for file in one.attachments or []]] for one in sent],
    }


def google_chat(settings: Json, given: Json) -> Json:
    from cryptography.hazmat.primitives import serialization
    from google.auth import crypt, jwt
    from google.auth.transport.requests import Request
    from google.oauth2 import id_token, service_account

    key, audience = settings["service_account_json"], settings["http_events_url"]
    id_token._GOOGLE_OAUTH2_CERTS_URL = settings["keys_url"]
    tokens = [proof.removeprefix("Bearer ") for _, proof in given["calls"]]
    taken = [failure(id_token.verify_oauth2_token, token, Request(), audience) is None for token in tokens]

    scopes = [f"https://www.googleapis.com/auth/{name}" for name in ("chat.bot", "pubsub")]
    account = service_account.Credentials.from_service_account_info(key, scopes=scopes)
    account.refresh(Request())
    public = serialization.load_pem_private_key(key["private_key"].encode(), None).public_key()
    pem = public.public_bytes(serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo)

    def claims(assertion: str) -> Json:
        read: Json = jwt.decode(assertion, certs={key["private_key_id"]: pem})
        return {**read, "iat": 0, "exp": read["exp"] - read["iat"]}

    now = int(time.time())
    chat = {"email": "chat@system.gserviceaccount.com", "email_verified": True}
    payload = {"iss": "accounts.google.com", "aud": audience, "iat": now, "exp": now + 600, **chat}
    return {
        "taken": taken,
        "access_token": account.token,
        "our_claims": claims(given["assertion"]),
        "its_claims": claims(account._make_authorization_grant_assertion()),
        "id_token": jwt.encode(crypt.RSASigner.from_string(given["google_key"], "google"), payload).decode(),
    }


if __name__ == "__main__":
    sys.addaudithook(stay_on_loopback)
    platform = {own.__name__: own for own in (whatsapp_cloud, line, sms, teams, google_chat)}[sys.argv[1]]
    print(json.dumps(platform(json.loads(sys.argv[2]), json.loads(sys.argv[3]))))
