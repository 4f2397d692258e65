"""`Telemetry.bind`."""

import asyncio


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
