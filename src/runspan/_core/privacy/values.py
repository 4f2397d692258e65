"""The three steps that any captured value takes: copy, redact, measure."""

from __future__ import annotations

from typing import Any

from runspan._core.copying import NOT_CLONEABLE, Copier, TooLargeError, raw_size, type_of
from runspan._core.events import Content
from runspan._core.faults import Reporter, class_name, raise_if_signalled
from runspan._core.privacy.policy import Privacy, content_limit
from runspan._core.redaction.redactor import Redactor
from runspan._core.texts import encode, well_formed
from runspan._core.wire import shapes

UNREAD_FACTOR = 4


class ValueGate:
    """Copies, redacts and limits captured values under one policy.

    A step that cannot go on returns a `Content` that has a reason and no text.
    """

    def __init__(self, privacy: Privacy, report: Reporter) -> None:
        self.limit = content_limit(privacy)
        self.budget = UNREAD_FACTOR * self.limit
        self.report = report
        self._privacy = privacy
        self._reported: set[str] = set()
        functions = [privacy.redactor] if privacy.redactor else []
        self.redactor = Redactor(
            privacy.redact_keys, privacy.redact_patterns, functions, pii=privacy.pii
        )

    def copy(self, value: Any, owner: str, *, conversations: bool = True) -> Any:
        """The value as plain data, not yet redacted. `owner` names the value in a report."""
        left_out = None if conversations else shapes.is_conversation
        copier = Copier(self.budget, self._privacy.record_embeddings, left_out)
        try:
            data = copier.copy(value)
        except TooLargeError:
            return Content(type_of(value), omitted_chars=max(raw_size(value), self.budget - 1))
        if not copier.skipped:
            return data
        if owner not in self._reported and len(self._reported) < 1024:
            self._reported.add(owner)
            self.report("%s holds a value that cannot be serialised; it is left out", owner)
        return Content(withheld="unserialisable") if data == NOT_CLONEABLE else data

    def redact(
        self, data: Any, redactor: Redactor | None = None, *, schema: bool = False
    ) -> Content:
        """Redacts what `copy` returned, and leaves it out if it is over the size limit."""
        if isinstance(data, Content):
            return data
        try:
            data = (redactor or self.redactor).data(data, schema=schema)
            text = well_formed(data) if isinstance(data, str) else encode(data)
        except Exception as error:
            return self.withheld(error)
        if len(text) > self.limit:
            return Content(type_of(data), omitted_chars=len(text))
        return Content(type_of(data), text)

    def withheld(self, error: Exception) -> Content:
        """Reports that a redactor raised, and returns the `Content` that says so."""
        raise_if_signalled(error)
        self.report("redaction failed with %s; the value is withheld", class_name(error))
        return Content(withheld="redactor_failed")
