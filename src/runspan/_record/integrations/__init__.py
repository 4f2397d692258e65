"""What an integration is written against. Users switch them on with `Telemetry.instrument`."""

from runspan.faults import guarded
from runspan.integrations.calls import ModelCall
from runspan.integrations.host import Host
from runspan.integrations.registry import Instrumentation
from runspan.scopes.scope import Scope
from runspan.scopes.streams import watched

Step = Scope  # the name that integrations outside this package know it by

__all__ = ["Host", "Instrumentation", "ModelCall", "Scope", "Step", "guarded", "watched"]
