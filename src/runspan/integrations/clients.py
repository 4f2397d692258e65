"""Traces the one method through which the OpenAI and Anthropic clients send every request."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from runspan.integrations import Host, ModelCall, http_replies

# Takes the client, the method, the path and the body, and starts a call if they reach a model.
Begin = Callable[[Any, str, str, dict[str, Any]], ModelCall | None]

_UNSET = ("NotGiven", "Omit")
_REQUEST_IDS = ("x-request-id", "request-id", "apim-request-id", "x-amzn-requestid")

_responses: ContextVar[list[Any] | None] = ContextVar("runspan responses", default=None)


def install(host: Host, base: Any, begin: Begin) -> None:
    """`base` is the library's `_base_client` module."""

    @contextmanager
    def sending(client: Any, args: Any, kwargs: Any) -> Iterator[None]:
        call, body = None, {}
        with host.guard("reading a model request"):
            options = args[1] if len(args) > 1 else kwargs["options"]
            body = _body(options)
            call = begin(client, options.method, str(options.url).partition("?")[0], body)
        token = _responses.set(responses := list[Any]())
        error = None
        try:
            yield
        except BaseException as raised:
            error = raised
            raise
        finally:
            _responses.reset(token)
            if call is not None:
                call.sent()
                with host.guard("reading a model's reply"):
                    streamed = bool(kwargs.get("stream") or body.get("stream"))
                    _read(call, responses[-1] if responses else None, error, streamed=streamed)
            del error

    def request(wrapped: Any, client: Any, args: Any, kwargs: Any) -> Any:
        with sending(client, args, kwargs):
            return wrapped(*args, **kwargs)

    async def request_async(wrapped: Any, client: Any, args: Any, kwargs: Any) -> Any:
        with sending(client, args, kwargs):
            return await wrapped(*args, **kwargs)

    def process_response(wrapped: Any, client: Any, args: Any, kwargs: Any) -> Any:
        """It gets the HTTP response before the client has parsed it."""
        if (responses := _responses.get()) is not None and "response" in kwargs:
            responses.append(kwargs["response"])
        return wrapped(*args, **kwargs)

    host.patch(base.SyncAPIClient, "request", request)
    host.patch(base.AsyncAPIClient, "request", request_async)
    host.patch(base.SyncAPIClient, "_process_response", process_response)
    host.patch(base.AsyncAPIClient, "_process_response", process_response)


def _body(options: Any) -> dict[str, Any]:
    given = options.json_data if isinstance(options.json_data, dict) else {}
    sent = {**given, **(options.extra_json or {})}
    return {key: value for key, value in sent.items() if type(value).__name__ not in _UNSET}


def _read(call: ModelCall, response: Any, error: BaseException | None, *, streamed: bool) -> None:
    """A reply that came whole was billed, even if the client then raised on parsing it."""
    if response is not None and response.is_success and (error is None or response.is_closed):
        _note_details(call, response, response)
        http_replies.follow(response, call, streamed=streamed)
    elif error is not None:
        _note_details(call, getattr(error, "response", None), error)
        call.fail(error)
    else:  # A middleware answered by itself.
        call.drained()


def _note_details(call: ModelCall, response: Any, result: Any) -> None:
    """`result` is the response or the error. Either has the last request that was sent."""
    headers = getattr(response, "headers", {})
    sent = getattr(getattr(result, "request", None), "headers", {})
    retries = sent.get("x-stainless-retry-count", "")
    call.details(
        request_id=next(filter(None, map(headers.get, _REQUEST_IDS)), None),
        retries=int(retries) if retries.isdecimal() else None,
    )
