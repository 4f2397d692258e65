"""Traces the Anthropic client, and its tool runner."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

from anthropic import _base_client
from anthropic.lib.tools import _beta_runner

from runspan._core import wire
from runspan._core.events import Tool
from runspan._core.wire import read
from runspan._record.integrations import Host, ModelCall, clients

# Each path that reaches a model in one request. Tests hold this against the installed client.
APIS = {"/v1/messages": wire.MESSAGES, "/v1/complete": wire.MESSAGES}

_PROVIDERS = {"Bedrock": "aws.bedrock", "Vertex": "gcp.vertex_ai"}
_UNTRACED_CLIENT = SimpleNamespace(_tracer=None)


def install(host: Host) -> None:
    def begin(client: Any, method: str, path: str, body: dict[str, Any]) -> ModelCall | None:
        if method != "post" or path not in APIS:
            return None
        named = (name for mark, name in _PROVIDERS.items() if mark in type(client).__name__)
        provider = next(named, "anthropic")
        return host.model_call(APIS[path], body, provider=provider, url=client.base_url)

    @contextmanager
    def tool_use(wrapped: Any, runner: Any, args: Any, kwargs: Any) -> Iterator[Any]:
        """Runs a tool in our span, in place of the span that the runner would make."""
        _, tool, use = args
        description = read(tool, "description")
        payload = Tool(name=use.name, call_id=use.id, type="function", description=description)
        with (
            host.start(payload, input=use.input) as scope,
            wrapped(_UNTRACED_CLIENT, tool, use) as run,
        ):
            yield run
            scope.record(output=read(run.result, "content"))
            if read(run.result, "is_error"):
                scope.record(error=True, error_type="tool_error")

    clients.install(host, _base_client, begin)
    host.patch(_beta_runner.BaseToolRunner, "_tool_use_span", tool_use, optional=True)
