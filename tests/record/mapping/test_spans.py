import pytest
from opentelemetry.trace import SpanKind
from support.scripted import support_run
from support.signals import Loggers, Meters

from runspan import Telemetry
from runspan.events import Phase


def test_run_is_the_tree_of_the_conventions(cap, tel):
    support_run(tel)
    assert cap.tree().splitlines() == [
        "invoke_workflow support",
        "  task triage",
        "    attempt",
        "      invoke_agent helper",
        "        turn",
        "          chat m",
        "          execute_tool lookup",
        "        turn",
        "          chat m",
    ]
    assert {span.name for span in cap.spans if span.kind is SpanKind.CLIENT} == {"chat m"}


def test_span_with_no_add_event_gets_attributes():
    written = {}

    class Span:
        set_attribute = written.__setitem__

        def end(self, end_time):
            written["ended"] = True

    class Tracer:
        def start_span(self, name, **options):
            return Span()

    with Telemetry(tracer=Tracer()) as tel, tel.task("t"):
        tel.note(Phase("plan"))
        tel.score("n", 1)
    assert written["runspan.phase.name"] == "plan"
    assert written["gen_ai.evaluation.result.gen_ai.evaluation.name"] == "n"
    assert written["ended"]


def test_older_names_are_written_beside_the_new(traced):
    meters = Meters()
    cap = traced(older_names=True, meter_provider=meters.provider, scope_name="my.app")
    support_run(cap.telemetry)
    assert cap.total("gen_ai.usage.prompt_tokens") == cap.total("gen_ai.usage.input_tokens") == 300
    assert cap.named("chat m")[0].attributes["gen_ai.system"] == "openai"
    assert sum(point.sum for point in meters.points("gen_ai.client.token.usage")) == 330
    assert {span.instrumentation_scope.name for span in cap.spans} == {"my.app"}


def test_score_is_a_log_record_with_the_judged_spans_ids(traced):
    loggers = Loggers()
    tel = traced(logger_provider=loggers.provider).telemetry
    ref = support_run(tel).ref
    tel.score("n", 1, target=str(ref))
    ((name, record),) = loggers.records()
    assert name == "gen_ai.evaluation.result"
    assert (f"{record.trace_id:032x}", f"{record.span_id:016x}") == (ref.trace_id, ref.span_id)


def test_event_only_capture_keeps_messages_off_spans(traced, monkeypatch):
    monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "EVENT_ONLY")
    loggers = Loggers()
    cap = traced(logger_provider=loggers.provider)
    cap.telemetry.chat("m", input="MARK").start().end()
    assert b"MARK" not in cap.otlp()
    assert "MARK" in str(loggers.records()[0][1].attributes["gen_ai.input.messages"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"profile": "fancy"}, "'default', 'structured', 'agentcore'"),
        ({"profile": "agentcore", "scope_name": "x"}, "remove scope_name"),
        ({"tier": "all"}, "firehose"),
        ({"sample_rate": 2}, "0.* 1"),
        ({"tracer_provider": "otlp"}, "TracerProvider"),
        ({"privacy": {"content": True}}, "runspan.Privacy"),
        ({"sinks": [3]}, "callable"),
        ({"control_flow": {KeyError: "fine"}}, "paused"),
        ({"on_error": "log"}, "callable"),
        ({"ref_key": 5}, "ref_key"),
    ],
)
def test_wrong_argument_raises_at_once_and_names_the_right_values(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Telemetry(**arguments)
