"""A decorated function goes wherever the plain one would."""

import asyncio
import copy
import functools
import pickle

import pytest

TOOLS = """
    import runspan

    tel = runspan.Telemetry()

    @tel.tool()
    def double(number):
        return 2 * number
"""


def test_decorated_function_goes_to_a_process_pool(printed):
    source = """
    import multiprocessing
    with multiprocessing.get_context("fork").Pool(1) as pool:
        print(pool.map(double, [1, 2]))
    """
    assert printed(TOOLS + source) == [2, 4]


def test_decorated_local_function_survives_cloudpickle(recorded):
    cloudpickle, (tel, _) = pytest.importorskip("cloudpickle"), recorded()

    @tel.tool()
    def double(number):
        return 2 * number

    assert pickle.loads(cloudpickle.dumps(double))(4) == 8


def test_deep_copy_of_a_decorated_function_is_still_traced(recorded):
    tel, spans = recorded()
    settings = copy.deepcopy({"tools": [tel.tool("double")(lambda number: 2 * number)]})
    assert settings["tools"][0](4) == 8
    assert [span.name for span in spans()] == ["execute_tool double"]


def logged(function):
    """The usual decorator, which knows nothing of `async`."""

    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


def test_async_tool_behind_a_plain_wrapper_is_failed_when_it_raises(recorded):
    tel, spans = recorded()

    @tel.tool()
    @logged
    async def fetch():
        raise ConnectionError

    with pytest.raises(ConnectionError):
        asyncio.run(fetch())
    assert [span.attributes["runspan.outcome"] for span in spans()] == ["failed"]
