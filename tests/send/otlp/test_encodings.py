"""Our protobuf and our OTLP/JSON say what the official encoders say."""

import base64
import importlib
import inspect
import json
from types import SimpleNamespace

import pytest
from google.protobuf.json_format import ParseDict
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.exporter.otlp.proto.common.metrics_encoder import encode_metrics
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.metrics.view import ExponentialBucketHistogramAggregation, View
from opentelemetry.sdk.trace import SpanLimits, TracerProvider
from opentelemetry.trace import (
    Link,
    NonRecordingSpan,
    SpanContext,
    SpanKind,
    StatusCode,
    TraceFlags,
    TraceState,
    set_span_in_context,
)
from support.cli import spans_of
from support.receivers import values
from support.scripted import everything

from runspan import export
from runspan._core.conventions.logs import logs_module
from runspan._core.faults import Reporter
from runspan._send.otlp import json_requests, protobuf
from runspan._send.otlp.destinations import destination_of
from runspan._send.otlp.metrics import put_metric
from runspan._send.otlp.routes import Route
from runspan._send.otlp.signals import grouped


def with_base64_ids(value):
    if isinstance(value, list):
        return [with_base64_ids(item) for item in value]
    if not isinstance(value, dict):
        return value
    ids = {key: bytes.fromhex(value[key]) for key in ("traceId", "spanId") if key in value}
    rest = {key: with_base64_ids(item) for key, item in value.items()}
    return rest | {key: base64.b64encode(data).decode() for key, data in ids.items()}


def assert_same(ours, official):
    assert_same_message(ParseDict(with_base64_ids(ours), type(official)()), official)


def assert_same_message(parsed, official):
    lines = str(parsed).splitlines()
    if "schema_url" not in str(official):  # Older encoders leave it out.
        lines = [line for line in lines if "schema_url" not in line]
    assert lines == str(official).splitlines()


@pytest.fixture(params=["file", "otlp"])
def destination(request, http, tmp_path, one_batch):
    """A destination's name and options, and a function that parses the one request that it got."""
    path = tmp_path / "sent"

    def received(kind):
        if request.param == "file":
            return ParseDict(with_base64_ids(json.loads(path.read_bytes())), kind())
        (only,) = http.accepted
        return kind.FromString(only.body)

    options = {"path": path} if request.param == "file" else {"endpoint": http.url}
    return SimpleNamespace(name=request.param, options=options, received=received)


def test_metrics(traced, destination):
    reader = InMemoryMetricReader()
    view = View(instrument_name="wide", aggregation=ExponentialBucketHistogramAggregation())
    provider = MeterProvider([reader], views=[view])
    everything(traced(meter_provider=provider).telemetry)
    meter = provider.get_meter("other", "1", attributes={"team": "a"})
    with TracerProvider(shutdown_on_exit=False).get_tracer("other").start_as_current_span("a"):
        meter.create_gauge("level").set(0.5)
    for value in (0, 3, 9.5):
        meter.create_histogram("wide").record(value)
    data = reader.get_metrics_data()
    official = encode_metrics(data)
    assert len(official.resource_metrics[0].scope_metrics[0].metrics) > 5
    assert official.resource_metrics[0].scope_metrics[1].metrics[0].gauge.data_points[0].exemplars
    (group,) = data.resource_metrics
    place = destination_of(destination.name, "metrics", destination.options)
    route = Route(place, "metrics", resource=group.resource, report=Reporter())
    for scoped in group.scope_metrics:
        for metric in scoped.metrics:
            put_metric(route, group.resource, scoped.scope, metric)
    route.close()
    sent = destination.received(ExportMetricsServiceRequest)
    assert values(sent.resource_metrics[0].scope_metrics[1].scope) == {"team": "a"}
    for request in (sent, official):  # Older encoders leave a scope's attributes out.
        request.resource_metrics[0].scope_metrics[1].scope.ClearField("attributes")
    assert_same_message(sent, official)


def test_logs(traced):
    package = "opentelemetry.exporter.otlp.proto.common"
    name = "log_encoder" if importlib.util.find_spec(f"{package}.log_encoder") else "_log_encoder"
    exporting = logs_module("opentelemetry.sdk", ".export")
    memory = getattr(exporting, "InMemoryLogRecordExporter", None) or exporting.InMemoryLogExporter
    exporter, provider = memory(), logs_module("opentelemetry.sdk").LoggerProvider()
    provider.add_log_record_processor(exporting.SimpleLogRecordProcessor(exporter))
    everything(traced(logger_provider=provider).telemetry)
    batch = exporter.get_finished_logs()
    assert batch
    official = importlib.import_module(f"{package}.{name}").encode_logs(batch)
    for record in official.resource_logs[0].scope_logs[0].log_records:
        record.body.SetInParent()  # Older encoders leave an empty body out.
    group = provider.resource, batch[0].instrumentation_scope

    def request(encoding):
        return encoding.request(grouped((group, encoding.log_record(item)) for item in batch))

    assert_same(json.loads(request(json_requests.Encoding("logs"))), official)
    assert_same_message(type(official).FromString(request(protobuf.Encoding())), official)


