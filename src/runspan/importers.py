"""Turns coding agents' JSON lines, and runspan's own trace files, into events."""

from runspan._core.lines import FormatError
from runspan._read.loading.feed import Feed
from runspan._read.loading.files import import_file
from runspan._record.coding_agents.report import Report

__all__ = ["Feed", "FormatError", "Report", "import_file"]
