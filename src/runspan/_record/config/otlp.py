"""The `otlp` observer: a sink that replays its events onto a provider of its own."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from opentelemetry.metrics import NoOpMeterProvider

from runspan._core.conventions.logs import logs_module
from runspan._core.events import Envelope
from runspan._core.keep import Keep
from runspan._core.privacy.policy import Privacy
from runspan._record.telemetry import Telemetry
from runspan._send.otlp.destinations import Destination, File, Otlp
from runspan._send.otlp.pipeline import Pipeline
from runspan._send.queue.ledger import Ledger, SinkError

_SHARED = ("profile", "scope_name", "older_names", "explainability", "check_accounting", "on_error")


class OtlpObserver:
    """A sink that writes its events as OTLP spans, to a file, an endpoint or both.

    The user's own provider is left as it is, and both get spans with the same ids.
    """

    tier = "standard"
    capabilities = ("traces",)

    def __init__(
        self,
        file: Path | None,
        service_name: str | None,
        endpoint: str | None,
        headers: Mapping[str, str] | None,
        timeout_s: float,
        keep: Keep | None,
        telemetry_arguments: Mapping[str, Any],
    ) -> None:
        shared = {
            name: telemetry_arguments[name] for name in _SHARED if name in telemetry_arguments
        }
        destinations: list[Destination] = [] if file is None else [File(file)]
        if endpoint is not None:
            destinations.append(Otlp(endpoint, headers, timeout_s, protocol="http"))
        self._pipeline = pipeline = Pipeline(service_name, samples_all=True)
        for destination in destinations:
            self._sampler = pipeline.send_spans(destination, keep, applies_policy=False).sampler
        # The events have passed the user's gate, so this one takes nothing more away.
        limit = (telemetry_arguments.get("privacy") or Privacy()).max_content_chars
        self._telemetry = Telemetry._on(
            pipeline,
            meter_provider=NoOpMeterProvider(),
            logger_provider=logs_module("opentelemetry").NoOpLoggerProvider(),
            privacy=Privacy(
                content=True,
                tool_content=True,
                failed_tool_content=True,
                max_content_chars=limit,
                conversation_id="raw",
                record_embeddings=True,
            ),
            threads=False,
            **shared,
        )

    def __call__(self, envelope: Envelope) -> None:
        self._telemetry.emit(envelope)

    def _count_on(self, ledger: Ledger) -> None:
        """Has the sink's ledger count the scores that `keep` leaves out of one route."""
        if self._sampler is not None:
            self._sampler.ledger = ledger

    def flush(self) -> None:
        if not self._pipeline.tracer_provider().force_flush():
            raise SinkError("some spans were lost")

    def stop(self) -> None:
        self._telemetry.close()
