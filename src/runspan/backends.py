"""Scores to a back end, and runs from one. `runspan.connect` sets up the sending in one call."""

from runspan._read.loading.sources import source
from runspan._send.backends.posting import scores

__all__ = ["scores", "source"]
