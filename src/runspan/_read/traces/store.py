"""Holds the spans of many traces in a temporary file, until each trace is whole."""

from __future__ import annotations

import sqlite3
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from operator import attrgetter

import msgspec

from runspan._core.conventions import foreign
from runspan._core.conventions import names as n
from runspan._core.privacy.gate import as_hash
from runspan._read.traces.saved import SavedSpan

_SPANS_PER_WRITE = 256
_LATEST_NS = 2**63 - 1
_SESSION_NAMES = frozenset(foreign.names_of(n.GEN_AI_CONVERSATION_ID))
_encode = msgspec.json.Encoder(enc_hook=dict).encode
_decode = msgspec.json.Decoder(list[SavedSpan]).decode

_TABLES = """
PRAGMA journal_mode = OFF;
CREATE TABLE parts (trace_id, start_ns, session, session_ns, data);
CREATE INDEX of_traces ON parts (trace_id, start_ns);
"""
_BY_START = "SELECT trace_id FROM parts GROUP BY trace_id ORDER BY min(start_ns), min(rowid)"
# A trace is of the session that its earliest span with one names.
_BY_SESSION = """
WITH named AS (
    SELECT trace_id, session, min(session_ns) AS start_ns FROM parts
    WHERE session IS NOT NULL GROUP BY trace_id
)
SELECT trace_id FROM named ORDER BY min(start_ns) OVER (PARTITION BY session), session, start_ns
"""


class SessionScores:
    """Finds the scores of a session that a later score has replaced.

    The earlier score may be on another of the session's traces.
    """

    def __init__(self) -> None:
        self._latest: dict[int, tuple[bool, int]] = {}

    def add(self, span: SavedSpan) -> None:
        if (key := _session_score_in(span)) is not None:
            self._latest[key] = max(self._latest.get(key, (False, 0)), _rank(span))

    def is_replaced(self, span: SavedSpan) -> bool:
        key = _session_score_in(span) if self._latest else None
        return key is not None and _rank(span) < self._latest[key]


def _session_score_in(span: SavedSpan) -> int | None:
    """A key for the session, name and giver of a session's score, or None for other spans."""
    score = span.events[0].attributes if span.events else {}
    if n.RUNSPAN_EVAL_SESSION not in score or span.name != "runspan.evaluation":
        return None
    keys = n.RUNSPAN_EVAL_SESSION, n.GEN_AI_EVALUATION_NAME, n.RUNSPAN_EVAL_BY
    return hash(tuple(str(score.get(key)) for key in keys))


def _rank(score: SavedSpan) -> tuple[bool, int]:
    """Orders copies of a score. A back end's beats any other, and then the latest wins."""
    return score.provenance == "back end", score.start_ns


class Store:
    """Spans in a temporary SQLite database, which has no name and is deleted with this object."""

    def __init__(self) -> None:
        self.session_scores = SessionScores()
        self._unwritten: list[SavedSpan] = []
        self._database = sqlite3.connect("", check_same_thread=False)
        self._database.executescript(_TABLES)

    def add(self, spans: Iterable[SavedSpan]) -> None:
        self._unwritten += spans
        if len(self._unwritten) >= _SPANS_PER_WRITE:
            self._write()

    def _write(self) -> None:
        by_trace: dict[str, list[SavedSpan]] = {}
        for span in self._unwritten:
            by_trace.setdefault(span.trace_id, []).append(span)
            if span.events:
                self.session_scores.add(span)
        self._unwritten = []
        with _as_os_error():
            parts = map(_part, by_trace.values())
            self._database.executemany("INSERT INTO parts VALUES (?, ?, ?, ?, ?)", parts)

    def traces(self, *, by_session: bool = False) -> Iterator[list[SavedSpan]]:
        """Each trace's spans, oldest first. `by_session` gives only sessions, each together."""
        self._write()
        parts = "SELECT data FROM parts WHERE trace_id = ? ORDER BY rowid"
        with _as_os_error():
            for trace_id in self._database.execute(_BY_SESSION if by_session else _BY_START):
                found = self._database.execute(parts, trace_id)
                yield [span for (data,) in found for span in _decode(zlib.decompress(data))]

    def __del__(self) -> None:
        self._database.close()


def _part(spans: list[SavedSpan]) -> tuple[str, int, str | None, int, bytes]:
    """The row for some spans of one trace, with when their GenAI work began and their session."""
    data = zlib.compress(_encode(spans), level=1)
    by_start = sorted(spans, key=attrgetter("start_ns"))
    work = (span.start_ns for span in by_start if foreign.kind_of(span.attributes))
    named = next((s for s in by_start if not _SESSION_NAMES.isdisjoint(s.attributes)), by_start[0])
    session = foreign.text(named.attributes, n.GEN_AI_CONVERSATION_ID)
    start_ns, session_ns = (min(ns, _LATEST_NS) for ns in (next(work, _LATEST_NS), named.start_ns))
    return spans[0].trace_id, start_ns, session and as_hash(session), session_ns, data


@contextmanager
def _as_os_error() -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        raise OSError(f"the temporary file for traces failed: {error}") from None
