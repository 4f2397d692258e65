import asyncio
import gc

import pytest
from support.traced import EVERYTHING, is_error, outcome

from runspan import Usage
from runspan._record.engine.nodes import Node
from runspan.events import Permission


class NeedsApproval(Exception):
    pass


class Handoff(Exception):
    pass


@pytest.fixture
def cap(traced):
    return traced(privacy=EVERYTHING, control_flow={NeedsApproval: "paused", Handoff: "done"})


def test_declared_pause_passes_through_unchanged(cap, tel):
    signal = NeedsApproval()
    with pytest.raises(NeedsApproval) as raised, tel.workflow(), tel.dispatch(), tel.tool():
        raise signal
    assert raised.value is signal
    assert [(outcome(s), is_error(s), s.events) for s in cap.spans] == [("paused", False, ())] * 3


@pytest.mark.parametrize(("signal", "errors"), [(Handoff, 0), (KeyError, 2)])
def test_only_a_declared_handoff_is_no_error(cap, tel, signal, errors):
    with tel.workflow("w"):
        with pytest.raises(signal), tel.dispatch("first"), tel.tool("transfer"):
            raise signal
        tel.dispatch("second").start().end()
    assert sum(map(is_error, cap.spans)) == errors


def test_cancelled_tool_is_not_an_error(cap, tel):
    async def wait():
        with tel.tool("t"):
            await asyncio.Event().wait()

    async def main():
        task = asyncio.create_task(wait())
        await asyncio.sleep(0)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    asyncio.run(main())
    assert cap.tree() == "execute_tool t [cancelled]"
    assert not is_error(cap.spans[0])


@pytest.mark.parametrize(
    ("error", "ends", "reason"),
    [
        (KeyboardInterrupt(), "cancelled", None),
        (SystemExit(0), "done", None),
        (SystemExit(2), "failed", "error"),
        (TimeoutError(), "failed", "deadline"),
        (asyncio.TimeoutError(), "failed", "deadline"),
    ],
)
def test_what_an_exception_means(cap, tel, error, ends, reason):
    with pytest.raises(type(error)), tel.task("t"):
        raise error
    found = cap.attributes("task t")
    assert (found["runspan.outcome"], found.get("runspan.outcome.reason")) == (ends, reason)


def test_reported_failure_survives_a_normal_exit(cap, tel):
    with tel.tool("t") as tool:
        tool.record(error=KeyError("k"))
    assert is_error(cap.spans[0])
    assert cap.attributes("execute_tool t")["error.type"] == "KeyError"


def test_error_false_is_done_and_a_refusal_is_rejected(cap, tel):
    with tel.dispatch("a"):
        tel.tool("fine").start().end(error=False)
        with tel.tool("refused"):
            tel.note(Permission(verdict="deny", capability="credential"))
        tel.tool("declined").start().end(outcome="rejected")
    assert [outcome(span) for span in cap.spans] == ["done", "rejected", "rejected", "done"]
    assert not any(map(is_error, cap.spans))
    for name in ("execute_tool refused", "execute_tool declined"):
        (permission,) = cap.notes(name, "runspan.permission")
        assert permission["runspan.permission.verdict"] == "deny"


def test_escaping_exception_fails_every_scope_and_leaves_no_state(cap, tel):
    def run():
        with tel.workflow(), tel.dispatch("escaping"), tel.turn():
            tel.chat("m").start().end(usage=Usage(input=5))
            raise ValueError

    with pytest.raises(ValueError):
        run()
    assert [outcome(span) for span in cap.spans] == ["done", "failed", "failed", "failed"]
    assert cap.attributes("invoke_agent escaping")["runspan.usage.input_tokens"] == 5
    gc.collect()
    assert not [n for n in gc.get_objects() if type(n) is Node and n.place.name == "escaping"]


def test_close_abandons_open_scopes_and_ignores_their_later_end(cap, tel):
    agent = tel.dispatch("a").start()
    tool = tel.tool("t", parent=agent).start()
    tel.close()
    tool.end(output=1)
    assert cap.tree() == "invoke_agent a [abandoned]\n  execute_tool t [abandoned]"
    assert not any(map(is_error, cap.spans))


def test_unmet_checks_cache_hits_and_skips_are_not_errors(cap, tel):
    tel.attempt().start().end(satisfied=False)
    tel.task("hit").start().end(cache_hit=True)
    tel.task("skip").start().end(outcome="skipped")
    assert cap.attributes("attempt")["runspan.attempt.satisfied"] is False
    assert cap.attributes("task hit")["runspan.task.cache_hit"] is True
    assert outcome(cap.span("task skip")) == "skipped"
    assert not any(map(is_error, cap.spans))


def test_failure_with_a_reason_and_no_exception_has_an_error_type(cap, tel):
    tel.task("t").start().end(outcome="failed", reason="max_attempts")
    assert cap.attributes("task t")["error.type"] == "max_attempts"
