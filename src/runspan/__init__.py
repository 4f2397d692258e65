"""OpenTelemetry tracing for AI agents. Start with `Telemetry`."""

import importlib
from typing import TYPE_CHECKING

from runspan import events
from runspan._version import __version__
from runspan.delivery.counts import Stats
from runspan.events import Usage
from runspan.faults import TelemetryError
from runspan.privacy.policy import Privacy
from runspan.scopes.ref import Ref
from runspan.scopes.scope import Scope, current_scope
from runspan.telemetry import Telemetry

__all__ = [
    "Privacy", "Ref", "Scope", "Stats", "Telemetry", "TelemetryError", "Usage", "__version__",
    "current_scope", "events",
]  # fmt: skip

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """The heavier modules load when first used."""
        if name in ("config", "evaluators", "export", "importers", "sinks", "testing"):
            return importlib.import_module(f"runspan.{name}")
        raise AttributeError(f"module 'runspan' has no attribute {name!r}")
