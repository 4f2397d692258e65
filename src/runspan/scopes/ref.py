"""A span's address, and the token that carries it to another process or another day."""

from __future__ import annotations

import base64
import hashlib
import hmac
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any

import msgspec
from opentelemetry.baggage import get_baggage
from opentelemetry.baggage.propagation import W3CBaggagePropagator
from opentelemetry.context import Context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from runspan.events.stream import SpanId, TraceId
from runspan.runs import Identity, Node

PREFIX = "rs1"
MAX_TOKEN_CHARS = 4096
BAGGAGE_KEY = "runspan.ref"

_Hash = Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{64}\Z")]
_Short = Annotated[str, msgspec.Meta(max_length=256)]


class Claims(msgspec.Struct, frozen=True, array_like=True, omit_defaults=True):
    """What a token says, in its order. Later releases may only add to the end."""

    trace_id: TraceId
    span_id: SpanId
    run_id: Annotated[str, msgspec.Meta(pattern=r"^[\w.:-]{1,128}\Z")]
    sampled: bool = True
    scope: Annotated[str, msgspec.Meta(pattern=r"^[a-z]{1,16}\Z")] | None = None
    root_id: SpanId | None = None
    session_hash: _Hash | None = None
    principal: _Short | None = None
    tenant: _Short | None = None

    @property
    def identity(self) -> Identity:
        return Identity(self.session_hash, self.session_hash, self.principal, self.tenant)


@dataclass(frozen=True)
class Ref:
    """Where a span is. The ids are hex, and `str(ref)` is a URL-safe token."""

    trace_id: str
    span_id: str
    run_id: str
    _token: str = field(default="", repr=False, compare=False)
    _identity_token: str = field(default="", repr=False, compare=False)
    _trusted: bool = field(default=True, repr=False, compare=False)

    def __str__(self) -> str:
        return self._token or _seal(Claims(self.trace_id, self.span_id, self.run_id), None)

    def token(self, identity: bool = False) -> str:
        """The token. It carries principal and tenant only if asked to, and only if signed."""
        return (identity and self._identity_token) or str(self)

    def headers(self, identity: bool = False) -> dict[str, str]:
        """W3C headers, which another process passes as `parent=`."""
        flags = int(unseal(str(self), None).sampled)
        return {
            "traceparent": f"00-{self.trace_id}-{self.span_id}-{flags:02x}",
            "baggage": f"{BAGGAGE_KEY}={self.token(identity)}",
        }

    @classmethod
    def parse(cls, token: str, key: str | bytes | None = None) -> Ref:
        """Raises `ValueError` if the token is malformed or, given a key, not signed with it."""
        claims = unseal(token, key_bytes(key))
        return cls(claims.trace_id, claims.span_id, claims.run_id, token, "", key is not None)


def key_bytes(key: str | bytes | None) -> bytes | None:
    if key is not None and not (isinstance(key, str | bytes) and key):
        raise TypeError("ref_key must be a non-empty str or bytes")
    return key.encode() if isinstance(key, str) else key


def ref_of(node: Node, key: bytes | None) -> Ref:
    run, identity = node.run, node.identity
    root = run.root.span_id if run.root else node.span_id
    claims = Claims(
        run.trace_hex, f"{node.span_id:016x}", run.id, run.sampled, node.kind,
        None if root == node.span_id else f"{root:016x}", identity.session_hash,
    )  # fmt: skip
    fuller = ""
    if key and (identity.principal or identity.tenant):
        named = msgspec.structs.replace(
            claims, principal=identity.principal, tenant=identity.tenant
        )
        fuller = _seal(named, key)
    return Ref(claims.trace_id, claims.span_id, run.id, _seal(claims, key), fuller)


def claims_of(target: Ref | str, key: bytes | None) -> Claims:
    """What a ref or a token shows. Raises `ValueError` if it shows nothing."""
    if isinstance(target, Ref):
        return unseal(str(target), None if target._trusted else key)
    return unseal(target, key)


def claims_in(headers: Mapping[str, Any], key: bytes | None) -> tuple[Context, Claims | None]:
    """The remote span that W3C headers name, and the token in their baggage, if any."""
    carrier = {name.lower(): value for name, value in headers.items() if isinstance(value, str)}
    token = get_baggage(BAGGAGE_KEY, W3CBaggagePropagator().extract(carrier, Context()))
    context = TraceContextTextMapPropagator().extract(carrier, Context())
    return context, unseal(str(token), key) if token else None


def _encoded(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def _signature(body: str, key: bytes) -> str:
    return _encoded(hmac.digest(key, f"{PREFIX}.{body}".encode(), hashlib.sha256)[:16])


def _seal(claims: Claims, key: bytes | None) -> str:
    body = _encoded(msgspec.json.encode(claims))
    return f"{PREFIX}.{body}.{_signature(body, key)}" if key else f"{PREFIX}.{body}"


def unseal(token: str, key: bytes | None) -> Claims:
    if len(token) > MAX_TOKEN_CHARS:
        raise ValueError(f"the token is longer than {MAX_TOKEN_CHARS} characters")
    prefix, _, rest = token.strip().partition(".")
    body, _, signature = rest.partition(".")
    if prefix != PREFIX and prefix[:2] == "rs" and prefix[2:].isdecimal() and len(prefix) < 8:
        raise ValueError(f"the token has version {prefix}, and this release reads {PREFIX}")
    if prefix != PREFIX or not token.isascii():
        raise ValueError("the token is not a runspan token")
    if key and not hmac.compare_digest(signature, _signature(body, key)):
        raise ValueError("the token is not signed with ref_key")
    try:
        claims = msgspec.json.decode(base64.urlsafe_b64decode(body + "=="), type=Claims)
    except (ValueError, RecursionError):
        raise ValueError("the token is damaged") from None
    if not (int(claims.trace_id, 16) and int(claims.span_id, 16)):
        raise ValueError("the token is of a scope that had not started")
    return claims if key else msgspec.structs.replace(claims, principal=None, tenant=None)
