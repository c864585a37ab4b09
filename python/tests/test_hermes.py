import json
import os
from contextlib import chdir
from unittest import mock

from support import ECHO, MODEL_URL, Case, call, offered, sent, steps

from run_agent import AIAgent
from talaria import TurnError


class Scripts(Case):
    def hermes(self, **options):
        self.enterContext(mock.patch.dict(os.environ, TALARIA_HOME=str(self.home)))
        self.enterContext(chdir(self.workspace))
        agent = AIAgent(quiet_mode=True, **options)
        self.addCleanup(agent.close)
        return agent

    def test_each_chat_stands_alone_and_the_options_take_effect(self):
        agent = self.hermes(
            base_url=MODEL_URL,
            api_key="key-1234567890",
            model="mine",
            max_tokens=777,
            enabled_toolsets=["file", "terminal"],
            disabled_toolsets=["terminal"],
            ephemeral_system_prompt="Be a pirate.",
        )
        pieces = []
        self.assertEqual(agent.chat(steps(["say", "Ahoy there"]), pieces.append), "Ahoy there")
        self.assertEqual(pieces, ["Ahoy ", "there"])
        echo = agent.chat(steps(ECHO))
        request = json.loads(echo)["request"]
        self.assertEqual(
            (request["model"], request["max_tokens"], sent(echo, "assistant")), ("mine", 777, [])
        )
        self.assertEqual({"read_file", "terminal"} & set(offered(echo)), {"read_file"})
        self.assertIn("Be a pirate.", sent(echo, "system")[0])

    def test_the_messages_of_a_result_continue_its_session(self):
        (self.workspace / "note").write_text("milk")
        seen = []
        agent = self.hermes(tool_complete_callback=lambda *arguments: seen.append(arguments))
        first = agent.run_conversation(steps(call("read_file", path="note"), ["say", "Milk."]))
        self.assertEqual([m["role"] for m in first["messages"]], ["user", "assistant", "tool", "assistant"])
        self.assertEqual(
            (first["final_response"], first["api_calls"], first["completed"]), ("Milk.", 2, True)
        )
        self.assertEqual(seen[0][1:], ("read_file", {"path": "note"}, first["messages"][2]["content"]))
        second = agent.run_conversation(steps(ECHO), "Be brief.", conversation_history=first["messages"])
        self.assertEqual((second["session_id"], len(second["messages"])), (first["session_id"], 6))
        self.assertEqual(second["total_tokens"], 330)
        self.assertIn("milk", sent(second["final_response"], "tool")[0])
        self.assertIn("Be brief.", sent(second["final_response"], "system")[0])

    def test_a_history_from_elsewhere_reaches_the_model(self):
        history = [{"role": "user", "content": "I am Ada."}, {"role": "assistant", "content": "Hello, Ada."}]
        result = self.hermes().run_conversation(steps(ECHO), conversation_history=history)
        self.assertIn("Hello, Ada.", "".join(sent(result["final_response"], "user")))
        self.assertEqual((result["messages"][:2], len(result["messages"])), (history, 4))

    def test_a_failure_is_in_the_result_and_raised_by_chat(self):
        agent, script = self.hermes(), steps(["fail", "out of sorts"])
        result = agent.run_conversation(script)
        self.assertEqual((result["completed"], result["failed"]), (False, True))
        self.assertIn("out of sorts", result["error"])
        self.assertRaisesRegex(TurnError, "out of sorts", agent.chat, script)

    def test_an_argument_with_no_effect_warns_at_the_callers_line(self):
        with self.assertWarnsRegex(UserWarning, "`save_trajectories` has no effect") as warned:
            AIAgent(save_trajectories=True)
        self.assertEqual(warned.filename, __file__)
