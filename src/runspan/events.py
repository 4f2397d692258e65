"""What happened in a run, as frozen data.

A producer puts raw values in content fields. A sink finds a `Content` there, or nothing.
"""

from runspan._core.events import *  # noqa: F403
from runspan._core.events import __all__ as __all__
