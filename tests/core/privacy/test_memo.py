"""A message that is sent again is not gated again, unless it or its tool's rule has changed."""

import dataclasses
import datetime
import json

import pydantic
import pytest

from runspan import Privacy
from runspan._core.wire import parts

INPUT = "gen_ai.input.messages"


class Model(pydantic.BaseModel, validate_assignment=True):
    role: str
    content: list[dict]


@dataclasses.dataclass
class Record:
    role: str
    content: list


@dataclasses.dataclass(slots=True)
class Slotted:
    role: str
    content: list


def replace_the_parts(message):
    parts = [{"type": "text", "text": "after"}]
    message.update(content=parts) if type(message) is dict else setattr(message, "content", parts)


def parts_of(message):
    return message["content"] if type(message) is dict else message.content


EDITS = {
    "a new value": replace_the_parts,
    "deep inside": lambda message: parts_of(message)[0].update(text="after"),
    "one more part": lambda message: parts_of(message).append({"type": "text", "text": "after"}),
}


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("kind", [dict, Model, Record, Slotted])
def test_message_edited_in_place_is_sent_as_it_is_now(cap, tel, kind, edit):
    message = kind(role="user", content=[{"type": "text", "text": "before"}])
    with tel.dispatch("helper"):
        for model in ("first", "second"):
            tel.chat(model, input=[message]).start().end()
        EDITS[edit](message)
        tel.chat("third", input=[message]).start().end()
    assert cap.attributes("chat first")[INPUT] == cap.attributes("chat second")[INPUT]
    assert cap.json("chat third", INPUT)[0]["parts"][-1]["content"] == "after"


def test_rule_that_comes_later_holds_for_a_message_sent_before(cap, tel):
    call = {"type": "tool_use", "id": "c1", "name": "pay", "input": {"iban": "DE-canary"}}
    messages = [{"role": "assistant", "content": [call]}]
    with tel.dispatch("helper"):
        tel.chat("before", input=messages).start().end()
        tel.tool("pay", call_id="c1", redact=["iban"]).start().end()
        tel.chat("after", input=messages).start().end()
    assert "DE-canary" in cap.attributes("chat before")[INPUT]
    assert cap.json("chat after", INPUT)[0]["parts"][0]["arguments"] == {"iban": "REDACTED"}


def test_redact_function_is_not_asked_again_on_every_turn(cap, tel):
    seen, messages = [], []
    search = tel.tool("search", redact=lambda text: seen.append(text) or text)(lambda: None)
    with tel.dispatch("helper"):
        search()
        for turn in range(30):
            result = {"role": "tool", "name": "search", "content": f"result {turn}"}
            messages.append(result | {"tool_call_id": f"c{turn}"})
            tel.chat("m", input=messages).start().end()
    assert 1 <= seen.count("result 0") <= 2


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("kind", [dict, Model, Record])
def test_with_only_new_messages_an_edited_one_is_sent_again(traced, kind, edit):
    cap = traced(privacy=Privacy(content=True, history="new"))
    tel, messages = cap.telemetry, []
    with tel.dispatch("helper"):
        for model in ("first", "second", "third", "fourth"):
            messages.append(kind(role="user", content=[{"type": "text", "text": model}]))
            if model == "third":
                EDITS[edit](messages[0])
            tel.chat(model, input=messages).start().end()
    said = [[m["parts"][-1]["content"] for m in cap.json(s.name, INPUT)] for s in cap.spans[:4]]
    assert said == [["first"], ["second"], ["after", "third"], ["fourth"]]


def test_resent_message_is_read_once(tel, monkeypatch):
    read, real = [], parts.read_parts
    monkeypatch.setattr(parts, "read_parts", lambda content: read.append(1) or real(content))
    messages = []
    with tel.dispatch("helper"):
        for turn in range(50):
            messages.append({"role": "user", "name": "ann", "content": f"message {turn}"})
            tel.chat("m", input=messages).start().end()
    assert len(read) <= 4 * 50


@dataclasses.dataclass
class Shelf:
    left: list
    right: list
    tags: set
    count: object = 1
    opened: object = datetime.timedelta(seconds=1)


def rename_a_key(shelf):
    shelf.left[0].content["b"] = shelf.left[0].content.pop("a")


DEEP_EDITS = {
    "an item moves to the next list": lambda shelf: shelf.right.insert(0, shelf.left.pop()),
    "two items change places": lambda shelf: shelf.left.reverse(),
    "a set grows": lambda shelf: shelf.tags.add("new"),
    "a key is renamed": rename_a_key,
    "one becomes true": lambda shelf: setattr(shelf, "count", True),
    "a time is replaced": lambda shelf: setattr(shelf, "opened", datetime.timedelta(seconds=2)),
    "a slot is set": lambda shelf: setattr(shelf.left[1], "role", "other"),
    "plain data gains an object": lambda shelf: shelf.left[0].content.update(a=Record("x", [])),
    "a list comes to hold itself": lambda shelf: shelf.right.append(shelf.right),
}


@pytest.mark.parametrize("edit", DEEP_EDITS)
def test_resent_message_leaves_as_it_would_if_it_were_new(cap, tel, edit):
    shelf = Shelf([Record("a", {"a": 1}), Slotted("b", [])], [Record("c", [])], {"old"})
    messages = [{"role": "tool", "tool_call_id": "c1", "content": shelf}]
    with tel.dispatch("helper"):
        for model in ("first", "second"):
            tel.chat(model, input=messages).start().end()
        DEEP_EDITS[edit](shelf)
        tel.chat("resent", input=messages).start().end()
    tel.chat("new", input=messages).start().end()
    second, resent, new = (cap.json(f"chat {name}", INPUT) for name in ("second", "resent", "new"))
    assert json.dumps(resent) == json.dumps(new) != json.dumps(second)
