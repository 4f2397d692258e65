"""Finds secrets in text by the grammar that they share: a secret's name, a link, then a value.

RE2 finds each place where a name may be, in one pass. The short patterns here then read what
follows it, from that place alone. They work on UTF-8 bytes, as RE2 does.
"""

from __future__ import annotations

import re
from collections.abc import Callable

from runspan._core.redaction import names
from runspan._core.redaction.names import Secrecy
from runspan._core.redaction.scanning import Range, compile_pattern

_NAME_BYTES = 96
_NAME_START = re.compile(rb"(?:\\[nrt]|%[0-9A-F]{2})?((?:(?!\\[nrt])[\w.-])*)\Z")
_NAME_END = re.compile(rb"[\w.-]{0,64}")
_QUOTE = rb"""\\{0,15}["'`]"""
_TYPE = rb"[\w.\[\]|?<>&' ]{1,60}?"
# Make's, PHP's, JavaScript's and R's ways to assign or to give a default
_OPERATOR = r"(?::{1,3}|\?\??|\+|\.|\|\|)=|<-"
_MARKUP = rb"(?:\*\*?|__|</(?:b|strong|code|em|span|label)>)"
_LABELLED = (
    rb"(?::(?=\s))?(?:[\s,+~-]|\\+n){1,80}(?:"
    + _QUOTE
    + rb")?\w{0,12}[Vv]alue(?:"
    + _QUOTE
    + rb")? *[:=] *"
)
_LINKS = re.compile(
    rb"(?:" + _QUOTE + rb"\]?)?(?:"
    # {"Name": "DB_PASSWORD", "Value": ...}, also in YAML, XML and a diff of either
    rb"(?P<labelled>" + _LABELLED + rb")"
    # Terraform's variable "db_password" { default = ... }
    rb"|(?P<declared>(?<=\") \{[^{}]{0,400}?\b(?:default|value) *= *)"
    rb"|(?P<assigned>(?: \([\w -]{1,20}\))?" + _MARKUP + rb"?[ \t]{0,40}"
    rb"(?::[ \t]*" + _TYPE + rb" = |" + _OPERATOR.encode() + rb"|=>|=(?!=)|:(?![:/])|%3[Dd])"
    rb"(?:" + _MARKUP + rb"(?=\s))?[ \t]*(?:\*\*(?=\w)|<(?:code|b|strong)>)?)"
    # getenv("DB_PASSWORD", "..."), ['--password', '...'] and Redis's numbered lines
    rb"|(?P<argument>(?<=[\"'])(?:,\s*|\r?\n *\d+\) )(?=b?" + _QUOTE + rb"))"
    rb"|(?P<element>(?: [^<>\n]{0,200})?>(?=[^<]{1,4096}</|<!\[CDATA\[)(?:<!\[CDATA\[)?)"
    rb"|(?P<sibling></(?:name|key|dt)>\s*<(?:value|string|dd)>)"
    rb"|(?P<part>(?<=\")(?=\r?\n\r?\n))"  # of a multipart form
    # process.env.API_KEY || "..."
    rb"|(?P<default>\)? (?:\|\||\?\?|or) (?=" + _QUOTE + rb"))"
    # A flag's value on the next line of a command, or in the next item of a YAML list
    rb"|(?P<continued> *\\\r?\n\s*|\r?\n[+ \t]*- +)"
    rb"|(?P<spaced>[ \t]+(?:is:? )?))"
)
_NEXT_VALUE = re.compile(rb"""["']?(?P<labelled>\r?\n\+[ \t]*value: *)""")
_ARROW = re.compile(rb"""(?:null|\(sensitive value\))? +[-=]> +""")
_WORD_BEFORE = re.compile(rb"[A-Za-z]+ \Z")
_WORD_AFTER = re.compile(rb" (?:[Vv]alue|[Hh]ash|[Ss]tring|\d)(?=[*_`]* ?[:=])")
# What may stand before a setting on its line: a diff's mark, a bullet, grep's prefix, or a label.
_MARGIN = re.compile(
    rb"(?:[\w./-]+[:-]\d+[:-]|\s*\d+[:\t\xe2\x86\x92]+)?"
    rb"[\s+<>*#~`-]*(?:[A-Z][A-Za-z]* (?:[A-Za-z]+ )?)?"
)
_ENV_MARGIN = re.compile(
    rb"(?:[\w./-]+:(?:\d+:)?|\s*\d+[:\t\xe2\x86\x92]+)?(?:[-+<>#]\s*|\s+- )?(?:export )?"
)
_FAILURE = re.compile(
    rb"(?i)\b(?:fail\w*|error|cannot|could not|unable|invalid|missing|unexpected|unknown|bad|no)\b"
)
_OPENING = re.compile(
    rb"""(?P<open>[\[(] *|SecretStr\()?(?:[bfru]{1,2}|@)?"""
    rb"""(?P<quote>\"{3}|'{3}|\\{0,15}["'`])"""
)
_NEXT_ITEM = re.compile(rb" *, *")
_BLOCK = re.compile(rb"[|>][-+]?\d?[ \t]*\r?\n([ \t]+)(\S.*(?:\n(?:\1.*|(?=\n\1)))*)")
_ALONE_BELOW = re.compile(rb"(?m)(?:\r?\n){1,2}[ \t]*([^\s:=]+=*)\r?$")
_TO_LINE_END = re.compile(rb"""(?:(?! #|\\[nr"])[^\r\n])*""")
_TO_COMMAND = re.compile(
    rb"""(?:(?! +(?:[#\\&|;-]|[A-Z_\d]+=|\.?/|[a-z][\w.-]* +[^\r\n]*[-./:]|"""
    rb"""(?:psql|mysql|python\d?|node|npm|make|docker|sh|bash|go|java)\b)|\\[nr"])[^\r\n])*"""
)
_TO_QUOTE = re.compile(rb"""[^\r\n"'\\]*""")
_TO_SPACE = re.compile(rb"""[^\s"'\\]*""")
_TO_DELIMITER = re.compile(rb"""(?:(?!%26)[^\s"'`\\,;&})<])*""")
_TO_TAG = re.compile(rb"(?:(?!\]\]>)[^<])*")
_CODE = re.compile(
    rb"[$<{\[(?*&!@]\W|\$[{(]|[{\[(]|[A-Za-z_][\w.:]*[(\[]"
    rb"|(?:await|new|yield|lambda|function|None|null|nil|undefined|[Tt]rue|[Ff]alse"
    rb"|str|string|String|bytes|int|bool|boolean|number|any|Any|Optional|SecretStr)\b(?![-=+/])"
)
_HEADERS = ("authorization", "cookie")


