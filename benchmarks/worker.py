"""A process with one instrumentor on. It times a run for each line that it reads."""

import asyncio
import gc
import importlib
import json
import os
import subprocess
import sys
import time

from opentelemetry import trace
from opentelemetry.sdk.trace import SpanLimits, SpanProcessor, TracerProvider

from benchmarks import instrumentors

TURNS = 20
OFFLINE = {
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_TRACING_ENABLED": "false",
    "LANGSMITH_TRACING": "false",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "PYDANTIC_AI_NO_BANNER": "1",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
}


class Worker:
    """The parent's end. A call gives the microseconds of one run."""

    def __init__(self, stack, framework, instrumentor, *, content=False):
        command = [sys.executable, "-m", __name__, framework, instrumentor, json.dumps(content)]
        self._process = stack.enter_context(
            subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=os.environ | OFFLINE,
                text=True,
                bufsize=1,
            )
        )
        self()

    def __call__(self):
        print(file=self._process.stdin)
        microseconds, self.spans = json.loads(self._process.stdout.readline())
        return microseconds


class Counting(SpanProcessor):
    spans = 0

    def on_end(self, span):
        self.spans += 1


async def serve(framework, instrumentor, content):
    counted = Counting()
    # OpenInference passes the usual limit, and would be timed logging each attribute dropped.
    provider = TracerProvider(span_limits=SpanLimits(max_span_attributes=10_000))
    provider.add_span_processor(counted)
    trace.set_tracer_provider(provider)
    answers, sys.stdout = sys.stdout, sys.stderr
    agent = importlib.import_module(f"benchmarks.agents.{framework}")
    getattr(instrumentors, instrumentor)(framework, content)
    await agent.run(TURNS)
    gc.collect()
    gc.freeze()
    for _ in sys.stdin:
        counted.spans, start = 0, time.process_time()
        await agent.run(TURNS)
        took = (time.process_time() - start) * 1e6
        print(json.dumps([took, counted.spans]), file=answers, flush=True)


if __name__ == "__main__":
    asyncio.run(serve(sys.argv[1], sys.argv[2], json.loads(sys.argv[3])))
