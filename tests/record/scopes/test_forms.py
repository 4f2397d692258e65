import asyncio
import inspect

import pytest

import runspan
from runspan import Usage

NAMES = {
    "workflow": "invoke_workflow x",
    "task": "task x",
    "attempt": "attempt",
    "dispatch": "invoke_agent x",
    "turn": "turn",
    "chat": "chat x",
    "tool": "execute_tool x",
    "embeddings": "embeddings x",
    "retrieval": "retrieval x",
    "operation": "x",
}


def by_with(scope, body):
    with scope:
        body()


def by_async_with(scope, body):
    async def main():
        async with scope:
            body()

    asyncio.run(main())


def by_hand(scope, body):
    scope.start()
    assert runspan.current_scope() is None
    with scope.activate():
        body()
    scope.end()


def by_function(scope, body):
    scope(lambda: body())()


def by_coroutine(scope, body):
    @scope
    async def work():
        body()

    asyncio.run(work())


def by_generator(scope, body):
    @scope
    def work():
        yield 1
        body()

    for _ in work():
        assert runspan.current_scope() is None


def by_async_generator(scope, body):
    @scope
    async def work():
        yield 1
        body()

    async def main():
        async for _ in work():
            assert runspan.current_scope() is None

    asyncio.run(main())


FORMS = [
    by_with,
    by_async_with,
    by_hand,
    by_function,
    by_coroutine,
    by_generator,
    by_async_generator,
]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("kind", NAMES)
def test_every_scope_works_in_every_form(cap, tel, kind, form):
    scope = getattr(tel, kind)(*([] if kind in ("attempt", "turn") else ["x"]))
    form(scope, lambda: tel.operation("inner").start().end())
    assert cap.tree() == f"{NAMES[kind]}\n  inner"
    assert cap.attributes(NAMES[kind])["runspan.scope"] == kind
    assert runspan.current_scope() is None


def test_decorator_records_arguments_by_name_and_the_return_value(cap, tel):
    class Shop:
        @tel.tool()
        def lookup(self, order_id, verbose=False):
            """Finds an order."""
            return {"state": "sent"}

    assert Shop().lookup("A-1", verbose=True) == {"state": "sent"}
    arguments = cap.json("execute_tool lookup", "gen_ai.tool.call.arguments")
    assert arguments == {"order_id": "A-1", "verbose": True}
    assert cap.json("execute_tool lookup", "gen_ai.tool.call.result") == {"state": "sent"}


def test_decorated_function_keeps_its_signature_and_nature(tel):
    async def fetch(url: str, tries: int = 2) -> str:
        """Gets a page."""

    def pages():
        yield

    traced = tel.tool(fetch)
    assert inspect.signature(traced) == inspect.signature(fetch)
    assert (traced.__name__, traced.__doc__) == ("fetch", "Gets a page.")
    assert inspect.iscoroutinefunction(traced)
    assert inspect.isgeneratorfunction(tel.tool(pages))


def test_wrong_call_of_a_decorated_function_raises_its_own_type_error(tel):
    @tel.tool()
    def add(a, b):
        return a + b

    with pytest.raises(TypeError, match="missing 1 required positional argument: 'b'"):
        add(1)


def test_each_call_of_a_decorated_function_has_its_own_span(cap, tel):
    @tel.task("step")
    def countdown(n):
        return n and countdown(n - 1)

    countdown(2)
    assert cap.tree() == "task step\n  task step\n    task step"


def test_attempts_and_turns_are_numbered_within_their_parent(cap, tel):
    with tel.workflow("w"):
        for _ in range(2):
            with tel.task("t"):
                for _ in range(2):
                    with tel.attempt(), tel.turn():
                        pass
    assert [s.attributes["runspan.attempt.number"] for s in cap.named("attempt")] == [1, 2, 1, 2]
    assert [s.attributes["runspan.turn.number"] for s in cap.named("turn")] == [1, 1, 1, 1]


def test_latest_recorded_value_wins(cap, tel):
    with tel.chat("m", provider="openai", temperature=0.5, max_tokens=9) as chat:
        chat.record(usage=Usage(input=1), response_id="a", attributes={"app.a": 1})
        chat.record(response_id="b", finish_reason="stop", attributes={"app.b": 2})
    found = cap.attributes("chat m")
    del found["runspan.run.id"]
    assert found == {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": "m",
        "gen_ai.request.temperature": 0.5,
        "gen_ai.request.max_tokens": 9,
        "gen_ai.response.id": "b",
        "gen_ai.response.finish_reasons": ("stop",),
        "gen_ai.usage.input_tokens": 1,
        "runspan.scope": "chat",
        "runspan.outcome": "done",
        "app.a": 1,
        "app.b": 2,
    }


def test_labels_are_inherited_and_attributes_are_not(cap, tel):
    with tel.workflow("w", labels={"team": "a"}, attributes={"only": 1}), tel.tool("t"):
        pass
    assert cap.attributes("invoke_workflow w")["only"] == 1
    assert cap.attributes("execute_tool t")["team"] == "a"
    assert "only" not in cap.attributes("execute_tool t")


def test_chunk_times_a_stream(cap, tel):
    with tel.chat("m") as chat:
        chat.chunk()
        chat.chunk()
    span = cap.span("chat m")
    first = span.attributes["gen_ai.response.time_to_first_chunk"]
    assert 0 < first <= (span.end_time - span.start_time) / 1e9
    assert span.attributes["gen_ai.request.stream"] is True


def test_misuse_is_reported_and_gives_one_span(cap, tel):
    scope = tel.tool("t", colour="red")
    scope.record(output=1)
    with scope:
        scope.record(satisfied=True)
    scope.end()
    scope.record(output=2)
    assert cap.tree() == "execute_tool t"
    assert cap.reported() == [
        "record() came before the scope started; it is ignored",
        "a tool scope has no option 'colour'; it is ignored",
        "a tool scope has no field 'satisfied'; it is left out",
        "record() came after the tool scope ended; it is ignored",
    ]
