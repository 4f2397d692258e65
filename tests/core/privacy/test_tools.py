import json

import pytest

from runspan import Privacy

SPAN, ARGUMENTS, RESULT = "execute_tool t", "gen_ai.tool.call.arguments", "gen_ai.tool.call.result"


def content_of(cap):
    prefixes = ("runspan.tool.", ARGUMENTS, RESULT)
    return {k: v for k, v in cap.attributes(SPAN).items() if k.startswith(prefixes)}


def repeat_in_a_chat(tel, arguments, result):
    call = {"id": "c", "function": {"name": "t", "arguments": arguments}}
    messages = [
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": result},
    ]
    tel.chat("m", input=messages).start().end()


def test_tool_content_off_gives_key_names_and_a_type_even_in_messages(traced):
    cap = traced(privacy=Privacy(content=True))
    cap.telemetry.tool("t", input={"q": "MARK"}).start().end(output=["MARK"])
    repeat_in_a_chat(cap.telemetry, '{"q": "MARK"}', "MARK")
    assert content_of(cap) == {
        "runspan.tool.arguments.keys": ("q",),
        "runspan.tool.result.type": "array",
    }
    assert "MARK" not in cap.everywhere()


def test_values_are_copied_when_recorded_and_published_at_the_end(cap, tel):
    queued = []
    tel.attach(queued.append, detach="forget")
    arguments, result = {"url": "u"}, {"rows": [1]}
    with tel.tool("t", input=arguments) as tool:
        arguments["headers"] = {"X-Auth": "MARK"}
        tool.record(output=result)
        result["rows"].append("MARK")
    tel.flush()
    assert queued == cap.envelopes
    assert queued[0].event.input is None
    ended = queued[1].event.payload
    assert (ended.input.value, ended.output.value) == ({"url": "u"}, {"rows": [1]})


@pytest.mark.parametrize("ends", ["failed", "cancelled", "rejected"])
def test_call_that_did_not_succeed_shows_no_values_even_in_the_next_chat(cap, tel, ends):
    with tel.dispatch("a"):
        tel.tool("t", call_id="c", input={"q": "MARK"}).start().end(output="MARK", outcome=ends)
        repeat_in_a_chat(tel, {"q": "MARK"}, "MARK")
    assert "MARK" not in cap.everywhere()


def test_keys_that_a_rule_changed_show_neither_value(cap, tel):
    asked = {"q": "same", "to": {"host": "OLD-MARK"}, "gone": "GONE-MARK"}
    ran = {"q": "same", "to": {"host": "NEW-MARK"}, "added": "ADDED-MARK"}
    with tel.dispatch("a"):
        with tel.tool("t", call_id="c", input=asked) as tool:
            tool.record(executed_arguments=ran, output="sent to NEW-MARK")
        repeat_in_a_chat(tel, asked, "sent to NEW-MARK")
    hidden = dict.fromkeys(["gone", "added"], "REDACTED")
    assert cap.json(SPAN, ARGUMENTS) == {"q": "same", "to": {"host": "REDACTED"}, **hidden}
    assert "MARK" not in cap.everywhere()


@pytest.mark.parametrize("redact", [["ssn"], lambda text: text.replace("MARK", "REDACTED")])
def test_tools_own_policy_holds_at_any_depth_and_in_messages(cap, tel, redact):
    value = {"rows": [{"ssn": "MARK"}], "text": '{"ssn": "MARK"}'}
    tel.tool("t", input=value, redact=redact).start().end(output=value)
    repeat_in_a_chat(tel, value, value)
    assert cap.json(SPAN, RESULT)["rows"] == [{"ssn": "REDACTED"}]
    assert "MARK" not in cap.everywhere()


def test_redactor_that_raises_withholds_the_value(traced):
    def broken(text):
        raise ValueError(text)

    cap = traced(privacy=Privacy(True, True, redactor=broken))
    with cap.telemetry.dispatch("a", input="MARK"):
        assert cap.telemetry.tool("t")(lambda q: q)("MARK") == "MARK"
    assert cap.attributes(SPAN)["runspan.tool.result.withheld"] == "redactor_failed"
    assert "MARK" not in cap.everywhere()
    assert cap.reported()


def test_code_runners_arguments_never_leave(cap, tel):
    tel.tool("t", code_runner=True, input={"code": "MARK"}).start().end(output={"exit": 0})
    repeat_in_a_chat(tel, {"code": "MARK"}, "ok")
    assert cap.attributes(SPAN)["runspan.tool.arguments.withheld"] == "code_runner"
    assert cap.json(SPAN, RESULT) == {"exit": 0}
    assert "MARK" not in cap.everywhere()


@pytest.mark.parametrize(
    ("value", "kind"),
    [
        ("123", "string"),
        (123, "number"),
        ([1], "array"),
        (None, "null"),
    ],
)
def test_what_is_not_an_object_keeps_its_type(cap, tel, value, kind):
    tel.tool("t").start().end(output=value)
    assert content_of(cap) == {
        "gen_ai.tool.call.result": json.dumps({"result": value}, separators=(",", ":")),
        "runspan.tool.result.type": kind,
    }


def test_text_that_spells_an_object_is_an_object(cap, tel):
    tel.tool("t", input='{"a": 1}').start().end()
    assert cap.json(SPAN, ARGUMENTS) == {"a": 1}


@pytest.mark.parametrize("size", [65_537, 300_000, 20_000_000])
def test_value_over_the_limit_is_left_out_with_its_size(cap, tel, size):
    tel.tool("t").start().end(output="x" * size)
    assert cap.attributes(SPAN)["runspan.tool.result.omitted_chars"] == size
    assert len(cap.otlp()) < 1000


def test_value_at_the_limit_is_whole(cap, tel):
    tel.tool("t").start().end(output="x" * 65_536)
    assert cap.json(SPAN, "gen_ai.tool.call.result") == {"result": "x" * 65_536}


def test_unserialisable_value_is_reported_once_per_tool_and_never_printed(cap, tel):
    class Handle:
        def __repr__(self):
            return "MARK"

    for _ in range(3):
        tel.tool("t").start().end(output=Handle())
    assert {s.attributes["runspan.tool.result.withheld"] for s in cap.spans} == {"unserialisable"}
    assert "MARK" not in cap.everywhere()
    assert len(cap.reported()) == 1
