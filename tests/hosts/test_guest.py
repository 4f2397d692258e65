"""Tracing changes nothing in the program that it watches."""

import asyncio
import copy
import dataclasses
import functools
import pickle
import sys

import pytest
from opentelemetry import context
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from support.needs import python
from support.traced import outcome

from runspan import Telemetry

RESULT = "gen_ai.tool.call.result"


@Telemetry().tool
def lookup(order):
    return order


def test_recording_an_expired_row_sends_no_query(cap, tel):
    sqlalchemy = pytest.importorskip("sqlalchemy")
    from sqlalchemy import orm

    class Base(orm.MappedAsDataclass, orm.DeclarativeBase):
        pass

    class Order(Base):
        __tablename__ = "orders"
        id: orm.Mapped[int] = orm.mapped_column(primary_key=True)

    engine, queries = sqlalchemy.create_engine("sqlite://"), []
    Base.metadata.create_all(engine)
    with orm.Session(engine) as session:
        session.add(order := Order(id=1))
        session.commit()
        sqlalchemy.event.listen(engine, "before_cursor_execute", lambda *sent: queries.append(sent))
        tel.tool("find").start().end(output={"order": order, "found": True})
        assert queries == []
    assert cap.json("execute_tool find", RESULT)["found"] is True
    cap.reported()


def test_no_property_or_hook_of_a_value_runs(cap, tel):
    ran = []

    @dataclasses.dataclass
    class Watched:
        role: str = "user"
        content: str = "Hello"

        def __getattribute__(self, name):
            ran.append(name)
            return object.__getattribute__(self, name)

        def __eq__(self, other):
            ran.append("==")

    value = Watched()
    with tel.dispatch("helper"):
        for _ in range(2):
            tel.chat("m", input=[value]).start().end(output=value)
        tel.tool("find", input={"order": value}).start().end(output=value)
    assert ran == []
    assert cap.json("execute_tool find", RESULT) == {"role": "user", "content": "Hello"}


def test_decorated_function_pickles_and_copies_as_itself():
    assert pickle.loads(pickle.dumps(lookup)) is copy.deepcopy(lookup) is lookup


def test_async_work_behind_a_plain_wrapper_is_traced_to_its_end(cap, tel):
    async def refund():
        await asyncio.sleep(0)
        raise PermissionError

    with pytest.raises(PermissionError):
        asyncio.run(tel.tool(functools.wraps(refund)(lambda: refund()))())
    assert outcome(cap.span("execute_tool refund")) == "failed"


@pytest.mark.skipif(sys.version_info < (3, 14), reason="needs Python 3.14")
def test_lazy_annotation_may_name_what_is_undefined():
    program = """
        import runspan
        @runspan.Telemetry().tool
        def lookup(order: OnlyForTypeCheckers): return order
        print(lookup(7))
    """
    assert python(code=program).stdout == "7\n"


def test_aflush_works_under_trio(tel):
    assert pytest.importorskip("trio").run(tel.aflush).ok


@dataclasses.dataclass
class ProxyProvider:
    """Like Logfire's, it is a dataclass and so cannot be hashed."""

    inner: TracerProvider

    def __getattr__(self, name):
        return getattr(self.inner, name)


@pytest.mark.parametrize("profile", ["default", "phoenix"])
def test_provider_that_cannot_be_hashed_still_has_its_other_spans_counted(profile):
    provider, exporter, faults = ProxyProvider(TracerProvider()), InMemorySpanExporter(), []
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    call = {"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": 7}
    with Telemetry(provider, profile=profile, on_error=faults.append) as tel, tel.dispatch("a"):
        provider.get_tracer("other").start_span("chat", attributes=call).end()
    assert faults == []
    assert exporter.get_finished_spans()[-1].attributes["runspan.usage.input_tokens"] == 7


class OwnStore:
    """A store of the context whose tokens are its own, as Datadog's are."""

    def __init__(self):
        self.stack = [context.Context()]

    def attach(self, entered):
        self.stack.append(entered)
        return len(self.stack) - 1

    def get_current(self):
        return self.stack[-1]

    def detach(self, token):
        del self.stack[token:]


def test_scopes_work_on_another_store_of_the_context(cap, tel, monkeypatch):
    monkeypatch.setattr(context, "_RUNTIME_CONTEXT", store := OwnStore())

    @tel.task
    def count():
        yield from range(3)

    with tel.dispatch("helper"):
        assert list(count()) == [0, 1, 2]
    assert cap.spans[0].parent.span_id == cap.spans[1].context.span_id
    assert len(store.stack) == 1
