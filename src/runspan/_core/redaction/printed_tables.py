"""Reads the tables in a text, as databases, CSV files, Markdown, HTML and kubectl print them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from runspan._core.redaction import tables
from runspan._core.redaction.scanning import Range, without
from runspan._core.redaction.tables import Classifier

_BARS = "|│┃║┆┇┊┋╎╏"
_LINE = re.compile(r"[^\r\n]*(?:\r?\n|\r|\Z)")
_RULE = re.compile(r"(?=.*[-=─━═]{2})[-=+|:\s\u2500-\u257f]+|-\[ RECORD \d+ \][-+]*")
_MARKUP = " \t*`\"'"
_QUOTED = r"""(?:"(?:[^"\\]|\\.|"")*"|'(?:[^'\\]|\\.|'')*')"""
_BAR = re.compile(rf"(?<!\\)[{_BARS}]")
_GAP = re.compile(r"\S+(?: \S+)*")
_HTML_ROW = re.compile(r"(?is)<tr\b(?:(?!<tr\b).)*?</tr>")
_HTML_CELL = re.compile(r"(?is)<t[hd]\b[^<>]*>\s*(?:<\w[^<>]*>\s*)*([^<]*)")
_ITEM = re.compile(rf"\s*(?:[bNE]?({_QUOTED})|((?:[^,()\[\]\s'\"]|\(\))+))\s*(?:,|\Z)")
_GROUP = re.compile(rf"[(\[]((?:{_QUOTED}|\(\)|[^()\[\]'\"])+)[)\]]")
_AFTER_HEADER = re.compile(r"""(?i)\s*(?:VALUES\s*|,\s*(?:['"]?\w+['"]?[:=]\s*\[\s*)?)(?=[(\[])""")
_BETWEEN_ROWS = re.compile(r"\s*,\s*")
_COPY = re.compile(r" FROM stdin;\r?\n((?s:.)*?)(?:^\\\.$|\Z)", re.MULTILINE)


class Table(NamedTuple):
    """Where each cell of a table is in the text. `has_header` is None if that is unknown."""

    rows: list[list[Range]]
    has_header: bool | None = None


def trigger(stems: str) -> str:
    """The RE2 pattern for a secret's name as a cell. Prose seldom matches it."""
    name = rf"(?:{stems})[\w.-]*(?: \w+)?[\"'`*]*"
    cell = r"""["']?[\w.-]*(?: [\w.-]+)?(?: [\w.-]+)?["']?"""
    before = r"""["'`*]*(?:[\w.-]+ )?(?:[\w.-]+ )?[\w.-]*"""
    return (
        rf"(?im){name} *(?:[\t{_BARS}]|</|  \S|\r?\n *[-─]{{3}})"
        rf"|(?:[\t{_BARS}] *|\S  +){before}{name}"
        rf"|^(?:{cell}[,;] ?)*{before}{name}(?:[,;]\S|(?:[,;] {cell})+\r?$)"
        rf"|^(?:{cell}[,;] ?)+{before}{name}\r?$"
        rf"|[(\[](?:{cell}, *)*{before}{name}(?:, *{cell})*[)\]]"
    )


def scrub(data: bytes, classify: Classifier) -> bytes:
    """The text without the secret cells of its tables."""
    text = data.decode(errors="replace")
    found: set[Range] = set()
    for table in (*_line_tables(text), *_html_tables(text), *_bracketed_tables(text)):
        cells = [[text[start:end] for start, end in row] for row in table.rows]
        secrets = tables.secret_cells(cells, classify, has_header=table.has_header)
        found.update(table.rows[row][column] for row, column in secrets)
    return without(text, found).encode() if found else data


def _trimmed(text: str, start: int, end: int) -> Range:
    """The range of a cell without the spaces, quotes and markup around it."""
    cell = text[start:end]
    start += len(cell) - len(cell.lstrip(_MARKUP))
    return start, start + len(cell.strip(_MARKUP))


def _between_bars(text: str, start: int, end: int) -> list[Range]:
    """The cells of a line that has vertical bars between them."""
    bars = [bar.start() for bar in _BAR.finditer(text, start, end)]
    edges = zip([start - 1, *bars], [*bars, end], strict=True)
    cells = [_trimmed(text, left + 1, right) for left, right in edges]
    if bars and text[end - 1] in _BARS and text[slice(*cells[0])] in ("", "+", "-", ">"):
        return cells[1:-1]
    return cells if bars else []


def _separated_by(mark: str) -> Callable[[str, int, int], list[Range]]:
    """Makes a function that gives the cells of a line with `mark` between them."""
    field = re.compile(rf'(?: ?"(?:[^"]|"")*"(?={mark}|\Z)|[^{mark}]*)')

    def cells(text: str, start: int, end: int) -> list[Range]:
        found = []
        while start <= end and (cell := field.match(text, start, end)):
            found.append(_trimmed(text, *cell.span()))
            start = cell.end() + 1
        return found if len(found) > 1 else []

    return cells


def _aligned(text: str, start: int, end: int) -> list[Range]:
    """The cells of a line that has two or more spaces between them."""
    return [_trimmed(text, *cell.span()) for cell in _GAP.finditer(text, start, end)]


_TABBED, _COMMAS, _SEMICOLONS = map(_separated_by, "\t,;")
_SPLITTERS = {
    _between_bars: f"[{_BARS}]",
    _TABBED: "\t",
    _COMMAS: ",",
    _SEMICOLONS: ";",
    _aligned: r"\S  |[-─]{3}",
}