def trigger(stems: str) -> str:
    """The RE2 pattern for a name followed by what may be a link. Prose seldom matches it."""
    link = (
        r"""\\*["'`]|(?: \([\w -]+\)| hash| string| \d)?[*_]*[ \t]*[:=]|%3D|>|</"""
        rf"""|[ \t]*(?:{_OPERATOR})|\)? (?:\|\||\?\?|or) \\*["'`]"""
        r"""|(?:[\s+~-]|\\n)+value|[ \t]+(?:is:? )?(?:\\*["'`]|\S*\d|\w+=)"""
    )
    after_a_mark = rf"(?:--[\w-]*|(?-i:ENV )\w*|login \S+ |set \w*)(?:{stems})[\w-]*\s"
    return rf"(?i)(?:{stems})[\w.-]*(?:{link})|{after_a_mark}"


class Assignments:
    """Removes the values that a text assigns to secret names, as in `PASSWORD=x`.

    `stems` is an RE2 pattern that finds candidate names, and `classify` says how secret one is.
    """

    def __init__(self, stems: str, classify: Callable[[str], Secrecy]) -> None:
        self._stems, self._classify = stems, classify

    def scrub(self, data: bytes) -> bytes:
        """The text with each such value replaced by `REDACTED`."""
        pieces: list[bytes] = []
        done = read = 0
        for stem in compile_pattern(self._stems).finditer(data):
            if stem.start() < read:
                continue
            start = _NAME_START.search(data, max(stem.start() - _NAME_BYTES, read), stem.start())
            assert start is not None
            read = _end_of_match(_NAME_END, data, stem.end())
            for begin, end in self._values(data, start.start(1), read):
                pieces += data[done:begin], b"REDACTED"
                done = read = end
        return b"".join((*pieces, data[done:])) if pieces else data

    def _secrecy(self, name: str, before: bytes) -> Secrecy:
        """How secret a name is, given the text `before` it on its line.

        The word before may be a part of the name, as in `API Key` and `next page token`.
        """
        alone, word = self._classify(name), _WORD_BEFORE.search(before)
        if word is None or name.lower() not in ("key", "keys", "token", "tokens", "pass"):
            return alone
        together = self._classify(word[0].decode() + name)
        return together or (None if names.is_harmless_token(word[0].decode()) else alone)

    def _values(self, data: bytes, start: int, end: int) -> list[Range]:
        """Where the secret values of the name at `data[start:end]` are."""
        name = data[start:end].decode(errors="replace")
        before = data[max(start - 80, 0) : start].rpartition(b"\n")[2].rpartition(b"\\n")[2]
        secrecy = self._secrecy(name, before)
        link = _LINKS.match(data, _end_of_match(_WORD_AFTER, data, end)) if secrecy else None
        spans: list[Range] = []
        while link is not None:
            spans += (found := _secrets_after(link, name, before, secrecy))
            is_old_value = found and link.lastgroup == "labelled"
            link = _NEXT_VALUE.match(data, found[-1][1]) if is_old_value else None
        return spans


