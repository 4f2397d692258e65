"""Traces Amazon Bedrock, through the one method by which every botocore client sends its calls."""

from __future__ import annotations

import io
from typing import Any

import msgspec
from botocore.client import BaseClient
from botocore.response import StreamingBody

from runspan._core import wire
from runspan._core.wire import read
from runspan._core.wire.bedrock import METRICS
from runspan._record.integrations import Host, ModelCall, watched
from runspan._record.integrations.buffered_events import BufferedEvents

# Each operation that reaches a model in one request. Tests hold this against the service's model.
OPERATIONS = ("Converse", "ConverseStream", "InvokeModel", "InvokeModelWithResponseStream")

_COUNT_HEADERS = {
    "inputTokenCount": "x-amzn-bedrock-input-token-count",
    "outputTokenCount": "x-amzn-bedrock-output-token-count",
    "cacheReadInputTokenCount": "x-amzn-bedrock-cache-read-input-token-count",
    "cacheWriteInputTokenCount": "x-amzn-bedrock-cache-write-input-token-count",
}


def install(host: Host) -> None:
    def make_api_call(wrapped: Any, client: Any, args: Any, kwargs: Any) -> Any:
        call = None
        if len(args) == 2 and args[0] in OPERATIONS:
            with host.guard("reading a model request"):
                call = _begin(host, client, *args)
        if call is None:
            return wrapped(*args, **kwargs)
        with call:
            try:
                result = wrapped(*args, **kwargs)
            except Exception as error:
                _note_details(call, getattr(error, "response", None))
                raise
            _note_details(call, result)
            with host.guard("reading a model's reply"):
                _follow(call, args[0], result)
        return result

    host.patch(BaseClient, "_make_api_call", make_api_call)


def _begin(host: Host, client: Any, operation: str, given: dict[str, Any]) -> ModelCall | None:
    if client.meta.service_model.service_name != "bedrock-runtime":
        return None
    api, body = wire.CONVERSE, given
    if operation.startswith("InvokeModel"):
        embeds = "embed" in given.get("modelId", "")
        api = wire.INVOKE_MODEL_EMBEDDINGS if embeds else wire.INVOKE_MODEL
        named = {name: given.get(name) for name in ("modelId", "guardrailIdentifier")}
        body = _decoded(given.get("body")) | named
    body = {**body, "stream": operation.endswith("Stream")}
    return host.model_call(api, body, provider="aws.bedrock", url=client.meta.endpoint_url)


def _decoded(body: Any) -> dict[str, Any]:
    """A JSON body as a dict. A body that is a file gives an empty one, and is left unread."""
    try:
        return msgspec.json.decode(body, type=dict[str, Any])
    except (TypeError, ValueError):
        return {}


def _note_details(call: ModelCall, result: Any) -> None:
    metadata = read(result, "ResponseMetadata")
    call.details(request_id=read(metadata, "RequestId"), retries=read(metadata, "RetryAttempts"))


def _follow(call: ModelCall, operation: str, result: dict[str, Any]) -> None:
    """Reads the reply, or wraps its stream so that it is read as the application reads it."""
    if operation == "Converse":
        call.reply(result)
    elif operation == "ConverseStream":
        result["stream"] = watched(result["stream"], call)
    elif operation == "InvokeModel":
        _read_body(call, result)
    else:
        buffer = BufferedEvents(call, lambda event: (_decoded(event),))
        result["body"] = watched(result["body"], buffer, each=_vendor_event)


def _read_body(call: ModelCall, result: dict[str, Any]) -> None:
    """Reads the body of an InvokeModel reply.

    The body can be read only once, so the application gets a copy, or the same failure.
    """
    try:
        data = result["body"].read()
    except Exception as error:
        result["body"] = StreamingBody(_Replay(b"", error), None)
        call.fail(error)
        return
    result["body"] = _Copy(_Replay(data), len(data))
    headers = read(result, "ResponseMetadata", "HTTPHeaders") or {}
    counts = {name: int(headers[key]) for name, key in _COUNT_HEADERS.items() if key in headers}
    beside = {METRICS: counts, "serviceTier": result.get("serviceTier")}
    call.reply(_decoded(data) | {name: value for name, value in beside.items() if value})


class _Replay(io.BytesIO):
    """The bytes that were read from a body, or the exception that reading it raised."""

    def __init__(self, data: bytes, error: Exception | None = None) -> None:
        super().__init__(data)
        self._error = error

    def read(self, size: int | None = -1, /) -> bytes:
        if self._error is not None:
            raise self._error
        return super().read(size)


class _Copy(StreamingBody):  # type: ignore[misc]
    """A botocore body that reads from memory."""

    def set_socket_timeout(self, timeout: float) -> None:
        """There is no socket left to wait for."""


def _vendor_event(event: Any) -> bytes:
    """The JSON of the vendor's own event, which is inside each event of InvokeModel's stream."""
    return read(event, "chunk", "bytes") or b""
