"""Hermes' `AIAgent` on Talaria, for scripts that were written for it. New code should use `talaria.Agent`."""

import contextlib
import copy
import json
import warnings
from collections import Counter
from collections.abc import Callable
from typing import Any

import talaria
from talaria._agent import names
from talaria._process import Message
from talaria._session import Turn, log

__all__ = ["AIAgent"]

Callback = Callable[..., Any] | None

# Beside None and False: values that ask for what Talaria does anyway, or that are Hermes' defaults.
HARMLESS: dict[str, object] = {
    "checkpoint_max_file_size_mb": 10,
    "checkpoint_max_snapshots": 20,
    "checkpoint_max_total_size_mb": 500,
    "load_soul_identity": True,
    "log_prefix": "",
    "log_prefix_chars": 100,
    "quiet_mode": True,
    "tool_delay": 0,
    "tool_progress_mode": "all",
}
EARLIER = "The conversation so far, which was held elsewhere, as JSON:\n"


class AIAgent:
    """Each call is a new conversation, unless it is given the `messages` of an earlier one."""

    def __init__(
        self,
        base_url: str | None = None,
        api_key: str | None = None,
        provider: str | None = None,
        api_mode: str | None = None,
        *,
        model: str = "",
        max_iterations: int | None = None,
        max_tokens: int | None = None,
        enabled_toolsets: list[str] | None = None,
        disabled_toolsets: list[str] | None = None,
        ephemeral_system_prompt: str | None = None,
        clarify_callback: Callback = None,
        stream_delta_callback: Callback = None,
        reasoning_callback: Callback = None,
        tool_start_callback: Callback = None,
        tool_complete_callback: Callback = None,
        tool_progress_callback: Callback = None,
        **others: object,
    ) -> None:
        _warn_of(others)
        self.base_url, self.provider, self.model = base_url, provider, model
        self.ephemeral_system_prompt = ephemeral_system_prompt
        self.stream_delta_callback, self.reasoning_callback = stream_delta_callback, reasoning_callback
        self.tool_start_callback, self.tool_complete_callback = tool_start_callback, tool_complete_callback
        self.tool_progress_callback = tool_progress_callback
        self.session_id: str | None = None
        withheld = names(disabled_toolsets or ())
        self._options: dict[str, Any] = {
            "base_url": base_url,
            "api_key": api_key,
            "provider": provider,
            "toolsets": enabled_toolsets,
            "max_turns": max_iterations,
            "on_clarify": clarify_callback and (lambda q: clarify_callback(q.text, list(q.choices) or None)),
            "_more": {"api_mode": api_mode, "max_tokens": max_tokens, "disabled_toolsets": withheld},
        }
        self._agent: talaria.Agent | None = None
        # What the open agent was made with, and the messages that its session holds.
        self._made_with = ("", "")
        self._messages: list[Message] = []
        self._spent = Counter[str]()
        self._cost_usd = 0.0

    def chat(self, message: str, stream_callback: Callback = None) -> str:
        """The answer's text. Raises `talaria.TurnError` if the model fails, where text would hide that."""
        result = self.run_conversation(message, stream_callback=stream_callback)
        if result["failed"]:
            raise talaria.TurnError(result["error"], partial=result["final_response"])
        if "error" in result:
            log.warning("%s", result["error"])
        return str(result["final_response"])

    def run_conversation(
        self,
        user_message: str | list[Message],
        system_message: str | None = None,
        conversation_history: list[Message] | None = None,
        task_id: str | None = None,
        stream_callback: Callback = None,
        **others: object,
    ) -> dict[str, Any]:
        """Runs one turn. One that ends with no answer has `completed` false, and the cause in `error`."""
        _warn_of({"task_id": task_id, **others})
        turn, history = Turn(_text_of(user_message)), list(conversation_history or ())
        agent = self._agent_for(system_message, history)
        self._messages = []
        error = None
        try:
            with contextlib.closing(agent._run(turn)) as events:
                for event in events:
                    self._show(agent, event, stream_callback)
        except talaria.TurnError as ended:
            error = ended
        added = agent._session.messages()
        self._messages = copy.deepcopy(history + added)
        return self._result(turn.account, error, added) | {"messages": history + added}

    def interrupt(self, message: str | None = None) -> None:
        """Stops the running turn, from another thread or a callback."""
        _warn_of({"message": message})
        if self._agent:
            self._agent.interrupt()

    def close(self) -> None:
        """Ends the process. Another is started if the agent is used again."""
        if self._agent:
            self._agent.close()
        self._agent = None

    def _agent_for(self, system_message: str | None, history: list[Message]) -> talaria.Agent:
        """The session that holds exactly `history`."""
        of_history = [_text_of(m["content"]) for m in history if m.get("role") == "system"]
        prompts = [system_message, *of_history, self.ephemeral_system_prompt]
        made_with = (self.model, "\n\n".join(dict.fromkeys(prompt for prompt in prompts if prompt)))
        goes_on = bool(history) and history == self._messages
        if goes_on and not made_with[1]:
            made_with = (self.model, self._made_with[1])
        if goes_on and self._agent and made_with == self._made_with:
            return self._agent
        self.close()
        resume = self.session_id if goes_on else None
        agent = talaria.Agent(
            model=self.model, instructions=made_with[1] or None, resume=resume, **self._options
        )
        self._agent, self._made_with, self.session_id = agent, made_with, agent.session_id
        if not goes_on and (earlier := [m for m in history if m.get("role") != "system"]):
            # Nothing says where those results came from, so they may be a stranger's text.
            has_results = any(m.get("role") == "tool" for m in earlier)
            outside = "tool results in conversation_history" if has_results else None
            text = EARLIER + json.dumps(earlier, ensure_ascii=False, default=str)
            agent._session.process.send({"type": "note", "key": "", "text": text, "outside": outside})
        return agent

    def _show(self, agent: talaria.Agent, event: talaria.Event, stream_callback: Callback) -> None:
        progress = self.tool_progress_callback
        match event:
            case talaria.Text(text):
                for callback in filter(None, [self.stream_delta_callback, stream_callback]):
                    callback(text)
            case talaria.Thinking(text) if self.reasoning_callback:
                self.reasoning_callback(text)
            case talaria.ToolStarted(call, name, summary) if progress or self.tool_start_callback:
                arguments, _ = _call_in(agent._session.messages(), call)
                if progress:
                    progress("tool.started", name, summary, arguments)
                if self.tool_start_callback:
                    self.tool_start_callback(call, name, arguments)
            case talaria.ToolFinished(call, name, status, detail, seconds):
                if progress:
                    progress("tool.completed", name, None, None, duration=seconds, is_error=status != "ok")
                if self.tool_complete_callback:
                    arguments, result = _call_in(agent._session.messages(), call)
                    self.tool_complete_callback(call, name, arguments, result or detail)

    def _result(
        self, account: talaria.Answer | None, error: talaria.TurnError | None, added: list[Message]
    ) -> dict[str, Any]:
        """As in Hermes, the counts of tokens and the cost add up over the agent's life."""
        spent, reason = self._spent, error.reason if error else "answered"
        if account:
            spent.update(sent=account.input_tokens, cached=account.cached_tokens, out=account.output_tokens)
            self._cost_usd += account.cost_usd or 0
        replies = [message for message in added if message["role"] == "assistant"]
        return {
            "final_response": account.text if account else "",
            "last_reasoning": next((m["reasoning"] for m in reversed(replies) if "reasoning" in m), None),
            "api_calls": len(replies),
            "completed": error is None,
            "failed": reason == "failed",
            "partial": reason in ("repeated_failure", "cut_off"),
            "interrupted": reason == "interrupted",
            "turn_exit_reason": reason,
            "model": account.model if account else self.model,
            "provider": account.provider if account else self.provider,
            "base_url": self.base_url,
            "input_tokens": spent["sent"] - spent["cached"],
            "output_tokens": spent["out"],
            "cache_read_tokens": spent["cached"],
            "prompt_tokens": spent["sent"],
            "completion_tokens": spent["out"],
            "total_tokens": spent["sent"] + spent["out"],
            "estimated_cost_usd": self._cost_usd,
            "cost_status": "estimated" if account and account.cost_usd is not None else "unknown",
            "session_id": self.session_id,
        } | ({"error": str(error)} if error else {})


def _warn_of(arguments: dict[str, object]) -> None:
    for name, value in arguments.items():
        if value is not None and value is not False and value != HARMLESS.get(name):
            warnings.warn(f"`{name}` has no effect in Talaria; see docs/python.md", stacklevel=3)


def _text_of(content: str | list[Message]) -> str:
    if isinstance(content, str):
        return content
    if not isinstance(content, list) or not all(isinstance(p, dict) and "text" in p for p in content):
        raise TypeError("a message must be text, or a list of text parts; images need `talaria --image`")
    return "\n".join(part["text"] for part in content)


def _call_in(messages: list[Message], call: str) -> tuple[Message, str | None]:
    """The arguments and the result of a call. One that another call made has neither."""
    result = next((m["content"] for m in messages if m.get("tool_call_id") == call), None)
    for made in (made for m in messages for made in m.get("tool_calls", ()) if made["id"] == call):
        with contextlib.suppress(ValueError):
            return json.loads(made["function"]["arguments"]), result
    return {}, result
