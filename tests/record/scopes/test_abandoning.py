"""Scopes that nobody ends."""

import gc
import weakref

from support.traced import outcome

from runspan import events as e


def test_closing_an_emitter_abandons_its_own_scopes_alone(cap, tel):
    first, second = tel.emitter(), tel.emitter()
    first.emit(e.Started("1", e.Task("first")))
    second.emit(e.Started("1", e.Task("second")))
    first.close()
    second.emit(e.Ended("1"))
    assert [(span.name, outcome(span)) for span in cap.spans] == [
        ("task first", "abandoned"),
        ("task second", "done"),
    ]


def test_dropped_scope_is_abandoned_and_freed_and_a_held_one_is_not(cap, tel):
    held = tel.task("held").start()
    dropped = weakref.ref(tel.tool("dropped", parent=held).start())
    gc.collect()
    tel.flush()
    assert dropped() is None
    assert [(span.name, outcome(span)) for span in cap.spans] == [
        ("execute_tool dropped", "abandoned")
    ]
