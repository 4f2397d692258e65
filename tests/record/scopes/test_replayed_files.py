"""Files from other releases open, and odd names do not raise."""

import json
import subprocess
import sys

import pytest

import runspan
from runspan import Usage, events


def one(spans, name):
    (span,) = [span for span in spans() if span.name == name]
    return span


def imported(path, out):
    command = [sys.executable, "-m", "runspan", "import", path, "--otlp-json", out]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return {
        span["name"]: span
        for line in out.read_text().splitlines()
        for resource in json.loads(line)["resourceSpans"]
        for scope in resource["scopeSpans"]
        for span in scope["spans"]
    }


@pytest.fixture
def trace_file(tmp_path):
    """Written with no SDK."""
    path = tmp_path / "trace.jsonl"
    with runspan.Telemetry(sinks=[runspan.sinks.FileSink(path)]) as tel:
        with tel.dispatch("helper") as agent, tel.chat("m", provider="openai") as chat:
            tel.note(events.Phase("plan"))
            chat.record(usage=Usage(input=812, output=64))
        tel.score("helpful", 1.0, target=str(agent.ref))
    return path


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"input":812', '"input":812,"later_field":3'),
        ('"phase"', '"later"'),
        ('"dispatch"', '"later"'),
    ],
)
def test_a_file_with_a_later_release_s_additions_opens(trace_file, tmp_path, old, new):
    text = trace_file.read_text()
    assert old in text
    trace_file.write_text(text.replace(old, new))
    chat = imported(trace_file, tmp_path / "out.json")["chat m"]
    assert {"key": "gen_ai.usage.input_tokens", "value": {"intValue": "812"}} in chat["attributes"]


def test_importing_a_file_twice_gives_the_same_ids(trace_file, tmp_path):
    first, second = (
        {name: span["spanId"] for name, span in imported(trace_file, tmp_path / out).items()}
        for out in ("a.json", "b.json")
    )
    assert first == second


def test_a_callable_object_given_as_a_name_does_not_raise(recorded):
    class Agent:
        name = "helper"

        def __call__(self):
            return 1

    tel, _ = recorded(on_error=lambda error: None)
    with tel.dispatch(Agent()):
        pass


def test_two_emitters_may_use_the_same_ids_at_once(recorded):
    tel, spans = recorded()
    emitters = {tenant: tel.emitter() for tenant in ("acme", "globex")}
    for tenant, emitter in emitters.items():
        emitter.emit(events.Started("1", events.Dispatch(tenant), tenant=tenant))
    for tenant, emitter in emitters.items():
        emitter.emit(events.Started("2", events.Tool(tenant), parent_id="1"))
        emitter.emit(events.Ended("2"))
    for emitter in emitters.values():
        emitter.close()
    for tenant in emitters:
        agent = one(spans, f"invoke_agent {tenant}")
        assert one(spans, f"execute_tool {tenant}").parent.span_id == agent.context.span_id
        assert agent.attributes["runspan.outcome"] == "abandoned"
