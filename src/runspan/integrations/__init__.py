"""Translations from frameworks' and clients' callbacks to scopes. See `Telemetry.instrument`."""

from runspan.faults import guarded
from runspan.integrations.host import Host
from runspan.integrations.registry import Instrumentation
from runspan.integrations.steps import Step

__all__ = ["Host", "Instrumentation", "Step", "guarded"]
