"""Tells from a name, such as a key or a variable, whether its value is a secret."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Literal

# How secret a name is. With "sure", any value is a secret. With "maybe", a value is a secret if it
# looks random.
Secrecy = Literal["sure", "maybe", None]

# Every secret's name has one of these in it.
STEMS = "pass|pwd|secret|token|key|auth|cookie|credential|connection[_. -]?str"


def _set(listed: str) -> frozenset[str]:
    return frozenset(listed.split())


_SECRET = (
    "password passwd passphrase passcode secret credential cookie authorization apikey "
    "accesskey secretkey privatekey connectionstring"
).split()
_BEFORE_KEY = _set(
    "access account api encryption private secret signing subscription master hmac decryption"
)
_MAYBE_BEFORE_KEY = _set(
    "admin anthropic app application auth azure client consumer crypto deploy gemini google jwt "
    "license openai role sas security service session shared ssh storage stripe webhook write"
)
_NOT_BEFORE_KEY = _set(
    "cache foreign idempotency object partition primary project public publishable row s3 site sort"
)
_BEFORE_PASS = _set(
    "admin api app auth database db ftp imap ldap mail mongo mysql pg postgres proxy rabbitmq "
    "redis require root sftp smtp sql ssh store user"
)
_BEFORE_TOKENS = _set("access api auth bearer oauth refresh session")
_NOT_BEFORE_TOKEN = _set(
    "bos cancellation cls continuation current cursor end eos first forward idempotency "
    "last mask max min next num pad page pagination paging per prev previous resume sep special "
    "start stop sync unk"
)
# A name that starts so is a switch or a number.
_OPENINGS = _set("allow has have include is max min needs no num require requires show use with")
# After the secret's word, these still name the secret itself.
_SAME_THING = _set(
    "again b64 backup base base64 binary confirm confirmation data dev hash header hex live new "
    "old pem plain plaintext primary prod production raw secondary staging str string test text "
    "value"
)
# After it, these name a fact about the secret.
_FACTS = _set(
    "arn at count created dir enabled endpoint env error expiration expires expiry field file "
    "format id ids index kind label len length limit method mode name names path policy prefix "
    "provider ref required scheme size source status stdin time ttl type uri url usage version"
)


def words(name: str) -> list[str]:
    """The words of a name in lower case, whether it is in camel case or has separators."""
    spaced = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", name)
    return re.findall(r"[^\W_]+", spaced.lower())


@lru_cache(maxsize=4096)
def secrecy(name: str) -> Secrecy:
    """How secret a name is, judged by its last secret word and the words around that."""
    listed = [word.rstrip("0123456789") or "value" for word in words(name)]
    if not listed or listed[0] in _OPENINGS:
        return None
    for index in reversed(range(len(listed))):
        before, after = listed[index - 1] if index else "", listed[index + 1 :]
        if found := _of_word(listed[index], before, is_variable=name.isupper()):
            if not _FACTS.isdisjoint(after):
                return None
            return found if _SAME_THING.issuperset(after) else "maybe"
    return None


def _of_word(word: str, before: str, *, is_variable: bool) -> Secrecy:
    """How secret one word of a name is, given the word `before` it."""
    singular = word.removesuffix("s")
    if (before, word) == ("application", "credentials"):  # Google's variable holds a path.
        return "maybe"
    if singular.endswith(tuple(_SECRET)) or (before, word) == ("connection", "string"):
        return "sure"
    if word == "tokens":
        return "sure" if before in _BEFORE_TOKENS else None
    if word.endswith("token"):
        return None if (word.removesuffix("token") or before) in _NOT_BEFORE_TOKEN else "sure"
    if word in ("pass", "pwd"):
        return "sure" if before in _BEFORE_PASS else "maybe"
    if word.endswith(("pass", "pwd")) and word[: -4 if word[-1] == "s" else -3] in _BEFORE_PASS:
        return "sure"
    if singular == "key" and before in _BEFORE_KEY:
        return "sure"
    if word == "key" and before and before not in _NOT_BEFORE_KEY:
        return "maybe" if is_variable or before in _MAYBE_BEFORE_KEY else None
    return "maybe" if word == "auth" else None


def is_harmless_token(word_before: str) -> bool:
    """Whether "token" after this word is no credential, as in "page token"."""
    return word_before.strip().lower() in _NOT_BEFORE_TOKEN


def is_fact(name: str) -> bool:
    """Whether the name is of something about a secret, such as its `secretName` or `namespace`."""
    return (words(name) or [""])[-1] in _FACTS or name in ("namespace", "optional", "items", "key")


def looks_random(value: str) -> bool:
    """Whether the value mixes letters with digits or cases, and is no path or name."""
    if len(value) < 7 or value.startswith(("/", "~", "./", "http")) or " " in value:
        return False
    if re.search(r"[A-Za-z]\d|\d[A-Za-z]", value):
        return not _NAME_OR_VERSION.fullmatch(value)
    changes_of_case = len(re.findall(r"[a-z][A-Z]", value))
    return len(value) >= 12 and changes_of_case * 5 >= len(value)


def is_remark(value: str) -> bool:
    """Whether the text says something about a secret, as the cause of an error does."""
    return len(value) < 200 and _REMARK.fullmatch(value.strip()) is not None


def is_secret(value: str, secrecy: Secrecy) -> bool:
    """Whether a value is a secret, given how secret its name is."""
    if secrecy == "sure":
        return not (is_placeholder(value) or is_remark(value) or _NO_SECRET.fullmatch(value))
    return secrecy == "maybe" and looks_random(value) and not is_placeholder(value)


_NAME_OR_VERSION = re.compile(
    r"[a-z]+\d|[\d.]+[a-z]*|[a-z]+\d{0,2}(?:[_.-](?:[a-z]+\d{0,2}|\d{1,4}|k8s|s3))+"
)
_VERSION = (
    r"(?:(?:[~^]|~>|[<>=~!]=|[<>=]) ?\d{1,4}(?:\.[\dx*]{1,4}){0,2}"
    r"|v?\d{1,2}(?:\.[\dx*]{1,3}){1,2})"
    r"(?:-(?:alpha|beta|rc|next|canary)[.\d]{0,8})?"
)
# A dependency's version, or the path of a file that holds the secret
_NO_SECRET = re.compile(
    rf"(?:npm:[\w@/.-]{{1,80}}@|workspace:)?{_VERSION}(?:(?:,| \|\|| -)? ?{_VERSION}){{0,5}}"
    r"|(?:~|\$\{?\w+\}?|[A-Z]:|[\w.-]*)(?:[/\\]{1,2}[\w .@-]{1,80}){1,12}"
    r"\.(?:json|pem|key|p12|ya?ml|txt|crt)"
    r"|[\w-]{1,80}\.(?:json|pem|p12)|/(?:run|var|etc|secrets)(?:/[\w.-]{1,80}){1,8}"
)
_STATES = (
    "required optional missing invalid expired revoked denied refused failed forbidden "
    "unauthorized unauthenticated incorrect unset undefined unknown empty none null nil true false "
    "enabled disabled sensitive hidden masked redacted omitted eof timeout"
).replace(" ", "|")
_CAUSES = (
    "must|cannot|can't|could not|unable|no such|too (?:short|long|weak|many|common)|timed out|"
    "not (?:set|found|provided|valid|allowed|permitted|configured|exist|match|authorized)|"
    "exceeded|malformed|mismatch|already|(?:un)?expected|error|is a directory|reset by peer|"
    "unavailable|known after apply"
)
_PLAIN_WORD = r"(?:[a-z][a-z'/-]*|\d{1,4})[,.:;!]?"
_REMARK = re.compile(
    rf"[(<\[]?(?:(?:{_STATES}|yes|no|n/a|read|write|inherit|include|omit|same-origin|\d+ bytes)"
    rf"|(?=.* )(?=.*\b(?:{_STATES}|{_CAUSES})\b){_PLAIN_WORD}(?: {_PLAIN_WORD})+)\.?[)>\]]?",
    re.IGNORECASE,
)


def is_placeholder(value: str) -> bool:
    """Whether it only refers to a secret, as `$TOKEN` and `Bearer {token}` do, or is empty."""
    return _PLACEHOLDER.fullmatch(value) is not None


_PLACEHOLDER = re.compile(
    r"(?:(?i:bearer|basic|token) +)?"
    r"(?:\$[A-Z_][A-Z\d_]*|\$[a-z_]+|\$\d|\$?\{\{[^{}]*\}\}|[$#]?\{[\w.\[\]'\"()]*\}|\$\(.*\)"
    r"|%\(?\w*\)?[s%]|<[\w -]+>|<set to the key .*>.*|\$\{\w+:?[-?]?\}|REDACTED"
    r"|[\x00-/:-@\[-^`{-\x7f]*)"  # ASCII that is no letter, digit or underscore
)
