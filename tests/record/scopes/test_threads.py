"""Work stays in its run, whichever thread does it."""

import asyncio
import contextvars
import json
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.pool import ThreadPool

import pytest
from support.needs import python


def named(spans, start):
    return next(span for span in spans() if span.name.startswith(start))


def client_of(library, answer):
    """The library's client on a transport that opens no socket. `answer` gets each request."""
    module = pytest.importorskip(library)
    base = next(c for c in module.DefaultHttpxClient.__mro__ if c.__module__.startswith("httpx"))
    http = sys.modules[base.__module__.partition(".")[0]]

    def reply(request):
        body = answer(json.loads(request.content))
        if isinstance(body, dict):
            return http.Response(200, json=body)
        events = "".join(f"data: {json.dumps(event)}\n\n" for event in body) + "data: [DONE]\n\n"
        return http.Response(200, text=events, headers={"content-type": "text/event-stream"})

    kind = module.OpenAI if library == "openai" else module.Anthropic
    return kind(api_key="dummy", http_client=http.Client(transport=http.MockTransport(reply)))


ASKED = [{"role": "user", "content": "Hello"}]
TOKENS = {"prompt_tokens": 100_000, "completion_tokens": 10_000, "total_tokens": 110_000}


def completion(model="gpt-5", usage=TOKENS, **more):
    choice = {
        "index": 0,
        "finish_reason": "stop",
        "message": {"role": "assistant", "content": "Hi"},
    }
    return {
        "id": "c",
        "object": "chat.completion",
        "model": model,
        "choices": [choice],
        "usage": usage,
        **more,
    }


def in_a_pool(work):
    with ThreadPoolExecutor(1) as pool:
        pool.submit(work).result()


def in_a_thread(work):
    thread = threading.Thread(target=work)
    thread.start()
    thread.join()


def in_the_loop_s_executor(work):
    async def main():
        await asyncio.get_running_loop().run_in_executor(None, work)

    asyncio.run(main())


class TestThreads:
    @pytest.mark.parametrize("run", [in_a_pool, in_a_thread, in_the_loop_s_executor])
    def test_work_handed_to_a_thread_is_in_its_run_and_its_total(self, recorded, run):
        client = client_of("openai", lambda request: completion())
        tel, spans = recorded("openai")
        with tel.dispatch("a", session="s"):
            run(lambda: client.chat.completions.create(model="gpt-5", messages=ASKED))
        assert len({span.context.trace_id for span in spans()}) == 1
        assert named(spans, "invoke_agent").attributes["runspan.usage.input_tokens"] == 100_000


def test_a_thread_that_outlives_its_scope_starts_runs_of_its_own(recorded):
    """A worker that is started during the first request must not put later ones in its trace."""
    tel, spans = recorded()
    go = threading.Event()

    def work():
        tel.tool("early").start().end()
        began.set()
        go.wait(9)
        tel.dispatch("later").start().end()

    began = threading.Event()
    with tel.dispatch("first", tenant="acme"):
        worker = threading.Thread(target=work)
        worker.start()
        began.wait(9)
    go.set()
    worker.join()
    assert named(spans, "execute_tool early").parent is not None
    later = named(spans, "invoke_agent later")
    assert later.parent is None and "runspan.tenant.id" not in later.attributes


def test_a_pool_carries_the_scope_and_none_of_the_application_s_variables(recorded):
    tel, spans = recorded()
    user = contextvars.ContextVar("user", default=None)
    user.set("ann")
    with tel.dispatch("a"), ThreadPoolExecutor(1) as pool:
        seen = pool.submit(tel.tool("t")(lambda: user.get())).result()
    assert named(spans, "execute_tool").parent is not None
    assert seen is None


def test_pool_that_outlives_a_run_takes_each_piece_of_work_to_its_own(recorded):
    tel, spans = recorded()
    with ThreadPool(1) as older, ThreadPoolExecutor(1) as pool:
        with tel.dispatch("a") as agent:
            older.map(tel.tool("mapped")(str), [1])
            pool.submit(tel.tool("inside")(int)).result()
            contextvars.Context().run(pool.submit, tel.tool("apart")(int)).result()
        with tel.bind(tenant="acme"):
            pool.submit(tel.dispatch("bound")(int)).result()
    for name in ("mapped", "inside"):
        assert named(spans, f"execute_tool {name}").parent.span_id == int(agent.ref.span_id, 16)
    assert named(spans, "execute_tool apart").parent is None
    assert named(spans, "invoke_agent bound").attributes["runspan.tenant.id"] == "acme"


def test_threads_are_left_alone_on_request_and_after_closing():
    program = """
        import threading, runspan
        start = vars(threading.Thread)["start"]
        runspan.Telemetry(threads=False)
        assert vars(threading.Thread)["start"] is start
        runspan.Telemetry().close()
        assert vars(threading.Thread)["start"] is start
    """
    assert python(code=program).stderr == ""
