import pytest
from support.scripted import support_run
from support.signals import Meters

from runspan import Usage
from runspan.events import Retry

TOKENS = "gen_ai.client.inference.usage.input_tokens"


@pytest.fixture
def meters():
    return Meters()


@pytest.mark.parametrize("sample_rate", [0, 1])
def test_metrics_count_each_token_once_sampled_or_not(traced, meters, sample_rate):
    agent = support_run(traced(meter_provider=meters.provider, sample_rate=sample_rate).telemetry)
    assert meters.total(TOKENS) == 300
    assert meters.total("runspan.workflow.executions") == meters.total("runspan.task.attempts") == 1
    assert meters.points("gen_ai.invoke_agent.inference_calls")[0].sum == 2
    for private in ("triage", "u-17", "acme", agent.ref.run_id, "'c1'"):
        assert private not in repr(meters.all())


def test_agents_own_total_adds_only_what_its_calls_did_not(traced, meters):
    tel = traced(meter_provider=meters.provider).telemetry
    with tel.dispatch("a") as agent:
        tel.chat("m").start().end(usage=Usage(input=10))
        agent.record(usage=Usage(input=25))
    assert meters.total(TOKENS) == 25
    assert "gen_ai.client.inference.usage.output_tokens" not in meters.all()


def test_skipped_task_has_no_duration_and_retries_are_counted(traced, meters):
    tel = traced(meter_provider=meters.provider).telemetry
    with tel.task("t") as task:
        tel.note(Retry(attempt=1))
        task.record(outcome="skipped")
    assert meters.total("runspan.task.retries") == 1
    assert meters.points("runspan.task.executions")[0].attributes == {"runspan.outcome": "skipped"}
    assert "runspan.task.duration" not in meters.all()


def test_sink_errors_are_a_metric(traced, meters):
    cap = traced(meter_provider=meters.provider)
    cap.telemetry.attach(lambda envelope: 1 / 0, name="broken")
    cap.telemetry.task("t").start().end()
    (point,) = meters.points("runspan.sink.errors")
    assert (point.value, point.attributes) == (2, {"runspan.sink.name": "broken"})
    assert len(cap.reported()) == 2
