import pytest
from support.traced import EVERYTHING

from runspan import Usage
from runspan import events as e


def test_own_event_stream_gives_the_spans_that_scopes_give(traced, cap, tel):
    with tel.dispatch("a", input="hi", session="s"):
        tel.chat("m").start().end(usage=Usage(input=3))
        with tel.tool("t", input={"q": 1}) as tool:
            tel.note(e.Phase("p"))
            tool.record(output={"a": 2})
    emitted = traced(privacy=EVERYTHING)
    for event in [
        e.Started("1", e.Dispatch("a"), input="hi", session="s"),
        e.Started("2", e.Chat("m"), "1"),
        e.Ended("2", e.Result(usage=Usage(input=3))),
        e.Started("3", e.Tool("t"), "1", input={"q": 1}),
        e.Noted("3", e.Phase("p")),
        e.Ended("3", e.Result(output={"a": 2})),
        e.Ended("1"),
    ]:
        emitted.telemetry.emit(event)
    assert emitted.tree() == cap.tree()
    for ours, theirs in zip(cap.spans, emitted.spans, strict=True):
        anonymous = {"runspan.run.id": None}
        assert {**ours.attributes, **anonymous} == {**theirs.attributes, **anonymous}
        assert [event.name for event in ours.events] == [event.name for event in theirs.events]


def test_given_times_are_kept_and_no_duration_is_negative(cap, tel):
    tel.emit(e.Started("1", e.Task("t"), time_ns=5_000, estimated=True))
    tel.emit(e.Ended("1", time_ns=4_000))
    span = cap.span("task t")
    assert (span.start_time, span.end_time) == (5_000, 5_000)
    assert span.attributes["runspan.time.estimated"] is True


@pytest.mark.parametrize(
    ("event", "report"),
    [
        (e.Started("1", e.Task("again")), "repeat"),
        (e.Started("2", e.Task("orphan"), "nobody"), "unknown parent"),
        (e.Started("2", "not a payload"), "no scope payload"),
        (e.Ended("9"), "never started"),
        (e.Noted("9", e.Phase("p")), "never started"),
        (e.Scored("9", e.Score("n", 1)), "never started"),
        ({"type": "started"}, "not dict"),
    ],
)
def test_stray_event_is_reported_and_the_run_goes_on(cap, tel, event, report):
    tel.emit(e.Started("1", e.Task("t")))
    tel.emit(event)
    tel.emit(e.Ended("1"))
    assert report in cap.reported()[0]
    assert cap.attributes("task t")["runspan.outcome"] == "done"


def test_stream_nests_under_the_current_scope_and_can_be_scored_after_its_end(cap, tel):
    with tel.workflow("w"):
        tel.emit(e.Started("1", e.Task("t")))
    tel.emit(e.Ended("1"))
    tel.emit(e.Scored("1", e.Score("n", 1)))
    assert cap.tree() == "invoke_workflow w\n  task t\n    runspan.evaluation"
