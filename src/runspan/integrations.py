"""What an integration is written against. Users switch them on with `Telemetry.instrument`."""

from runspan._record.integrations import *  # noqa: F403
from runspan._record.integrations import __all__ as __all__
