"""Gives one exporter what its privacy policy allows of each span and log record."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.trace import Status

from runspan._core import spans
from runspan._core.conventions import foreign, private_content
from runspan._core.conventions import names as n
from runspan._core.conventions.private_content import PrivateContent
from runspan._core.conventions.profiles import SCHEMA_URL
from runspan._core.faults import Reporter, guarded
from runspan._core.privacy.gate import Gate
from runspan._core.privacy.policy import Privacy
from runspan._core.privacy.sharing import SharedPolicy, covers, recorded_under
from runspan._core.spans import attributes_of
from runspan._send.otlp.classifying import holder_of, listed
from runspan._send.otlp.policy_rules import PolicyRules
from runspan._version import __version__


class ExportGate:
    """Applies an exporter's policy. Each method returns None if that failed, after a report.

    What runspan recorded has passed a policy already. It passes again only if the exporter has a
    policy of its own that is stricter in some way, or if it comes `from_a_file`.
    """

    def __init__(
        self, policy: SharedPolicy, report: Reporter, *, from_a_file: bool = False
    ) -> None:
        self.report = report
        self._policy = policy
        self._from_a_file = from_a_file
        self._rules = self._rules_for(policy.privacy)
        self._last_check: tuple[Sequence[Privacy], bool] = (), False

    def _rules_for(self, privacy: Privacy) -> PolicyRules:
        return PolicyRules(Gate(privacy, self.report), keeps_own_sessions=self._from_a_file)

    def _current_rules(self) -> PolicyRules:
        if self._rules.gate.privacy is not (privacy := self._policy.privacy):
            self._rules = self._rules_for(privacy)
        return self._rules

    @guarded("applying the privacy policy to a span")
    def admit(self, span: ReadableSpan, *, distrusts_names: bool = False) -> ReadableSpan:
        """The span as the exporter may have it.

        With `distrusts_names`, free text under an unknown name counts as content.
        """
        rules, has_policy = self._current_rules(), self._policy.own is not None
        recorded = recorded_under(span.resource) if has_policy else ()
        if has_policy and rules.gate.allows_any and (private := private_content.find(span)):
            span, recorded = _with_content(span, private), (private.policy,)
        given = attributes_of(span)
        has_passed = not (has_policy or self._from_a_file) or self._covers(recorded)
        if has_passed and foreign.is_ours(given):
            changes = rules.additions(span, given)
        else:
            changes = rules.span(
                span,
                holder_of(span, distrusts_names=distrusts_names),
                passed=listed(given, n.RUNSPAN_LIFTED) if has_passed else (),
                own_errors_are_clean=self._shows_same_tool_values(recorded),
            )
        resource = rules.resource(span.resource)
        if changes or resource is not span.resource:
            return spans.changed(span, resource=resource, **changes)
        return span

    def admit_resource(self, resource: Resource) -> Resource:
        return self._current_rules().resource(resource)

    @guarded("applying the privacy policy to a log record")
    def admit_record(self, item: Any) -> Any:
        """A copy of a log record as the exporter may have it. Others keep the original."""
        rules, scope = self._current_rules(), item.instrumentation_scope
        item = copy.copy(item)
        record = item.log_record = copy.copy(item.log_record)
        holder = item if hasattr(item, "resource") else record  # It moved in OpenTelemetry 1.39.
        recorded = recorded_under(holder.resource)
        holder.resource = rules.resource(holder.resource)
        is_ours = bool(scope) and (scope.version, scope.schema_url) == (__version__, SCHEMA_URL)
        if not (is_ours and (self._policy.own is None or self._covers(recorded))):
            is_clean = self._shows_same_tool_values(recorded)
            record.body, attributes = rules.record(
                record, is_ours=is_ours, own_errors_are_clean=is_clean
            )
            spans.replace_attributes(record, attributes)
        return item

    def _covers(self, recorded: Sequence[Privacy]) -> bool:
        """Whether this policy allows all that the `recorded` ones did. False if none is known."""
        checked, is_covered = self._last_check
        if recorded != checked:
            policy = self._rules.gate.policy
            is_covered = bool(recorded) and all(covers(policy, each) for each in recorded)
            self._last_check = recorded, is_covered
        return is_covered

    def _shows_same_tool_values(self, recorded: Sequence[Privacy]) -> bool:
        """Whether this policy shows every tool value that `recorded` showed.

        If so, the text of an error that was recorded under those policies quotes nothing hidden.
        """
        tools = self._rules.gate.tools
        return bool(recorded) and not any(
            each.tool_content or (each.failed_tool_content and not tools.failures)
            for each in recorded
        )


def _with_content(span: ReadableSpan, content: PrivateContent) -> ReadableSpan:
    """A copy of the span with its private content put back."""
    waiting = {key: list(attributes) for key, attributes in content.events.items()}
    events = [
        Event(event.name, whole.pop(0), event.timestamp)
        if (whole := waiting.get((event.name, event.timestamp)))
        else event
        for event in span.events
    ]
    status = span.status
    if content.error_message and not status.is_ok:
        status = Status(status.status_code, content.error_message)
    attributes = spans.as_dict(span.attributes) | content.attributes
    return spans.changed(span, attributes=attributes, events=events, status=status)
