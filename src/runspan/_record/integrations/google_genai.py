"""Traces Google's Gen AI SDK: its requests, and the loop in which it calls functions by itself."""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any

from google.genai import _api_client, _extra_utils, chats, models

from runspan._core import wire
from runspan._core.events import Dispatch, Tool, Turn
from runspan._core.wire import parse_json, read
from runspan._record.integrations import Host, ModelCall, Scope, watched
from runspan._record.integrations.buffered_events import BufferedEvents

# Each verb that reaches a model in one request. Tests hold this against the installed client.
APIS = {
    "generateContent": wire.GEMINI,
    "streamGenerateContent": wire.GEMINI,
    "predict": wire.GEMINI,
    "embedContent": wire.GEMINI_EMBEDDINGS,
    "batchEmbedContents": wire.GEMINI_EMBEDDINGS,
}

_loop: ContextVar[_Loop | None] = ContextVar("runspan loop", default=None)


def install(host: Host) -> None:
    _trace_requests(host)
    _trace_loops(host)


def _trace_requests(host: Host) -> None:
    def begin(client: Any, args: Any) -> ModelCall | None:
        with host.guard("reading a model request"):
            model, _, verb = args[1].partition("?")[0].rpartition(":")
            if verb not in APIS:
                return None
            model = model.rpartition("models/")[2]
            api = wire.GEMINI_EMBEDDINGS if "embedding" in model else APIS[verb]
            if (loop := _loop.get()) is not None:
                loop.next_turn()
            body = {**args[2], "model": model, "stream": verb.startswith("stream")}
            provider = "gcp.vertex_ai" if client.vertexai else "gcp.gemini"
            return host.model_call(api, body, provider=provider, url=client._http_options.base_url)
        return None

    def follow(call: ModelCall | None, result: Any) -> Any:
        if call is None:
            return result
        if hasattr(result, "body"):
            call.reply(parse_json(_text_of(result)))
            return result
        buffer = BufferedEvents(call, lambda text: (parse_json(text),))
        return watched(result, buffer, each=_text_of)

    def request(wrapped: Any, client: Any, args: Any, kwargs: Any) -> Any:
        with begin(client, args) or nullcontext() as call:
            return follow(call, wrapped(*args, **kwargs))

    async def request_async(wrapped: Any, client: Any, args: Any, kwargs: Any) -> Any:
        with begin(client, args) or nullcontext() as call:
            return follow(call, await wrapped(*args, **kwargs))

    for name in ("request", "request_streamed"):
        host.patch(_api_client.BaseApiClient, name, request)
        host.patch(_api_client.BaseApiClient, f"async_{name}", request_async)


def _text_of(response: Any) -> str:
    """The JSON text of a response or of a chunk. The current loop, if any, reads it at once."""
    text: str = response.body or ""
    if (loop := _loop.get()) is not None:
        loop.read_reply(parse_json(text))
    return text


class _Loop:
    """One call in which the SDK runs functions itself. It is an agent, with a turn per request."""

    def __init__(self, host: Host, agent: Scope) -> None:
        self._host, self._agent = host, agent
        self._turn: Scope | None = None
        self._answer: list[str] = []
        self.calls: list[Any] = []  # those of the last reply that have not been run

    @contextmanager
    def running(self) -> Iterator[None]:
        """A block in which the agent and its turn are current."""
        token = _loop.set(self)
        self._agent.enter()
        if self._turn is not None:
            self._turn.enter()
        try:
            yield
        finally:
            if self._turn is not None:
                self._turn.leave()
            self._agent.leave()
            _loop.reset(token)

    def next_turn(self) -> None:
        if self._turn is not None:
            self._turn.finish()
        self._turn, self._answer, self.calls = self._host.start(Turn()).enter(), [], []

    def read_reply(self, body: Any) -> None:
        """Collects the function calls and the answer's text from a reply or a chunk."""
        with self._host.guard("reading a model's reply"):
            for candidate in (read(body, "candidates") or ())[:1]:
                for part in read(candidate, "content", "parts") or ():
                    if "functionCall" in part:
                        self.calls.append(part["functionCall"])
                    elif self._agent.content and not part.get("thought"):
                        self._answer.append(part.get("text", ""))

    def event(self, event: Any) -> None:
        """Does nothing, since `read_reply` has had each chunk already."""

    def drained(self) -> None:
        self._agent.record(output="".join(self._answer) or None)
        self.fail(None)

    def left(self) -> None:
        self.fail(GeneratorExit())

    def fail(self, error: BaseException | None) -> None:
        for scope in filter(None, (self._turn, self._agent)):
            scope.finish(error)


