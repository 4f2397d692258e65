"""On a provider that `connect` makes, the output is the SDK's, and other libraries still work."""

import tempfile
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry import trace
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from support.cli import spans_of
from support.traced import EVERYTHING

import runspan
from runspan import Usage, events
from runspan._send.otlp.light_spans import LightSpan

VALUES = st.text(max_size=20) | st.integers(-9, 2**40) | st.booleans() | st.lists(st.just("a"))
ACTIONS = {
    "record": lambda tel, scope, value: scope.record(output=value),
    "attributes": lambda tel, scope, value: scope.record(attributes={"shop.note": value}),
    "many": lambda tel, scope, value: scope.record(attributes={f"k{n}": n for n in range(200)}),
    "fail": lambda tel, scope, value: scope.record(error=KeyError("A-1")),
    "note": lambda tel, scope, value: scope.note(events.Pause(reason="input")),
    "score": lambda tel, scope, value: tel.score("good", 1),
    "chat": lambda tel, scope, value: (
        tel.chat("m", input="Hi").start().end(model="n", usage=Usage(7, 1), finish_reason="stop")
    ),
    "set": lambda tel, scope, value: trace.get_current_span().set_attribute("theirs", value),
    "event": lambda tel, scope, value: trace.get_current_span().add_event("theirs", {"a": value}),
    "rename": lambda tel, scope, value: trace.get_current_span().update_name("renamed"),
    "status": lambda tel, scope, value: trace.get_current_span().set_status(trace.StatusCode.OK),
    "child": lambda tel, scope, value: tel.tracer_provider.get_tracer("db").start_span("q").end(),
}
STEPS = st.recursive(
    st.tuples(st.sampled_from(sorted(ACTIONS)), VALUES),
    lambda steps: st.tuples(
        st.sampled_from(["dispatch", "task", "tool"]), st.lists(steps, max_size=4)
    ),
    max_leaves=8,
)


def play(tel, scope, steps):
    for name, value in steps:
        if name in ACTIONS:
            ACTIONS[name](tel, scope, value)
        else:
            with getattr(tel, name)("step", input="Hello", labels={"plan": "pro"}) as inner:
                play(tel, inner, value)


def output(path, steps, *, through_the_sdk):
    with runspan.connect("file", path=path, privacy=EVERYTHING, on_error=id) as tel:
        if through_the_sdk:
            tel.tracer_provider.add_span_processor(SimpleSpanProcessor(InMemorySpanExporter()))
        for _ in range(2):  # The first root is always the SDK's.
            with tel.workflow("top", session="s1") as top:
                is_light = isinstance(trace.get_current_span(), LightSpan)
                play(tel, top, steps)
    assert is_light != through_the_sdk
    spans = spans_of(path)
    places = {span.context.span_id: place for place, span in enumerate(spans)}
    flags = path.read_text().split('"flags":')[1:]
    return [each[:3] for each in flags], [described(span, places) for span in spans]


def described(span, places):
    """All of a span but its ids and times."""

    def without_ids(attributes):
        return {k: v for k, v in attributes.items() if not k.endswith(("run.id", "target_ref"))}

    return (
        (span.name, span.kind, span.parent and places[span.parent.span_id]),
        (span.status.status_code, span.status.description, span.dropped_attributes),
        (span.resource, span.instrumentation_scope, without_ids(span.attributes)),
        [(event.name, without_ids(event.attributes)) for event in span.events],
    )


@pytest.mark.usefixtures("one_batch")
@settings(max_examples=60)
@given(st.lists(STEPS, max_size=4))
def test_the_output_equals_the_sdks(steps):
    with tempfile.TemporaryDirectory() as folder:
        light = output(Path(folder, "light"), steps, through_the_sdk=False)
        assert light == output(Path(folder, "sdk"), steps, through_the_sdk=True)


def test_a_processor_that_is_added_in_a_run_gets_the_sdks_spans(tmp_path):
    exporter = InMemorySpanExporter()
    with runspan.connect("file", path=tmp_path / "spans") as tel, tel.task("top"), tel.tool("open"):
        tel.tracer_provider.add_span_processor(SimpleSpanProcessor(exporter))
    theirs = exporter.get_finished_spans()
    assert [isinstance(span, ReadableSpan) for span in theirs] == [True, True]
    assert theirs[0].context[:2] == spans_of(tmp_path / "spans")[0].context[:2]


@pytest.mark.parametrize(
    ("variable", "value", "spans"),
    [("OTEL_TRACES_SAMPLER", "always_off", 0), ("OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT", "2", 4)],
)
def test_the_variables_of_the_sdk_still_hold(tmp_path, monkeypatch, variable, value, spans):
    monkeypatch.setenv(variable, value)
    with runspan.connect("file", path=tmp_path / "spans") as tel:
        for _ in range(2):
            with tel.task("top"):
                tel.tool("lookup").start().end()
    found = []
    with suppress(ValueError):  # The file is empty.
        found = spans_of(tmp_path / "spans")
    assert [len(span.attributes) for span in found] == [2] * spans
