"""`Telemetry`, the object that users hold, which wires the engine to providers and sinks."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from time import monotonic
from typing import TYPE_CHECKING, Any, Literal

from msgspec.structs import replace
from opentelemetry import trace

from runspan._core import arguments
from runspan._core.conventions.logs import Logs
from runspan._core.conventions.profiles import SCHEMA_URL, Profile, ProfileName
from runspan._core.events import Envelope, Event, Score
from runspan._core.events.payload import Tier
from runspan._core.events.place import Place
from runspan._core.events.stream import Note
from runspan._core.faults import Reporter
from runspan._core.keep import keep_trace
from runspan._core.privacy.gate import Gate
from runspan._core.privacy.policy import Privacy, check_privacy, without_content
from runspan._core.privacy.sharing import SharedPolicy, policies_of
from runspan._record.engine import context
from runspan._record.engine.drafts import Drafts
from runspan._record.engine.endings import endings
from runspan._record.engine.engine import Engine
from runspan._record.engine.notes import Notes
from runspan._record.engine.outcomes import ControlFlow, checked_control_flow
from runspan._record.engine.prices import Price, prices_of
from runspan._record.engine.scores import Scores, ScoreTarget, Unparented, target_of_scope
from runspan._record.engine.threads import follow_threads, stop_following_threads
from runspan._record.mapping.dialects import dialect_of
from runspan._record.mapping.metric_labels import MetricLabels
from runspan._record.mapping.metrics import Metrics
from runspan._record.mapping.spans import Mapper
from runspan._record.scopes.binding import Binding
from runspan._record.scopes.calls import ScopeCalls
from runspan._record.scopes.emitter import Emitter
from runspan._record.scopes.ref import Ref, address_in, key_bytes
from runspan._record.scopes.scope import Scope
from runspan._send.delivery.buffered import Spans
from runspan._send.delivery.hub import Channels, Hub
from runspan._send.delivery.providers import Providers
from runspan._send.delivery.settings import LEVELS, Detach, FlushOn, Sink
from runspan._send.queue import exits
from runspan._send.queue.accounts import Account
from runspan._send.queue.exits import DEADLINE_S
from runspan._send.queue.ledger import Ledger, Stats, stats_of
from runspan._send.queue.worker import in_background
from runspan._version import __version__

if TYPE_CHECKING:
    from concurrent.futures import Future

    from runspan._record.integrations import Instrumentation
    from runspan._send.otlp.pipeline import Pipeline


class Attachment:
    """A sink as `Telemetry.attach` attached it."""

    def __init__(self, hub: Hub, channels: Channels) -> None:
        self._hub = hub
        self._channels = channels

    def flush(self, timeout: float = DEADLINE_S) -> bool:
        """Waits until the sink has what was accepted for it. False if that fails or is late."""
        return self._hub.flush(monotonic() + timeout, self._channels)

    def remove(self) -> None:
        """Detaches the sink, which still gets what was accepted and is not stopped."""
        for channel in self._channels:
            self._hub.remove(channel)


class Telemetry(ScopeCalls):
    """Traces agent runs on your providers, or on the global ones.

    The constructor, `attach` and `instrument` raise on a wrong argument. Nothing else raises: a
    fault goes to `on_error`, or to the `runspan` logger.

    Args:
        tracer_provider: makes the spans. It is flushed, and never shut down.
        tracer: a tracer to use instead.
        meter_provider: gets the metrics.
        logger_provider: gets scores and exceptions as log records.
        privacy: what may leave the process. By default no content does.
        profile: shapes spans for one consumer, such as "agentcore" or "phoenix".
        scope_name: the name of the instrumentation scope.
        older_names: also writes the names from before v0.1.0 of the conventions.
        sinks: callables that get each event, as `attach` describes.
        tier: how much a sink gets unless it says otherwise.
        sample_rate: the share of runs to keep, from 0 to 1.
        control_flow: exceptions that are no failure, each with its outcome.
        explainability: False drops the rows for evaluators.
        check_accounting: "all" also exports the checkers that found nothing.
        ref_key: signs tokens, and refuses those that it did not sign.
        prices: True estimates the cost of model calls, and needs the extra `prices`. A mapping of
            models' names to `Price`s does too, and beats that extra's table.
        metric_labels: "tenant" and the labels for the metrics of tokens, cost, runs and scores.
        threads: puts work that a scope hands to a thread, or to a pool of them, under that scope.
        on_error: is called with each fault, as a `TelemetryError`.
    """

    __module__ = "runspan"

    _pipeline: Pipeline | None = None  # the routes that runspan has set up for it

    @classmethod
    def _on(cls, pipeline: Pipeline, **settings: Any) -> Telemetry:
        """A `Telemetry` that sends through the pipeline, and closes it."""
        telemetry = cls.__new__(cls)
        telemetry._pipeline = pipeline
        cls.__init__(telemetry, pipeline.tracer_provider(), **settings)
        pipeline.report_to(telemetry._report)
        if pipeline.shares_provider:
            gate = telemetry._engine.gate
            if settings.get("privacy") is not None or gate.allows_any:
                pipeline.policy.own = gate.policy
            telemetry._follow_policy(pipeline.policy)
        pipeline.start()
        return telemetry

    def __init__(
        self,
        tracer_provider: trace.TracerProvider | None = None,
        *,
        tracer: trace.Tracer | None = None,
        meter_provider: Any = None,
        logger_provider: Any = None,
        privacy: Privacy | None = None,
        profile: ProfileName | Profile | None = None,
        scope_name: str | None = None,
        older_names: bool = False,
        sinks: Iterable[Sink] = (),
        tier: Tier = "standard",
        sample_rate: float = 1.0,
        control_flow: ControlFlow | None = None,
        explainability: bool = True,
        check_accounting: Literal["actionable", "all"] = "actionable",
        ref_key: str | bytes | None = None,
        prices: bool | Mapping[str, Price] = False,
        metric_labels: Iterable[str] = (),
        threads: bool = True,
        on_error: Callable[[Exception], object] | None = None,
    ) -> None:
        chosen = profile or os.environ.get("RUNSPAN_PROFILE", "").strip() or "default"
        dialect = dialect_of(chosen, "profile" if profile else "RUNSPAN_PROFILE")
        arguments.one_of("tier", tier, LEVELS)
        arguments.one_of("check_accounting", check_accounting, ("actionable", "all"))
        arguments.one_of("older_names", older_names, (True, False))
        arguments.one_of("explainability", explainability, (True, False))
        arguments.one_of("threads", threads, (True, False))
        arguments.rate("sample_rate", sample_rate)
        arguments.has_method("tracer_provider", tracer_provider, "get_tracer", "a TracerProvider")
        arguments.has_method("tracer", tracer, "start_span", "a Tracer")
        arguments.has_method("meter_provider", meter_provider, "get_meter", "a MeterProvider")
        arguments.has_method("logger_provider", logger_provider, "get_logger", "a LoggerProvider")
        arguments.has_method("scope_name", scope_name, "isascii", "a string")
        arguments.has_method("sinks", sinks, "__iter__", "a list of sinks")
        check_privacy(privacy)
        if tracer is not None and tracer_provider is not None:
            raise ValueError("give tracer_provider or tracer, not both")
        if dialect.fixed_scope and scope_name is not None:
            raise ValueError(f"profile={chosen!r} fixes the scope name; remove scope_name=")
        name = dialect.fixed_scope or scope_name or "runspan"

        self._report = report = Reporter(on_error)
        if tracer is None and tracer_provider is None:
            provider: Callable[[], object] = trace.get_tracer_provider
        else:
            provider = lambda: tracer_provider  # noqa: E731
        self._providers = Providers(lambda: (provider(), meter_provider, logger_provider), report)
        self._instrumentations: list[Instrumentation] = []
        self._closed: Stats | None = None
        self._policies: list[SharedPolicy] = []
        policies = policies_of([provider(), logger_provider])
        privacy = privacy or next((each.own for each in policies if each.own), Privacy())
        gate = Gate(privacy, report, dialect.content_by_default)
        is_asked_for_logs = logger_provider is not None or "EVENT" in gate.mode
        logs_get_content = is_asked_for_logs or self._pipeline is None
        policy_of_logs = gate.policy if logs_get_content else without_content(gate.policy)
        shares_provider = self._pipeline is not None and self._pipeline.shares_provider
        mapper = Mapper(
            tracer or trace.get_tracer(name, __version__, tracer_provider, SCHEMA_URL),
            Logs(logger_provider, name, policy_of_logs),
            dialect,
            older_names=older_names,
            gate=gate,
            keeps_content_private=shares_provider,
        )
        if gate.allows_any and not (shares_provider or self._batches_by_size(provider())):
            mapper.end_by_size = self._providers.pacer.end
        metrics = Metrics(
            meter_provider,
            name,
            older_names=older_names,
            labels=MetricLabels(metric_labels, report),
            report=report,
        )
        spans = Spans(is_open=self._is_open, root_of=self._root_of, send=self._providers.send_spans)
        self._hub = Hub(tier, report, metrics.count, spans)
        notes = Notes(
            report=report,
            mapper=mapper,
            metrics=metrics,
            hub=self._hub,
            explainability=explainability,
            all_checks=check_accounting == "all",
        )
        self._engine = Engine(
            gate=gate,
            drafts=Drafts(report, checked_control_flow(control_flow or {})),
            notes=notes,
            mapper=mapper,
            metrics=metrics,
            hub=self._hub,
            prices=prices_of(prices),
            sample_rate=sample_rate,
            ref_key=key_bytes(ref_key),
            provider=provider,
            scope_name=name,
        )
        self._scores = Scores(self._engine)
        self._emitter = self.emitter()
        for sink in sinks or ():
            self.attach(sink)
        for shared in policies:
            self._follow_policy(shared)
        self._account = Account(self._providers.listed, self._engine.runs.trace_ids, report)
        if threads:
            follow_threads(self._engine)
        exits.close_at_exit(self._close_at_exit)

    @staticmethod
    def _batches_by_size(provider: object) -> bool:
        """Whether runspan made the provider, whose batches are then limited in bytes."""
        return bool(policies_of([provider]))

    def _follow_policy(self, shared: SharedPolicy) -> None:
        """Has this object's policy count for other libraries' spans on a route."""
        shared.add_policy(self, self._engine.gate.policy)
        self._policies.append(shared)

    @property
    def tracer_provider(self) -> trace.TracerProvider | None:
        """The provider that makes the spans, or None if a `tracer` was given."""
        provider: trace.TracerProvider | None = self._providers.listed()[0]
        return provider

    def score(
        self,
        name: str,
        value: float | None = None,
        *,
        label: str | None = None,
        explanation: str | None = None,
        threshold: float | None = None,
        evaluator: Literal["llm", "function", "heuristic", "human"] | None = None,
        by: str | None = None,
        target: Scope | Ref | str | None = None,
        run_id: str | None = None,
        call_id: str | None = None,
        turn: int | None = None,
        session: str | None = None,
    ) -> None:
        """Records a score for `target`, or for the run `run_id`, or for the current scope.

        A score needs a finite `value`, a `label`, or both. It passes if `value` is at least
        `threshold`. `explanation` is content. `evaluator` says what kind of judge gave the score,
        and `by` says who did. A score replaces an earlier one with the same span, name and `by`.

        `target` is a scope, a `Ref` or a ref's token, and may have ended days ago in another
        process. `call_id` or `turn` narrows the target to one tool call or turn. A bare `run_id`
        needs the run's `session`, unless the call is made inside that run.
        """
        score = Score(
            name=name,
            value=value,
            label=label,
            explanation=explanation,
            threshold=threshold,
            evaluator=evaluator,
            by=by,
        )
        judged = None if target is None else self._judged(target)
        self._scores.file(score, judged, run_id=run_id, call_id=call_id, turn=turn, session=session)

    def _is_open(self, span_id: str) -> bool:
        return span_id in self._engine.open_nodes

    def _root_of(self, run_id: str) -> Place | None:
        run = self._engine.runs.get(run_id)
        return run.root if run else None

    def _judged(self, target: Scope | Ref | str) -> ScoreTarget | Unparented:
        """The span that a score's target names, or the reason that it cannot be trusted."""
        if isinstance(target, Scope):
            if target.telemetry is self and target._node is not None:
                return target_of_scope(target._node)
            target = target.ref
        if isinstance(target, Ref | str):
            with suppress(ValueError):
                return self._scores.addressed(address_in(target, self._engine.ref_key))
        return "owner_unverified"

    def keep(self) -> None:
        """Has the current trace sent, also where `Keep` would leave it out."""
        node = context.current_node(self._engine)
        if node is not None:
            keep_trace(node.run.trace_id)
        elif trace_id := trace.get_current_span().get_span_context().trace_id:
            keep_trace(f"{trace_id:032x}")

    def note(self, payload: Note) -> None:
        """Files a point event or an evaluator row of `runspan.events` on the current scope."""
        engine = self._engine
        engine.notes.file(context.current_node(engine), payload, engine.open_nodes)

    def bind(
        self,
        *,
        session: str | None = None,
        principal: str | None = None,
        tenant: str | None = None,
        labels: Mapping[str, Any] | None = None,
    ) -> Binding:
        """A `with` block whose runs get this identity and these labels. It makes no span.

        `session` is the conversation's id, `principal` is the user's, and `tenant` is the
        customer's. `labels` become attributes of every span in those runs.
        """
        options = {"session": session, "principal": principal, "tenant": tenant, "labels": labels}
        return Binding(self._engine, options)

    def emitter(self) -> Emitter:
        """A new `Emitter`, whose events' ids never clash with those of another."""
        return Emitter(self._engine, self._scores)

    def emit(
        self,
        event: Event | Envelope,
        *,
        parent: Scope | Ref | str | None = None,
        source: str = "emit",
    ) -> None:
        """Records an event that has its own ids, or replays an envelope that a sink got.

        An event with no `parent_id` goes under `parent`, or else under the current scope.
        """
        self._emitter.emit(event, parent=parent, source=source)

    def attach(
        self,
        sink: Sink,
        *,
        name: str | None = None,
        tier: Tier | None = None,
        sample_rate: float | None = None,
        kinds: Iterable[str] | None = None,
        detach: Detach | None = None,
        flush_on: FlushOn | None = None,
        on_handle: Callable[[Future[object]], object] | None = None,
        queue_size: int = 1024,
        timeout: float = 5.0,
    ) -> Attachment:
        """Sends events to `sink`, a plain or async callable that takes one `Envelope`.

        An argument that is left out comes from the sink's member of that name, if it has one.

        Args:
            name: names the sink in `stats` and in reports.
            tier: how much the sink gets: "minimal", "standard", or "firehose" with every chunk.
            sample_rate: the share of runs that it gets, in place of the `Telemetry`'s.
            kinds: the events that it gets, such as "tool.ended", "tool", "ended" or "score".
            detach: "inline" calls it on the recording thread, which is the default for a plain
                callable. "forget" and "join_later" call it on a thread of its own.
            flush_on: "run_end" flushes it after each run, and "run_end_wait" also waits for that.
            on_handle: with "join_later", is given a future for each event's delivery.
            queue_size: how many events may wait. More are dropped, and counted in `stats`.
            timeout: the seconds that one delivery may take. Events are dropped while it takes more.
        """
        if self._closed is not None:
            raise RuntimeError("this Telemetry is closed")
        options = {
            "name": name,
            "tier": tier,
            "sample_rate": sample_rate,
            "kinds": kinds,
            "detach": detach,
            "flush_on": flush_on,
            "on_handle": on_handle,
            "queue_size": queue_size,
            "timeout": timeout,
        }
        return Attachment(self._hub, self._hub.attach(sink, options))

    def instrument(
        self,
        *names: str,
        on_run_end: Callable[[Ref], object] | None = None,
        metadata: Sequence[str] = (),
    ) -> Instrumentation:
        """Traces the named frameworks and clients, or all that are installed.

        It imports none of them. Each is traced once the application has imported it.
        `on_run_end` is called with the `Ref` of each run that one of them finishes. `metadata`
        names the keys of a framework's run metadata that become labels.
        """
        from runspan._record.integrations import registry  # It loads wrapt.

        handle = registry.instrument(self, names, on_run_end=on_run_end, metadata_keys=metadata)
        self._instrumentations.append(handle)
        return handle

    def stats(self, run_id: str | None = None) -> Stats:
        """What became of all that was to be sent so far, in total or for one recent run."""
        stats = stats_of(self._ledgers(), self._report, run_id)
        if run_id is not None:
            return stats
        unsampled = stats.unsampled_scores + self._scores.ledger.unsampled_scores
        return replace(stats, unsampled_scores=unsampled)

    def _ledgers(self) -> list[Ledger]:
        ledgers = [*self._account.ledgers(), *self._hub.ledgers()]
        return ledgers if self._pipeline is None else self._pipeline.ledgers(ledgers)

    def _stats_if(self, *flushed: bool) -> Stats:
        """The stats, which are `ok` only if each of `flushed` is true as well."""
        stats = self.stats()
        return replace(stats, ok=stats.ok and all(flushed))

    def flush(self, timeout: float = DEADLINE_S) -> Stats:
        """Waits for sinks and providers to send what they have, and ends no scope.

        It waits for up to `timeout` seconds. The result is false if anything was lost or is still
        waiting.
        """
        deadline = monotonic() + timeout
        endings.run()
        jobs = self._providers.flush(deadline)
        return self._stats_if(self._hub.flush(deadline), *(job.wait(deadline) for job in jobs))

    def close(self, timeout: float = DEADLINE_S) -> Stats:
        """Ends open scopes as abandoned, sends what is waiting, and stops the sinks.

        Providers that you gave stay on. It waits for up to `timeout` seconds, and the result is
        false if anything was lost. It is safe to call twice, and in a signal handler.
        """
        return self._close(monotonic() + timeout, flush_providers=True)

    async def aflush(self, timeout: float = DEADLINE_S) -> Stats:
        """`flush`, without blocking the event loop of asyncio or trio."""
        return await _in_a_thread(self.flush, timeout)

    async def aclose(self, timeout: float = DEADLINE_S) -> Stats:
        """`close`, without blocking the event loop of asyncio or trio."""
        return await _in_a_thread(self.close, timeout)

    def __enter__(self) -> Telemetry:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _close_at_exit(self, deadline: float, handlers_follow: bool) -> None:
        # A provider flushes itself at exit, and a dead endpoint should be waited for only once.
        self._close(deadline, flush_providers=not handlers_follow)

    def _close(self, deadline: float, flush_providers: bool) -> Stats:
        """Closes once. The order matters: scopes end, then sinks flush, then routes close."""
        if self._closed is None:
            self._closed = Stats()
            exits.forget(self._close_at_exit)
            for handle in self._instrumentations:
                handle.uninstrument()
            stop_following_threads(self._engine)
            if not (ended := self._engine.abandon_all(deadline)):
                deadline = min(deadline, monotonic() + 1)
            pipeline = self._pipeline
            if pipeline is not None:
                pipeline.stop_sampling()
            closing = pipeline.own_providers if pipeline else self._providers.closed_elsewhere
            skipped = closing if flush_providers else self._providers.listed()
            jobs = self._providers.flush(deadline, skipping=skipped)
            flushed = [self._hub.close(deadline), *(job.wait(deadline) for job in jobs)]
            self._closed = self._stats_if(
                ended, *flushed, pipeline is None or pipeline.close(deadline)
            )
            for shared in self._policies:
                shared.remove_policy(self)
            for ledger in self._hub.ledgers():
                ledger.sum_up()
            if self._closed.pending:
                self._report("closed with %d events not yet delivered", self._closed.pending)
        return self._closed


async def _in_a_thread(wait: Callable[[float], Stats], timeout: float) -> Stats:
    """Awaits `wait(timeout)` on a new thread, under asyncio or trio.

    The loop's own pool is avoided, since it has few threads and needs them to resolve names.
    """
    import asyncio
    from concurrent.futures import Future

    try:
        asyncio.get_running_loop()
    except RuntimeError:
        trio = sys.modules["trio"]
        stats: Stats = await trio.to_thread.run_sync(wait, timeout, limiter=trio.CapacityLimiter(1))
        return stats
    result: Future[Stats] = Future()
    result.set_running_or_notify_cancel()

    def work() -> None:
        try:
            result.set_result(wait(timeout))
        except Exception as error:
            result.set_exception(error)

    in_background(work)
    return await asyncio.wrap_future(result)
