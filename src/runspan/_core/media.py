"""Takes the data of pictures, sounds and documents out of values, and leaves its size."""

from __future__ import annotations

import re
from typing import Any

from runspan._core.wire.stored import Fields

SHORTEST = 32  # No shorter text is looked into.
DATA_KEYS = frozenset("data base64 b64_json blob bytes file_data image_base64 result".split())

_TYPE_KEYS = ("mimeType", "mime_type", "media_type", "mediaType", "b64_json")
_TYPES = ("base64", "image", "audio", "video", "file", "input_file", "image_generation_call")
_DATA = r"[A-Za-z0-9+/=_-]*"
# JSON may have a backslash before each slash.
_DATA_URI = re.compile(
    rf"(data:[\w\\/+.=;-]{{0,120}};base64,)(?=[\w\\+/=-]{{32}}){_DATA}(?:\\/{_DATA})*", re.ASCII
)
_BASE64 = re.compile(r"[A-Za-z0-9+/=_\r\n-]+")
# How PNG, JPEG, PDF, GIF, WAV or WebP, MP3 and Ogg begin, in base64.
_SIGNATURES = ("iVBORw0KGgo", "/9j/", "JVBERi0", "R0lGOD", "UklGR", "SUQz", "T2dnUw")
# In the middle of a text, such as a printed object, only a picture or a PDF is looked for.
IN_TEXT = _SIGNATURES[:3]
_LEAST_IN_TEXT = 512
_FILE_IN_TEXT = re.compile(
    rf"(?<![\w+/])(?:{'|'.join(IN_TEXT)})[A-Za-z0-9+/=]{{{_LEAST_IN_TEXT},}}"
)
_IN_JSON = tuple(f'"{mark}' for mark in (*_TYPE_KEYS, *_SIGNATURES[:2]))


def _size(characters: int) -> str:
    return f"[{characters} characters]"


def _is_base64(text: str) -> bool:
    return len(text) >= SHORTEST and _BASE64.fullmatch(text[:1024]) is not None


def out_of_text(text: str) -> str:
    """The text with each base64 file in it replaced by the file's size."""
    if text.startswith(_SIGNATURES) and _is_base64(text):
        return _size(len(text))
    if ";" in text and ";base64," in text:
        text = _DATA_URI.sub(lambda found: found[1] + _size(found.end() - found.end(1)), text)
    if len(text) > _LEAST_IN_TEXT and any(map(text.__contains__, IN_TEXT)):
        text = _FILE_IN_TEXT.sub(lambda found: _size(len(found[0])), text)
    return text


def out_of_field(value: Any, siblings: Fields) -> Any:
    """The value of one of `DATA_KEYS`, or its size if its `siblings` show it is media."""
    if type(value) is not str or not _is_base64(value):
        return value
    kind, is_audio = siblings.get("type"), "format" in siblings or "transcript" in siblings
    is_typed = (type(kind) is str and kind in _TYPES) or any(key in siblings for key in _TYPE_KEYS)
    return _size(len(value)) if is_typed or (is_audio and "data" in siblings) else value


def may_be_in_json(text: str) -> bool:
    """Whether the text looks like JSON that holds media, and so is worth parsing."""
    return text.startswith(("{", "[")) and any(mark in text for mark in _IN_JSON)
