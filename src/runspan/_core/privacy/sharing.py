"""Which policy holds on a provider, which a `Telemetry` and other libraries may share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce

from runspan._core.privacy.policy import SWITCHES, Privacy, check_privacy
from runspan._core.weak_id_map import WeakIdMap


class SharedPolicy:
    """What other libraries' spans and records obey on their way to one exporter.

    `privacy` is the policy that the exporter was given. If it was given none, that is the strictest
    policy of each open `Telemetry` on its provider, and with none open, content is off.
    """

    def __init__(self, own: Privacy | None) -> None:
        check_privacy(own)
        self.own = own
        self.privacy = own or Privacy()
        self._by_owner: dict[object, Privacy] = {}

    def add_policy(self, owner: object, privacy: Privacy) -> None:
        """Counts the policy of a `Telemetry` that has opened on the provider."""
        self._by_owner[owner] = privacy
        self._update()

    def remove_policy(self, owner: object) -> None:
        """Stops counting the policy of a `Telemetry` that has closed."""
        self._by_owner.pop(owner, None)
        self._update()

    def _update(self) -> None:
        policies = list(self._by_owner.values())
        self.privacy = self.own or (reduce(_stricter, policies) if policies else Privacy())


_by_resource: WeakIdMap[tuple[Privacy, ...]] = WeakIdMap()


def note_recording(resource: object, policy: Privacy) -> None:
    """Notes that spans or log records with this resource are recorded under this policy."""
    if resource is not None and policy not in (known := recorded_under(resource)):
        _by_resource.put(resource, (*known, policy))


def recorded_under(resource: object) -> tuple[Privacy, ...]:
    """The policies under which one of runspan's spans with this resource may have been recorded."""
    return _by_resource.get(resource) or ()


def covers(policy: Privacy, recorded: Privacy) -> bool:
    """Whether `policy` allows all that was let out under the policy `recorded`."""
    allowances = (*SWITCHES, "record_embeddings", "max_content_chars")
    return (
        all(getattr(policy, name) >= getattr(recorded, name) for name in allowances)
        and (policy.conversation_id == "raw" or recorded.conversation_id == "hashed")
        and policy.pii <= recorded.pii
        and policy.redactor in (None, recorded.redactor)
        and set(policy.redact_keys) <= set(recorded.redact_keys)
        and set(policy.redact_patterns) <= set(recorded.redact_patterns)
    )


_by_provider: WeakIdMap[SharedPolicy] = WeakIdMap()


def share(provider: object, policy: SharedPolicy) -> None:
    """Registers the policy of a provider that runspan has made, for `policies_of`."""
    _by_provider.put(provider, policy)


def policies_of(providers: Sequence[object]) -> list[SharedPolicy]:
    """The policies of those providers that runspan has made."""
    return list(filter(None, map(_by_provider.get, providers)))


def _stricter(one: Privacy, other: Privacy) -> Privacy:
    """A policy that lets out only what both policies let out."""
    both_raw = one.conversation_id == other.conversation_id == "raw"
    return Privacy(
        content=one.content and other.content,
        tool_content=one.tool_content and other.tool_content,
        failed_tool_content=one.failed_tool_content and other.failed_tool_content,
        record_embeddings=one.record_embeddings and other.record_embeddings,
        max_content_chars=min(one.max_content_chars, other.max_content_chars),
        redact_keys=(*one.redact_keys, *other.redact_keys),
        redact_patterns=(*one.redact_patterns, *other.redact_patterns),
        redactor=_chained(one.redactor, other.redactor),
        conversation_id="raw" if both_raw else "hashed",
        pii=one.pii or other.pii,
    )


def _chained(
    first: Callable[[str], str] | None, second: Callable[[str], str] | None
) -> Callable[[str], str] | None:
    """One redactor function that applies both, either of which may be None."""
    if first is None or second is None or first is second:
        return first or second
    return lambda text: second(first(text))