def _line_tables(text: str) -> Iterator[Table]:
    """Tables with a row on each line. Each way of splitting lines is tried on the whole text."""
    lines = [
        (line.start(), line.start() + len(line[0].rstrip("\r\n "))) for line in _LINE.finditer(text)
    ]
    is_rule = [_RULE.fullmatch(text, *line) is not None for line in lines]
    for split, marks in _SPLITTERS.items():
        if not re.search(marks, text):
            continue
        number = 0
        while number < len(lines):
            table, number = _table_at(text, lines, is_rule, number, split)
            if table is not None:
                yield table


def _table_at(
    text: str,
    lines: list[Range],
    is_rule: list[bool],
    first: int,
    split: Callable[[str, int, int], list[Range]],
) -> tuple[Table | None, int]:
    """The table that starts on the line `first`, if any, and the number of the line after it."""
    top = [] if is_rule[first] else split(text, *lines[first])
    if not top:
        return None, first + 1
    words = [text[start:end] for start, end in top]
    are_headings = all(map(tables.is_heading, words))
    is_ruled = are_headings and is_rule[first + 1 : first + 2] == [True]
    if len(top) == 1 and not (is_ruled or split is _between_bars):
        return None, first + 1
    if split in (_COMMAS, _SEMICOLONS) and _is_code_or_prose(text[slice(*lines[first])], words):
        return None, first + 1
    rows, number = [top], first + 1
    for number in range(first + 1, len(lines) + 1):
        if number == len(lines) or lines[number][0] == lines[number][1]:
            break
        if not is_rule[number]:
            row = split(text, *lines[number])
            if split is _aligned and are_headings and 1 < len(row) != len(top):
                row = _under(top, row, shift=lines[number][0] - lines[first][0])
            if len(row) < len(top) or (len(row) > len(top) and split is not _between_bars):
                break
            if len(top) > 1 or not re.fullmatch(r"\(\d+ rows?\)", text[slice(*row[0])]):
                rows.append(row)
    is_boxed_pair = len(top) == 2 and sum(is_rule[first:number]) > 2  # Every row has a rule.
    return Table(rows, has_header=(is_ruled and not is_boxed_pair) or None), number


def _is_code_or_prose(line: str, cells: list[str]) -> bool:
    """Whether a line with commas is not the first row of a table.

    A list with spaces after its commas is a table only under a row of one-word headings.
    """
    if line[0].isspace() or line.endswith((",", ";")):
        return True
    return bool(re.search(r"[,;] ", line)) and not all(map(str.isidentifier, cells))


def _under(header: list[Range], row: list[Range], *, shift: int) -> list[Range]:
    """The cell of an aligned row that is under each heading, since some cells may be empty."""

    def below(start: int, end: int) -> Range | None:
        return next(
            (cell for cell in row if cell[0] < end + shift and cell[1] > start + shift), None
        )

    cells = [below(*heading) for heading in header]
    is_aligned = {row[0], *filter(None, cells)} == set(row)  # An index has no heading.
    return [cell or (0, 0) for cell in cells] if is_aligned else []


def _html_tables(text: str) -> Iterator[Table]:
    """The HTML tables in the text."""
    for part in re.finditer(r"(?is)<tr\b.*?(?:</table>|\Z)", text):
        lines = list(_HTML_ROW.finditer(text, *part.span()))
        cells = (_HTML_CELL.finditer(text, *line.span()) for line in lines)
        rows = [[_trimmed(text, *cell.span(1)) for cell in row] for row in cells]
        if rows and all(rows):
            yield Table(rows, has_header="<td" not in lines[0][0].lower() or None)


def _items(text: str, group: re.Match[str]) -> list[Range]:
    """The items in one pair of brackets, or none if they are not a plain list."""
    found, (start, end) = [], group.span(1)
    while start < end and (item := _ITEM.match(text, start, end)):
        found.append(
            (item.start(1) + 1, item.end(1) - 1) if item[1] else _trimmed(text, *item.span(2))
        )
        start = item.end()
    return found if start == end else []


def _bracketed_tables(text: str) -> Iterator[Table]:
    """SQL's INSERT and COPY, and rows printed as tuples or lists after one of their headings."""
    done = 0
    for group in re.finditer(r"""[(\[]([\w\s,.'"`-]{3,2000})[)\]]""", text):
        header = _items(text, group) if group.start() >= done else []
        if not (header and all(tables.is_heading(text[slice(*cell)]) for cell in header)):
            continue
        rows = [header]
        if copied := _COPY.match(text, group.end()):
            lines = re.compile(r"[^\r\n]+").finditer(text, *copied.span(1))
            rows += (_TABBED(text, *line.span()) for line in lines)
        link = opening = _AFTER_HEADER.match(text, group.end())
        while link and (row := _GROUP.match(text, link.end(), link.end() + 65_536)):
            rows.append(_items(text, row))
            link, done = _BETWEEN_ROWS.match(text, row.end()), row.end()
        is_sql = bool(copied or (opening and "," not in opening[0]))
        is_data = all(text[start - 1] in "'\"" for start, _ in header)
        if len(rows) > 1 and (is_sql or (is_data and len(rows[1]) == len(header))):
            yield Table([row for row in rows if row], has_header=is_sql or None)
