import base64
import json

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.needs import shared
from support.scripted import everything
from support.traced import Traced

from runspan import Privacy

INPUT = "gen_ai.input.messages"
Q, A = {"city": "Oslo"}, {"c": 4}
CONVERSATION = [
    {"role": "user", "parts": [{"type": "text", "content": "Weather?"}]},
    {"role": "assistant", "parts": [{"type": "tool_call", "id": "1", "name": "w", "arguments": Q}]},
    {"role": "tool", "parts": [{"type": "tool_call_response", "id": "1", "response": A}]},
]
SHAPES = {
    "conventions": CONVERSATION,
    "openai chat": [
        {"role": "user", "content": "Weather?"},
        {
            "role": "assistant",
            "content": None,
            "tool_calls": [{"id": "1", "function": {"name": "w", "arguments": json.dumps(Q)}}],
        },
        {"role": "tool", "tool_call_id": "1", "content": json.dumps(A)},
    ],
    "openai responses": [
        {"role": "user", "content": [{"type": "input_text", "text": "Weather?"}]},
        {"type": "function_call", "call_id": "1", "name": "w", "arguments": json.dumps(Q)},
        {"type": "function_call_output", "call_id": "1", "output": json.dumps(A)},
    ],
    "anthropic": [
        {"role": "user", "content": [{"type": "text", "text": "Weather?"}]},
        {
            "role": "assistant",
            "content": [{"type": "tool_use", "id": "1", "name": "w", "input": Q}],
        },
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", "content": A}]},
    ],
    "gemini": [
        {"role": "user", "parts": [{"text": "Weather?"}]},
        {"role": "model", "parts": [{"functionCall": {"id": "1", "name": "w", "args": Q}}]},
        {"role": "user", "parts": [{"functionResponse": {"id": "1", "name": "w", "response": A}}]},
    ],
    "bedrock": [
        {"role": "user", "content": [{"text": "Weather?"}]},
        {
            "role": "assistant",
            "content": [{"toolUse": {"toolUseId": "1", "name": "w", "input": Q}}],
        },
        {"role": "user", "content": [{"toolResult": {"toolUseId": "1", "content": A}}]},
    ],
}


@pytest.mark.parametrize("shape", SHAPES)
def test_each_providers_messages_leave_in_the_conventions_shape(traced, cap, tel, shape):
    tel.chat("m", input=SHAPES[shape]).start().end()
    assert cap.json("chat m", INPUT) == CONVERSATION
    without_tools = traced(privacy=Privacy(content=True))
    without_tools.telemetry.chat("m", input=SHAPES[shape]).start().end()
    assert "Weather?" in without_tools.everywhere()
    assert "Oslo" not in without_tools.everywhere()


def test_image_is_noted_and_its_bytes_stay_behind(cap, tel):
    uri = "data:image/png;base64," + base64.b64encode(b"pix" * 500_000).decode()
    parts = [
        {"type": "text", "text": f"See {uri}"},
        {"type": "image_url", "image_url": {"url": uri}},
    ]
    tel.chat("m", input=[{"role": "user", "content": parts}]).start().end()
    assert cap.json("chat m", INPUT)[0]["parts"] == [
        {"type": "text", "content": "See data:image/png;base64,[2000000 characters]"},
        {"type": "blob", "modality": "image", "mime_type": "image/png"},
    ]


def test_long_list_keeps_its_newest_whole_messages(traced):
    cap = traced(privacy=Privacy(content=True, max_content_chars=4096))
    texts = [f"{index:04}" * 250 for index in range(200)]
    cap.telemetry.chat("m", input=[{"role": "user", "content": t} for t in texts]).start().end()
    assert len(cap.attributes("chat m")[INPUT]) <= 4096
    assert [m["parts"][0]["content"] for m in cap.json("chat m", INPUT)] == texts[-3:]
    assert cap.attributes("chat m")["runspan.input.omitted_messages"] == 197


