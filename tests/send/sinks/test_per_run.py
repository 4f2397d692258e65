import asyncio
import contextlib

import pytest
from support.scripted import support_run

from runspan.sinks import RunHooks, per_run


class Observer:
    def __init__(self):
        self.log = []

    def begin(self, info):
        async def ended(envelope):
            await asyncio.sleep(0)
            self.log.append((info.name, envelope.event.payload.outcome))

        return RunHooks(on_attempt=lambda envelope: self.log.append("attempt"), on_run_end=ended)


def test_hooks_hear_each_attempt_and_the_end_before_the_run_returns(tel):
    tel.attach(per_run(observer := Observer()))
    support_run(tel)
    assert observer.log == ["attempt", ("support", "done")]


@pytest.mark.parametrize(("error", "ends"), [(KeyError, "failed"), (GeneratorExit, "cancelled")])
def test_end_fires_once_for_every_outcome(tel, error, ends):
    tel.attach(per_run(observer := Observer()))
    with contextlib.suppress(error), tel.task("t"):
        raise error
    tel.task("open").start()
    tel.close()
    assert observer.log == [("t", ends), ("open", "abandoned")]


def test_broken_begin_changes_no_result(cap, tel):
    observer = Observer()
    observer.begin = lambda info: 1 / 0
    tel.attach(per_run(observer))
    assert tel.task("t")(lambda: 7)() == 7
    assert "ZeroDivisionError" in cap.reported()[0]
