"""Generated programs behave the same with and without runspan, whatever fails beneath it."""

import asyncio
import contextlib
import contextvars
import os
import random
import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule
from opentelemetry import trace
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider

import runspan
from runspan import Privacy, Telemetry
from runspan._core.events.stream import SCOPE_KINDS
from runspan.events import Phase, Warning

COUNTS = Counter()


class Hostile:
    def _refuse(self, *arguments):
        raise RuntimeError("touched")

    __getattr__ = __repr__ = __str__ = __eq__ = __bool__ = __len__ = __iter__ = _refuse
    __hash__ = object.__hash__


class HostileError(Exception):
    __str__ = Hostile._refuse


class HostileDict(dict):
    items = keys = get = __iter__ = __len__ = Hostile._refuse


class HostileText(str):
    __str__ = __len__ = __getitem__ = encode = isascii = Hostile._refuse


def cyclic():
    value = {"role": "user", "content": []}
    value["content"].append(value)
    return value


VALUES = {
    "plain": lambda: {"a": [1, "text"]},
    "messages": lambda: [{"role": "user", "content": "hi"}, {"role": 3, "tool_calls": 4}],
    "iterator": lambda: iter([1, 2]),
    "hostile": Hostile,
    "inside": lambda: [{"role": "user", "content": Hostile()}, Hostile()],
    "dict": lambda: HostileDict(a=1),
    "text": lambda: HostileText("x"),
    "cycle": cyclic,
    "odd": lambda: {(1,): b"\xff", "\ud83e": float("nan"), None: 10**5000},
}
ERRORS = [KeyError, HostileError, asyncio.CancelledError, TimeoutError]
FORMS = [
    "with", "by hand", "decorated", "thread", "tasks", "cancelled", "generator", "async generator",
]  # fmt: skip
programs = st.deferred(
    lambda: st.fixed_dictionaries(
        {
            "kind": st.sampled_from(SCOPE_KINDS),
            "form": st.sampled_from(FORMS),
            "value": st.sampled_from(list(VALUES)),
            "records": st.booleans(),
            "raises": st.none() | st.sampled_from(ERRORS),
            "catches": st.booleans(),
            "children": st.lists(programs, max_size=2),
        }
    )
)


class Faults:
    def __init__(self, seed, rate):
        self._random, self.rate = random.Random(seed), rate

    def __call__(self, passed=None, *arguments, **options):
        if self._random.random() < self.rate:
            COUNTS["faults"] += 1
            raise ConnectionError("injected")
        return passed


class FaultyMeters:
    """A meter provider, its meter and its instruments in one."""

    def __init__(self, fault):
        self.add = self.record = fault

    def get_meter(self, *arguments, **options):
        return self.add(self)

    create_counter = create_histogram = get_meter


class Spans(SpanProcessor):
    """A tracer that may fail to start a span, and a processor that may fail once it has one."""

    def __init__(self, fault):
        self.started, self.ended, self._fault = [], [], fault
        provider = TracerProvider(shutdown_on_exit=False)
        provider.add_span_processor(self)
        self._tracer = provider.get_tracer("test")

    def start_span(self, name, **options):
        span = self._tracer.start_span(self._fault(name), **options)
        self.started.append(span.context.span_id)
        for method in ("set_attribute", "set_attributes", "add_event", "set_status"):
            setattr(span, method, self._failing(getattr(span, method)))
        return span

    def _failing(self, method):
        return lambda *arguments: self._fault(method)(*arguments)

    def on_end(self, span):
        self.ended.append(span)
        self._fault()


class Absent(contextlib.nullcontext):
    """Every call of runspan's that a program makes, doing nothing."""

    def __call__(self, function=None, *arguments, **options):
        return function if callable(function) and not options else self

    def __getattr__(self, name):
        return lambda *arguments, **options: self


