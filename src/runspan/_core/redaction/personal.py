"""Finds personal data in text, for `Privacy(pii=True)`. Checksums keep look-alikes out."""

from __future__ import annotations

import re
from collections.abc import Callable

# An RE2 pattern that any text with such data matches.
TRIGGER = r"\w@\w|\d(?:[ ().-]{0,2}\d){7}|[A-Z]{2}\d\d ?[A-Z0-9]{4}|%40"

_NOT_AFTER = r"(?:(?<=\\[nrt])|(?<![\w.+-]))"
_NOT_BEFORE = r"(?![\w]|[.-]\d)"
_FILE_ENDINGS = ("png", "jpg", "jpeg", "gif", "svg", "webp", "js", "css", "json", "html", "py")
_ISSUERS = re.compile(
    r"4(?:\d{12}|\d{15}|\d{18})|(?:5[0-8]|2[2-7])\d{14}|3[47]\d{13}|3[0689]\d{12}"
    r"|(?:35|6\d)\d{14,17}"
)


def is_card(digits: str) -> bool:
    """Whether the digits have a card issuer's prefix and pass the Luhn check."""
    if not _ISSUERS.fullmatch(digits):
        return False
    doubled = (int(digit) * (1 + place % 2) for place, digit in enumerate(reversed(digits)))
    return sum(number // 10 + number % 10 for number in doubled) % 10 == 0


def _is_iban(text: str) -> bool:
    digits = "".join(str(int(character, 36)) for character in text[4:] + text[:4])
    return 15 <= len(text) <= 34 and int(digits) % 97 == 1


def _leading(is_valid: Callable[[str], bool]) -> Callable[[str], int]:
    """Makes a function that gives the length of the longest valid start of a number.

    A number that is written in groups may be followed by groups that are no part of it.
    """

    def length(text: str) -> int:
        ends = reversed([group.end() for group in re.finditer(r"[^ -]+", text)])
        return next((end for end in ends if is_valid(re.sub("[ -]", "", text[:end]))), 0)

    return length


def _phone_length(text: str) -> int:
    """The length of the text if it has as many digits as a phone number, or else 0."""
    return len(text) if 8 <= sum(map(str.isdigit, text)) <= 15 else 0


def _email_length(text: str) -> int:
    """The length of the text, or 0 if it is a git remote or a file such as `logo@2x.png`."""
    is_remote = text.startswith("git@")
    return 0 if is_remote or text.rpartition(".")[2].lower() in _FILE_ENDINGS else len(text)


# Each pattern, and how much of its match is personal.
_RULES: list[tuple[str, Callable[[str], int]]] = [
    (r"[\w.+'-]{0,63}\w(?:@|%40)(?:[\w-]{1,63}\.){1,8}[A-Za-z]{2,24}\b", _email_length),
    (r"[A-Z]{2}\d\d(?: ?[A-Z0-9]{4}){2,7}(?: ?[A-Z0-9]{1,3})?\b", _leading(_is_iban)),
    (r"(?:\d{13,19}|\d{4}(?:[ -]\d{3,6}){2,4})" + _NOT_BEFORE, _leading(is_card)),
    (r"(?!000|666|9)\d{3}-(?!00)\d\d-(?!0000)\d{4}" + _NOT_BEFORE, len),
    (r"\+[1-9]\d{0,14}(?:(?:[ -]?\(\d{1,4}\)[ -]?|[ .-])\d{1,10}){0,6}(?![\w]|,\d)", _phone_length),
]


def scrub(text: str) -> str:
    """The text with its personal data replaced by `REDACTED`."""
    for pattern, length in _RULES:

        def masked(match: re.Match[str], length: Callable[[str], int] = length) -> str:
            size = length(match[0])
            return "REDACTED" + match[0][size:] if size else match[0]

        text = re.sub(_NOT_AFTER + pattern, masked, text)
    return text
