"""Checks any tracer's spans against the conventions, and against what a consumer needs."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, Literal

from opentelemetry.sdk.trace import ReadableSpan

from runspan._core import arguments
from runspan._core.conventions import foreign
from runspan._core.conventions import names as n
from runspan._core.redaction.redactor import without_credentials
from runspan._core.spans import attributes_of, ids_of
from runspan._core.texts import texts_in, well_formed
from runspan._read.evaluators import consumers, conventions
from runspan._read.evaluators.consumers import Found
from runspan._read.evaluators.problems import Fault, Problem
from runspan._read.evaluators.round_trip import spans_in
from runspan._read.traces import tree
from runspan._send.sinks.appending import StrPath


def check(
    source: StrPath | Iterable[ReadableSpan] | Any,
    consumer: Literal["agentcore", "google", "tempo", "xray"] | None = None,
) -> list[Problem]:
    """Lists the problems in an OTLP/JSON file, an in-memory exporter or a list of spans.

    It looks for breaches of the GenAI conventions, leaked credentials, broken parents and tokens
    that are counted twice. With a `consumer`, it also finds what that service would skip or cut. It
    raises `OSError` or `ValueError` if a file has no spans to read.
    """
    if consumer is not None:
        arguments.one_of("consumer", consumer, consumers.CONSUMERS)
    reading = spans_in(source)
    spans = reading.spans
    branches = tree.grow(spans)
    found = chain(
        ((span, fault) for span in spans for fault in conventions.faults(span)),
        ((span, fault) for span in spans for fault in _leaks(span)),
        _broken_parents(branches),
        _counted_twice(branches),
        consumers.faults(spans, consumer) if consumer else (),
    )
    order = {id(branch.span): place for place, branch in enumerate(branches)}
    problems = [
        Problem("unreadable", f"line {number} is not whole OTLP/JSON", "write one request per line")
        for number in reading.unreadable
    ]
    for span, (code, message, remedy) in sorted(found, key=lambda pair: order[id(pair[0])]):
        trace_id, span_id = ids_of(span)
        problem = Problem(
            code=code,
            message=without_credentials(message),
            remedy=remedy,
            span=without_credentials(span.name),
            trace_id=f"{trace_id:032x}",
            span_id=f"{span_id:016x}",
        )
        problems.append(problem)
    return list(dict.fromkeys(problems))


def _leaks(span: ReadableSpan) -> Iterator[Fault]:
    """A fault for each place in the span that holds a credential."""
    places = [("its name", span.name), ("its status", span.status.description)]
    for holder in (span, *span.events, *span.links, span.resource):
        places += attributes_of(holder).items()
    for place, value in places:
        if any(without_credentials(text) != text for text in map(well_formed, texts_in(value))):
            remedy = "revoke it, and export through runspan.export.guard(exporter, privacy=...)"
            yield Fault("leaked_credential", f"{place:.80} holds a credential", remedy)


def _broken_parents(branches: list[tree.Branch]) -> Found:
    known: set[tuple[int, int]] = set()
    for branch in branches:
        span, parent, attributes = branch.span, branch.span.parent, attributes_of(branch.span)
        if ids_of(span) in known:
            yield span, Fault("duplicate_span", "another span has its ids", "export each span once")
        known.add(ids_of(span))
        # A run's root and a late score may well have their parent in another process's export.
        elsewhere = (
            n.RUNSPAN_RUN_ID in attributes or attributes.get(n.RUNSPAN_SCOPE) == "evaluation"
        )
        if parent and branch.parent is None and not (parent.is_remote or elsewhere):
            message = f"its parent {parent.span_id:016x} is missing, or is beneath it"
            yield span, Fault("broken_parent", message, "end every span, and flush before exit")


def _states_tokens(span: ReadableSpan) -> bool:
    usage = foreign.usage_of(attributes_of(span))
    return usage is not None and bool(usage.input or usage.output)


def _counted_twice(branches: list[tree.Branch]) -> Found:
    counted_beneath: set[tree.Branch | None] = set()
    for branch in reversed(branches):
        counts = _states_tokens(branch.span)
        if counts and branch in counted_beneath:
            message = "it states tokens, as do spans beneath it, so a sum counts them twice"
            yield (
                branch.span,
                Fault("tokens_counted_twice", message, "keep them on the model calls alone"),
            )
        if counts or branch in counted_beneath:
            counted_beneath.add(branch.parent)
