"""The errors for input that cannot be read."""


class FormatError(ValueError):
    """Input that cannot be read at all. The text names the cause."""

    __module__ = "runspan.importers"


class BrokenFileError(FormatError):
    """A compressed file is damaged from here on. What was read before is valid."""
