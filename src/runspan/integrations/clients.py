"""Traces the one method through which the OpenAI and Anthropic clients send every request."""

from __future__ import annotations

import inspect
import weakref
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol

import msgspec
import wrapt

from runspan.events import Chat, Embeddings
from runspan.integrations import Host, Step, guarded
from runspan.wire import read

Fields = dict[str, Any]

_UNSET = ("NotGiven", "Omit")


class Gatherer(Protocol):
    """Builds a reply from a stream's chunks. It is `complete` once the model has finished."""

    complete: bool

    def add(self, chunk: Any) -> None: ...

    def fields(self) -> Fields: ...


class Api(NamedTuple):
    """One endpoint. `request` gives a body's payload fields and its content."""

    payload: type[Chat] | type[Embeddings]
    request: Callable[[Fields], tuple[Fields, Fields]]
    reply: Callable[[Any, bool], Fields]
    stream: Callable[[bool], Gatherer] | None = None


def install(host: Host, base: Any, apis: Mapping[str, Api], provider: Callable[[Any], str]) -> None:
    """`base` is the library's `_base_client` module, and `apis` is keyed by path."""
    tracer = _Tracer(host, apis, provider)

    def request(wrapped: Any, client: Any, args: Any, kwargs: Any) -> Any:
        if (call := tracer.begin(client, args, kwargs)) is None:
            return wrapped(*args, **kwargs)
        try:
            reply = wrapped(*args, **kwargs)
        except BaseException as error:
            call.end(error)
            raise
        call.returned(reply)
        return reply

    async def request_async(wrapped: Any, client: Any, args: Any, kwargs: Any) -> Any:
        if (call := tracer.begin(client, args, kwargs)) is None:
            return await wrapped(*args, **kwargs)
        try:
            reply = await wrapped(*args, **kwargs)
        except BaseException as error:
            call.end(error)
            raise
        call.returned(reply)
        return reply

    host.patch(base.SyncAPIClient, "request", request)
    host.patch(base.AsyncAPIClient, "request", request_async)


class _Tracer:
    def __init__(self, host: Host, apis: Mapping[str, Api], provider: Callable[[Any], str]) -> None:
        self.report = host.report
        self._host, self._apis, self._provider = host, apis, provider

    @guarded("reading a model request")
    def begin(self, client: Any, args: Any, kwargs: Any) -> Call | None:
        host, options = self._host, args[1] if len(args) > 1 else kwargs["options"]
        api = self._apis.get(str(options.url).partition("?")[0])
        if api is None or options.method != "post" or not isinstance(options.json_data, dict):
            return None
        sent = {**options.json_data, **(options.extra_json or {})}
        body = {key: value for key, value in sent.items() if type(value).__name__ not in _UNSET}
        fields, content = api.request(body)
        url, current = client.base_url, host.current()
        named: Fields = {"model": body.get("model"), "provider": self._provider(client)}
        if current is not None and current.kind == api.payload.kind:
            given = {key for key in content if current.source != "scope" or current.has(key)}
            current.record(**named, **{key: v for key, v in content.items() if key not in given})
            return Call(host, api, current, own=False)
        server: Fields = {
            "server_address": url.host,
            "server_port": url.port or (443 if url.scheme == "https" else 80),
        }
        scope = host.start(api.payload(**named, **server, **fields), **content)
        scope.enter()
        return Call(host, api, scope, own=True)


