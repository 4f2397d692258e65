"""Finds secrets in text by the grammar that they share: a secret's name, a link, then a value.

RE2 finds each place where a name may be, in one pass. The short patterns here then read what
follows it, from that place alone. They work on UTF-8 bytes, as RE2 does.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from runspan.privacy import names
from runspan.privacy.names import Verdict

Span = tuple[int, int]

_NAME_BYTES = 96
_NAME_START = re.compile(rb"(?:\\[nrt]|%[0-9A-F]{2})?((?:(?!\\[nrt])[\w.-])*)\Z")
_NAME_END = re.compile(rb"[\w.-]{0,64}")
_QUOTE = rb"""\\{0,15}["'`]"""
_TYPE = rb"[\w.\[\]|?<>&' ]{1,60}?"
_LINKS = re.compile(
    rb"(?:" + _QUOTE + rb"\]?)?(?:"
    # {"Name": "DB_PASSWORD", "Value": ...}, also in YAML and XML
    rb"(?P<labelled>(?:[\s,]|\\+n){1,80}(?:" + _QUOTE + rb")?\w{0,12}[Vv]alue(?:" + _QUOTE + rb")?"
    rb" ?[:=] *)"
    rb"|(?P<assigned>[ \t]{0,40}(?::[ \t]*" + _TYPE + rb" = |:=|=>|=(?!=)|:(?![:/])|%3[Dd])[ \t]*)"
    # getenv("DB_PASSWORD", "...") and ['--password', '...']
    rb"|(?P<argument>(?<=[\"']), *(?=" + _QUOTE + rb"))"
    rb"|(?P<element>(?: [^<>\n]{0,200})?>(?=[^<]{1,4096}</))"
    rb"|(?P<spaced>[ \t]+(?:is:? )?))"
)
_OPENING = re.compile(
    rb"""(?P<open>[\[(] *|SecretStr\()?(?:[bfru]{1,2}|@)?"""
    rb"""(?P<quote>\"{3}|'{3}|\\{0,15}["'`])"""
)
_NEXT_ITEM = re.compile(rb" *, *")
_BLOCK = re.compile(rb"[|>][-+]?\d?[ \t]*\r?\n([ \t]+)(\S.*(?:\n(?:\1.*|(?=\n\1)))*)")
_TO_LINE_END = re.compile(rb"""(?:(?! #|\\[nr"])[^\r\n])*""")
_TO_QUOTE = re.compile(rb"""[^\r\n"'\\]*""")
_TO_SPACE = re.compile(rb"""[^\s"'\\]*""")
_TO_DELIMITER = re.compile(rb"""(?:(?!%26)[^\s"'`\\,;&})<])*""")
_TO_TAG = re.compile(rb"[^<]*")
_CODE = re.compile(
    rb"[$<{\[(?*&!@]\W|\$[{(]|[{\[(]|[A-Za-z_][\w.:]*[(\[]"
    rb"|(?:await|new|yield|lambda|function|None|null|nil|undefined|[Tt]rue|[Ff]alse"
    rb"|str|string|String|bytes|int|bool|boolean|number|any|Any|Optional|SecretStr)\b(?![-=+/])"
)
_HEADERS = ("authorization", "cookie")


def trigger(stems: str) -> str:
    """The RE2 pattern for a name followed by what may be a link. Prose seldom matches it."""
    link = r"""\\*["'`]|[ \t]*[:=]|%3D|>|(?:\s|\\n)+value|[ \t]+(?:is:? )?(?:\\*["'`]|\S*\d|\w+=)"""
    after_a_mark = rf"(?:--[\w-]*|(?-i:ENV )\w*|login \S+ |set \w*)(?:{stems})[\w-]*[ \t]"
    return rf"(?i)(?:{stems})[\w.-]*(?:{link})|{after_a_mark}"


class Assignments:
    """`stems` is a compiled RE2 pattern, and `judge` gives the verdict on a whole name."""

    def __init__(self, stems: Any, judge: Callable[[str], Verdict]) -> None:
        self._stems, self._judge = stems, judge

    def scrub(self, data: bytes) -> bytes:
        pieces: list[bytes] = []
        done = read = 0
        for stem in self._stems.finditer(data):
            if stem.start() < read:
                continue
            start = _NAME_START.search(data, max(stem.start() - _NAME_BYTES, read), stem.start())
            assert start is not None
            read = _end(_NAME_END, data, stem.end())
            for begin, end in self._values(data, start.start(1), read):
                pieces += data[done:begin], b"REDACTED"
                done = read = end
        return b"".join((*pieces, data[done:])) if pieces else data

    def _values(self, data: bytes, start: int, end: int) -> list[Span]:
        name = data[start:end].decode(errors="replace")
        verdict = self._judge(name)
        link = _LINKS.match(data, end) if verdict else None
        if link is None:
            return []
        before = data[max(start - 40, 0) : start].rpartition(b"\n")[2].rpartition(b"\\n")[2]
        form, is_flag = link.lastgroup, name.startswith("--")
        if form == "element" and not re.search(rb"<(?:\w+:)?\Z", before):
            return []
        if form == "spaced" and not (is_flag or re.search(rb"(?:^ENV|\bset|login \S+) \Z", before)):
            quoted = _OPENING.match(data, link.end()) and name[0].isupper()
            verdict = verdict if quoted else "maybe"
        if form == "element":
            spans = [(link.end(), _end(_TO_TAG, data, link.end()))]
        elif opening := _OPENING.match(data, link.end()):
            spans = _quoted(data, opening)
            spans = spans[1:] if name.endswith("auth") and opening["open"] else spans
        elif block := _BLOCK.match(data, link.end()):
            return [block.span(2)] if verdict == "sure" else []
        else:
            spans = _bare(data, link, name, before)
        texts = (data[begin:stop].decode(errors="replace") for begin, stop in spans)
        is_list = form == "argument" and not is_flag and not before.endswith((b'("', b"('"))
        return [
            span
            for span, text in zip(spans, texts, strict=True)
            if not names.is_placeholder(text)
            and (verdict == "sure" or names.looks_random(text))
            and not (is_list and text.replace("_", "").isalpha())
        ]


def _end(pattern: re.Pattern[bytes], data: bytes, start: int) -> int:
    found = pattern.match(data, start, start + 65_536)
    return found.end() if found else start


def _quoted(data: bytes, opening: re.Match[bytes] | None) -> list[Span]:
    """One string, or each string of a list."""
    spans, is_list = [], opening is not None and opening["open"]
    while opening is not None:
        quote, start = opening["quote"], opening.end()
        if len(quote) == 3 and quote[0] != ord("\\"):
            inside = rb"(?s:(?!" + quote + rb").)*"
        elif len(quote) == 1:
            inside = rb"(?:[^" + quote + rb"\\\n]|\\.)*"
        else:
            inside = rb"(?:(?!" + re.escape(quote) + rb")[^\n])*"
        end = _end(re.compile(inside), data, start)
        if data[start : start + 2].strip().startswith(b")") or data[start : start + 2] == b", ":
            break  # That quote closed a string, as in input("Password: ").
        spans.append((start, end))
        comma = _NEXT_ITEM.match(data, end + len(quote)) if is_list else None
        opening = comma and _OPENING.match(data, comma.end())
    return spans


def _bare(data: bytes, link: re.Match[bytes], name: str, before: bytes) -> list[Span]:
    """A value with no quotes. Where it ends depends on what kind of text this is."""
    start, sign = link.end(), link[0].strip(b"\\\"'`]")
    is_tight = sign == b"="
    starts_line = not before.strip(b" \t-") and link.lastgroup != "spaced"
    if name.lower().endswith(_HEADERS) and link.lastgroup == "assigned":
        extent = _TO_QUOTE
    elif starts_line and not is_tight:
        extent = _TO_LINE_END
    elif link.lastgroup == "spaced" or (name.isupper() and not before.endswith((b"?", b"&", b";"))):
        extent = _TO_SPACE
    else:
        extent = _TO_DELIMITER
    value = data[start : _end(extent, data, start)].rstrip()
    if link.lastgroup == "spaced":
        value = b"" if value.startswith(b"-") else value.rstrip(b".,")
    if _is_code(value, data[start + len(value) : start + len(value) + 1], name, sign, before):
        return []
    return [(start, start + len(value))]


def _is_code(value: bytes, after: bytes, name: str, sign: bytes, before: bytes) -> bool:
    """Whether the value is an expression or a type, and so only says where the secret is."""
    text = value.decode(errors="replace").rstrip(";,")
    if _CODE.match(value) and not names.looks_random(re.split(r"[^\w-]", text)[0]):
        return True
    if before.lower().endswith((b"unexpected ", b"invalid ", b"unknown ")):
        return not names.looks_random(text)
    if not re.fullmatch(r"[A-Za-z_]\w*(?:\.[A-Za-z_]\w*)*", text):
        return False
    if any(map(names.looks_random, re.split("[._]", text))):
        return False
    is_passed = after in (b",", b")") and re.search(rb"[(,] ?\Z", before) is not None
    is_variable = sign != b"=" and re.search(r"[a-z](?:_[a-z]|[A-Z][a-z])", text) is not None
    return "." in text or is_passed or is_variable or names.verdict(text) == "sure"
