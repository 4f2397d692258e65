"""What the outbox does with each answer that a receiver may give."""

import email.utils
import json
import time

import pytest
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from support.needs import forks, python
from support.receivers import Reply, eventually
from support.scripted import support_run
from support.traced import EVERYTHING

import runspan
from runspan import Usage, export


def test_spans_outlast_a_restart_and_arrive_once(http):
    http.stop()
    with runspan.connect("jaeger", endpoint=http.url) as tel:
        support_run(tel)
        waiting = tel.flush(0.3)
        http.start()
        assert (waiting.ok, waiting.pending, tel.flush().ok) == (False, 9, True)
    assert len(http.spans) == 9


def test_full_queue_loses_the_newest_and_states_how_many_and_why(http, monkeypatch, caplog):
    monkeypatch.setenv("OTEL_BSP_MAX_QUEUE_SIZE", "10")
    http.answer = lambda request: Reply(503)
    tel = runspan.connect("jaeger", endpoint=http.url)
    tel.tool("first").start().end()
    tel.flush(0.3)
    for _ in range(99):
        tel.tool("later").start().end()
    http.answer = lambda request: Reply()
    stats = tel.close()
    assert (stats.ok, stats.delivered, stats.dropped, len(http.spans)) == (False, 10, 90, 10)
    assert http.spans[0].name == "execute_tool first"
    assert caplog.messages[-1].startswith("90 spans")
    assert caplog.messages[-1].endswith("the queue was full: HTTP 503")


def test_wait_that_is_given_as_a_date_and_outlasts_the_flush_is_not_sat_out(http):
    until = email.utils.formatdate(time.time() + 600, usegmt=True)
    http.answer = lambda request: Reply(429, headers={"Retry-After": until})
    tel = runspan.connect("jaeger", endpoint=http.url, on_error=id)
    support_run(tel)
    assert (tel.close(300).dropped, len(http.seen)) == (9, 1)


