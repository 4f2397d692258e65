"""Who a scope is for. Each value comes from a caller who named it, or from the scope above."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from msgspec.structs import astuple

from runspan._core.events.place import Identity
from runspan._core.privacy.gate import HASH, Gate, hash_session

OPTIONS = frozenset({"session", "principal", "tenant", "conversation_id"})


def text_of(name: str, value: Any, gate: Gate) -> str | None:
    """An id as text. A value that is no text, integer or UUID is reported, and gives None."""
    if value is None or isinstance(value, str):
        return value or None
    if type(value) is int or type(value).__name__ == "UUID":
        return str(value)
    gate.values.report("%s= must be a string, not %s; it is left out", name, type(value).__name__)
    return None


def identify(inherited: Identity, options: Mapping[str, Any], gate: Gate) -> Identity:
    """The identity that `options` give over the inherited one, or that object if it is the same."""
    given = {name: text for name in OPTIONS if (text := text_of(name, options.get(name), gate))}
    if not given:
        return inherited
    conversation, hashed = inherited.conversation_id, inherited.session_hash
    if session := given.get("session") or given.get("conversation_id"):
        replayed = "session" not in given and HASH.fullmatch(session)
        hashed = session if replayed else hash_session(session)
        raw = gate.privacy.conversation_id == "raw"
        conversation = gate.identity(session) if raw else hashed
    principal, tenant = (
        gate.identity(given[name]) if name in given else getattr(inherited, name)
        for name in ("principal", "tenant")
    )
    identity = Identity(
        conversation_id=conversation, session_hash=hashed, principal=principal, tenant=tenant
    )
    return inherited if identity == inherited else identity


def admitted(who: Identity, gate: Gate) -> Identity:
    """What a token says, under this process's policy, which may be stricter than its writer's."""
    return identify(who, {"principal": who.principal, "tenant": who.tenant}, gate)


def over(weaker: Identity, stronger: Identity) -> Identity:
    """Each field of `stronger`, or else that of `weaker`."""
    pairs = zip(astuple(stronger), astuple(weaker), strict=True)
    return Identity(*(first or second for first, second in pairs))


def conflicts(one: Identity, other: Identity) -> bool:
    """Whether the two name different sessions, principals or tenants."""
    pairs = zip(astuple(one), astuple(other), strict=True)
    return any(first and second and first != second for first, second in pairs)
