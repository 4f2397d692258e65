"""Finds the secrets that plain data shows by its structure, and not by a value's own key."""

from __future__ import annotations

from typing import Any

from runspan._core.redaction import manifests, names, tables
from runspan._core.redaction.tables import Classifier

REDACTED = "REDACTED"

VALUE_KEYS = frozenset({"value", "Value", "ParameterValue", "OptionValue"})
_LABEL_KEYS = ("name", "Name", "key", "Key", "ParameterKey", "OptionName", "Variable_name")
MARKS = ("sensitive", "secret", "is_secret", "isSecret", "masked", "secured", "concealed")
_SECRET_TYPES = ("SecureString", "secureString", "secret", "secret_text", "CONCEALED", "password")
_HEADER_KEYS = frozenset(
    "columns cols column_names columnNames fields header headers keys schema description".split()
)
# A mapping with none of these keys has no such structure.
STRUCTURE_KEYS = VALUE_KEYS | _HEADER_KEYS | {"kind"}


def in_mapping(data: dict[str, Any], classify: Classifier) -> dict[str, Any]:
    """The mapping without the values that its other keys show to be secret."""
    hidden: dict[str, Any] = {}
    if data.get("kind") == "Secret":
        for key in manifests.DATA_KEYS:
            if type(data.get(key)) is dict:
                hidden[key] = dict.fromkeys(data[key], REDACTED)
    if is_marked(data):
        hidden |= {key: REDACTED for key in VALUE_KEYS if data.get(key) is not None}
    for key in _HEADER_KEYS.intersection(data):
        if (header := _headings(data[key])) and any(map(classify, header)):
            for name, rows in data.items():
                if name != key and _is_table(rows) and len(rows[0]) == len(header):
                    hidden[name] = in_rows([header, *rows], classify, has_header=True)[1:]
    return data | hidden if hidden else data


def label_of(data: dict[str, Any], key: str) -> str:
    """What a value is called. In `{"name": "DB_PASSWORD", "value": ...}`, that is not its key."""
    if key not in VALUE_KEYS:
        return key
    return next((data[name] for name in _LABEL_KEYS if type(data.get(name)) is str), key)


def in_list(items: list[Any], classify: Classifier) -> list[Any]:
    """Redacts a list of lists, which is a table or pairs of names and values such as headers."""
    return in_rows(items, classify) if _is_table(items) else items


def in_rows(
    rows: list[list[Any]], classify: Classifier, *, has_header: bool | None = None
) -> list[Any]:
    """The rows with their secret cells redacted, or the same list if they have none."""
    texts = [[_as_cell(cell) for cell in row] for row in rows]
    if not (found := list(tables.secret_cells(texts, classify, has_header=has_header))):
        return rows
    copies = [list(row) for row in rows]
    for row, column in found:
        copies[row][column] = REDACTED
    return copies


def only_refers(value: Any) -> bool:
    """Whether it names a secret that is kept elsewhere, or says what is wrong with one."""
    if type(value) is list:
        return all(map(only_refers, value))
    if type(value) is not dict:
        return type(value) is str and not names.is_secret(value, "sure")
    named = [key for key in value if names.words(key)[-1:] in (["name"], ["ref"], ["arn"])]
    others = (item for key, item in value.items() if key not in named and type(item) is str)
    return (
        bool(named) and all(map(names.is_fact, value)) and not any(map(names.looks_random, others))
    )


def is_marked(data: dict[str, Any]) -> bool:
    """Whether the record says of itself that it is secret, as with `"sensitive": true`."""
    is_typed = data.get("type", data.get("Type")) in _SECRET_TYPES
    return is_typed or any(data.get(mark) is True for mark in MARKS)


def _is_table(value: Any) -> bool:
    return type(value) is list and bool(value) and all(type(row) is list and row for row in value)


def _as_cell(value: Any) -> str:
    """A value as a cell's text. Brackets keep a number from being taken for a heading."""
    if value is None or type(value) is bool:
        return ""
    return value if type(value) is str else f"({value})"


def _headings(listed: Any) -> list[str] | None:
    """The names in a list of columns, or None if it is no such list.

    Columns come as names, as mappings with a name, or as the tuples of a DB-API cursor.
    """
    if type(listed) is not list:
        return None
    found = []
    for column in listed:
        if type(column) is dict:
            column = column.get("name") or column.get("Name")
        elif type(column) is list and column:
            column = column[0]
        if type(column) is not str:
            return None
        found.append(column)
    return found
