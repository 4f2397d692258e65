"""Traces LiteLLM, whose replies have OpenAI's shape whichever provider gave them."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import litellm
import wrapt
from litellm.caching.caching_handler import LLMCachingHandler
from litellm.litellm_core_utils.streaming_handler import CustomStreamWrapper, calculate_total_usage
from litellm.responses import main as responses
from msgspec.structs import replace

from runspan._core import wire
from runspan._core.wire import read
from runspan._core.wire.framing import ServerSentEvents
from runspan._record.integrations import Host, ModelCall, watched


def _without_zeros(api: wire.Api) -> wire.Api:
    """The API with LiteLLM's counts of 0 read as unknown, which is what they mean."""

    def reply(body: Any) -> wire.Reply:
        found = api.reply(body)
        is_known = found.usage and (found.usage.input or found.usage.output)
        return found if is_known else replace(found, usage=None)

    return replace(api, reply=reply)


def _without_cost(api: wire.Api) -> wire.Api:
    """The API with any cost in its replies ignored."""

    def reply(body: Any) -> wire.Reply:
        found = api.reply(body)
        return replace(found, usage=found.usage and replace(found.usage, cost=None))

    return replace(api, reply=reply)


# By function: its reader, and its first arguments.
_FUNCTIONS = {
    "completion": (_without_zeros(wire.CHAT_COMPLETIONS), ("model", "messages")),
    "embedding": (_without_zeros(wire.EMBEDDINGS), ("model", "input")),
    "responses": (_without_zeros(wire.RESPONSES), ("input", "model")),
    "messages": (_without_zeros(wire.MESSAGES), ("max_tokens", "messages", "model")),
}
_WITH_ASYNC_VERSIONS = {
    "completion": litellm.main,
    "embedding": litellm.main,
    "responses": responses,
}
_UNDECORATED = "original_function"


def install(host: Host) -> None:
    def begin(name: str, args: Any, kwargs: Mapping[str, Any]) -> ModelCall | None:
        with host.guard("reading a LiteLLM request"):
            api, positional = _FUNCTIONS[name]
            body = dict(zip(positional, args, strict=False)) | dict(kwargs)
            provider, body["model"] = _provider_and_model(body)
            if name == "responses" and body.get("stream") and provider != "openrouter":
                api = _without_cost(api)  # LiteLLM puts its own estimate in the last event.
            url = body.get("api_base") or body.get("base_url")
            return host.model_call(api, body, provider=provider, url=url)
        return None

    def send(name: str, wrapped: Any, _: Any, args: Any, kwargs: Any) -> Any:
        by_async_version = kwargs.get(f"a{name}") is True
        if by_async_version or (call := begin(name, args, kwargs)) is None:
            return wrapped(*args, **kwargs)
        with call:
            return _followed(call, wrapped(*args, **kwargs))

    async def send_async(name: str, wrapped: Any, _: Any, args: Any, kwargs: Any) -> Any:
        if (call := begin(name, args, kwargs)) is None:
            return await wrapped(*args, **kwargs)
        with call:
            return _followed(call, await wrapped(*args, **kwargs))

    def looked_up(found: Any, asked: Mapping[str, Any]) -> Any:
        """Traces a reply that LiteLLM found in its cache."""
        reply = read(found, "cached_result")
        if read(found, "embedding_all_elements_cache_hit"):
            reply = found.final_embedding_cached_response
        name = str(asked.get("call_type")).removeprefix("a")
        if reply is None or name not in _FUNCTIONS:
            return found
        if call := begin(name, asked.get("args") or (), asked.get("kwargs") or {}):
            call.scope.witness(cached=True)
            if _is_stream(reply):
                call.drained()
            else:
                call.reply(reply)
        return found

    def look_up(wrapped: Any, _: Any, args: Any, kwargs: Any) -> Any:
        return looked_up(wrapped(*args, **kwargs), kwargs)

    async def look_up_async(wrapped: Any, _: Any, args: Any, kwargs: Any) -> Any:
        return looked_up(await wrapped(*args, **kwargs), kwargs)

    for name, module in _WITH_ASYNC_VERSIONS.items():
        _patch_inside(host, getattr(module, name), partial(send, name))
        _patch_inside(host, getattr(module, f"a{name}"), partial(send_async, name))
    messages = litellm.anthropic.messages
    host.patch(
        messages, "_async_anthropic_messages", partial(send_async, "messages"), optional=True
    )
    host.patch(messages, "_sync_anthropic_messages", partial(send, "messages"), optional=True)
    host.patch(litellm, "anthropic_messages", partial(send_async, "messages"), optional=True)
    private = "_" if hasattr(LLMCachingHandler, "_sync_get_cache") else ""
    host.patch(LLMCachingHandler, f"{private}sync_get_cache", look_up, optional=True)
    host.patch(LLMCachingHandler, f"{private}async_get_cache", look_up_async, optional=True)


