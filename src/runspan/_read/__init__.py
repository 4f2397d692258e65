"""The reading wing: saved traces as runs, their figures and pages, and judging."""
