"""Plain data as JSON text and back."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

_encoder = msgspec.json.Encoder()
_decoder = msgspec.json.Decoder()
_SURROGATE = re.compile("[\ud800-\udfff]")


def encode(data: Any) -> str:
    return _encoder.encode(data).decode()


def as_text(data: Any) -> str:
    """A text as it is, and anything else as JSON."""
    return data if isinstance(data, str) else encode(data)


def parse_json(text: str) -> Any:
    """The object or array that `text` spells, or None."""
    if not text[:64].lstrip().startswith(("{", "[")):
        return None
    try:
        return _decoder.decode(text)
    except (ValueError, RecursionError):
        return None


def as_data(value: Any) -> Any:
    """The object or array that a text spells, and any other value as it is."""
    parsed = parse_json(value) if isinstance(value, str) else None
    return value if parsed is None else parsed


def texts_in(data: Any) -> Iterator[str]:
    """Every string among the values of nested data."""
    if isinstance(data, str):
        yield data
    elif isinstance(data, Mapping | list | tuple):
        for item in data.values() if isinstance(data, Mapping) else data:
            yield from texts_in(item)


def well_formed(text: str) -> str:
    """An exact `str` that encodes as UTF-8: each lone surrogate becomes U+FFFD."""
    if type(text) is not str:
        text = str.__str__(text)
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)
