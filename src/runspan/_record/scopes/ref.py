"""A span's address as users hold it."""

from __future__ import annotations

from dataclasses import dataclass, field

from runspan._core.conventions import ids
from runspan._record.engine import addresses
from runspan._record.engine.addresses import BAGGAGE_KEY, Address, from_token, to_token
from runspan._record.engine.nodes import Node


@dataclass(frozen=True)
class Ref:
    """Where a span is. The ids are hex, and `str(ref)` is a URL-safe token.

    Trusted code can make one from the two ids that a back end shows.
    """

    __module__ = "runspan"

    trace_id: str
    span_id: str
    run_id: str = ""
    _token: str = field(default="", repr=False, compare=False)
    _identity_token: str = field(default="", repr=False, compare=False)
    _trusted: bool = field(default=True, repr=False, compare=False)
    _trace_state: str = field(default="", repr=False, compare=False)

    def __post_init__(self) -> None:
        if not self._token:
            object.__setattr__(self, "trace_id", _plain_id(self.trace_id, digits=32))
            object.__setattr__(self, "span_id", _plain_id(self.span_id, digits=16))
            object.__setattr__(self, "run_id", self.run_id or self.trace_id)

    def __str__(self) -> str:
        if self._token:
            return self._token
        address = Address(trace_id=self.trace_id, span_id=self.span_id, run_id=self.run_id)
        return to_token(address, key=None)

    def token(self, identity: bool = False) -> str:
        """The token. It carries principal and tenant only if asked to, and only if signed."""
        return (identity and self._identity_token) or str(self)

    def headers(self, identity: bool = False) -> dict[str, str]:
        """W3C headers, which another process passes as `parent=`."""
        flags = int(from_token(str(self), key=None).sampled)
        headers = {
            "traceparent": f"00-{self.trace_id}-{self.span_id}-{flags:02x}",
            "baggage": f"{BAGGAGE_KEY}={self.token(identity)}",
        }
        if self._trace_state:
            headers["tracestate"] = self._trace_state
        return headers

    @classmethod
    def parse(cls, token: str, key: str | bytes | None = None) -> Ref:
        """Raises `ValueError` if the token is malformed or, given a key, not signed with it."""
        address = from_token(token, key_bytes(key))
        return cls(
            trace_id=address.trace_id,
            span_id=address.span_id,
            run_id=address.run_id,
            _token=token,
            _trusted=key is not None,
        )


def _plain_id(shown: str, *, digits: int) -> str:
    """An id in full hex. MLflow shows it with a prefix, and Jaeger and Tempo drop zeros."""
    return str(shown).strip().lower().removeprefix("tr-").removeprefix("0x").zfill(digits)


def ref_at(address: Address) -> Ref:
    """An unsigned ref to the address."""
    token = to_token(address, key=None)
    return Ref(address.trace_id, address.span_id, address.run_id, _token=token)


def key_bytes(key: str | bytes | None) -> bytes | None:
    """The `ref_key` argument as bytes. It raises if that is empty or no text."""
    if key is not None and not (isinstance(key, str | bytes) and key):
        raise TypeError("ref_key must be a non-empty str or bytes")
    return key.encode() if isinstance(key, str) else key


def ref_to(node: Node, key: bytes | None) -> Ref:
    """A ref to a scope, signed if there is a key."""
    address = addresses.address_of(node)
    names_someone = address.principal or address.tenant
    return Ref(
        trace_id=address.trace_id,
        span_id=address.span_id,
        run_id=address.run_id,
        _token=to_token(addresses.anonymous(address), key),
        _identity_token=to_token(address, key) if key and names_someone else "",
        _trace_state=ids.trace_state_of(node.handle),
    )


def address_in(target: Ref | str, key: bytes | None) -> Address:
    """The address in a ref or a token. It raises `ValueError` if the token is invalid."""
    trusted = isinstance(target, Ref) and target._trusted
    return from_token(str(target), None if trusted else key)
