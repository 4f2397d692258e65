"""Our OTLP/JSON says what the official protobuf encoders say."""

import base64
import importlib

from google.protobuf.json_format import ParseDict
from opentelemetry.exporter.otlp.proto.common.metrics_encoder import encode_metrics
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.metrics.view import ExponentialBucketHistogramAggregation, View
from support.scripted import everything

from runspan.export import json_requests
from runspan.otel.logs import logs_module


def with_base64_ids(value):
    if isinstance(value, list):
        return [with_base64_ids(item) for item in value]
    if not isinstance(value, dict):
        return value
    ids = {key: bytes.fromhex(value[key]) for key in ("traceId", "spanId") if key in value}
    rest = {key: with_base64_ids(item) for key, item in value.items()}
    return rest | {key: base64.b64encode(data).decode() for key, data in ids.items()}


def assert_same(ours, official):
    parsed = ParseDict(with_base64_ids(ours), type(official)())
    lines = str(parsed).splitlines()
    if "schema_url" not in str(official):  # Older encoders leave it out.
        lines = [line for line in lines if "schema_url" not in line]
    assert lines == str(official).splitlines()


def test_metrics(traced):
    reader = InMemoryMetricReader()
    view = View(instrument_name="wide", aggregation=ExponentialBucketHistogramAggregation())
    provider = MeterProvider([reader], views=[view])
    everything(traced(meter_provider=provider).telemetry)
    meter = provider.get_meter("other", "1", attributes={"team": "a"})
    meter.create_gauge("level").set(0.5)
    for value in (0, 3, 9.5):
        meter.create_histogram("wide").record(value)
    data = reader.get_metrics_data()
    official = encode_metrics(data)
    assert len(official.resource_metrics[0].scope_metrics[0].metrics) > 5
    official.resource_metrics[0].scope_metrics[1].scope.ClearField("attributes")
    ours = json_requests.of_metrics(data)
    assert ours["resourceMetrics"][0]["scopeMetrics"][1]["scope"].pop("attributes")
    assert_same(ours, official)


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
    assert_same(json_requests.of_logs(batch), official)
