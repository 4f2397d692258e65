"""A tool's values are tool content in the text of an error too."""

import json
import subprocess
import sys
import urllib.parse
from contextlib import suppress

import pytest

from runspan import Privacy, wire
from runspan.events import Retry

VALUE = "Vq8t" + "Lm2X r7wK/é\n" + "p4Zd"
PIECES = ("Vq8t" + "Lm2X", "r7" + "wK", "p4" + "Zd")
ALL_SWITCHES = Privacy(content=True, tool_content=True, failed_tool_content=True)


def fail_with(text):
    raise ValueError(text)


QUOTING = {
    "as it is": lambda value: fail_with(f"bad {value}"),
    "by repr": lambda value: {}[value],
    "as JSON": lambda value: fail_with(json.dumps({"got": value})),
    "in a URL": lambda value: fail_with("/find?q=" + urllib.parse.quote_plus(value)),
    "cut short": lambda value: fail_with(f"bad {value[:7]}..."),
    "in capitals": lambda value: fail_with(value.upper()),
}
RULES = {
    "no tool switch": (Privacy(content=True), "given", {}),
    "its own key": (ALL_SWITCHES, "card", {"redact": ["card"]}),
    "a secret's name": (ALL_SWITCHES, "password", {}),
    "a code runner": (ALL_SWITCHES, "code", {"code_runner": True}),
}


def leaks(cap):
    return [piece for piece in PIECES if piece[:7].lower() in cap.everywhere().lower()]


def escapes(call):
    call()


def is_wrapped(call):
    try:
        call()
    except Exception as error:
        raise RuntimeError(f"the tool said: {error}") from error


def is_retold(call):
    try:
        call()
    except Exception as error:
        said = str(error)
    raise RuntimeError(said)


@pytest.mark.parametrize("way", [escapes, is_wrapped, is_retold])
@pytest.mark.parametrize("quote", QUOTING)
@pytest.mark.parametrize("rule", RULES)
def test_argument_is_in_no_error(traced, rule, quote, way):
    privacy, key, options = RULES[rule]
    cap = traced(privacy=privacy)
    tel = cap.telemetry

    def call():
        with tel.tool("t", input={key: VALUE}, **options), tel.attempt():
            QUOTING[quote](VALUE)

    with suppress(Exception), tel.workflow("w"), tel.dispatch("a"):
        way(call)
    assert [span.attributes["runspan.outcome"] for span in cap.spans] == ["failed"] * 4
    assert not leaks(cap)


class Opaque:
    def __str__(self):
        return VALUE


@pytest.mark.parametrize(
    "value", [VALUE.encode(), Opaque(), [Opaque()]], ids=["bytes", "object", "list"]
)
@pytest.mark.parametrize("rule", RULES)
def test_hidden_argument_that_cannot_be_read_is_in_no_error(traced, rule, value):
    privacy, key, options = RULES[rule]
    cap = traced(privacy=privacy, on_error=lambda error: None)
    tel = cap.telemetry
    with suppress(ValueError), tel.dispatch("a"), tel.tool("t", input={key: value}, **options):
        fail_with(f"bad {VALUE}")
    assert len(cap.spans) == 2
    assert not leaks(cap)


def test_what_a_tool_found_and_raised_is_withheld_and_says_why(traced):
    cap = traced(privacy=Privacy(content=True))
    with suppress(ValueError), cap.telemetry.dispatch("a"), cap.telemetry.tool("t"):
        fail_with(VALUE)
    (error,) = cap.notes("execute_tool t", "exception")
    assert error["exception.message.withheld"] == "tool_content"
    assert "fail_with" in cap.notes("invoke_agent a", "exception")[0]["exception.stacktrace"]
    assert not leaks(cap)


def test_result_of_a_call_that_worked_is_in_no_later_error_or_note(traced):
    cap = traced(privacy=Privacy(content=True))
    with suppress(ValueError), cap.telemetry.dispatch("a") as agent:
        cap.telemetry.tool("t").start().end(output={"rows": [VALUE]})
        agent.note(Retry(message=f"could not parse {VALUE}"))
        int(VALUE)
    assert "invalid literal" in cap.span("invoke_agent a").status.description
    assert not leaks(cap)


def test_error_that_has_nothing_to_do_with_a_tool_keeps_its_text(traced):
    cap = traced(privacy=Privacy(content=True))
    with suppress(ValueError), cap.telemetry.dispatch("a"):
        cap.telemetry.tool("t", input={"city": "Oslo"}).start().end(error="no such city")
        fail_with("rate limit reached")
    assert cap.span("invoke_agent a").status.description == "rate limit reached"


def test_failed_result_does_not_repeat_a_redacted_argument(traced):
    cap = traced(privacy=ALL_SWITCHES)
    tool = cap.telemetry.tool("t", input={"card": VALUE, "shop": "north"}, redact=["card"])
    tool.start().end(error=True, output={"why": f"north declined {VALUE}"})
    result = cap.json("execute_tool t", "gen_ai.tool.call.result")
    assert result == {"why": "north declined REDACTED"}


def test_command_of_a_code_runner_is_not_in_its_error(traced):
    cap = traced(privacy=ALL_SWITCHES)

    @cap.telemetry.tool(code_runner=True)
    def run(code):
        subprocess.run([sys.executable, "-c", code], check=True)

    with suppress(subprocess.CalledProcessError), cap.telemetry.dispatch("a"):
        run(f"x = {VALUE!r}\nraise SystemExit(3)")
    assert "non-zero" in cap.span("invoke_agent a").status.description
    assert not leaks(cap)


def test_rule_holds_from_the_moment_that_the_scope_is_made(cap, tel):
    tel.tool("run", code_runner=True)
    asked = {"type": "tool_call", "id": "1", "name": "run", "arguments": {"code": VALUE}}
    tel.chat("m").start().end(output=[{"role": "assistant", "parts": [asked]}])
    assert not leaks(cap)


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        ({"code": "rate_limit_exceeded"}, "rate_limit_exceeded"),
        ({"code": 429}, "429"),
        ({"status": "No user Ann Lee", "type": "not_found"}, "not_found"),
        ({"code": "ann@example.com"}, "_OTHER"),
    ],
)
def test_server_s_free_text_is_no_error_type(error, expected):
    assert wire.CHAT_COMPLETIONS.reply({"error": error}).error_type == expected
