"""Appends metrics and log records to files of OTLP/JSON."""

from __future__ import annotations

from typing import Any

from opentelemetry.sdk.metrics.export import MetricExporter, MetricExportResult, MetricsData

from runspan.export import json_requests
from runspan.export.json_file import line_of
from runspan.otel.logs import logs_module
from runspan.sinks.appending import AppendFile, StrPath


class MetricFile(MetricExporter):
    def __init__(self, path: StrPath) -> None:
        super().__init__()
        self._file = AppendFile(path)

    def export(
        self, metrics_data: MetricsData, timeout_millis: float = 10_000, **options: Any
    ) -> MetricExportResult:
        self._file.append(line_of(json_requests.of_metrics(metrics_data)))
        return MetricExportResult.SUCCESS

    def force_flush(self, timeout_millis: float = 10_000) -> bool:
        return True

    def shutdown(self, timeout_millis: float = 30_000, **options: Any) -> None:
        self._file.close()


class LogFile:
    """It has no base class, since the SDK has renamed that between releases."""

    def __init__(self, path: StrPath) -> None:
        self._file = AppendFile(path)
        export = logs_module("opentelemetry.sdk", ".export")
        self._results = getattr(export, "LogRecordExportResult", None) or export.LogExportResult

    def export(self, batch: Any) -> Any:
        self._file.append(line_of(json_requests.of_logs(batch)))
        return self._results.SUCCESS

    def force_flush(self, timeout_millis: float = 10_000) -> bool:
        return True

    def shutdown(self) -> None:
        self._file.close()
