"""What `opentelemetry-instrument` loads. The `OTEL_*` and `RUNSPAN_*` variables set it up."""

from __future__ import annotations

import os
from typing import Any, ClassVar

from runspan._record.telemetry import Telemetry


class Instrumentor:
    """Traces every installed framework and client on the global providers."""

    _telemetry: ClassVar[Telemetry | None] = None

    def instrumentation_dependencies(self) -> tuple[str, ...]:
        return ()

    def instrument(self, **given: Any) -> None:
        if Instrumentor._telemetry is not None:
            return
        providers = {name: value for name, value in given.items() if name.endswith("_provider")}
        if path := os.environ.get("RUNSPAN_CONFIG", "").strip():
            from runspan._record.config.loading import load

            telemetry = load(path, **providers)
        else:
            telemetry = Telemetry(**providers)
        Instrumentor._telemetry = telemetry
        telemetry.instrument()

    def uninstrument(self, **given: Any) -> None:
        telemetry, Instrumentor._telemetry = Instrumentor._telemetry, None
        if telemetry is not None:
            telemetry.close()
