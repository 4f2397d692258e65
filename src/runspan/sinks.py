"""Ready-made sinks. Any callable that takes one `Envelope` is a sink too."""

from runspan._send.sinks import *  # noqa: F403
from runspan._send.sinks import __all__ as __all__
