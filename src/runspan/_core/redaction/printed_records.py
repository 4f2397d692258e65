"""Reads the records in a text: a tag's attributes, a block of YAML or Terraform, or a dict.

One field of a record may show that another is secret, in either order and with others between.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from runspan._core.redaction import structures, tables
from runspan._core.redaction.scanning import Range, without
from runspan._core.redaction.tables import Classifier

Record = dict[str, Range]  # where each field's value is

_QUOTED = r"""(?:"(?P<double>(?:[^"\\\n]|\\.)*)"|'(?P<single>(?:[^'\\\n]|\\.)*)')"""
_FIELD = re.compile(rf"""(?<!\w)(?P<key>\w+)["']? ?[:=] ?(?:{_QUOTED}|(?P<bare>[Tt]rue))""")
_ENCLOSED = re.compile(r"<\w[^<>]*>(?P<text>[^<]*(?=</))?|\{[^{}]*\}")
_LINE = re.compile(
    rf"""(?m)^(?P<margin>[-+~ \t]*)"?(?P<key>\w+)"? *[:=] +"""
    rf"(?:{_QUOTED}|(?P<bare>[^\s|>{{\[(][^\r\n]*))"
)


def trigger(stems: str) -> str:
    """The RE2 pattern for a field that holds a secret's name, or that marks its record."""
    link = r"""["']? *[:=] *["']?"""
    marks = "|".join(structures.MARKS)
    return rf"(?i)(?:name|key|type){link}[\w./:-]*(?:{stems}|securestring)|(?:{marks}){link}true"


def scrub(data: bytes, classify: Classifier) -> bytes:
    """The text without the values that their records show to be secret."""
    text, found = data.decode(errors="replace"), set[Range]()
    for record in (*_enclosed(text), *_blocks(text)):
        fields = {key: text[start:end] for key, (start, end) in record.items()}
        flags = {key: True for key, value in fields.items() if value.lower() == "true"}
        is_marked = structures.is_marked(fields | flags)
        for key in structures.VALUE_KEYS.intersection(record):
            secrecy = "sure" if is_marked else classify(structures.label_of(fields, key))
            if tables.is_secret(fields[key], secrecy) and not _is_expression(text, record[key]):
                found.add(record[key])
    return without(text, found).encode() if found else data


def _is_expression(text: str, value: Range) -> bool:
    """Whether the value follows `= ` with no quotes, which in Terraform is a reference."""
    return text.endswith("= ", 0, value[0])


def _value_of(field: re.Match[str]) -> Range:
    return field.span(field.lastgroup or 0)


def _enclosed(text: str) -> Iterator[Record]:
    """The records in tags and in braces.

    An element's text counts as its value, unless it reads like a caption.
    """
    for whole in _ENCLOSED.finditer(text):
        end = whole.start("text") if whole["text"] else whole.end()
        record = {f["key"]: _value_of(f) for f in _FIELD.finditer(text, whole.start(), end)}
        if whole[0].startswith("<") and (value := record.get("content")):
            record.setdefault("value", value)
        if whole["text"] and not whole["text"].istitle() and " " not in whole["text"].strip():
            record.setdefault("value", whole.span("text"))
        yield record


def _blocks(text: str) -> Iterator[Record]:
    """The records that are written one field to a line, with keys in the same column.

    A list's dash or a repeated key starts a new record.
    """
    record: Record = {}
    column = end = 0
    for line in _LINE.finditer(text):
        is_adjacent = text.count("\n", end, line.start()) <= 1 and len(line["margin"]) == column
        if not is_adjacent or line["margin"].endswith("- ") or line["key"] in record:
            yield record
            record = {}
        record[line["key"]] = _value_of(line)
        column, end = len(line["margin"]), line.end()
    yield record
