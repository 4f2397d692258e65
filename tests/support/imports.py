"""Imports a file through the command line, and compares its figures with the true ones."""

import json
import tempfile
from datetime import datetime, timezone
from pathlib import Path

import pytest

from support.cli import runspan

START = 1_780_000_000  # the inputs below count seconds from here


def printed(*arguments):
    done = runspan(*arguments)
    if done.exit_code:
        pytest.fail(done.stderr[-300:])
    return done.stdout


def written_by_import(*arguments):
    with tempfile.TemporaryDirectory() as folder:
        printed("import", *arguments, "--otlp-json", out := Path(folder, "out.json"))
        return out.read_text(encoding="utf-8")


def plain(holder):
    pairs = [(pair["key"], pair["value"]) for pair in holder.get("attributes", [])]
    return {
        key: int(value["intValue"]) if "intValue" in value else next(iter(value.values()), None)
        for key, value in pairs
    }


class Span(dict):
    """A span's attributes, with its place and times beside them."""

    def __init__(self, fields, resource):
        super().__init__(plain(fields))
        self.name, self.id, self.trace = fields["name"], fields["spanId"], fields["traceId"]
        self.parent_id, self.parent = fields.get("parentSpanId") or None, None
        self.start, self.end = int(fields["startTimeUnixNano"]), int(fields["endTimeUnixNano"])
        self.seconds = (self.end - self.start) / 1e9
        self.events = [(event["name"], plain(event)) for event in fields.get("events", [])]
        self.is_error = fields.get("status", {}).get("code") == 2
        self.service = plain(resource).get("service.name")
        self.scope, self.outcome = self.get("runspan.scope"), self.get("runspan.outcome")

    def above(self):
        return [] if self.parent is None else [self.parent, *self.parent.above()]


def imported(*arguments):
    """The spans that `runspan import` writes, oldest first."""
    spans = [
        Span(fields, group.get("resource", {}))
        for line in written_by_import(*arguments).split("\n")
        if line
        for group in json.loads(line).get("resourceSpans", [])
        for scoped in group["scopeSpans"]
        for fields in scoped["spans"]
    ]
    by_id = {(span.trace, span.id): span for span in spans}
    assert len(by_id) == len(spans), "a span was written twice"
    for span in spans:
        span.parent = by_id.get((span.trace, span.parent_id))
    return sorted(spans, key=lambda span: span.start)


def of(spans, scope):
    return [span for span in spans if span.scope == scope]


def roots(spans):
    return [span for span in spans if span.parent_id is None]


def prompts(spans, agent):
    """The dispatches of the main agent. Every other dispatch is a sub-agent."""
    top = [s for s in of(spans, "dispatch") if not of(s.above(), "dispatch")]
    return [span for span in top if span.get("gen_ai.agent.name") == agent]


def stamp(second):
    moment = datetime.fromtimestamp(START + second, timezone.utc)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def write(path, *records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(record) + "\n" for record in records), encoding="utf-8")
    return path


def event(type, **payload):
    return "event_msg", {"type": type, **payload}


def counted(calls):
    last, running = ({"input_tokens": 100 * n, "output_tokens": 10 * n} for n in (1, calls))
    return event("token_count", info={"total_token_usage": running, "last_token_usage": last})


def user(second, content, **more):
    message = {"role": "user", "content": content}
    return {"type": "user", "timestamp": stamp(second), "message": message, **more}


def result(second, detail=None, **block):
    content = [{"type": "tool_result", "tool_use_id": "t1", "content": "Fine", **block}]
    return user(second, content, toolUseResult=detail)
