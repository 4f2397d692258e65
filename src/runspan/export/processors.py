"""What the SDK's providers are given, to put their spans and log records on a route."""

from __future__ import annotations

from typing import Any

from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor

from runspan.export.fitting import OUT_OF_TIME, Fitter, fit_record
from runspan.export.gate import ExportGate
from runspan.export.routes import Route
from runspan.faults import raise_if_signalled
from runspan.outbox.ledger import describe
from runspan.privacy.sharing import SharedPolicy
from runspan.traces import spans

NO_POLICY = "the privacy policy could not be applied"


class SpansToRoute(SpanProcessor):
    """With no `policy`, the spans are known to have passed one."""

    def __init__(self, route: Route, policy: SharedPolicy | None) -> None:
        self._route = route
        self._gate = policy and ExportGate(policy, route.ledger.report)
        self._fitter = Fitter(route.limits)

    def on_end(self, span: ReadableSpan) -> None:
        if self._route.is_off or not (span.context and span.context.trace_flags.sampled):
            return
        admitted = self._gate.admit(span) if self._gate else span
        if admitted is None:
            self._route.lose(NO_POLICY)
            return
        try:
            self._put(admitted)
        except Exception as error:
            raise_if_signalled(error)
            self._route.lose(f"encoding failed with {describe(error)}")

    def _put(self, span: ReadableSpan) -> None:
        route, fitter = self._route, self._fitter
        if route.adapt is not None:
            span = route.adapt(span)
        data = route.encoding.span(span) if fitter.limits_only_size else None
        if data is not None and len(data) <= fitter.room:
            route.put(data, span.resource, span.instrumentation_scope)
        elif not fitter.is_in_time(span):
            route.lose(OUT_OF_TIME)
        else:
            span = fitter.fitted(span)[0]
            route.put(
                route.encoding.span(span),
                span.resource,
                span.instrumentation_scope,
                time_ns=span.start_time or 0,
                weight=spans.attribute_count(span),
            )

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        return self._route.flush((timeout_millis or 0) / 1000)

    def shutdown(self) -> None:
        self._route.close()


class RecordsToRoute:
    """It has no base class, since the SDK has renamed that between releases."""

    def __init__(self, route: Route, policy: SharedPolicy) -> None:
        self._route = route
        self._gate = ExportGate(policy, route.ledger.report)

    def enabled(self, *arguments: Any, **options: Any) -> bool:
        return not self._route.is_off

    def on_emit(self, item: Any) -> None:
        route = self._route
        if route.is_off:
            return
        if (admitted := self._gate.admit_record(item)) is None:
            route.lose(NO_POLICY)
            return
        try:
            if route.limits.value_bytes:
                fit_record(admitted.log_record, route.limits)
            data = route.encoding.log_record(admitted)
        except Exception as error:
            raise_if_signalled(error)
            route.lose(f"encoding failed with {describe(error)}")
            return
        resource = getattr(admitted, "resource", None) or admitted.log_record.resource
        route.put(data, resource, admitted.instrumentation_scope)

    emit = on_emit  # its name before OpenTelemetry 1.35

    def force_flush(self, timeout_millis: int | None = 30_000) -> bool:
        return self._route.flush((30_000 if timeout_millis is None else timeout_millis) / 1000)

    def shutdown(self, *arguments: Any, **options: Any) -> None:
        self._route.close()
