"""Translations from frameworks' and clients' callbacks to scopes. See `Telemetry.instrument`."""

from runspan.integrations.registry import Instrumentation

__all__ = ["Instrumentation"]