def chats(traced, histories, history="new"):
    cap = traced(privacy=Privacy(content=True, history=history))
    with cap.telemetry.dispatch("a"):
        for messages in histories:
            cap.telemetry.chat("m", input=messages).start().end()
    sent = [json.loads(span.attributes[INPUT]) for span in cap.named("chat m")]
    return cap, [[message["parts"][0]["content"] for message in each] for each in sent]


def user(*texts):
    return [{"role": "user", "content": text} for text in texts]


def test_new_history_grows_in_line_with_the_turns(traced):
    texts = [f"{index:04}" * 250 for index in range(200)]
    cap, sent = chats(traced, (user(*texts[: turn + 1]) for turn in range(200)))
    assert sent == [[text] for text in texts]
    assert len(cap.otlp()) < 2 * 200_000


def test_new_history_follows_compaction_and_repeats(traced):
    histories = [user("a", "b"), user("a", "b"), user("sum", "b", "c"), user("sum", "b", "c", "c")]
    assert chats(traced, histories)[1] == [["a", "b"], ["b"], ["sum", "c"], ["c"]]


@pytest.mark.parametrize("history", ["new", "all"])
def test_message_edited_in_place_is_sent_as_it_now_is(traced, history):
    def histories():
        messages = user(["a"])
        yield messages
        messages[0]["content"][0] = "z"
        messages += user("b")
        yield messages

    assert chats(traced, histories(), history)[1] == [["a"], ["z", "b"]]


SCHEMAS = {
    INPUT: "input-messages",
    "gen_ai.output.messages": "output-messages",
    "gen_ai.system_instructions": "system-instructions",
    "gen_ai.tool.definitions": "tool-definitions",
    "gen_ai.tool.call.arguments": "tool-call-arguments",
    "gen_ai.tool.call.result": "tool-call-result",
}


@pytest.mark.parametrize("key", SCHEMAS)
@pytest.mark.parametrize("tool_content", [True, False])
def test_content_passes_the_upstream_schemas(traced, key, tool_content):
    schema = json.loads(shared("semconv", "upstream", f"gen-ai-{SCHEMAS[key]}.json").read_bytes())
    # These schemas require `finish_reason`, which the conventions have since deprecated.
    cap = traced(privacy=Privacy(True, tool_content), older_names=True)
    everything(cap.telemetry)
    values = [span.attributes[key] for span in cap.spans if key in span.attributes]
    assert bool(values) == (tool_content or ".call." not in key)
    for value in values:
        jsonschema.validate(json.loads(value), schema)


def test_rule_that_comes_later_holds_for_messages_seen_before(cap, tel):
    with tel.dispatch("a"):
        tel.chat("before", input=CONVERSATION).start().end()
        tel.tool("w", call_id="1").start().end(error=True)
        tel.chat("after", input=CONVERSATION).start().end()
    assert "Oslo" in cap.attributes("chat before")[INPUT]
    assert "Oslo" not in cap.attributes("chat after")[INPUT]


PIECES = ["a", " ", "\n", "\0", "{", '{"token": 1}', "password=", "sk-", "x" * 20, "\ud83e", "東"]


@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=5).map("".join), min_size=1, max_size=3))
def test_plain_text_leaves_just_as_text_parts_do(texts):
    cap = Traced(privacy=Privacy(content=True, max_content_chars=200))
    with cap.telemetry as tel, tel.dispatch("a"):
        tel.chat("m", input=user(*texts)).start().end()
        for _ in range(2):
            tel.chat("m", input=user(*([text] if text else [] for text in texts))).start().end()
    plain, parts, again = (span.attributes for span in cap.named("chat m"))
    assert dict(plain) == dict(parts) == dict(again)


@pytest.mark.parametrize("chars", [900, 5000, 50_000])
def test_one_long_message_never_costs_the_instructions(traced, chars):
    cap = traced(privacy=Privacy(content=True, max_content_chars=1000))
    asked = [
        {"role": "system", "content": "Be brief. " * 9},
        {"role": "user", "content": "x" * chars},
    ]
    cap.telemetry.chat("m", input=asked).start().end()
    assert [message["role"] for message in cap.json("chat m", "gen_ai.input.messages")] == [
        "system"
    ]
    assert cap.attributes("chat m")["runspan.input.omitted_chars"] >= chars
