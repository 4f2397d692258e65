import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.receivers import eventually
from support.scripted import everything, support_run

from runspan import Telemetry
from runspan.events import Phase
from runspan.sinks import compose, handlers


class Watching:
    def __init__(self, log=None):
        self.log = [] if log is None else log

    def __call__(self, envelope):
        self.log.append(envelope.kind)

    def validate(self):
        self.log.append("validate")

    def flush(self):
        self.log.append("flush")

    def stop(self):
        self.log.append("stop")


def step(tel):
    tel.task("t").start().end()


def test_sinks_work_with_no_sdk_on_ids_of_our_own():
    got = []
    with Telemetry(sinks=[got.append]) as tel:
        support_run(tel)
    assert [envelope.seq for envelope in got] == list(range(18))
    assert len({envelope.trace_id for envelope in got} - {"0" * 32}) == 1
    assert len({envelope.span_id for envelope in got}) == 9


def test_envelope_has_the_spans_ids_and_is_frozen(cap, tel):
    tel.task("t", labels={"a": 1}).start().end()
    envelope, context = cap.envelopes[0], cap.spans[0].context
    assert (int(envelope.trace_id, 16), int(envelope.span_id, 16)) == context[:2]
    with pytest.raises(AttributeError):
        envelope.seq = 9
    with pytest.raises(TypeError):
        envelope.event.labels["a"] = 2


def test_tier_and_kinds_thin_a_sink_but_not_the_spans(cap, tel):
    minimal, tools, firehose = Watching(), Watching(), Watching()
    tel.attach(minimal, tier="minimal")
    tel.attach(tools, kinds=["tool.ended"])
    tel.attach(firehose, tier="firehose")
    everything(tel)
    assert {"dispatch.ended", "warning", "score"} < set(minimal.log)
    assert not {"chat.started", "tool.ended", "phase"} & set(minimal.log)
    assert tools.log == ["validate"] + ["tool.ended"] * 3
    assert "text_chunk" in firehose.log
    assert cap.payloads("text_chunk") == []
    assert cap.payloads("decision")[1].state is None


def test_sink_on_a_scope_gets_only_what_is_beneath(tel):
    got = []
    with tel.workflow("w"):
        with tel.task("mine", sinks=[got.append]), tel.tool("inner"):
            pass
        step(tel)
    assert [envelope.name for envelope in got] == ["mine", "inner", "inner", "mine"]


def test_queued_event_has_arrived_when_flush_returns(tel):
    threads = []
    handle = tel.attach(lambda envelope: threads.append(threading.get_ident()), detach="forget")
    step(tel)
    assert handle.flush()
    assert len(threads) == 2
    assert threading.get_ident() not in threads


@pytest.mark.parametrize("in_a_loop", [False, True])
def test_async_sink_works_with_or_without_a_loop(tel, in_a_loop):
    got = []

    async def sink(envelope):
        await asyncio.sleep(0)
        got.append(envelope.seq)

    async def main():
        step(tel)
        return await tel.aflush()

    tel.attach(sink)
    assert asyncio.run(main()) if in_a_loop else (step(tel) or tel.flush())
    assert got == [0, 1]


def test_join_later_hands_over_a_future_per_event(tel):
    futures = []
    with pytest.raises(ValueError, match="on_handle"):
        tel.attach(print, detach="join_later")
    tel.attach(lambda envelope: envelope.kind, detach="join_later", on_handle=futures.append)
    step(tel)
    assert [future.result(30) for future in futures] == ["task.started", "task.ended"]


def test_full_queue_drops_and_counts_per_run(cap, tel, release):
    entered = threading.Event()
    tel.attach(lambda e: (entered.set(), release.wait()), name="slow", detach="forget", timeout=99)
    with tel.task("t") as task:
        entered.wait()
        for _ in range(1100):
            tel.note(Phase("p"))
    release.set()
    counts = tel.flush().sinks["slow"]
    assert (counts.emitted, counts.delivered, counts.dropped) == (1102, 1025, 77)
    assert tel.stats(task.ref.run_id).dropped == 77
    assert "the queue was full" in cap.reported()[0]


def test_delivery_past_its_timeout_suspends_the_sink_until_it_returns(cap, tel, release):
    tel.attach(lambda envelope: release.wait(), name="slow", detach="forget", timeout=0.01)
    eventually(lambda: step(tel) or tel.stats().dropped)
    assert not tel.flush(0.05)
    release.set()
    dropped = tel.flush().dropped
    step(tel)
    assert tel.flush().dropped == dropped
    assert "suspended" in cap.reported()[0]


