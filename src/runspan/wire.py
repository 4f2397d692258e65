"""One reader for each model API. Clients, frameworks and importers all use them.

A reader takes a body as dicts or as a client's own objects. A stream is first gathered into the
body that a plain call would have given, so that both are read by the same code.
"""

from runspan._core.wire import *  # noqa: F403
from runspan._core.wire import __all__ as __all__
