"""An editor on the official ACP SDK. It takes its steps from argv, and prints what came of each."""

import asyncio
import json
import os
import sys

import acp
from acp import schema


def plain(model):
    return model.model_dump(mode="json", by_alias=True, exclude_none=True) if model else {}


class Editor:
    async def session_update(self, session_id, update, **_):
        self.seen["updates"].append(plain(update))
        if update.session_update == "agent_message_chunk":
            self.seen["text"] += update.content.text
            if self.step.get("cancel"):
                await self.agent.cancel(session_id=session_id)

    async def request_permission(self, session_id, tool_call, options, **_):
        self.seen["asked"].append(plain(tool_call))
        chosen = next(option for option in options if option.option_id == self.step["answer"])
        outcome = schema.AllowedOutcome(outcome="selected", option_id=chosen.option_id)
        return schema.RequestPermissionResponse(outcome=outcome)

    async def do(self, step):
        here = {"cwd": step.get("cwd", os.environ["PROJECT"])}
        if "new" in step:
            servers = [schema.McpServerStdio.model_validate(server) for server in step["new"]]
            response = await self.agent.new_session(mcp_servers=servers, **here)
            self.session = response.session_id
            return response
        if "load" in step:
            self.session = step["load"]
            return await self.agent.load_session(session_id=self.session, mcp_servers=[], **here)
        if "resume" in step:
            self.session = step["resume"]
            return await self.agent.resume_session(session_id=self.session, **here)
        if "choose" in step:
            return await self.agent.set_config_option(step["choose"], self.session, step["value"])
        if "offered" in step:
            # The provider's list comes when it comes.
            while True:
                response = await self.agent.set_config_option("mode", self.session, "default")
                if step["offered"] in json.dumps(plain(response)):
                    return response
                await asyncio.sleep(0.05)
        if "list" in step:
            return await self.agent.list_sessions(**here)
        if "mode" in step:
            return await self.agent.set_session_mode(session_id=self.session, mode_id=step["mode"])
        if "close" in step:
            return await self.agent.close_session(session_id=self.session)
        blocks = [{"type": "text", "text": step["say"]}, *step.get("with", [])]
        request = schema.PromptRequest.model_validate({"sessionId": self.session, "prompt": blocks})
        return await self.agent.prompt(session_id=self.session, prompt=request.prompt)


async def main(talaria, steps):
    editor, outcomes = Editor(), []
    async with acp.spawn_agent_process(editor, talaria, "acp", env=dict(os.environ), cwd="/") as (agent, _):
        editor.agent = agent
        able = (await agent.initialize(protocol_version=1)).agent_capabilities
        assert able.load_session and able.session_capabilities.resume is not None
        for step in steps:
            editor.step, editor.seen = step, {"updates": [], "asked": [], "text": ""}
            try:
                editor.seen["result"] = plain(await asyncio.wait_for(editor.do(step), 120))
            except acp.RequestError as error:
                editor.seen["error"] = str(error)
            # The SDK handles each update in a task of its own, which a round trip lets finish.
            await agent.list_sessions()
            outcomes.append(editor.seen)
    print(json.dumps(outcomes))


asyncio.run(main(*json.loads(sys.argv[1])))
