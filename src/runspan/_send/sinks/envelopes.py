"""An envelope as JSON and back: the format of trace files, and of the events in recordings."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import msgspec
from msgspec.structs import replace

from runspan._core.events import Content, Envelope, Started
from runspan._core.events.stream import ENVELOPE_VERSION
from runspan._core.lines import FormatError, Record
from runspan._send.sinks import other_releases

to_json = msgspec.json.Encoder().encode


def is_envelope(record: Record) -> bool:
    return "version" in record and "seq" in record and "event" in record


def from_record(record: Record) -> Envelope | None:
    """Reads an envelope, or returns None for a kind of event that a later release added.

    Raises `FormatError` for a newer version, and `ValueError` for a damaged envelope.
    """
    version = record.get("version")
    if type(version) is int and version > ENVELOPE_VERSION:
        raise FormatError(
            f"it is a runspan trace of version {version}, and this release reads version "
            f"{ENVELOPE_VERSION}; upgrade runspan"
        )
    envelope = other_releases.convert(record, Envelope)
    return envelope and with_content(envelope, _content)


def _content(found: Any) -> Content:
    content = msgspec.convert(found, Content)
    try:
        _ = content.value
    except (ValueError, RecursionError):  # Its JSON was damaged, which should not cost the span.
        return Content(withheld="unserialisable")
    return content


def check_format(found: object, known: str) -> None:
    """Refuses a `format` such as "runspan.audit/2" by name."""
    if found != known:
        newer = str(found).startswith(known.partition("/")[0])
        advice = "; upgrade runspan" if newer else ""
        raise FormatError(f"its format is {found!r:.60}, and this release reads {known!r}{advice}")


def with_content(envelope: Envelope, change: Callable[[Any], Content | None]) -> Envelope:
    """The envelope with `change` applied to each content field that is set."""
    event = envelope.event
    holder = event if isinstance(event, Started) else event.payload
    fields = ("input", "system", "tools") if isinstance(holder, Started) else holder.gated
    changed = {f: change(found) for f in fields if (found := getattr(holder, f)) is not None}
    if not changed:
        return envelope
    holder = replace(holder, **changed)
    return replace(
        envelope, event=holder if isinstance(event, Started) else replace(event, payload=holder)
    )


def without_text(envelope: Envelope) -> Envelope:
    """The envelope with sizes, key names and types in place of content."""

    def outline(content: Content) -> Content:
        if content.text is None:
            return content
        return replace(content, text=None, omitted_chars=len(content.text))

    return with_content(envelope, outline)
