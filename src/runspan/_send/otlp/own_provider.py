"""The tracer providers that runspan makes, with their resource, ids and limits."""

from __future__ import annotations

import inspect
import os
from collections.abc import Mapping, Sequence
from typing import Any

from opentelemetry import trace
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import (
    SpanLimits,
    SpanProcessor,
    SynchronousMultiSpanProcessor,
    Tracer,
    TracerProvider,
)
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator
from opentelemetry.sdk.trace.sampling import ALWAYS_ON, DEFAULT_ON
from opentelemetry.sdk.util.instrumentation import InstrumentationScope

from runspan._core.conventions import ids, variables
from runspan._core.conventions.profiles import SCHEMA_URL
from runspan._core.randomness import random_bits
from runspan._core.redaction.redactor import Redactor
from runspan._core.spans import as_plain_data
from runspan._send.otlp.light_spans import LightTracer
from runspan._version import __version__

COUNT, LENGTH, UNSET = "ATTRIBUTE_COUNT", "ATTRIBUTE_VALUE_LENGTH", SpanLimits.UNSET
# These samplers keep every span beneath a sampled one, and add nothing to it.
_FOLLOW_THE_PARENT = ("", "always_on", "parentbased_always_on", "parentbased_traceidratio")


class _Ids(RandomIdGenerator):
    """Makes random ids, unless a replay has chosen the ids of the next span."""

    def generate_span_id(self) -> int:
        return ids.chosen_ids.get()[1] or random_bits(64) or 1

    def generate_trace_id(self) -> int:
        return ids.chosen_ids.get()[0] or random_bits(128) or 1


def id_generator() -> RandomIdGenerator:
    """For `TracerProvider(id_generator=)`: replayed and imported spans then keep their ids."""
    return _Ids()


def resource_of(
    service_name: str | None, attributes: Mapping[str, Any] | None, default: str = ""
) -> Resource:
    """The resource for a provider, with secrets removed from its attributes.

    `default` names the service if neither the argument nor the `OTEL_*` variables do.
    """
    named = {"service.name": service_name} if service_name else {}
    detected = Resource.create({**(attributes or {}), **named})
    found = Resource(Redactor().data(as_plain_data(detected.attributes)), detected.schema_url)
    if default and str(found.attributes.get("service.name")).startswith("unknown_service"):
        return found.merge(Resource({"service.name": default}))
    return found


def limit(*names: str, default: int = 128) -> int:
    """The first of these limits that a variable sets. The SDK would raise over a bad one."""
    values = (variables.integer(f"OTEL_{name}_LIMIT") for name in names)
    return next((value for value in values if value is not None), default)


def span_limits() -> SpanLimits:
    """The SDK's span limits as the variables set them, with any bad value ignored."""
    return SpanLimits(
        max_attributes=limit(COUNT),
        max_events=limit("SPAN_EVENT_COUNT"),
        max_links=limit("SPAN_LINK_COUNT"),
        max_span_attributes=limit(f"SPAN_{COUNT}", COUNT),
        max_event_attributes=limit(f"EVENT_{COUNT}", COUNT),
        max_link_attributes=limit(f"LINK_{COUNT}", COUNT),
        max_attribute_length=limit(LENGTH, default=UNSET),
        max_span_attribute_length=limit(f"SPAN_{LENGTH}", LENGTH, default=UNSET),
    )


class OwnProvider(TracerProvider):
    """A provider of the SDK on which runspan's own spans are light, while its settings allow that.

    `Pipeline` describes the arguments.
    """

    def __init__(self, resource: Resource, *, samples_all: bool, is_for_reading: bool) -> None:
        no_limits = dict.fromkeys(inspect.signature(SpanLimits).parameters, UNSET)
        self._limits = SpanLimits(**no_limits) if is_for_reading else span_limits()
        self._all_processors = SynchronousMultiSpanProcessor()  # type: ignore[no-untyped-call,unused-ignore]
        super().__init__(
            ALWAYS_ON if samples_all or is_for_reading else None,
            resource,
            shutdown_on_exit=False,
            active_span_processor=self._all_processors,
            id_generator=_Ids(),
            span_limits=self._limits,
        )
        self._is_for_reading = is_for_reading
        self._for_light_spans: list[SpanProcessor] | None = None
        if is_for_reading or _has_default_settings():
            self._for_light_spans = []

    def add_span_processor(self, span_processor: SpanProcessor) -> None:
        """Light spans go to runspan's routes. Anyone else's processor gets only the SDK's spans."""
        super().add_span_processor(span_processor)
        takes_light_spans = getattr(span_processor, "takes_light_spans", None)
        if takes_light_spans is None:
            self._for_light_spans = None
        elif takes_light_spans and self._for_light_spans is not None:
            self._for_light_spans = [*self._for_light_spans, span_processor]

    def _light_processors(self) -> Sequence[SpanProcessor] | None:
        return self._for_light_spans

    def get_tracer(self, *args: Any, **kwargs: Any) -> trace.Tracer:
        """The SDK's tracer or, for runspan's own instrumentation scope, a light one."""
        tracer = super().get_tracer(*args, **kwargs)
        if args[1:3] != (__version__, SCHEMA_URL):
            return tracer
        scope = InstrumentationScope(*args[:3])
        if self._is_for_reading and not isinstance(tracer, Tracer):  # OTEL_SDK_DISABLED is set.
            settings: Any = (self._all_processors, self.id_generator, scope, self._limits, scope)
            tracer = Tracer(self.sampler, self.resource, *settings)
        if not isinstance(tracer, Tracer):
            return tracer
        samples_every_root = self.sampler is ALWAYS_ON or self.sampler is DEFAULT_ON
        return LightTracer(
            tracer,
            self.resource,
            scope,
            self._light_processors,
            samples_every_root=samples_every_root,
        )


def _has_default_settings() -> bool:
    """Whether the variables leave limits and sampling as light spans assume them."""
    has_limits = any(name.startswith("OTEL_") and name.endswith("_LIMIT") for name in os.environ)
    return not has_limits and (variables.read("OTEL_TRACES_SAMPLER") or "") in _FOLLOW_THE_PARENT