def test_failing_sink_costs_the_others_nothing_and_logs_7_of_100(caplog):
    def broken(envelope):
        raise ConnectionError

    sound = Watching()
    with Telemetry(sinks=[compose(broken, sound)]) as tel:
        assert [tel.task("t")(lambda: 7)() for _ in range(50)] == [7] * 50
        assert (tel.stats().errors, len(sound.log)) == (100, 101)
    *thinned, whole = caplog.messages
    assert [m.rpartition(" ")[2] for m in thinned] == [f"{2**n})" for n in range(7)]
    assert whole.startswith("100 events did not reach")
    assert all("broken" in message for message in caplog.messages)


def test_logging_starts_over_after_a_success_and_survives_a_broken_on_error(caplog):
    with Telemetry(sinks=[lambda envelope: 1 / (envelope.seq % 4 - 3)]) as tel:
        for _ in range(6):
            step(tel)
    with Telemetry(on_error=lambda error: 1 / 0) as tel:
        tel.score("", 1)
    assert [message[-2] for message in caplog.messages if "count" in message] == ["1"] * 4
    assert "on_error raised ZeroDivisionError" in caplog.messages[-1]


def test_close_abandons_drains_flushes_and_then_stops_once():
    log = []
    first, second = Watching(log), Watching(log)
    tel = Telemetry(sinks=[first, first, second])
    tel.task("t").start()
    assert tel.close().delivered == 4
    tel.close()
    assert log == [
        kind for kind in ("validate", "task.started", "task.ended", "flush", "stop") for _ in "12"
    ]


def test_shared_sink_is_stopped_by_its_last_user_and_never_by_detaching():
    sink = Watching()
    one, two, three = Telemetry(sinks=[sink]), Telemetry(sinks=[sink]), Telemetry()
    three.attach(sink).remove()
    step(three)
    one.close()
    step(two)
    assert (sink.log.count("task.ended"), sink.log.count("stop")) == (1, 0)
    two.close()
    three.close()
    assert sink.log.count("stop") == 1


def test_flush_on_run_end_wait_flushes_before_the_root_returns(tel):
    waited, started = Watching(), Watching()
    tel.attach(waited, flush_on="run_end_wait", detach="forget")
    tel.attach(started, flush_on="run_end")
    with pytest.raises(KeyError), tel.workflow("w"):
        step(tel)
        raise KeyError
    assert waited.log[-2:] == ["workflow.ended", "flush"]
    assert eventually(lambda: started.log.count("flush")) == 1


def test_handlers_get_events_by_their_narrowest_kind(tel):
    tools, rest = [], []
    tel.attach(handlers({"tool.ended": tools.append, "ended": rest.append}))
    support_run(tel)
    assert (len(tools), len(rest)) == (1, 8)
    with pytest.raises(ValueError, match="score"):
        handlers({"tool.finished": print})


def test_sink_that_records_gets_its_own_event_afterwards(tel):
    got = []

    def sink(envelope):
        if envelope.kind == "task.ended":
            tel.operation("sink.work").start().end()
        got.append(envelope.seq)

    tel.attach(sink)
    step(tel)
    assert got == [0, 1, 2, 3]


@pytest.mark.slow
def test_8_threads_of_1000_runs_lose_nothing_uncounted_and_keep_order(cap, tel):
    seen = {"inline": [], "queued": [], "small": [], "async": []}

    async def asynchronous(envelope):
        seen["async"].append(envelope.seq)

    tel.attach(lambda e: seen["inline"].append(e.seq), name="inline")
    tel.attach(lambda e: seen["queued"].append(e.seq), name="queued", detach="forget")
    tel.attach(lambda e: seen["small"].append(e.seq), name="small", detach="forget", queue_size=2)
    tel.attach(asynchronous, name="async")

    async def run():
        with tel.dispatch("a"):
            await asyncio.sleep(0)
            step(tel)

    async def runs():
        await asyncio.gather(*(run() for _ in range(1000)))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: asyncio.run(runs()), range(8)))
    counts = tel.flush(60).sinks
    for name, numbers in seen.items():
        assert numbers == sorted(set(numbers))
        assert counts[name].delivered == len(numbers)
        assert counts[name].delivered + counts[name].dropped == counts[name].emitted == 32_000
    assert counts["inline"].dropped == 0
    assert all("the queue was full" in report for report in cap.reported())