def _secrets_after(
    link: re.Match[bytes], name: str, before: bytes, secrecy: Secrecy
) -> list[Range]:
    """Where the secrets are that follow a name and its link, such as `=` or `:`."""
    data, form, is_flag = link.string, link.lastgroup, name.startswith("--")
    if form == "element" and not re.search(rb"<(?:\w+:)?\Z", before):
        return []
    if form == "continued" and not is_flag:
        return []
    if form == "spaced" and not (is_flag or re.search(rb"(?:^ENV|\bset|login \S+) \Z", before)):
        quoted = _OPENING.match(data, link.end()) and name[0].isupper()
        secrecy = secrecy if quoted else "maybe"
    if form in ("element", "sibling"):
        spans = [(link.end(), _end_of_match(_TO_TAG, data, link.end()))]
    elif opening := _OPENING.match(data, _after_no_value(data, link.end())):
        spans = _quoted_values(data, opening)
        spans = spans[1:] if name.endswith("auth") and opening["open"] else spans
        if form == "spaced" and spans and _is_named_in_a_message(data, spans[-1][1], name):
            return []
    elif block := _BLOCK.match(data, link.end()):
        return [block.span(2)] if secrecy == "sure" else []
    elif below := _ALONE_BELOW.match(data, link.end()):
        spans, secrecy = [below.span(1)], "maybe"
    else:
        spans = _unquoted_value(data, link, name, before)
        is_doubtful = _is_in_a_sentence(link, before) or (b"+=" in link[0] and name.islower())
        secrecy = "maybe" if is_doubtful else secrecy
    texts = (data[begin:stop].decode(errors="replace") for begin, stop in spans)
    is_call = before.endswith((b'("', b"('", b"(b'"))
    is_list = form == "argument" and not (is_flag or is_call)
    return [
        span
        for span, text in zip(spans, texts, strict=True)
        if names.is_secret(text, secrecy) and not (is_list and text.replace("_", "").isalpha())
    ]


def _after_no_value(data: bytes, start: int) -> int:
    """The position after a leading `null ->` of a Terraform plan, or else `start`."""
    return (
        _end_of_match(_ARROW, data, start)
        if data.startswith((b"null ", b"(sensitive"), start)
        else start
    )


def _is_named_in_a_message(data: bytes, end: int, name: str) -> bool:
    """Whether the quoted text only names a secret: `secret "db" not found`."""
    rest = data[end + 1 : _end_of_match(_TO_LINE_END, data, end + 1)].decode(errors="replace")
    is_done = rest.strip() in ("created", "deleted", "configured", "unchanged")
    return name.lower() in ("secret", "secrets") and (is_done or names.is_remark(rest))


