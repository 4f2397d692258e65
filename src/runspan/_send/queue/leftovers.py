"""Frees what a failed request leaves behind."""

from __future__ import annotations

import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def without_leftovers() -> Iterator[None]:
    """Clears the local variables along the path of an exception that leaves the block.

    A network library's exceptions and frames refer to each other, and to the request. Each try in
    an outage would hold its megabytes until the next full collection, which may be hours away.
    """
    applications_own = sys.exc_info()[1]
    try:
        yield
    except Exception as failure:
        error: BaseException | None = failure
        while error is not None and error is not applications_own:
            traceback.clear_frames(error.__traceback__)
            error = error.__context__
        raise
