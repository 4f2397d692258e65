"""Turns coding agents' JSON lines, and runspan's own trace files, into events."""

from runspan.importers.feed import Feed
from runspan.importers.files import import_file
from runspan.lines import FormatError
from runspan.wire.agents.report import Report

__all__ = ["Feed", "FormatError", "Report", "import_file"]