def _patch_inside(host: Host, function: Any, wrapper: Callable[..., Any]) -> None:
    """Wraps the function that LiteLLM's decorator holds in its closure.

    That reaches programs which began with `from litellm import completion`. It also sees each
    try, and the reply before LiteLLM puts its own estimate in place of a reported cost.
    """
    decorated = inspect.unwrap(function, stop=lambda f: _UNDECORATED in f.__code__.co_freevars)
    cell = decorated.__closure__[decorated.__code__.co_freevars.index(_UNDECORATED)]
    original = cell.cell_contents
    cell.cell_contents = wrapt.FunctionWrapper(original, wrapper)
    host.on_removal(lambda: setattr(cell, "cell_contents", original))


def _provider_and_model(body: dict[str, Any]) -> tuple[str | None, str]:
    """Splits the provider from the model's name.

    LiteLLM's own look-up is avoided, since it prints, raises, and for some providers starts a
    login.
    """
    model, provider = str(body.get("model")), body.get("custom_llm_provider")
    prefix, slash, rest = model.partition("/")
    if slash and prefix in litellm.provider_list and provider in (None, prefix):
        return wire.provider_name(prefix), rest
    listed = read(litellm.model_cost.get(model), "litellm_provider") or ""
    return wire.provider_name(provider or re.sub(r"-.*models$", "", listed)), model


def _is_stream(result: Any) -> bool:
    return hasattr(type(result), "__next__") or hasattr(type(result), "__anext__")


def _followed(call: ModelCall, result: Any) -> Any:
    """Reads a whole reply, or returns a proxy that reads the stream."""
    if not _is_stream(result):
        call.reply(result)
        return result
    call.expect_stream()
    if isinstance(result, CustomStreamWrapper):
        return watched(result, _Chunks(call, result.chunks))
    return watched(result, _Events(call))


class _Events:
    """Listens to a stream of events, which in Anthropic's form comes as raw bytes."""

    def __init__(self, call: ModelCall) -> None:
        self._call, self._framing = call, ServerSentEvents()
        self.drained, self.left, self.fail = call.drained, call.left, call.fail

    def event(self, event: Any) -> None:
        try:
            for each in self._framing.feed(event) if isinstance(event, bytes) else [event]:
                self._call.event(each)
        except ValueError as error:
            self._call.unreadable(error)


class _Chunks:
    """Listens to a stream of chunks, and takes the usage from the provider's own chunks.

    LiteLLM counts tokens itself if the provider did not, and only the chunks that it `received`
    show which happened.
    """

    def __init__(self, call: ModelCall, received: list[Any]) -> None:
        self._call = call
        self._received = received

    def event(self, chunk: Any) -> None:
        self._call.event(
            {name: read(chunk, name) for name in ("id", "model", "choices", "service_tier")}
        )

    def drained(self) -> None:
        self._add_usage()
        self._call.drained()

    def left(self) -> None:
        early = not self._call.complete
        self._add_usage()
        self._call.left(early=early)

    def fail(self, error: BaseException) -> None:
        self._add_usage()
        self._call.fail(error)

    def _add_usage(self) -> None:
        try:
            if counted := [chunk for chunk in self._received if read(chunk, "usage")]:
                self._call.event({"usage": calculate_total_usage(counted)})
        except Exception as error:
            self._call.unreadable(error)