def _is_in_a_sentence(link: re.Match[bytes], before: bytes) -> bool:
    """Whether the colon is that of a message, as in `failed to fetch token: timed out`."""
    if link[0].strip() != b":" or _MARGIN.fullmatch(before):
        return False
    rest = link.string[link.end() : _end_of_match(_TO_LINE_END, link.string, link.end())]
    is_path = re.search(rb"(?:^|\s)[.~]?/\S*\Z", before)
    is_remark = names.is_remark(rest.decode(errors="replace"))
    return bool(is_path or is_remark or _FAILURE.search(before.rpartition(b",")[2]))


def _end_of_match(pattern: re.Pattern[bytes], data: bytes, start: int) -> int:
    """Where `pattern` ends if it matches at `start`, or else `start`."""
    found = pattern.match(data, start, start + 65_536)
    return found.end() if found else start


def _quoted_values(data: bytes, opening: re.Match[bytes] | None) -> list[Range]:
    """Where the quoted strings are: one, a list of them, or `"old" -> "new"`."""
    spans, is_list = [], opening is not None and opening["open"]
    while opening is not None:
        quote, start = opening["quote"], opening.end()
        if len(quote) == 3 and quote[0] != ord("\\"):
            inside = rb"(?s:(?!" + quote + rb").)*"
        elif len(quote) == 1:
            inside = rb"(?:[^" + quote + rb"\\\n]|\\.)*"
        else:
            inside = rb"(?:(?!" + re.escape(quote) + rb")[^\n])*"
        end = _end_of_match(re.compile(inside), data, start)
        if data[start : start + 2].strip().startswith(b")") or data[start : start + 2] == b", ":
            break  # That quote closed a string, as in input("Password: ").
        spans.append((start, end))
        comma = (_NEXT_ITEM if is_list else _ARROW).match(data, end + len(quote))
        opening = comma and _OPENING.match(data, comma.end())
    return spans


def _unquoted_value(data: bytes, link: re.Match[bytes], name: str, before: bytes) -> list[Range]:
    """Where a value with no quotes is. Its end depends on the kind of text around it."""
    start, sign = link.end(), link[0].strip(b"\\\"'`]")
    is_tight = sign == b"="
    is_flag_value = link.lastgroup in ("spaced", "continued")
    starts_line = link.lastgroup == "labelled" or (_MARGIN.fullmatch(before) and not is_flag_value)
    if link[0] == b"=" and name.isupper() and _ENV_MARGIN.fullmatch(before):  # It is never code.
        return [
            (start, start + len(data[start : _end_of_match(_TO_COMMAND, data, start)].rstrip()))
        ]
    if name.lower().endswith(_HEADERS) and link.lastgroup == "assigned":
        extent = _TO_QUOTE
    elif starts_line and not is_tight:
        extent = _TO_LINE_END
    elif is_flag_value or (name.isupper() and not before.endswith((b"?", b"&", b";"))):
        extent = _TO_SPACE
    else:
        extent = _TO_DELIMITER
    value = data[start : _end_of_match(extent, data, start)].rstrip()
    if link[0].endswith((b"**", b">")) and sign != b"=>":
        value = re.split(rb"\*\*|</", value)[0]
    if is_flag_value:
        value = b"" if value.startswith(b"-") else value.rstrip(b".,")
    if _is_code(value, data[start + len(value) : start + len(value) + 1], name, sign, before):
        return []
    return [(start, start + len(value))]


def _is_code(value: bytes, after: bytes, name: str, sign: bytes, before: bytes) -> bool:
    """Whether the value is an expression or a type, and so only says where the secret is."""
    text = value.decode(errors="replace").rstrip(";,")
    if _CODE.match(value) and not names.looks_random(re.split(r"[^\w-]", text)[0]):
        return True
    if not re.fullmatch(r"[A-Za-z_]\w*(?:\.[A-Za-z_]\w*)*", text):
        return False
    if any(map(names.looks_random, re.split("[._]", text))):
        return False
    is_passed = after in (b",", b")") and re.search(rb"[(,] ?\Z", before) is not None
    is_variable = sign != b"=" and re.search(r"[a-z](?:_[a-z]|[A-Z][a-z])", text) is not None
    return "." in text or is_passed or is_variable or names.secrecy(text) == "sure"
