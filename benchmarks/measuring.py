"""Times variants against each other: interleaved, in CPU time, by the median."""

import gc
import random
import time
from dataclasses import dataclass
from statistics import median

from opentelemetry.sdk.trace import SpanProcessor, TracerProvider


class Unavailable(Exception):
    """A row needs something that is not installed."""


@dataclass(frozen=True)
class Figure:
    work: str
    ours: float
    against: float
    unit: str

    def row(self):
        sides = [
            f"{side:,.1f} {self.unit}" if self.unit else f"{side:,}"
            for side in (self.ours, self.against)
        ]
        return f"| {self.work} | {' | '.join(sides)} | {self.ours / self.against:.2f} |"


@dataclass(frozen=True)
class Size:
    tiny: bool

    def __call__(self, full, tiny=2):
        return tiny if self.tiny else full


def provider(sampler=None):
    """A real SDK provider that discards its spans, so that no exporter's cost hides ours."""
    made = TracerProvider(sampler, shutdown_on_exit=False)
    made.add_span_processor(SpanProcessor())
    return made


def samples_of(samplers, rounds):
    """Each function's results, over rounds in a shuffled order."""
    samples = [[] for _ in samplers]
    order, shuffle = list(enumerate(samplers)), random.Random(0).shuffle
    gc.collect()
    gc.freeze()  # A full collection of the imported modules would land on one variant.
    for _ in range(rounds + 1):
        shuffle(order)
        for index, sample in order:
            samples[index].append(sample())
    gc.unfreeze()
    return [found[1:] for found in samples]


def interleaved(samplers, rounds):
    return list(map(median, samples_of(samplers, rounds)))


def microseconds(work, calls=1):
    """CPU time per call on this thread."""
    start = time.thread_time()
    for _ in range(calls):
        work()
    return (time.thread_time() - start) / calls * 1e6


def compare(size, *works, calls=200):
    samplers = [lambda work=work: microseconds(work, size(calls)) for work in works]
    return interleaved(samplers, size(61, 1))
