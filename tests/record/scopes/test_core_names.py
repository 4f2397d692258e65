"""`bind`, `emitter`, `Profile`, and scopes that nobody ends."""

import asyncio
import gc
import weakref

from support.traced import outcome

from runspan import Privacy, Profile, Usage
from runspan import events as e


def test_bind_reaches_runs_inside_it_and_makes_no_span(cap, tel):
    with tel.bind(tenant="acme", labels={"plan": "pro"}), tel.bind(principal="ann"):
        tel.task("inside").start().end()
        tel.task("own", tenant="globex").start().end()
    tel.task("outside").start().end()
    assert [span.attributes.get("runspan.tenant.id") for span in cap.spans] == [
        "acme",
        "globex",
        None,
    ]
    assert cap.attributes("task inside")["runspan.principal.id"] == "ann"
    assert cap.attributes("task inside")["plan"] == "pro"


def test_bindings_of_overlapping_requests_stay_apart(cap, tel):
    async def request(tenant):
        with tel.bind(tenant=tenant):
            await asyncio.sleep(0)
            tel.task(tenant).start().end()

    async def main():
        await asyncio.gather(request("a"), request("b"))

    asyncio.run(main())
    found = {span.name: span.attributes["runspan.tenant.id"] for span in cap.spans}
    assert found == {"task a": "a", "task b": "b"}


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


def test_profile_adds_attributes_from_what_passed_the_gate(traced):
    def extra(attributes):
        return {"mine.input": attributes.get("gen_ai.input.messages", "withheld")}

    for content, expected in ((False, "withheld"), (True, "password=REDACTED")):
        cap = traced(profile=Profile(extra_attributes=extra), privacy=Privacy(content=content))
        cap.telemetry.dispatch("a", input="password=hunter2hunter2").start().end()
        assert expected in cap.attributes("invoke_agent a")["mine.input"]


def test_profile_that_raises_costs_only_its_own_attributes(traced):
    cap = traced(profile=Profile(extra_attributes=lambda attributes: 1 / 0))
    cap.telemetry.chat("m").start().end(usage=Usage(input=3))
    assert cap.total("gen_ai.usage.input_tokens") == 3
    assert "ZeroDivisionError" in cap.reported()[0]


def test_dropped_scope_is_abandoned_and_freed_and_a_held_one_is_not(cap, tel):
    held = tel.task("held").start()
    dropped = weakref.ref(tel.tool("dropped", parent=held).start())
    gc.collect()
    tel.flush()
    assert dropped() is None
    assert [(span.name, outcome(span)) for span in cap.spans] == [
        ("execute_tool dropped", "abandoned")
    ]