def _trace_loops(host: Host) -> None:
    """Traces the calls that may run functions, and each function that they run."""

    def begin(owner: Any, args: Any, kwargs: Any) -> _Loop | None:
        with host.guard("reading a model request"):
            config = kwargs.get("config") or (args[1:2] or [read(owner, "_config")])[0]
            tools = read(config, "tools") or ()
            runs = any(callable(tool) or hasattr(tool, "call_tool") for tool in tools)
            if runs and not read(config, "automatic_function_calling", "disable"):
                given = args[0] if args else kwargs.get("contents", kwargs.get("message"))
                model = kwargs.get("model") or read(owner, "_model")
                return _Loop(host, host.start(Dispatch(model=model), input=given))
        return None

    def ended(loop: _Loop, result: Any) -> Any:
        if inspect.isgenerator(result) or inspect.isasyncgen(result):
            return watched(result, loop, reading=loop.running)
        loop.drained()
        return result

    def generate(wrapped: Any, owner: Any, args: Any, kwargs: Any) -> Any:
        if (loop := begin(owner, args, kwargs)) is None:
            return wrapped(*args, **kwargs)
        try:
            with loop.running():
                result = wrapped(*args, **kwargs)
        except BaseException as error:
            loop.fail(error)
            raise
        return ended(loop, result)

    async def generate_async(wrapped: Any, owner: Any, args: Any, kwargs: Any) -> Any:
        if (loop := begin(owner, args, kwargs)) is None:
            return await wrapped(*args, **kwargs)
        try:
            with loop.running():
                result = await wrapped(*args, **kwargs)
        except BaseException as error:
            loop.fail(error)
            raise
        return ended(loop, result)

    @contextmanager
    def tool(arguments: Any, function: Any) -> Iterator[Scope]:
        """A scope around one function call.

        The SDK's own error quotes the arguments, so the function's is recorded instead.
        """
        name, loop = getattr(function, "__name__", None), _loop.get()
        asked = loop.calls if loop else []
        call = next((call for call in asked if call.get("name") == name), None)
        if call is not None:
            asked.remove(call)
        payload = Tool(
            name=name,
            call_id=read(call, "id"),
            type="function",
            description=inspect.getdoc(function),
        )
        scope, token = host.start(payload, input=arguments).enter(), _loop.set(None)
        try:
            yield scope
        except BaseException as error:
            is_wrapper = type(error).__name__ == "FunctionInvocationError"
            scope.finish(error.__context__ if is_wrapper else error)
            raise
        finally:
            _loop.reset(token)
            scope.finish()

    def invoke(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
        with tool(*args) as scope:
            scope.record(output=(result := wrapped(*args, **kwargs)))
            return result

    async def invoke_async(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
        with tool(*args) as scope:
            scope.record(output=(result := await wrapped(*args, **kwargs)))
            return result

    for suffix in ("", "_stream"):
        host.patch(models.Models, f"generate_content{suffix}", generate)
        host.patch(models.AsyncModels, f"generate_content{suffix}", generate_async)
        host.patch(chats.Chat, f"send_message{suffix}", generate)
        host.patch(chats.AsyncChat, f"send_message{suffix}", generate_async)
    host.patch(_extra_utils, "invoke_function_from_dict_args", invoke)
    host.patch(_extra_utils, "invoke_function_from_dict_args_async", invoke_async)
