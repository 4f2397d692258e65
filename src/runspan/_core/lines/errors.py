"""The refusal that every reader of files raises."""


class FormatError(ValueError):
    """Input that cannot be read at all. The text names the cause."""

    __module__ = "runspan.importers"


class BrokenFileError(FormatError):
    """A packed file that cannot be read on from here. What came before is sound."""
