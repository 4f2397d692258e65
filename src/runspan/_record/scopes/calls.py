"""The calls that make scopes, which `Telemetry` inherits."""

# mypy: disable-error-code="no-any-return"

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Protocol, TypeVar, cast, overload

from msgspec.structs import replace

from runspan._core import events
from runspan._core.events.kinds import KINDS, Start
from runspan._core.events.result import TransferMode
from runspan._core.privacy.tools import Redact
from runspan._record.engine.engine import Engine
from runspan._record.scopes.scope import Scope

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from runspan._record.scopes import typed
    from runspan._record.scopes.options import AgentOptions, ChatOptions, Options
    from runspan._record.telemetry import Telemetry

F = TypeVar("F", bound=Callable[..., Any])
P = ParamSpec("P")
S = TypeVar("S", covariant=True)

_REQUEST = frozenset(events.Chat.__struct_fields__)


class ScopeCall(Protocol[P, S]):
    """A call that makes a scope, and that also decorates a function with no parentheses."""

    @overload
    def __call__(self, function: F, /) -> F: ...
    @overload
    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> S: ...


def _or_bare(method: Callable[Concatenate[Any, P], S]) -> ScopeCall[P, S]:
    """Tells type checkers that the method also decorates a function with no parentheses."""
    return method  # type: ignore[return-value]


class ScopeCalls:
    """The methods that make scopes. None raises, and a decorator's name is its function's."""

    _engine: Engine

    def _scope(self, payload: Start, options: Any, name: Any) -> Any:
        """A new scope or, if `name` is a function, that function decorated."""
        telemetry = cast("Telemetry", self)
        if callable(name):  # `@tel.tool`, with no parentheses
            field = KINDS[payload.kind].name_field or "number"
            return Scope(telemetry, replace(payload, **{field: None}), options)(name)
        return Scope(telemetry, payload, options)

    @_or_bare
    def workflow(
        self, name: str | None = None, *, description: str | None = None, **options: Unpack[Options]
    ) -> typed.WorkflowScope:
        """A scope for a whole job, such as one request to your service.

        Use it with `with`, as a decorator, or by hand with `start` and `end`. Like every scope it
        takes `input=`, `parent=`, `attributes=` and `sinks=`, and `session=`, `principal=`,
        `tenant=` and `labels=` for all beneath it.
        """
        return self._scope(events.Workflow(name=name, description=description), options, name)

    @_or_bare
    def task(self, name: str | None = None, **options: Unpack[Options]) -> typed.TaskScope:
        """A scope for one step of a job. `workflow` describes the options."""
        return self._scope(events.Task(name=name), options, name)

    @_or_bare
    def attempt(self, number: int | None = None, **options: Unpack[Options]) -> typed.AttemptScope:
        """A scope for one try or loop iteration, numbered from 1 unless you number it."""
        return self._scope(events.Attempt(number=number), options, number)

    @_or_bare
    def dispatch(
        self,
        name: str | None = None,
        *,
        description: str | None = None,
        model: str | None = None,
        provider: str | None = None,
        **options: Unpack[AgentOptions],
    ) -> typed.DispatchScope:
        """A scope for one run of the agent called `name`. A sub-agent is a nested dispatch.

        Beside the options of `workflow`, it takes the agent's instructions as `system=` and its
        tool definitions as `tools=`.
        """
        payload = events.Dispatch(
            name=name, description=description, model=model, provider=provider
        )
        return self._scope(payload, options, name)

    @_or_bare
    def turn(self, number: int | None = None, **options: Unpack[Options]) -> typed.PlainScope:
        """A scope for one model step with its tool calls, numbered like attempts."""
        return self._scope(events.Turn(number=number), options, number)

    @_or_bare
    def chat(
        self,
        model: str | None = None,
        *,
        provider: str | None = None,
        **options: Unpack[ChatOptions],
    ) -> typed.ChatScope:
        """A scope for one call to `model`.

        Give the messages as `input=`, and settings such as `temperature=` or `max_tokens=`. Then
        `record` the reply's `output=` and `usage=`.
        """
        rest: Any = options
        request = {field: rest.pop(field) for field in _REQUEST.intersection(options)}
        return self._scope(events.Chat(model=model, provider=provider, **request), options, model)

    @_or_bare
    def tool(
        self,
        name: str | None = None,
        *,
        call_id: str | None = None,
        type: str | None = None,
        description: str | None = None,
        redact: Redact | None = None,
        code_runner: bool = False,
        transfer_to: str | None = None,
        transfer_mode: TransferMode | None = None,
        **options: Unpack[Options],
    ) -> typed.ToolScope:
        """A scope for one tool call. Its arguments are `input=`, and its result `output=`.

        `call_id` is the id that the model gave the call. `redact` is key names, or a function of
        each string, for this tool's values wherever they appear. The arguments of a `code_runner`
        never leave. `transfer_to` names the agent that the call hands work to.
        """
        payload = events.Tool(
            name=name,
            call_id=call_id,
            type=type,
            description=description,
            code_runner=code_runner or None,
            transfer_to=transfer_to,
            transfer_mode=transfer_mode,
        )
        if redact is None and not code_runner:
            return self._scope(payload, options, name)
        # Declared now, so that the rule holds in a message that asks for the tool before it starts.
        rule = (
            self._engine.gate.tools.declare(name, redact, code_runner)
            if isinstance(name, str)
            else redact
        )
        return self._scope(payload, {**options, "redact": rule}, name)

    @_or_bare
    def embeddings(
        self,
        model: str | None = None,
        *,
        provider: str | None = None,
        encoding_formats: Sequence[str] | None = None,
        server_address: str | None = None,
        server_port: int | None = None,
        **options: Unpack[Options],
    ) -> typed.EmbeddingsScope:
        """A scope for one call to an embedding model."""
        formats: Any = encoding_formats
        payload = events.Embeddings(
            model=model,
            provider=provider,
            encoding_formats=formats,
            server_address=server_address,
            server_port=server_port,
        )
        return self._scope(payload, options, model)

    @_or_bare
    def retrieval(
        self, source: str | None = None, *, top_k: int | None = None, **options: Unpack[Options]
    ) -> typed.PlainScope:
        """A scope for one search. Its input is the query, and its output the documents."""
        return self._scope(events.Retrieval(source=source, top_k=top_k), options, source)

    @_or_bare
    def operation(self, name: str | None = None, **options: Unpack[Options]) -> typed.PlainScope:
        """A scope for work with no model, with a fixed name such as `sandbox.acquire`."""
        return self._scope(events.Operation(name=name), options, name)
