"""Each kind of scope as a type checker sees it. At run time, every one is a `Scope`."""

# mypy: disable-error-code="override"

from __future__ import annotations

from typing_extensions import Unpack

from runspan._record.scopes import results
from runspan._record.scopes.scope import Scope


class PlainScope(Scope):
    """A turn, a retrieval or an operation."""

    def record(self, **fields: Unpack[results.CommonResult]) -> None: ...
    def end(self, **fields: Unpack[results.CommonResult]) -> None: ...


class WorkflowScope(Scope):
    """A workflow."""

    def record(self, **fields: Unpack[results.WorkflowResult]) -> None: ...
    def end(self, **fields: Unpack[results.WorkflowResult]) -> None: ...


class TaskScope(Scope):
    """A task."""

    def record(self, **fields: Unpack[results.TaskResult]) -> None: ...
    def end(self, **fields: Unpack[results.TaskResult]) -> None: ...


class AttemptScope(Scope):
    """An attempt."""

    def record(self, **fields: Unpack[results.AttemptResult]) -> None: ...
    def end(self, **fields: Unpack[results.AttemptResult]) -> None: ...


class DispatchScope(Scope):
    """One run of an agent."""

    def record(self, **fields: Unpack[results.DispatchResult]) -> None: ...
    def end(self, **fields: Unpack[results.DispatchResult]) -> None: ...


class ChatScope(Scope):
    """A call to a chat model."""

    def record(self, **fields: Unpack[results.ChatResult]) -> None: ...
    def end(self, **fields: Unpack[results.ChatResult]) -> None: ...


class EmbeddingsScope(Scope):
    """A call to an embedding model."""

    def record(self, **fields: Unpack[results.EmbeddingsResult]) -> None: ...
    def end(self, **fields: Unpack[results.EmbeddingsResult]) -> None: ...


class ToolScope(Scope):
    """A tool call."""

    def record(self, **fields: Unpack[results.ToolResult]) -> None: ...
    def end(self, **fields: Unpack[results.ToolResult]) -> None: ...
