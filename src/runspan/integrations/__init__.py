"""What an integration is written against. Users switch them on with `Telemetry.instrument`."""

from runspan.faults import guarded
from runspan.integrations.calls import ModelCall
from runspan.integrations.host import Host
from runspan.integrations.registry import Instrumentation
from runspan.integrations.steps import Step
from runspan.integrations.streams import watched

__all__ = ["Host", "Instrumentation", "ModelCall", "Step", "guarded", "watched"]
