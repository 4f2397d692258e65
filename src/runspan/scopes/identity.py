"""Who a scope is for. Each value comes from a caller who named it, or from the scope above."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from runspan.privacy.gate import Gate, hash_session
from runspan.runs import Identity

OPTIONS = frozenset({"session", "principal", "tenant", "conversation_id"})

_HASH = re.compile(r"[0-9a-f]{64}")


def text_of(name: str, value: Any, gate: Gate) -> str | None:
    if value is None or isinstance(value, str):
        return value or None
    if type(value) is int or type(value).__name__ == "UUID":
        return str(value)
    gate.values.report("%s= must be a string, not %s; it is left out", name, type(value).__name__)
    return None


def identify(inherited: Identity, options: Mapping[str, Any], gate: Gate) -> Identity:
    given = {name: text for name in OPTIONS if (text := text_of(name, options.get(name), gate))}
    if not given:
        return inherited
    conversation, hashed = inherited.conversation_id, inherited.session_hash
    if session := given.get("session") or given.get("conversation_id"):
        replayed = "session" not in given and _HASH.fullmatch(session)
        hashed = session if replayed else hash_session(session)
        raw = gate.privacy.conversation_id == "raw"
        conversation = gate.plain.identifier(session) if raw else hashed
    principal, tenant = (
        gate.plain.identifier(given[name]) if name in given else getattr(inherited, name)
        for name in ("principal", "tenant")
    )
    identity = Identity(conversation, hashed, principal, tenant)
    return inherited if identity == inherited else identity
