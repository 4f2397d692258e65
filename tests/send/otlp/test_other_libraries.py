"""Other libraries' spans obey the policy behind the guard."""

import pytest
from support.leaks import INFERENCE, LLMETRY, PW, guarded, has_a_secret

from runspan import Privacy

CHAT, TOOL = {"gen_ai.operation.name": "chat"}, {"gen_ai.operation.name": "execute_tool"}
FOREIGN = {
    "anthropic.tool_result.content": (TOOL, "tool_content"),
    "gen_ai.tool.call.result": (TOOL, "tool_content"),
    "pydantic_ai.tool.deferral.metadata": (TOOL, "tool_content"),
    "pydantic_ai.decision.state": (CHAT, "content"),
    "pydantic_ai.decision.questions": (CHAT, "content"),
    "gen_ai.request.extra_body": (CHAT, "content"),
    "error.message": (CHAT, "content"),
    "gen_ai.memory.query.text": (CHAT, "content"),
    "gen_ai.memory.records": (CHAT, "content"),
    "traceloop.prompt.template": (LLMETRY, "content"),
    "traceloop.prompt.template_variables.name": (LLMETRY, "content"),
    "mcp.response.value": (LLMETRY, "tool_content"),
    "input.documents.0.document.content": (INFERENCE, "content"),
    "input.images.0.image.url": (INFERENCE, "content"),
    "llm.input_messages.0.message.contents.0.message_content.text": (INFERENCE, "content"),
    "langfuse.observation.input": ({"langfuse.observation.type": "generation"}, "content"),
    "langfuse.observation.output": ({"langfuse.observation.type": "tool"}, "tool_content"),
    "mlflow.spanInputs": ({"mlflow.spanType": '"CHAT_MODEL"'}, "content"),
    "mlflow.spanOutputs": ({"mlflow.spanType": '"TOOL"'}, "tool_content"),
}


class TestOtherLibrariesSpans:
    @pytest.mark.parametrize("key", FOREIGN)
    def test_a_content_attribute_obeys_its_switch(self, key):
        marks, switch = FOREIGN[key]
        attributes, off = {**marks, key: "said here"}, {"content": False, "tool_content": False}
        assert "said here" not in guarded(Privacy(**off), attributes)
        assert "said here" not in guarded(
            Privacy(**{name: name != switch for name in off}), attributes
        )
        assert "said here" in guarded(Privacy(True, True), attributes)

    @pytest.mark.parametrize(
        "event, key",
        [("db.query.result", "db.query.result.document"), ("gen_ai.choice", "message.content")],
    )
    def test_so_does_an_event_s(self, event, key):
        assert "said here" not in guarded(
            Privacy(False, False), LLMETRY, (event, {key: "said here"})
        )

    @pytest.mark.parametrize(
        "key",
        [
            "anthropic.request.id",
            "gen_ai.prompt.name",
            "input.mime_type",
            "langfuse.observation.model.name",
        ],
    )
    def test_a_plain_attribute_stays(self, key):
        assert "kept" in guarded(Privacy(False, False), {**CHAT, key: "kept"})

    def test_a_secret_in_a_header_attribute_goes(self):
        attributes = {**CHAT, "http.request.header.x-api-key": [PW]}
        assert not has_a_secret(guarded(Privacy(False, False), attributes))
