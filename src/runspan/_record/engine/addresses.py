"""A span's address, and the token that carries it to another process or another day."""

from __future__ import annotations

import base64
import hashlib
import hmac
from collections.abc import Mapping
from typing import Annotated, Any

import msgspec
from msgspec.structs import replace
from opentelemetry.baggage import get_baggage
from opentelemetry.baggage.propagation import W3CBaggagePropagator
from opentelemetry.context import Context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from runspan._core.events.kinds import KINDS
from runspan._core.events.place import Identity, Place
from runspan._core.events.stream import SpanId, TraceId
from runspan._record.engine.nodes import Node

PREFIX = "rs1"
MAX_TOKEN_CHARS = 4096
BAGGAGE_KEY = "runspan.ref"

_Hash = Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{64}\Z")]
_Short = Annotated[str, msgspec.Meta(max_length=256)]


class Address(msgspec.Struct, frozen=True, array_like=True, omit_defaults=True):
    """The fields of a ref token, in their order. Later releases may only add to the end."""

    trace_id: TraceId
    span_id: SpanId
    run_id: Annotated[str, msgspec.Meta(pattern=r"^[\w.:-]{1,128}\Z")]
    sampled: bool = True
    scope: Annotated[str, msgspec.Meta(pattern=r"^[a-z_]{1,32}\Z")] | None = None
    root_id: SpanId | None = None
    session_hash: _Hash | None = None
    principal: _Short | None = None
    tenant: _Short | None = None
    has_paused: bool = False

    @property
    def identity(self) -> Identity:
        return Identity(
            conversation_id=self.session_hash,
            session_hash=self.session_hash,
            principal=self.principal,
            tenant=self.tenant,
        )

    def place(self, identity: Identity) -> Place:
        """The place of the span that the address names."""
        return Place(
            kind=KINDS.get(self.scope or ""),
            run_id=self.run_id,
            identity=identity,
            root=self.root_id is None,
            trace_id=self.trace_id,
            span_id=self.span_id,
            sampled=self.sampled,
        )

    def root_place(self, identity: Identity) -> Place:
        """The place of the root of that span's run."""
        place = self.place(identity)
        if self.root_id is None:
            return place
        return replace(place, kind=None, span_id=self.root_id, root=True)


def address_of(node: Node) -> Address:
    place = node.place
    root_id = (node.run.root or place).span_id
    return Address(
        trace_id=place.trace_id,
        span_id=place.span_id,
        run_id=place.run_id,
        sampled=place.sampled,
        scope=node.kind.name,
        root_id=None if root_id == place.span_id else root_id,
        session_hash=place.identity.session_hash,
        principal=place.identity.principal,
        tenant=place.identity.tenant,
        has_paused=node.run.has_paused or node.draft.outcome == "paused",
    )


def anonymous(address: Address) -> Address:
    """The address without its principal and tenant."""
    return replace(address, principal=None, tenant=None)


def in_headers(headers: Mapping[str, Any], key: bytes | None) -> tuple[Context, Address | None]:
    """The remote span that W3C headers name, and the token in their baggage, if any."""
    carrier = {name.lower(): value for name, value in headers.items() if isinstance(value, str)}
    token = get_baggage(BAGGAGE_KEY, W3CBaggagePropagator().extract(carrier, Context()))
    context = TraceContextTextMapPropagator().extract(carrier, Context())
    return context, from_token(str(token), key) if token else None


def _encoded(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def _signature(body: str, key: bytes) -> str:
    return _encoded(hmac.digest(key, f"{PREFIX}.{body}".encode(), hashlib.sha256)[:16])


def to_token(address: Address, key: bytes | None) -> str:
    """The address as URL-safe text, signed if there is a key."""
    body = _encoded(msgspec.json.encode(address))
    return f"{PREFIX}.{body}.{_signature(body, key)}" if key else f"{PREFIX}.{body}"


def from_token(token: str, key: bytes | None) -> Address:
    """Reads a token, or raises `ValueError` with the cause.

    The principal and the tenant are kept only if the token's signature was checked.
    """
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
        address = msgspec.json.decode(base64.urlsafe_b64decode(body + "=="), type=Address)
    except (ValueError, RecursionError):
        raise ValueError("the token is damaged") from None
    if not (int(address.trace_id, 16) and int(address.span_id, 16)):
        raise ValueError("the token is of a scope that had not started")
    return address if key else anonymous(address)
