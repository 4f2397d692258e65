"""What is recorded is what was sent, also when a message was edited in place."""

import pytest

from runspan import Privacy


class TestMessages:
    @pytest.mark.parametrize("history", ["all", "new"])
    def test_a_key_that_is_renamed_in_a_resent_message_shows(self, recorded, history):
        messages = pytest.importorskip("langchain_core.messages")
        tel, spans = recorded(privacy=Privacy(True, True, history=history))
        asked = messages.AIMessage(
            "", tool_calls=[{"name": "look", "id": "c1", "args": {"town": "Oslo"}}]
        )
        with tel.dispatch("a"):
            tel.chat("m", input=[asked]).start().end()
            arguments = asked.tool_calls[0]["args"]
            arguments["city"] = arguments.pop("town")
            tel.chat("m", input=[asked, messages.HumanMessage("Again")]).start().end()
        sent = spans()[1].attributes["gen_ai.input.messages"]
        assert "city" in sent and "town" not in sent
