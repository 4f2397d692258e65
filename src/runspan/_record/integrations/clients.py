"""Traces the one method through which the OpenAI and Anthropic clients send every request."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from runspan._record.integrations import Host, ModelCall, http_replies

# Takes the client, the method, the path and the body, and starts a call if they reach a model.
Begin = Callable[[Any, str, str, dict[str, Any]], ModelCall | None]

_UNSET = ("NotGiven", "Omit")
_REQUEST_IDS = (b"x-request-id", b"request-id", b"apim-request-id", b"x-amzn-requestid")

_exchange: ContextVar[_Exchange | None] = ContextVar("runspan exchange", default=None)


def install(host: Host, base: Any, begin: Begin) -> None:
    """Patches a client library so that `begin` is asked about each request.

    `base` is the library's `_base_client` module.
    """

    def request(wrapped: Any, client: Any, args: Any, kwargs: Any) -> Any:
        with _Exchange(host, begin, client, args, kwargs):
            return wrapped(*args, **kwargs)

    async def request_async(wrapped: Any, client: Any, args: Any, kwargs: Any) -> Any:
        with _Exchange(host, begin, client, args, kwargs):
            return await wrapped(*args, **kwargs)

    def process_response(wrapped: Any, client: Any, args: Any, kwargs: Any) -> Any:
        """Keeps the HTTP response, before the client has parsed it."""
        if (exchange := _exchange.get()) is not None:
            exchange.response = kwargs.get("response")
        return wrapped(*args, **kwargs)

    host.patch(base.SyncAPIClient, "request", request)
    host.patch(base.AsyncAPIClient, "request", request_async)
    host.patch(base.SyncAPIClient, "_process_response", process_response)
    host.patch(base.AsyncAPIClient, "_process_response", process_response)


class _Exchange:
    """One request of a client's, as a block around its sending."""

    def __init__(self, host: Host, begin: Begin, client: Any, args: Any, kwargs: Any) -> None:
        self.response: Any = None
        self._host = host
        self._call: ModelCall | None = None
        try:
            options = args[1] if len(args) > 1 else kwargs["options"]
            body = _body(options)
            self._streamed = bool(kwargs.get("stream") or body.get("stream"))
            self._call = begin(client, options.method, str(options.url).partition("?")[0], body)
        except Exception as error:
            host.report.crashed("reading a model request", error)

    def __enter__(self) -> None:
        self._token = _exchange.set(self)

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        _exchange.reset(self._token)
        response, self.response = self.response, None
        if self._call is not None:
            self._call.sent()
            with self._host.guard("reading a model's reply"):
                _read(self._call, response, error, streamed=self._streamed)


def _body(options: Any) -> dict[str, Any]:
    """The request's JSON body, without the arguments that were not given."""
    given = options.json_data if isinstance(options.json_data, dict) else {}
    sent = {**given, **(options.extra_json or {})}
    return {key: value for key, value in sent.items() if type(value).__name__ not in _UNSET}


def _read(call: ModelCall, response: Any, error: BaseException | None, *, streamed: bool) -> None:
    """Ends the call with its response or its error, or follows its stream.

    A reply that came whole was billed, even if the client then raised on parsing it.
    """
    if response is not None and response.is_success and (error is None or response.is_closed):
        _note_details(call, headers := _headers(response), response)
        content_type = headers.get(b"content-type", b"").decode("latin-1")
        http_replies.follow(response, content_type, call, streamed=streamed)
    elif error is not None:
        _note_details(call, _headers(getattr(error, "response", None)), error)
        call.fail(error)
    else:  # A middleware answered by itself.
        call.drained()


def _note_details(call: ModelCall, headers: dict[bytes, bytes], result: Any) -> None:
    """Records the request's id and its number of retries.

    `result` is the response or the error. Either has the last request that was sent.
    """
    request_id = next(filter(None, map(headers.get, _REQUEST_IDS)), None)
    retries = _headers(getattr(result, "request", None)).get(b"x-stainless-retry-count", b"")
    call.details(
        request_id=request_id.decode("latin-1") if request_id else None,
        retries=int(retries) if retries.isdigit() else None,
    )


def _headers(message: Any) -> dict[bytes, bytes]:
    """The raw headers by name, in one pass. httpx would decode them all for each look-up."""
    return (
        {name.lower(): value for name, value in message.headers.raw} if message is not None else {}
    )
