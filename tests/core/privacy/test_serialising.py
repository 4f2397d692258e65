import base64
import copy
import dataclasses
import datetime
import enum
import json
import math

import pydantic
import pytest
from support.scripted import support_run

from runspan import Privacy
from runspan._core.conventions.content import TAKES_STRUCTURE

RESULT, MESSAGES = "gen_ai.tool.call.result", "gen_ai.input.messages"


class Hit(pydantic.BaseModel):
    title: str = "x"
    rank: float = 2
    key: pydantic.SecretStr | None = None


@dataclasses.dataclass
class Point:
    x: int


class Slotted:
    __slots__ = ("me", "name")


class Colour(enum.Enum):
    RED = "red"


def cycles():
    mapping, items, slotted = {"name": "d"}, ["l"], Slotted()
    mapping["me"], slotted.me, slotted.name = mapping, slotted, "s"
    items.append(items)
    return [mapping, items, slotted]


@pytest.mark.parametrize(
    ("value", "recorded"),
    [
        (Hit(), {"title": "x", "rank": 2, "key": None}),
        (Hit(rank=math.inf, key="k"), {"title": "x", "rank": None, "key": "REDACTED"}),
        ([math.nan, math.inf, -math.inf], [None] * 3),
        ({"data": b"\xff\x00", "n": 1}, {"data": "[2 bytes]", "n": 1}),
        ((Point(1), Colour.RED, {3}), [{"x": 1}, "red", [3]]),
        ({1: datetime.date(2026, 1, 2)}, {"1": "2026-01-02"}),
        ({"a\ud83e": "a\ud83e b"}, {"a\ufffd": "a\ufffd b"}),
        (2**70, 2**70),
        (
            cycles(),
            [{"name": "d", "me": "[cycle]"}, ["l", "[cycle]"], {"me": "[cycle]", "name": "s"}],
        ),
        ({"embedding": [3.0, 4.0]}, {"embedding": {"dims": 2, "norm": 5.0}}),
        ({"embeddings": [[1, 1]]}, {"embeddings": [{"dims": 2, "norm": 1.4142}]}),
    ],
    ids=range(11),
)
def test_value_is_recorded_as_strict_json(cap, tel, value, recorded):
    tel.tool("t").start().end(output={"hit": value})
    assert cap.json("execute_tool t", RESULT) == {"hit": recorded}


def test_vectors_are_kept_on_request(traced):
    cap = traced(privacy=Privacy(tool_content=True, record_embeddings=True))
    cap.telemetry.tool("t").start().end(output={"embedding": [3.0, 4.0]})
    assert cap.json("execute_tool t", RESULT) == {"embedding": [3.0, 4.0]}


def test_deep_nesting_is_marked(cap, tel):
    deep = "bottom"
    for _ in range(5000):
        deep = {"a": deep}
    tel.tool("t").start().end(output=deep)
    assert cap.attributes("execute_tool t")[RESULT].rstrip("}").endswith('"[too deep]"')


def test_message_with_bytes_keeps_its_other_fields(cap, tel):
    tel.chat("m", input=[{"role": "user", "content": "hi", "raw": b"\xff\x00"}]).start().end()
    assert cap.json("chat m", MESSAGES)[0]["parts"] == [{"type": "text", "content": "hi"}]


def test_lone_surrogate_anywhere_still_encodes(cap, tel):
    bad = "a\ud83e"
    with tel.dispatch(bad, input=bad, session=bad, principal=bad, labels={bad: bad}):
        tel.tool(bad, call_id=bad, input={bad: bad}).start().end(error=ValueError(bad))
        tel.score(bad, label=bad, explanation=bad)
    assert "execute_tool a\ufffd".encode() in cap.otlp()


def test_other_scripts_are_not_escaped(cap, tel):
    tools = [{"name": "t", "description": "привет"}]
    tel.chat("m", input="東京", tools=tools).start().end()
    assert "東京" in cap.attributes("chat m")[MESSAGES]
    assert "привет" in cap.attributes("chat m")["gen_ai.tool.definitions"]


@pytest.mark.parametrize("history", ["all", "new"])
def test_callers_objects_are_not_changed(traced, history):
    tel = traced(privacy=Privacy(True, True, max_content_chars=300, history=history)).telemetry
    call = {"type": "tool_call", "id": "1", "name": "t", "arguments": {"password": "p"}}
    given = {
        "input": [{"role": "user", "content": "x" * 400}, {"role": "assistant", "parts": [call]}],
        "system": [{"type": "text", "content": "token=abc"}],
    }
    before = copy.deepcopy(given)
    tel.chat("m", **given).start().end()
    assert given == before


def test_iterators_are_not_consumed(cap, tel):
    @tel.tool()
    def relay(items):
        assert list(items) == [1, 2, 3]
        return iter([4, 5])

    assert list(relay(iter([1, 2, 3]))) == [4, 5]
    assert cap.attributes("execute_tool relay")["runspan.tool.result.withheld"] == "unserialisable"
    assert len(cap.reported()) == 1


def test_structured_profile_has_the_same_content_as_values(traced, cap, tel):
    structured = traced(profile="structured", privacy=Privacy(True, True))
    support_run(tel)
    support_run(structured.telemetry)
    value = structured.attributes("invoke_agent helper")[MESSAGES]
    assert isinstance(value, str) is not TAKES_STRUCTURE
    text = value if isinstance(value, str) else json.dumps(value, default=dict)
    assert json.loads(text) == cap.json("invoke_agent helper", MESSAGES)


JPEG = base64.b64encode(b"\xff\xd8\xff\xdb" + bytes(range(256)) * 600).decode()


@pytest.mark.parametrize(
    "value",
    [
        {"screenshot": JPEG, "title": "Checkout"},
        f"Image(data='{JPEG}', title='Checkout')",
        f"Checkout looks like this: {JPEG}",
        json.dumps({"url": f"data:image/jpeg;base64,{JPEG}", "t": "Checkout"}).replace("/", "\\/"),
    ],
    ids=["a field", "a printed object", "a sentence", "JSON with escaped slashes"],
)
def test_picture_in_a_text_leaves_its_size_and_the_text_stays(cap, tel, value):
    tel.tool("t").start().end(output=value)
    tel.chat("m", input=[{"role": "user", "content": str(value)}]).start().end()
    for span in cap.spans[: 1 + isinstance(value, str)]:
        assert "Checkout" in span.to_json()
        assert "characters]" in span.to_json()
