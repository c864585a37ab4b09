"""Drives the API with OpenAI's SDK, which checks every answer against its own types."""

import os

import openai

client = openai.OpenAI(max_retries=0, _strict_response_validation=True)
model = client.models.list().data[0].id
assert client.models.retrieve(model).id == model
image = "data:image/png;base64," + os.environ["PNG"]


def user(content):
    return {"role": "user", "content": content}


def session(raw):
    return raw.headers["X-Hermes-Session-Id"]


def refused(kind, request):
    try:
        request()
    except kind as error:
        return error.message
    raise AssertionError(f"no {kind.__name__}")


chats = client.chat.completions
history = [{"role": "system", "content": "Be brief."}, user("hello")]
first = chats.with_raw_response.create(model=model, messages=history, temperature=0.2)
assert first.parse().choices[0].message.content == "re: hello"
assert first.parse().usage.prompt_tokens_details.cached_tokens == 40

history += [first.parse().choices[0].message, user("run echo plum")]
with chats.stream(model=model, messages=history, stream_options={"include_usage": True}) as stream:
    whole = stream.get_final_completion()
assert "plum" in whole.choices[0].message.content
assert (whole.choices[0].finish_reason, whole.usage.total_tokens) == ("stop", 220)

history += [{"role": "assistant", "content": whole.choices[0].message.content}, user("run true")]
third = chats.with_raw_response.create(model=model, messages=history, stream=True)
assert "".join(chunk.choices[0].delta.content or "" for chunk in third.parse()).startswith("result:")
assert session(third) == session(first)

parts = [{"type": "text", "text": "look"}, {"type": "image_url", "image_url": {"url": image}}]
assert chats.create(model=model, messages=[user(parts)]).choices[0].message.content == "re: look"

responses = client.responses
raw = responses.with_raw_response.create(model=model, input="run echo pear")
made = raw.parse()
assert [item.type for item in made.output] == ["function_call", "function_call_output", "message"]
assert "pear" in made.output_text and responses.retrieve(made.id) == made
whole_history = [user("run echo pear"), *made.output, user("more")]
assert session(responses.with_raw_response.create(model=model, input=whole_history)) == session(raw)

with responses.stream(model=model, input="run echo fig", previous_response_id=made.id) as stream:
    deltas = "".join(event.delta for event in stream if event.type == "response.output_text.delta")
    assert "fig" in deltas and stream.get_final_response().output_text == deltas

parts = [{"type": "input_text", "text": "look"}, {"type": "input_image", "image_url": image}]
assert responses.create(model=model, input=[user(parts)]).output_text == "re: look"
waiting = responses.create(model=model, input="stall here", background=True)
assert (waiting.status, responses.cancel(waiting.id).status) == ("in_progress", "cancelled")

responses.delete(made.id)
refused(openai.NotFoundError, lambda: responses.retrieve(made.id))
refused(openai.AuthenticationError, openai.OpenAI(api_key="wrong").models.list)
failing = {"model": model, "messages": [user("fail")]}
assert "will not" in refused(openai.InternalServerError, lambda: chats.create(**failing))
assert "will not" in refused(openai.APIError, lambda: list(chats.create(**failing, stream=True)))
