"""Recording runs none of the application's code, and keeps little of its memory."""

import dataclasses
import gc
import tracemalloc

import pytest

import runspan


@pytest.fixture
def shop():
    """A session, a model of customers with orders, and the statements sent so far."""
    sa = pytest.importorskip("sqlalchemy")
    from sqlalchemy import orm

    class Base(orm.MappedAsDataclass, orm.DeclarativeBase):
        pass

    class Order(Base):
        __tablename__ = "orders"
        id: orm.Mapped[int] = orm.mapped_column(primary_key=True)
        customer_id: orm.Mapped[int] = orm.mapped_column(sa.ForeignKey("customers.id"))

    class Customer(Base):
        __tablename__ = "customers"
        id: orm.Mapped[int] = orm.mapped_column(primary_key=True)
        name: orm.Mapped[str] = orm.mapped_column(default=None)
        orders: orm.Mapped[list[Order]] = orm.relationship(init=False)

    engine, statements = sa.create_engine("sqlite://"), []
    Base.metadata.create_all(engine)
    sa.event.listen(engine, "before_cursor_execute", lambda *event: statements.append(event[2]))
    with orm.Session(engine) as session:
        session.add_all([Customer(1, "Ada"), Order(1, 1)])
        session.commit()
        yield session, Customer, statements
    engine.dispose()


def test_recording_a_row_leaves_the_transaction_able_to_commit(recorded, shop):
    """A lazy load flushes first, and here the new row is not yet complete."""
    (tel, _), (session, Customer, _) = recorded(), shop
    known, new = session.get(Customer, 1), Customer(2)
    session.add(new)

    new.name = tel.tool("suggest_name")(lambda like: "Grace")(known)
    session.commit()
    assert session.get(Customer, 2).name == "Grace"


def with_property(calls):
    @dataclasses.dataclass
    class Report:
        title: str
        body: str = dataclasses.field(init=False)

    Report.body = property(lambda self: calls.append("body"))
    return Report("weekly")


def with_descriptor(calls):
    class Fetched:
        def __get__(self, instance, owner):
            return self if instance is None else calls.append("body")

        def __set__(self, instance, value):
            pass

    @dataclasses.dataclass
    class Report:
        title: str
        body: str = Fetched()

    return Report("weekly")


def with_getattr(calls):
    class Report:
        __slots__ = ("body", "title")

        def __getattr__(self, name):
            calls.append(name)

    report = Report()
    report.title = "weekly"
    return report


@pytest.mark.parametrize("make", [with_property, with_descriptor, with_getattr])
def test_recording_reads_stored_fields_and_computes_none(recorded, make):
    (tel, spans), calls = recorded(), []
    with tel.tool("publish", input={"report": make(calls)}):
        pass
    assert calls == []
    assert "weekly" in spans()[0].attributes["gen_ai.tool.call.arguments"]


@pytest.mark.parametrize("on", [True, False], ids=["switches on", "switches off"])
def test_lazy_proxy_stays_unevaluated(recorded, on):
    """Django's `request.user` is one: `isinstance` asks it for `__class__`, which loads it."""
    (tel, _), calls = recorded(privacy=runspan.Privacy(content=on, tool_content=on)), []

    class LazyUser:
        @property
        def __class__(self):
            calls.append("loaded")
            return LazyUser

    tel.tool("whoami")(lambda: LazyUser())()
    assert calls == []


def test_redact_function_is_asked_in_line_with_the_turns(recorded):
    (tel, spans), asked, turns = recorded(), [], 60

    def mask(text):
        asked.append(text)
        return text.replace("Lovelace", "L.")

    messages = [{"role": "user", "content": "Look them all up."}]
    with tel.dispatch("helper"):
        for turn in range(turns):
            tel.chat("m", input=messages).start().end()
            call, result = f"call_{turn}", f"Lovelace, number {turn}"
            tel.tool("lookup", call_id=call, redact=mask).start().end(output=result)
            function = {"name": "lookup", "arguments": "{}"}
            messages += [
                {"role": "assistant", "tool_calls": [{"id": call, "function": function}]},
                {"role": "tool", "tool_call_id": call, "content": result},
            ]
    last = [span for span in spans() if span.name == "chat m"][-1]
    assert last.attributes["gen_ai.input.messages"].count("L., number") == turns - 1
    assert len(asked) <= 6 * turns


def test_chain_of_ended_ancestors_is_let_go():
    """Each step of a long job starts under the step before it, which then ends."""
    with runspan.Telemetry() as tel:

        def held_after(steps, scope):
            for _ in range(steps):
                scope, previous = tel.task("poll", parent=scope).start(), scope
                previous.end()
            gc.collect()
            return tracemalloc.get_traced_memory()[0], scope

        tracemalloc.start()
        try:
            before, scope = held_after(500, tel.task("poll").start())
            after, scope = held_after(4000, scope)
        finally:
            tracemalloc.stop()
    assert after - before < 400_000
