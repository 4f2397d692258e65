"""Prints the microseconds that each of some instrumentors adds per span, on one framework.

Two processes can differ in speed by more than an instrumentor costs. So each one gets a fork of
this process, after the framework has warmed up, and the forks take turns.
"""

import asyncio
import gc
import importlib
import json
import multiprocessing
import sys
import time
from statistics import median

from opentelemetry import trace
from opentelemetry.sdk.trace import SpanLimits, SpanProcessor, TracerProvider

from benchmarks import instrumentors
from benchmarks.measuring import samples_of

TURNS = 20


class Counting(SpanProcessor):
    spans = 0

    def on_end(self, span):
        self.spans += 1


async def serve(pipe, agent, switch_on):
    counted = Counting()
    # OpenInference passes the usual limit, and would be timed logging each attribute dropped.
    provider = TracerProvider(span_limits=SpanLimits(max_span_attributes=10_000))
    provider.add_span_processor(counted)
    trace.set_tracer_provider(provider)
    switch_on()
    await agent.run(TURNS)
    gc.collect()
    gc.freeze()
    while pipe.recv():
        counted.spans, start = 0, time.process_time()
        await agent.run(TURNS)
        pipe.send(((time.process_time() - start) * 1e6, counted.spans))


def forked(agent, switch_on):
    ours, theirs = multiprocessing.Pipe()
    multiprocessing.get_context("fork").Process(
        target=lambda: asyncio.run(serve(theirs, agent, switch_on)), daemon=True
    ).start()
    theirs.close()

    def sample():
        ours.send(True)
        return ours.recv()

    return sample


def added_per_span(framework, names, content, rounds):
    agent = importlib.import_module(f"benchmarks.agents.{framework}")
    asyncio.run(agent.run(TURNS))
    forks = [
        forked(agent, lambda name=name: getattr(instrumentors, name)(framework, content))
        for name in ("nothing", *names)
    ]
    plain, *traced = samples_of(forks, rounds)
    return [
        median((took - base) / spans for (took, spans), (base, _) in zip(each, plain, strict=True))
        for each in traced
    ]


if __name__ == "__main__":
    print(json.dumps(added_per_span(**json.loads(sys.argv[1]))))
