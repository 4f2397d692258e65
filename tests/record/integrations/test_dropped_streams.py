"""A stream that the application leaves half read is ended once, by one thread.

One garbage collection can both queue a stream's ending and finalise code that closes the stream.
"""

import gc
import sys
import time
from collections import Counter
from contextlib import closing, suppress

import pytest
from support.clients import APIS, Api
from support.traced import outcome

from runspan._record.engine import endings
from runspan.integrations import watched


class ClosesWhenCollected:
    def __init__(self, stream):
        self.stream, self.cycle = stream, self

    def __del__(self):
        self.stream.close()


def hold_in_a_generator(stream):
    def read(cycle):
        with closing(stream):
            yield

    cycle = []
    cycle.append(read(cycle))
    next(cycle[0])


@pytest.fixture(params=[id, hold_in_a_generator, ClosesWhenCollected])
def hold(request):
    """A way for the application to hold a stream at the moment that it drops everything."""
    return request.param


@pytest.fixture(params=APIS)
def api(request, model):
    return Api(request.param)


@pytest.fixture
def contended(monkeypatch):
    """Makes the thread of endings start at once, and threads take turns as often as they can."""
    monkeypatch.setattr(endings, "_BATCH_DELAY_S", 0)
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    gc.freeze()  # A collection is then quick.
    yield
    gc.unfreeze()
    sys.setswitchinterval(interval)


def test_a_dropped_stream_keeps_its_outcome_tokens_and_answer(cap, tel, api, hold, contended):
    tel.instrument(api.vendor)
    resource = api.resource()
    for _ in range(60):
        stream = resource.create(**api.request, stream=True)
        next(stream)
        hold(stream)
        del stream
        gc.collect()
    found = Counter(
        (
            outcome(span),
            span.attributes.get("gen_ai.usage.output_tokens"),
            '"All done"' in span.attributes.get("gen_ai.output.messages", ""),
        )
        for span in cap.spans
    )
    assert found == {("cancelled", 10, True): 60}


def test_the_wait_for_the_collector_is_no_part_of_a_streams_times(cap, tel, api, hold):
    tel.instrument(api.vendor)
    stream = api.resource().create(**api.request, stream=True)
    next(stream)
    hold(stream)
    del stream
    time.sleep(0.05)
    collected_ns = time.time_ns()
    gc.collect()
    chat = cap.span("chat m")
    waited_s = chat.attributes["gen_ai.response.time_to_first_chunk"]
    assert chat.end_time < collected_ns
    assert chat.start_time + waited_s * 1e9 < collected_ns


class SlowListener:
    def __init__(self):
        self.steps = []

    def event(self, event):
        pass

    def left(self):
        self.steps.append("begins")
        time.sleep(0.05)
        self.steps.append("ends")


def test_two_threads_never_tell_a_listener_of_the_end_at_once(tel, hold, contended):
    listener = SlowListener()
    stream = watched((letter for letter in "abc"), listener)
    next(stream)
    hold(stream)
    del stream
    gc.collect()
    tel.flush()
    assert listener.steps[:2] == ["begins", "ends"]


def test_a_closed_stream_yields_what_it_would_untraced(cap, tel, api):
    def read_past_the_close():
        stream = api.resource().create(**api.request, stream=True)
        events = [next(stream)]
        stream.close()
        with suppress(Exception):
            events.extend(stream)
        return len(events)

    untraced = read_past_the_close()
    tel.instrument(api.vendor)
    assert read_past_the_close() == untraced > 1
    assert cap.total("gen_ai.usage.output_tokens") == 10
