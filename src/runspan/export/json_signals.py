"""Writes metrics and log records as OTLP/JSON, through the official protobuf encoders."""

from __future__ import annotations

import base64
import json
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from google.protobuf.json_format import MessageToDict
from opentelemetry.exporter.otlp.proto.common.metrics_encoder import encode_metrics
from opentelemetry.sdk.metrics.export import MetricExporter, MetricExportResult, MetricsData

from runspan.otel.logs import logs_module
from runspan.sinks.appending import AppendFile, StrPath


def _line(request: Any) -> bytes:
    found = _with_hex_ids(MessageToDict(request, use_integers_for_enums=True))
    return json.dumps(found, separators=(",", ":")).encode() + b"\n"


def _with_hex_ids(value: Any) -> Any:
    """OTLP/JSON has hex where protobuf's JSON has base64."""
    if isinstance(value, dict):
        return {
            key: base64.b64decode(item).hex()
            if key in ("traceId", "spanId")
            else _with_hex_ids(item)
            for key, item in value.items()
        }
    return [_with_hex_ids(item) for item in value] if isinstance(value, list) else value


class MetricFile(MetricExporter):
    def __init__(self, path: StrPath) -> None:
        super().__init__()
        self._file = AppendFile(path)

    def export(
        self, metrics_data: MetricsData, timeout_millis: float = 10_000, **options: Any
    ) -> MetricExportResult:
        self._file.append(_line(encode_metrics(metrics_data)))
        return MetricExportResult.SUCCESS

    def force_flush(self, timeout_millis: float = 10_000) -> bool:
        return True

    def shutdown(self, timeout_millis: float = 30_000, **options: Any) -> None:
        self._file.close()


class LogFile:
    """It has no base class, since the SDK has renamed that between releases."""

    def __init__(self, path: StrPath) -> None:
        self._file = AppendFile(path)
        package = "opentelemetry.exporter.otlp.proto.common"
        public = f"{package}.log_encoder"  # It lost its underscore in OpenTelemetry 1.46.
        self._encoder = import_module(public if find_spec(public) else f"{package}._log_encoder")
        export = logs_module("opentelemetry.sdk", ".export")
        self._results = getattr(export, "LogRecordExportResult", None) or export.LogExportResult

    def export(self, batch: Any) -> Any:
        self._file.append(_line(self._encoder.encode_logs(batch)))
        return self._results.SUCCESS

    def force_flush(self, timeout_millis: float = 10_000) -> bool:
        return True

    def shutdown(self) -> None:
        self._file.close()
