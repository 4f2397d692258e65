import asyncio
import contextlib
import gc

import pytest
from support.traced import is_error, outcome

import runspan


@pytest.fixture(autouse=True)
def quiet_context(caplog):
    yield
    assert caplog.get_records("call") == []


def test_async_generator_closed_from_another_task_ends_once(cap, tel):
    @tel.dispatch("a")
    async def stream():
        yield 1
        yield 2

    async def main():
        items = stream()
        assert await anext(items) == 1
        await asyncio.ensure_future(items.aclose())

    asyncio.run(main())
    assert cap.tree() == "invoke_agent a [cancelled]"
    assert not is_error(cap.spans[0])


def test_nested_async_generators_left_to_the_loops_shutdown(cap, tel):
    async def inner():
        with tel.dispatch("inner"):
            yield 1
            yield 2

    async def outer():
        with tel.dispatch("outer"):
            async for item in inner():
                yield item

    async def main():
        async for _ in outer():
            break

    asyncio.run(main())
    tel.workflow("next").start().end()
    assert cap.tree().splitlines() == [
        "invoke_agent outer [cancelled]",
        "  invoke_agent inner [cancelled]",
        "invoke_workflow next",
    ]


def test_run_after_a_generator_closed_elsewhere_has_its_own_trace(cap, tel):
    async def stream():
        with tel.dispatch("a"):
            yield 1

    async def main():
        items = stream()
        await anext(items)
        await asyncio.ensure_future(items.aclose())
        with tel.workflow("next"):
            pass

    asyncio.run(main())
    assert cap.span("invoke_workflow next").parent is None


@pytest.mark.parametrize("root", [True, False])
@pytest.mark.parametrize("dropped", [True, False])
def test_generator_left_early_ends_once(cap, tel, root, dropped):
    @tel.tool()
    def count():
        yield from range(10)

    with contextlib.nullcontext() if root else tel.dispatch("a"):
        items = count()
        assert [next(items), next(items)] == [0, 1]
        if not dropped:
            items.close()
        del items
        gc.collect()
    span = cap.span("execute_tool count")
    assert (outcome(span), is_error(span), span.parent is None) == ("cancelled", False, root)


def test_generator_keeps_send_throw_and_its_return_value(tel):
    @tel.tool()
    def echo():
        try:
            yield (yield "ready")
        except KeyError:
            yield "caught"
        return "end"

    items = echo()
    assert [next(items), items.send("hi"), items.throw(KeyError())] == ["ready", "hi", "caught"]
    with pytest.raises(StopIteration, match="end"):
        next(items)


def test_interleaved_decorated_generators_keep_their_own_children(cap, tel):
    def steps(name):
        with tel.task(name):
            yield
            tel.tool(name).start().end()

    for _ in zip(tel.dispatch("a")(steps)("a"), tel.dispatch("b")(steps)("b"), strict=True):
        assert runspan.current_scope() is None
    assert cap.tree().splitlines() == [
        "invoke_agent a",
        "  task a",
        "    execute_tool a",
        "invoke_agent b",
        "  task b",
        "    execute_tool b",
    ]