# A file name that is not UTF-8, as `os.listdir` gives it, and a number past 64 bits.
ODD = {"file.name": "a\udc80", "file.inode": 2**70}
ODD_AS_SENT = {"file.name": "a\ufffd", "file.inode": str(2**70)}


def test_a_log_record_keeps_values_that_protobuf_cannot_hold(destination):
    provider = export.logger_provider(destination.name, **destination.options)
    if "body" not in inspect.signature((logger := provider.get_logger("other")).emit).parameters:
        pytest.skip("this release of OpenTelemetry emits only its own records")
    logger.emit(body="a\udc80", attributes=ODD)
    provider.shutdown()
    request = destination.received(ExportLogsServiceRequest)
    (sent,) = request.resource_logs[0].scope_logs[0].log_records
    assert sent.body.string_value == "a\ufffd"
    assert values(sent) == ODD_AS_SENT


def test_a_metric_keeps_labels_that_protobuf_cannot_hold(destination):
    provider = export.meter_provider(destination.name, **destination.options)
    provider.get_meter("other").create_counter("opened").add(1, ODD)
    provider.shutdown()
    request = destination.received(ExportMetricsServiceRequest)
    (metric,) = request.resource_metrics[0].scope_metrics[0].metrics
    assert [values(point) for point in metric.sum.data_points] == [ODD_AS_SENT]


def test_a_metric_that_cannot_be_encoded_is_reported_and_costs_no_other(destination):
    errors = []
    provider = export.meter_provider(
        destination.name, on_error=errors.append, **destination.options
    )
    provider.get_meter("other").create_counter("huge").add(2**70)
    provider.get_meter("other").create_counter("small").add(1)
    provider.shutdown()
    request = destination.received(ExportMetricsServiceRequest)
    assert [each.name for each in request.resource_metrics[0].scope_metrics[0].metrics] == ["small"]
    assert "encoding failed" in str(errors[0])


SCALARS = [st.text(), st.booleans(), st.integers(-(2**63), 2**63 - 1), st.floats(allow_nan=False)]
ATTRIBUTES = st.dictionaries(
    st.text(min_size=1, max_size=5),
    st.one_of(*SCALARS, *(st.lists(scalar, max_size=3) for scalar in SCALARS)),
    max_size=6,
)
SPANS = st.fixed_dictionaries(
    {
        "name": st.text(),
        "kind": st.sampled_from(SpanKind),
        "attributes": ATTRIBUTES,
        "events": st.lists(ATTRIBUTES, max_size=4),
        "links": st.lists(ATTRIBUTES, max_size=2),
        "failure": st.none() | st.text(),
        "is_remote": st.none() | st.booleans(),
        "scope": st.sampled_from(["a", "b"]),
    }
)


def ended(tracers, name, kind, attributes, events, links, failure, is_remote, scope):
    state = TraceState([("vendor", "x")])
    other = SpanContext(7, 9, bool(is_remote), TraceFlags(1), state)
    parent = None if is_remote is None else set_span_in_context(NonRecordingSpan(other))
    linked = [Link(other, each) for each in links]
    span = tracers[scope].start_span(name, parent, kind, attributes, linked)
    for each in events:
        span.add_event(name, each)
    if failure is not None:
        span.set_status(StatusCode.ERROR, failure)
    span.end()
    return span


@given(st.lists(SPANS, min_size=1, max_size=4))
def test_generated_spans_have_the_official_bytes(generated):
    limits = SpanLimits(max_span_attributes=4, max_events=2, max_links=1)
    provider = TracerProvider(span_limits=limits, shutdown_on_exit=False)
    tracers = {name: provider.get_tracer(name, "1", "https://schemas.test/1") for name in "ab"}
    spans, encoding = [ended(tracers, **each) for each in generated], protobuf.Encoding()
    items = (((span.resource, span.instrumentation_scope), encoding.span(span)) for span in spans)
    official = encode_spans(spans)
    assert_same_message(type(official).FromString(encoding.request(grouped(items))), official)


def test_half_of_a_character_in_another_library_s_span_costs_only_that_character(http, tmp_path):
    for options in ({"endpoint": http.url}, {"path": tmp_path / "spans"}):
        provider = export.provider("file" if "path" in options else "otlp", **options)
        provider.get_tracer("other").start_span("a\ud83d", attributes={"b": "c\ud83d"}).end()
        provider.shutdown()
    assert [span.name for span in (*http.spans, *spans_of(tmp_path / "spans"))] == ["a\ufffd"] * 2
