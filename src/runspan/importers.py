"""Turns coding agents' JSON lines, and runspan's own trace files, into events."""

from runspan.coding_agents.report import Report
from runspan.importers.feed import Feed
from runspan.importers.files import import_file
from runspan.lines import FormatError

__all__ = ["Feed", "FormatError", "Report", "import_file"]
