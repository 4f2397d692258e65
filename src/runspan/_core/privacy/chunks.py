"""Redacts a stream of chunks by whole lines, so that a secret split between two is caught."""

from __future__ import annotations

from runspan._core.events import Content
from runspan._core.privacy.values import ValueGate
from runspan._core.redaction.redactor import Redactor
from runspan._core.texts import well_formed

MAX_CHUNK_CHARS = 8192


class ChunkRedactor:
    """Redacts one stream of chunks, and holds back its last line until that is complete."""

    def __init__(self, values: ValueGate, redactor: Redactor) -> None:
        self._values = values
        self._redactor = redactor
        self._held = ""
        self._skipped = 0

    def feed(self, chunk: str) -> list[Content]:
        """Takes the next chunk, and returns the redacted text of the lines that it completes."""
        pieces = []
        if self._skipped:
            line, newline, chunk = chunk.partition("\n")
            self._skipped += len(line + newline)
            if not newline:
                return []
            pieces = self.finish()
        text = self._held + chunk
        end = text.rfind("\n") + 1
        # A private key is one secret on many lines.
        if text.rfind("-----END ", 0, end) < (begin := text.rfind("-----BEGIN ", 0, end)):
            end = text.rfind("\n", 0, begin) + 1
        self._held = text[end:]
        if len(self._held) > self._values.budget:
            self._held, self._skipped = "", len(self._held)
        return pieces + self._redacted(text[:end])

    def finish(self) -> list[Content]:
        """Returns the unfinished line, redacted, or its size if it was too long."""
        held, skipped, self._held, self._skipped = self._held, self._skipped, "", 0
        return [Content("string", omitted_chars=skipped)] if skipped else self._redacted(held)

    def _redacted(self, text: str) -> list[Content]:
        if len(text) > self._values.budget:
            return [Content("string", omitted_chars=len(text))]
        try:
            text = self._redactor.text(well_formed(text)) if text else ""
        except Exception as error:
            return [self._values.withheld(error)]
        starts = range(0, len(text), MAX_CHUNK_CHARS)
        return [Content("string", text[start : start + MAX_CHUNK_CHARS]) for start in starts]