class Interpreter:
    """Runs a program, and logs all that it can observe."""

    def __init__(self, tel):
        self.tel, self.log = tel, []

    async def run(self, node, path):
        value = VALUES[node["value"]]()
        scope = getattr(self.tel, node["kind"])(input=value, attributes={"path": path})
        raised = node["raises"] and node["raises"]()

        async def body(given):
            self.log.append((path, "given", given is value))
            if node["records"]:
                scope.record(output=value, usage=value, attributes={"value": value})
                self.tel.note(Phase(value))
                self.tel.note(Warning("code", value))
                self.tel.score("n", 1, label=value, explanation=value)
            children = [self.run(c, f"{path}/{i}") for i, c in enumerate(node["children"])]
            if node["form"] == "tasks":
                ends = await asyncio.gather(*children, return_exceptions=True)
                self.log.append((path, [type(end) for end in ends]))
            else:
                with contextlib.ExitStack() as stack:
                    for child in children:
                        stack.callback(child.close)
                    for child in children:
                        await child
            if raised:
                raise raised
            return given

        try:
            result = await self._in_form(node["form"], scope, body, value)
            self.log.append((path, "returned", result is value))
        except (Exception, asyncio.CancelledError) as error:
            self.log.append((path, type(error), error is raised))
            if not node["catches"]:
                raise
        finally:
            if node["value"] == "iterator":
                self.log.append((path, list(value)))

    async def _in_form(self, form, scope, body, value):
        async def within():
            async with scope:
                return await body(value)

        def generator(given):
            with ThreadPoolExecutor(1) as pool:
                yield pool.submit(contextvars.copy_context().run, asyncio.run, body(given)).result()
            yield "never read"

        async def async_generator(given):
            yield await body(given)
            yield "never read"

        async def waiting():
            with scope:
                try:
                    await body(value)
                finally:
                    ready.set()
                await asyncio.Event().wait()

        match form:
            case "by hand":
                try:
                    with scope.start().activate():
                        return await body(value)
                finally:
                    scope.end()
            case "decorated":
                return await scope(body)(value)
            case "thread":
                return await asyncio.to_thread(asyncio.run, within())
            case "generator":
                return next(scope(generator)(value))
            case "async generator":
                first = await anext(items := scope(async_generator)(value))
                await asyncio.ensure_future(items.aclose())
                return first
            case "cancelled":
                ready, task = asyncio.Event(), asyncio.ensure_future(waiting())
                await ready.wait()
                task.cancel()
                return await task
        return await within()

    def observe(self, program, path):
        async def main():
            with contextlib.suppress(Exception, asyncio.CancelledError):
                await self.run(program, path)
            return runspan.current_scope(), trace.get_current_span()

        assert asyncio.run(main()) == (None, trace.INVALID_SPAN)
        return sorted(self.log, key=lambda entry: entry[0])


class Application(RuleBasedStateMachine):
    """One long-lived `Telemetry`, under programs, flushes and sinks that come and go."""

    @initialize(seed=st.integers(0, 2**32), rate=st.sampled_from([0, 0.05, 0.5]))
    def start(self, seed, rate):
        self.fault, self.sound, self.runs, self.handles = Faults(seed, 0), not rate, 0, []
        self.spans = Spans(self.fault)
        self.tel = Telemetry(
            tracer=self.spans,
            meter_provider=FaultyMeters(self.fault),
            privacy=Privacy(True, True, history=("all", "new")[seed % 2], redactor=self.redact),
            on_error=self.fault,
        )
        self.fault.rate = rate

    def redact(self, text):
        """It may fail on any text but the attribute by which the spans are told apart."""
        return text if re.fullmatch(r"path|[\d/]+", text) else self.fault(text)

    @rule(program=programs)
    def run(self, program):
        self.runs += 1
        COUNTS["programs"] += 1
        ours, plain = (
            Interpreter(t).observe(program, str(self.runs)) for t in (self.tel, Absent())
        )
        assert ours == plain

    @rule(detach=st.sampled_from(["inline", "forget"]))
    def attach(self, detach):
        self.handles.append(self.tel.attach(lambda envelope: self.fault(), detach=detach))

    @rule()
    def flush_and_detach(self):
        stats = self.tel.flush()
        assert stats.emitted == stats.delivered + stats.dropped
        if self.handles:
            self.handles.pop().remove()

    @invariant()
    def every_started_span_ends_once_under_its_parent(self):
        assert sorted(s.context.span_id for s in self.spans.ended) == sorted(self.spans.started)
        spans = {s.attributes["path"]: s for s in self.spans.ended if "path" in s.attributes}
        for path, span in spans.items():
            ancestors = [other for other in spans if path.startswith(f"{other}/")]
            nearest = spans[max(ancestors)].context.span_id if ancestors else None
            assert (span.parent and span.parent.span_id) == nearest
            assert not self.sound or len(ancestors) == path.count("/")

    def teardown(self):
        if hasattr(self, "tel"):
            self.tel.close()


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
def test_programs_cannot_tell_that_they_are_traced(caplog):
    examples = int(os.environ.get("RUNSPAN_TEST_EXAMPLES", 60))
    Application.TestCase.settings = settings(max_examples=examples, stateful_step_count=20)
    Application.TestCase().runTest()
    print(dict(COUNTS))
    assert COUNTS["faults"] > COUNTS["programs"] > examples
    assert "ended span" not in caplog.text
    assert "Failed to detach" not in caplog.text