def test_span_that_is_too_large_by_itself_costs_its_neighbours_nothing(http):
    http.answer = lambda request: Reply(413 if len(request.body) > 30_000 else 200)
    tel = runspan.connect("jaeger", endpoint=http.url, privacy=EVERYTHING, on_error=id)
    for size in [10] * 20 + [50_000] + [10] * 20:
        tel.tool("t").start().end(output="x " * (size // 2))
    assert (tel.close().dropped, len({span.span_id for span in http.spans})) == (1, 40)


def test_receiver_of_traces_alone_costs_one_notice(http):
    http.answer = lambda request: Reply(200 if request.path == "/v1/traces" else 404)
    faults = []
    with runspan.connect("otlp", endpoint=http.url, on_error=faults.append) as tel:
        for _ in range(2):
            tel.score("helpful", 1.0, target=support_run(tel))
            assert tel.flush().ok
    assert (tel.close().ok, len(faults)) == (True, 1)


@pytest.mark.parametrize("refusals", [1, 3])
def test_metrics_arrive_after_a_passing_404(http, refusals):
    left = [Reply(404)] * refusals
    http.answer = lambda sent: left.pop() if left and sent.path == "/v1/metrics" else Reply()
    with runspan.connect("otlp", endpoint=http.url, on_error=id) as tel:
        for _ in range(refusals):
            support_run(tel)
            tel.flush()
    assert any(sent.path == "/v1/metrics" for sent in http.accepted)


def test_receiver_that_is_slower_than_the_time_out_gets_each_span_once(http):
    http.answer = lambda request: time.sleep(0.5) or Reply()
    with runspan.connect("jaeger", endpoint=http.url, timeout_s=0.2) as tel:
        tel.task("work").start().end()
    assert (len(http.spans), tel.close().delivered, tel.close().dropped) == (1, 1, 0)


def test_connecting_again_to_the_same_destination_writes_each_span_once(http):
    provider = TracerProvider()
    first, second = (
        runspan.connect("jaeger", endpoint=http.url, tracer_provider=provider) for _ in range(2)
    )
    first.task("a").start().end()
    second.task("b").start().end()
    second.close()
    first.task("c").start().end()
    first.close()
    assert sorted(span.name for span in http.spans) == ["task a", "task b", "task c"]


def test_grpc_receiver_of_traces_alone_does_too(grpc):
    faults = []
    tel = runspan.connect("otlp", endpoint=grpc.url, protocol="grpc", on_error=faults.append)
    support_run(tel)
    assert (tel.close().ok, len(faults), len(grpc.spans)) == (True, 1, 9)


@pytest.mark.usefixtures("one_batch")
def test_address_for_traces_alone_gets_nothing_else(http):
    with runspan.connect("otlp", endpoint=f"{http.url}/ingest/traces") as tel:
        tel.score("helpful", 1.0, target=support_run(tel))
    assert len(http.seen) == 1


def test_metrics_follow_the_variable_for_temporality(http, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE", "Delta")
    with runspan.connect("otlp", endpoint=http.url) as tel:
        for _ in range(2):
            tel.chat("m").start().end(usage=Usage(input=7))
            tel.flush()
    sent = (ExportMetricsServiceRequest.FromString(r.body) for r in http.seen if "metr" in r.path)
    metrics = [m for request in sent for m in request.resource_metrics[0].scope_metrics[0].metrics]
    counted = [m.sum.data_points[0].as_int for m in metrics if "usage.input" in m.name]
    assert counted == [7, 7]


@pytest.mark.parametrize(
    "name",
    [
        "OTEL_ATTRIBUTE_COUNT_LIMIT",
        "OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT",
        "OTEL_BSP_MAX_QUEUE_SIZE",
        "OTEL_EXPORTER_OTLP_COMPRESSION",
        "OTEL_EXPORTER_OTLP_TIMEOUT",
        "OTEL_METRIC_EXPORT_INTERVAL",
        "OTEL_PROPAGATORS",
        "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT",
    ],
)
def test_bad_variable_is_passed_over(http, monkeypatch, name):
    monkeypatch.setenv(name, "-many")
    assert python("-m", "runspan", "demo", "--endpoint", http.url).returncode == 0
    before = len(http.spans)
    with runspan.connect("otlp", endpoint=http.url) as tel:
        support_run(tel)
    assert len(http.spans) == before + 9


def test_burst_of_long_content_passes_the_sdk_s_own_batcher(http):
    http.answer = lambda request: Reply(413 if len(request.body) > 4 * 2**20 else 200)
    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(f"{http.url}/v1/traces")))
    with runspan.Telemetry(provider, privacy=EVERYTHING) as tel:
        for _ in range(300):
            tel.chat("m", input="word " * 12_000).start().end()
    provider.shutdown()
    assert len(http.spans) == 300


def test_guard_s_loss_is_told_to_the_telemetry_that_made_the_span():
    refusing = InMemorySpanExporter()
    refusing.shutdown()
    provider = TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(export.guard(refusing, on_error=id)))
    maker, other = runspan.Telemetry(provider), runspan.Telemetry(provider)
    maker.tool("t").start().end()
    assert (maker.close().ok, other.close().ok) == (False, True)
    provider.shutdown()


def test_own_provider_s_exporter_and_phoenix_each_get_a_late_score_in_their_own_way(http):
    memory, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(memory))
    options = {"endpoint": http.url, "service_name": "shop", "tracer_provider": provider}
    with runspan.connect("phoenix", **options) as tel:
        tel.score("helpful", 1.0, target=support_run(tel))
    assert memory.get_finished_spans()[-1].name == "runspan.evaluation"
    assert len(http.spans) == 9
    assert "openinference.project.name" in str(http.requests[0].resource_spans[0].resource)
    assert json.loads(http.seen[-1].body)["data"][0]["name"] == "helpful"


def test_score_whose_span_phoenix_lacks_holds_up_none_of_its_batch(http):
    tel = runspan.connect("phoenix", endpoint=http.url, on_error=id)
    refs = [support_run(tel).ref for _ in range(8)]
    lacked = refs[3].span_id

    def phoenix(request):
        is_lacked = "annotations" in request.path and lacked.encode() in request.body
        return (
            Reply(404, f"Spans with IDs {lacked} do not exist.".encode()) if is_lacked else Reply()
        )

    http.answer = phoenix
    for ref in refs:
        tel.score("helpful", 1.0, target=ref)
    eventually(lambda: tel.stats().sinks["phoenix scores"].delivered == 7)
    lacked = "no longer"
    assert tel.close().ok


@forks
def test_pool_that_ends_at_once_never_waits_for_a_worker_that_missed_its_signal(tmp_path):
    program = """
        import multiprocessing, runspan
        tel = runspan.connect("file")
        for _ in range(20):
            with multiprocessing.get_context("fork").Pool(4):
                pass
    """
    assert python(code=program, cwd=tmp_path, timeout=60).returncode == 0
