"""The ten calls that make scopes, which `Telemetry` inherits."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from runspan import events
from runspan.events.scopes import Start
from runspan.privacy.tools import Redact
from runspan.scopes.scope import Scope

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from runspan.scopes.options import AgentOptions, ChatOptions, Options

_REQUEST = frozenset(events.Chat.__struct_fields__)


class ScopeCalls:
    """A decorator with no `name` takes the function's. None of these raises."""

    def _scope(self: Any, payload: Start, options: Any, name: Any) -> Scope:
        if callable(name):  # `@tel.tool`, with no parentheses
            return Scope(self, type(payload)(), options)(name)  # type: ignore[no-any-return]
        return Scope(self, payload, options)

    def workflow(
        self, name: str | None = None, *, description: str | None = None, **options: Unpack[Options]
    ) -> Scope:
        """A whole job."""
        return self._scope(events.Workflow(name, description), options, name)

    def task(self, name: str | None = None, **options: Unpack[Options]) -> Scope:
        """One step of a job."""
        return self._scope(events.Task(name), options, name)

    def attempt(self, number: int | None = None, **options: Unpack[Options]) -> Scope:
        """One try or loop iteration, numbered from 1 within its parent unless you number it."""
        return self._scope(events.Attempt(number), options, number)

    def dispatch(
        self,
        name: str | None = None,
        *,
        description: str | None = None,
        model: str | None = None,
        provider: str | None = None,
        **options: Unpack[AgentOptions],
    ) -> Scope:
        """One run of one agent. A sub-agent is a nested dispatch."""
        return self._scope(events.Dispatch(name, description, model, provider), options, name)

    def turn(self, number: int | None = None, **options: Unpack[Options]) -> Scope:
        """One model step with its tool calls, numbered like attempts."""
        return self._scope(events.Turn(number), options, number)

    def chat(
        self,
        model: str | None = None,
        *,
        provider: str | None = None,
        **options: Unpack[ChatOptions],
    ) -> Scope:
        """One model call."""
        rest: Any = options
        request = {field: rest.pop(field) for field in _REQUEST.intersection(options)}
        return self._scope(events.Chat(model, provider, **request), options, model)

    def tool(
        self,
        name: str | None = None,
        *,
        call_id: str | None = None,
        type: str | None = None,
        description: str | None = None,
        redact: Redact | None = None,
        code_runner: bool = False,
        **options: Unpack[Options],
    ) -> Scope:
        """One tool call.

        `redact` is key names, or a function of each string, for this tool's values wherever
        they appear. The arguments of a `code_runner` never leave.
        """
        payload = events.Tool(name, call_id, type, description, code_runner or None)
        return self._scope(
            payload, options if redact is None else {**options, "redact": redact}, name
        )

    def embeddings(
        self,
        model: str | None = None,
        *,
        provider: str | None = None,
        encoding_formats: Sequence[str] | None = None,
        server_address: str | None = None,
        server_port: int | None = None,
        **options: Unpack[Options],
    ) -> Scope:
        """One call to an embedding model."""
        formats: Any = encoding_formats
        payload = events.Embeddings(model, provider, formats, server_address, server_port)
        return self._scope(payload, options, model)

    def retrieval(
        self, source: str | None = None, *, top_k: int | None = None, **options: Unpack[Options]
    ) -> Scope:
        """One search of a data source. Its input is the query, and its output the documents."""
        return self._scope(events.Retrieval(source, top_k), options, source)

    def operation(self, name: str | None = None, **options: Unpack[Options]) -> Scope:
        """Work with no model, named by a fixed dotted word such as `sandbox.acquire`."""
        return self._scope(events.Operation(name), options, name)
