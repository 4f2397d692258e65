"""Reads JSON records from a file or a pipe, as programs print them and as people save them."""

from __future__ import annotations

import io
import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from runspan._core.lines.errors import FormatError as FormatError
from runspan._core.lines.unpacking import Unpacked

MAX_LINE_BYTES = 16 * 2**20
MAX_DOCUMENT_CHARS = 128 * 2**20
_CHUNK_CHARS = 2**20

Record = dict[str, Any]

_decode = msgspec.json.Decoder(dict).decode
_decode_prefix = json.JSONDecoder().raw_decode
_OPENING = re.compile(r'\{\s*"|\A\{')
_SURROGATE = re.compile(r"\\u[dD]")
# An escaped backslash or a whole pair of surrogates, or else half of a pair.
_ESCAPES = re.compile(r"(\\\\|\\ud[89ab]..\\ud[c-f]..)|\\ud[89a-f]..", re.IGNORECASE)
_BINARY = re.compile(r"[\x00-\x08\x0e-\x1a\ufffd]")
_NEXT_RECORD = re.compile(r"[\s\[\],]*")
_INDENTED = re.compile(r"\s*(\[\s*\{|[\[{]\s*$|\{\s*\"[^\n]{0,200}[\[{]\s*$)")
_UNFINISHED_WORD = re.compile(r"[\w.+\\-]{0,30}\s*")


class Line(NamedTuple):
    """A line that is not blank. `text` is only the start of one that is `oversized`."""

    number: int
    record: Record | None
    text: str
    oversized: int = 0  # its size in bytes


def parse(text: str) -> Record | None:
    """The JSON object on a line, whatever a terminal has put before or after it."""
    if (opening := _OPENING.search(text)) is None:
        return None
    try:
        return _decode(_without_lone_surrogates(text[opening.start() : text.rfind("}") + 1]))
    except (ValueError, RecursionError):
        return None


def _without_lone_surrogates(text: str) -> str:
    """The JSON text with each unpaired surrogate escape replaced by U+FFFD.

    Programs that cut text by length leave such halves of characters, and nothing can encode them.
    """
    if not _SURROGATE.search(text):
        return text
    return _ESCAPES.sub(lambda found: found[1] or "\ufffd", text)


def why_unreadable(line: Line) -> str:
    """Says in words why the line gave no record."""
    text = line.text.strip()
    if line.oversized:
        return "it is over the 16 MiB limit"
    if not text.startswith(("{", "[")):
        is_binary = _BINARY.search(text[:200])
        return "it is binary, as protobuf is" if is_binary else "it is not JSON"
    try:
        json.loads(text)
    except json.JSONDecodeError as error:
        return "the JSON is cut off" if _is_truncated(error) else f"the JSON is wrong ({error.msg})"
    except (ValueError, RecursionError):
        return "the JSON is nested too deeply, or has too long a number"
    return "it is not a JSON object"


def _is_truncated(error: json.JSONDecodeError) -> bool:
    """Whether the only thing wrong with the JSON is that it ends too soon."""
    return "Unterminated" in error.msg or bool(_UNFINISHED_WORD.fullmatch(error.doc, error.pos))


def line_of(number: int, text: str) -> Line:
    """Parses one line, unless it is over the size limit."""
    size = len(text.encode(errors="replace")) if len(text) > MAX_LINE_BYTES // 4 else 0
    if size - text.endswith("\n") > MAX_LINE_BYTES:
        return Line(number, None, text[:8192], size)
    return Line(number, parse(text), text)


def read(binary: io.BufferedReader, *, live: bool = False) -> Iterator[Line]:
    """Yields each line as it arrives. Input that is not `live` may be indented JSON or gzip."""
    if not live and binary.peek(2).startswith(b"\x1f\x8b"):
        binary = io.BufferedReader(Unpacked(binary))
    encoding = json.detect_encoding(binary.peek(4)[:4])
    stream = io.TextIOWrapper(binary, encoding, errors="replace")
    number, may_be_indented = 0, not live
    while text := stream.readline(MAX_LINE_BYTES + 1):
        number += 1
        if text.isspace():
            continue
        if may_be_indented and _INDENTED.match(text):
            yield from _read_indented(stream, text, number)
            return
        line = line_of(number, text)
        may_be_indented &= line.record is None
        while line.oversized and not text.endswith("\n") and (text := stream.readline(2**20)):
            line = line._replace(oversized=line.oversized + len(text.encode(errors="replace")))
        yield line


def _read_indented(stream: io.TextIOWrapper, text: str, number: int) -> Iterator[Line]:
    """Yields objects that span several lines, whether in a row or in an array.

    `text` is what has been read so far, from line `number`. Only one object is in memory at a time.
    """
    end = 0
    while True:
        start = _NEXT_RECORD.match(text, end).end()  # type: ignore[union-attr]
        number, wrong_at = number + text.count("\n", end, start), start
        try:
            record, end = _decode_prefix(text, start)
        except (ValueError, RecursionError) as error:
            is_truncated = isinstance(error, json.JSONDecodeError) and _is_truncated(error)
            if is_truncated and (more := _read_more(stream, len(text) - start)):
                text, end = text[start:] + more, 0
                continue
            if start == len(text):
                return
            wrong_at = getattr(error, "pos", start)
            following = text.find("\n{", start)  # The next record may be sound.
            record, end = None, len(text) if following < 0 else following
        said = text[start:end]
        if record is not None and _SURROGATE.search(said):
            record = json.loads(_without_lone_surrogates(said))
        line_number = number + text.count("\n", start, min(wrong_at, end))
        yield Line(line_number, record if isinstance(record, dict) else None, said)
        number += said.count("\n")


def _read_more(stream: io.TextIOWrapper, held: int) -> str:
    """Reads more of an unfinished record, of which `held` characters have been read.

    The record is parsed from its start after each read, so the reads grow to keep that linear.
    """
    if held > MAX_DOCUMENT_CHARS:
        raise FormatError("one indented record is read up to 128 MiB; write one record per line")
    return stream.read(max(_CHUNK_CHARS, min(3 * held, MAX_DOCUMENT_CHARS + 1 - held)))
