"""What the SDK's providers are given, to put their spans and log records on a route."""

from __future__ import annotations

from typing import Any

from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor

from runspan._core import spans
from runspan._core.conventions import names as n
from runspan._core.conventions import private_content
from runspan._core.keep import Keep
from runspan._core.privacy.sharing import SharedPolicy
from runspan._core.weak_id_map import WeakIdMap
from runspan._send.otlp.fitting import OUT_OF_TIME, Fitter, fit_record
from runspan._send.otlp.gate import ExportGate
from runspan._send.otlp.light_spans import LightSpan
from runspan._send.otlp.routes import Route
from runspan._send.otlp.tail_sampling import TailSampler

_MOST_GROWTH = 6  # JSON may write one character as six bytes.
NO_POLICY = "the privacy policy could not be applied"


class SpansToRoute(SpanProcessor):
    """Puts ended spans on a route: all of them, or those that tail sampling keeps.

    Args:
        policy: what spans must obey. With none, they are known to have passed one.
        keep: the rules of tail sampling.
        needs_work: sends only the traces that have GenAI work in them.
        scores_are_posted: whether a sink posts this destination's scores, in place of their spans.
    """

    takes_light_spans = True

    def __init__(
        self,
        route: Route,
        policy: SharedPolicy | None,
        keep: Keep | None = None,
        *,
        needs_work: bool = False,
        scores_are_posted: bool = False,
    ) -> None:
        self.route = route
        self._gate = policy and ExportGate(policy, route.ledger.report)
        self._fitter = Fitter(route.limits)
        self.sampler = None
        if keep or needs_work:
            self.sampler = TailSampler(
                keep,
                self._send,
                route.ledger,
                needs_work=needs_work,
                scores_are_posted=scores_are_posted,
            )

    def on_start(self, span: ReadableSpan, parent_context: object = None) -> None:
        if self.sampler is not None and self._takes(span):
            self.sampler.on_start(span)

    def on_end(self, span: ReadableSpan) -> None:
        if not self._takes(span):
            return
        if self.sampler is None:
            self._send(span)
        else:
            self.sampler.on_end(span)

    def _takes(self, span: ReadableSpan) -> bool:
        context = span.context
        return not self.route.is_off and context is not None and context.trace_flags.sampled

    def _send(self, span: ReadableSpan) -> None:
        try:
            if not (type(span) is LightSpan and self._put_unencoded(span)):  # type: ignore[comparison-overlap]
                self._put(span)
        except Exception as error:
            self.route.encoding_failed(error)

    def _put_unencoded(self, span: LightSpan) -> bool:
        """Leaves the encoding to the sender's thread, if the span surely fits and that keeps up.

        A light span has only what runspan wrote, which has passed the policy already.
        """
        route, size = self.route, span.size()
        surely_fits = self._fitter.limits_only_size and size * _MOST_GROWTH <= self._fitter.room
        if not surely_fits or route.is_behind:
            return False
        resource = self._gate.admit_resource(span.resource) if self._gate else span.resource
        route.put(span, resource, span.instrumentation_scope, size=size)
        return True

    def _put(self, span: ReadableSpan) -> None:
        """Applies the policy and the limits to a span, encodes it and queues it."""
        route, fitter = self.route, self._fitter
        if (admitted := self._gate.admit(span) if self._gate else span) is None:
            route.lose(NO_POLICY)
            return
        span = admitted if route.adapt is None else route.adapt(admitted)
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
        if self.sampler is not None:
            self.sampler.expire()
        return self.route.flush((timeout_millis or 0) / 1000)

    def shutdown(self) -> None:
        self.stop_sampling()
        self.route.close()

    def stop_sampling(self) -> None:
        """Sends the traces that are undecided, and drops those that are held."""
        if self.sampler is not None:
            self.sampler.close()


_shared_routes: WeakIdMap[dict[str, list[Route]]] = WeakIdMap()


class SharedSpansToRoute(SpansToRoute):
    """A `SpansToRoute` on the user's provider, where it stays after its route closes."""

    def __init__(
        self, route: Route, policy: SharedPolicy, keep: Keep | None, provider: object
    ) -> None:
        # A back end for models has scores of its own, and no use for a health check's trace.
        self._is_for_models = is_for_models = route.destination.is_for_models
        super().__init__(
            route, policy, keep, needs_work=is_for_models, scores_are_posted=is_for_models
        )
        if (by_destination := _shared_routes.get(provider)) is None:
            _shared_routes.put(provider, by_destination := {})
        same = by_destination.setdefault(route.destination.identity(route.ledger.where), [])
        same[:] = [*(earlier for earlier in same if not earlier.is_closed), route]
        self._same_destination = same

    def _takes(self, span: ReadableSpan) -> bool:
        """Whether this route sends the span.

        Only the newest open route to a destination sends, since a notebook makes several.
        """
        open_routes = (route for route in reversed(self._same_destination) if not route.is_closed)
        if next(open_routes, None) is not self.route:
            return False
        is_score = span.parent and (span.attributes or {}).get(n.RUNSPAN_SCOPE) == "evaluation"
        return not (is_score and self._is_for_models) and super()._takes(span)

    def on_end(self, span: ReadableSpan) -> None:
        private_content.keep_alive(span)
        super().on_end(span)

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        """Waits for the route. A loss still gives True, or the SDK would skip later processors."""
        if self.sampler is not None:
            self.sampler.expire()
        return self.route.wait((timeout_millis or 0) / 1000)


class RecordsToRoute:
    """A log record processor that puts records on a route.

    It has no base class, since the SDK has renamed that class between releases.
    """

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
            route.encoding_failed(error)
            return
        resource = getattr(admitted, "resource", None) or admitted.log_record.resource
        route.put(data, resource, admitted.instrumentation_scope)

    emit = on_emit  # its name before OpenTelemetry 1.35

    def force_flush(self, timeout_millis: int | None = 30_000) -> bool:
        return self._route.flush((30_000 if timeout_millis is None else timeout_millis) / 1000)

    def shutdown(self, *arguments: Any, **options: Any) -> None:
        self._route.close()