class Call:
    """One request. It ends its scope only if that is its `own`."""

    def __init__(self, host: Host, api: Api, scope: Step, own: bool) -> None:
        self.report = host.report
        self.reading = False
        self._host, self._api, self._scope, self._own = host, api, scope, own
        self._content = host.content and (own or scope.source == "scope")
        self._gatherer: Gatherer | None = None
        self._over = False

    def returned(self, reply: Any) -> None:
        if self._own:
            self._scope.leave()
        if not self._follow(reply):
            self.end()

    @guarded("reading a model's reply")
    def _follow(self, reply: Any) -> bool:
        """Returns whether more of the reply is to come."""
        raw = read(reply, "http_response") if hasattr(type(reply), "parse") else None
        if raw is not None and not raw.is_closed:
            self._watch(raw, reply)
            reply.parse = _after(reply.parse, self.returned_again)
        elif raw is None and hasattr(type(reply), "__stream__") and self._api.stream:
            self._gatherer = self._api.stream(self._content)
            self._watch(reply.response, reply)
            reply._iterator = _Chunks(reply._iterator, self)
        else:
            self._record(
                self._api.reply(msgspec.json.decode(raw.content) if raw else reply, self._content)
            )
            return False
        return True

    def returned_again(self, parsed: Any) -> None:
        """A raw response has been parsed, into a reply or a stream."""
        if self._gatherer is None and not self._over and not self._follow(parsed):
            self.end()

    def _watch(self, response: Any, holder: Any) -> None:
        """The caller may close the connection, or just let go of it."""

        def closed(_: object) -> None:
            # Reading a body to its end closes it too, and then more is to come.
            if not self.reading and (self._gatherer is not None or not response.is_stream_consumed):
                self.end()

        if "close" not in vars(response):
            response.close, response.aclose = (
                _after(response.close, closed),
                _after(response.aclose, closed),
            )
        streaming = self._gatherer is not None
        weakref.finalize(holder, self._let_go, streaming).atexit = False

    def _let_go(self, streaming: bool) -> None:
        if streaming or self._gatherer is None:
            self.end(at=self._scope.last_chunk_ns)

    @guarded("reading a chunk")
    def add(self, chunk: Any) -> None:
        if self._own or self._scope.source != "langgraph":  # That one times the chunks itself.
            self._scope.chunk()
        if self._gatherer is not None:
            self._gatherer.add(chunk)

    @guarded("reading a model's reply")
    def _record_gathered(self) -> None:
        if self._gatherer is not None:
            self._record(self._gatherer.fields())

    def _record(self, fields: Fields) -> None:
        if not self._own:
            fields = {name: value for name, value in fields.items() if not name.startswith("error")}
        self._scope.witness(**fields)

    @guarded("ending a model call")
    def end(
        self, error: BaseException | None = None, *, at: int | None = None, drained: bool = False
    ) -> None:
        if self._over:
            return
        self._over = True
        self._record_gathered()
        if self._own:
            if error is None and self._gatherer and not (drained or self._gatherer.complete):
                self._scope.record(outcome="cancelled")
            self._scope.finish(error, at=at)


def _after(method: Callable[..., Any], hear: Callable[[Any], None]) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        hear(result := method(*args, **kwargs))
        return result

    async def call_async(*args: Any, **kwargs: Any) -> Any:
        hear(result := await method(*args, **kwargs))
        return result

    return call_async if inspect.iscoroutinefunction(method) else call


class _Chunks(wrapt.ObjectProxy):  # type: ignore[type-arg]
    """A stream's own iterator, plain or async, with each chunk shown to the call."""

    def __init__(self, iterator: Any, call: Call) -> None:
        super().__init__(iterator)
        self._self_call = call

    def __iter__(self) -> _Chunks:
        return self

    def __aiter__(self) -> _Chunks:
        return self

    def __next__(self) -> Any:
        self._self_call.reading = True
        try:
            return self._self_got(next(self.__wrapped__))
        except BaseException as error:
            self._self_stopped(error)
            raise

    async def __anext__(self) -> Any:
        self._self_call.reading = True
        try:
            return self._self_got(await anext(self.__wrapped__))
        except BaseException as error:
            self._self_stopped(error)
            raise

    def _self_got(self, chunk: Any) -> Any:
        self._self_call.reading = False
        self._self_call.add(chunk)
        return chunk

    def _self_stopped(self, error: BaseException) -> None:
        drained = isinstance(error, StopIteration | StopAsyncIteration)
        self._self_call.end(None if drained else error, drained=drained)
