"""Real servers and pools, each stopped as its operators stop it. No span may be lost."""

import os
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests
from support.needs import ROOT, forks, python
from support.receivers import free_port, values
from support.servers import running

pytestmark = [forks, pytest.mark.slow]

APPLICATION = """
import os
if os.environ["WORKER"] == "gevent":
    import gevent.monkey
    gevent.monkey.patch_all()
import runspan

tel = runspan.connect("otlp")
tel.attach(lambda envelope: None, detach="forget")
tel.operation("warm.up").start().end()  # The master's connection and threads exist at the fork.
tel.flush()

@tel.tool
def lookup():
    return b"sent"

def app(environ, start_response):
    start_response("200 OK", [])
    with tel.dispatch("helper"):
        return [lookup()]
"""
POOL = """
import multiprocessing, sys
import runspan

tel = runspan.connect("otlp")

@tel.tool
def square(number):
    return number * number

if __name__ == "__main__":
    pool = multiprocessing.get_context(sys.argv[1]).Pool(2)
    print(sum(pool.map(square, range(20))))
    pool.close()
    pool.join()
"""


@pytest.fixture
def settings(http):
    return os.environ | {"OTEL_EXPORTER_OTLP_ENDPOINT": http.url}


def count(receiver, name):
    names = [(span.name, span.span_id) for span in receiver.spans]
    assert len(set(names)) == len(names)
    return sum(found == name for found, _ in names)


@pytest.mark.parametrize("preload", [["--preload"], []], ids=["preloaded", "not preloaded"])
@pytest.mark.parametrize("worker", ["sync", "gthread", "gevent"])
def test_gunicorn(http, settings, tmp_path, worker, preload):
    pytest.importorskip("gunicorn")
    pytest.importorskip("gevent")
    (tmp_path / "shop.py").write_text(APPLICATION)
    port = free_port()
    command = [sys.executable, "-m", "gunicorn", "shop:app", "-b", f"127.0.0.1:{port}", *preload]
    command += ["--workers", 2, "--worker-class", worker]
    settings |= {"WORKER": worker, "HOME": str(tmp_path)}
    with running(command, port, cwd=tmp_path, env=settings), ThreadPoolExecutor(4) as clients:
        replies = clients.map(requests.get, [f"http://127.0.0.1:{port}"] * 30)
        assert {reply.text for reply in replies} == {"sent"}
    assert count(http, "execute_tool lookup") == count(http, "invoke_agent helper") == 30


def test_web_service_example_under_uvicorn(http, settings):
    pytest.importorskip("fastapi")
    pytest.importorskip("uvicorn")
    pytest.importorskip("pydantic_ai")
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    command = [sys.executable, "-B", "-m", "uvicorn", "web_service:app", "--host", "127.0.0.1"]
    settings["REF_KEY"] = "a-long-random-text"
    with running([*command, "--port", port], port, cwd=ROOT / "examples", env=settings):
        reply = requests.get(f"{url}/ask?question=Where", headers={"x-user": "ann"})
        assert reply.text == "It left on Monday."
        for token in (reply.headers["x-run"], reply.headers["x-run"][:-4] + "AAAA"):
            assert requests.post(f"{url}/feedback", json={"run": token, "helpful": True}).ok
    by_name = {span.name: span for span in reversed(http.spans)}
    above = {name: by_name[name].parent_span_id for name in by_name}
    run, score = by_name["invoke_workflow support"], by_name["runspan.evaluation"]
    assert values(run)["runspan.principal.id"] == "ann"
    assert above["invoke_workflow support"] == by_name["GET /ask"].span_id
    assert above["invoke_agent helper"] == score.parent_span_id == run.span_id
    assert above["retrieval orders"] == by_name["execute_tool lookup"].span_id
    forged = [span for span in http.spans if span.name == score.name][-1]
    assert forged.trace_id != run.trace_id


@pytest.mark.parametrize("protocol", ["http/protobuf", "grpc"])
@pytest.mark.parametrize("method", ["fork", "forkserver", "spawn"])
def test_joined_pool(http, grpc, tmp_path, method, protocol):
    receiver = grpc if protocol == "grpc" else http
    (tmp_path / "squares.py").write_text(POOL)
    where = {"OTEL_EXPORTER_OTLP_ENDPOINT": receiver.url, "OTEL_EXPORTER_OTLP_PROTOCOL": protocol}
    assert python(tmp_path / "squares.py", method, env=os.environ | where).stdout == "2470\n"
    assert count(receiver, "execute_tool square") == 20


def test_close_in_a_signal_handler_ends_the_open_run(http, settings):
    program = """
        import os, signal, runspan
        tel = runspan.connect("otlp")
        signal.signal(signal.SIGALRM, lambda *_: (tel.close(), os._exit(3)))
        with tel.dispatch("helper"):
            signal.setitimer(signal.ITIMER_REAL, 0.02)
            while True:
                tel.tool("lookup").start().end()
    """
    assert python(code=textwrap.dedent(program), env=settings).returncode == 3
    (agent,) = [span for span in http.spans if span.name == "invoke_agent helper"]
    assert values(agent)["runspan.outcome"] == "abandoned"
