"""Small files in the shapes that other tracers and agents write, and what commands make of them."""

import json
from datetime import datetime, timezone

import pytest

from support.cli import imported, runspan

START = 1_780_000_000  # the inputs below count seconds from here
TRACE = "0af7651916cd43dd8448eb211c80319c"
QUESTION, ANSWER = "Where is parcel seven?", "It left the depot at noon."
ONE_RUN = {
    "runs": 1,
    "model_calls": 1,
    "tool_calls": 1,
    "failed_tool_calls": 1,
    "input_tokens": 120,
    "output_tokens": 30,
}


def printed(*arguments):
    done = runspan(*arguments)
    if done.exit_code:
        pytest.fail(done.stderr[:200])
    return done.stdout


def total(path, *names):
    found = json.loads(printed("report", path, "--json"))["total"]
    return {name: found[name] for name in names or ONE_RUN}


def conversation(path):
    return printed("show", path, "--conversation", "--content", "--tool-content")


def outcomes(path, scope):
    attributes = [span.attributes for span in imported(path.parent, path)]
    return [each["runspan.outcome"] for each in attributes if each["runspan.scope"] == scope]


def gemini(role, text):
    return {"role": role, "parts": [{"text": text}]}


@pytest.fixture
def saved(tmp_path):
    """`saved(record, ...)` writes one record on each line, unless they are to be indented."""

    def write(*records, indent=None):
        path = tmp_path / "saved.json"
        text = "".join(json.dumps(record, indent=indent) + "\n" for record in records)
        path.write_text(text, encoding="utf-8")
        return path

    return write


def ns(seconds):
    return (START + seconds) * 10**9


def ms(seconds):
    return (START + seconds) * 1000


def iso(seconds):
    return datetime.fromtimestamp(START + seconds, timezone.utc).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def hex_id(number):
    return f"{number:016x}"


def pairs(attributes):
    return [
        {"key": key, "value": {"intValue": str(v)} if type(v) is int else {"stringValue": v}}
        for key, v in attributes.items()
    ]


def span(number, parent, name, attributes, failed=False, events=()):
    """Span 1 lasts ten seconds. Each other starts at its own number."""
    return {
        "traceId": TRACE,
        "spanId": hex_id(number),
        "parentSpanId": hex_id(parent) if parent else "",
        "name": name,
        "startTimeUnixNano": str(ns(number)),
        "endTimeUnixNano": str(ns(number + (10 if number == 1 else 1))),
        "attributes": pairs(attributes),
        "status": {"code": 2} if failed else {},
        "events": [
            {"name": event, "timeUnixNano": str(ns(number)), "attributes": pairs(fields)}
            for event, fields in events
        ],
    }


def group(*spans):
    return {
        "resource": {"attributes": pairs({"service.name": "shop"})},
        "scopeSpans": [{"scope": {"name": "shop"}, "spans": list(spans)}],
    }


def request(*spans):
    return {"resourceSpans": [group(*spans)]}


AGENT = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "courier"}
TOKENS = {"gen_ai.usage.input_tokens": 120, "gen_ai.usage.output_tokens": 30}
CHAT = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-4o", **TOKENS}
TOOL = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "lookup"}
STEPS = [  # number, parent, name, attributes, failed
    (1, None, "invoke_agent courier", AGENT, False),
    (2, 1, "chat gpt-4o", CHAT, False),
    (3, 1, "execute_tool lookup", TOOL, True),
]
SPANS = [span(*step) for step in STEPS]
