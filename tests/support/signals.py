"""Meter and logger providers of the real SDK that keep what they get."""

from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader

from runspan._core.conventions.logs import logs_module


class Meters:
    def __init__(self):
        self._reader = InMemoryMetricReader()
        self.provider = MeterProvider([self._reader], shutdown_on_exit=False)

    def all(self):
        data = self._reader.get_metrics_data()
        scopes = data.resource_metrics[0].scope_metrics if data else []
        return {metric.name: metric for scope in scopes for metric in scope.metrics}

    def points(self, name):
        return self.all()[name].data.data_points

    def total(self, name):
        return sum(point.value for point in self.points(name))


class Loggers:
    def __init__(self):
        export = logs_module("opentelemetry.sdk", ".export")
        memory = getattr(export, "InMemoryLogRecordExporter", None) or export.InMemoryLogExporter
        self._exporter = memory()
        self.provider = logs_module("opentelemetry.sdk").LoggerProvider(shutdown_on_exit=False)
        self.provider.add_log_record_processor(export.SimpleLogRecordProcessor(self._exporter))

    def records(self):
        """Each record with its event name."""
        records = [found.log_record for found in self._exporter.get_finished_logs()]
        return [(getattr(record, "event_name", None) or record.body, record) for record in records]
