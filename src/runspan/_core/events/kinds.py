"""The kinds of scope: the payload that starts each, and its row in the table of kinds."""

from __future__ import annotations

from typing import Literal

import msgspec

from runspan._core.events.payload import Payload, Switch
from runspan._core.events.result import Outcome, TransferMode
from runspan._core.events.usage import Count


class Workflow(Payload, frozen=True):
    """A whole job."""

    tier = "minimal"
    name: str | None = None
    description: str | None = None


class Task(Payload, frozen=True):
    """One step of a job."""

    tier = "minimal"
    name: str | None = None


class Attempt(Payload, frozen=True):
    """One try. With no `number`, it is numbered from 1 within its parent."""

    tier = "minimal"
    number: Count | None = None


class Dispatch(Payload, frozen=True):
    """One run of one agent."""

    tier = "minimal"
    name: str | None = None
    description: str | None = None
    model: str | None = None
    provider: str | None = None


class Turn(Payload, frozen=True):
    """One model step with its tool calls, numbered like attempts."""

    number: Count | None = None


class Chat(Payload, frozen=True):
    """One model call."""

    model: str | None = None
    provider: str | None = None
    stream: bool | None = None
    max_tokens: Count | None = None
    temperature: float | None = None
    top_p: float | None = None
    top_k: Count | None = None
    frequency_penalty: float | None = None
    presence_penalty: float | None = None
    stop_sequences: tuple[str, ...] | None = None
    seed: int | None = None
    choice_count: Count | None = None
    output_type: str | None = None
    reasoning_level: str | None = None
    previous_response_id: str | None = None
    server_address: str | None = None
    server_port: Count | None = None
    prompt_name: str | None = None
    prompt_version: str | None = None
    service_tier: str | None = None
    guardrail_id: str | None = None


class Tool(Payload, frozen=True):
    """One tool call."""

    name: str | None = None
    call_id: str | None = None
    type: str | None = None
    description: str | None = None
    code_runner: bool | None = None
    transfer_to: str | None = None
    transfer_mode: TransferMode | None = None


class Embeddings(Payload, frozen=True):
    """One call to an embedding model."""

    model: str | None = None
    provider: str | None = None
    encoding_formats: tuple[str, ...] | None = None
    server_address: str | None = None
    server_port: Count | None = None


class Retrieval(Payload, frozen=True):
    """One search of a data source."""

    source: str | None = None
    top_k: Count | None = None


class Operation(Payload, frozen=True):
    """Work that calls no model. Its name is a fixed dotted word, never a path or an id."""

    name: str | None = None


Start = (
    Workflow | Task | Attempt | Dispatch | Turn | Chat | Tool | Embeddings | Retrieval | Operation
)


_ALWAYS_POSSIBLE: frozenset[Outcome] = frozenset({"done", "failed", "cancelled", "abandoned"})
_OR_PAUSED: frozenset[Outcome] = _ALWAYS_POSSIBLE | {"paused"}
_OR_REJECTED: frozenset[Outcome] = _OR_PAUSED | {"rejected"}

_SETUP = ("system", "tools")
_MODEL_CALL = (
    "model",
    "provider",
    "response_id",
    "response_model",
    "server_address",
    "server_port",
    "request_id",
    "retries",
    "cached",
    "billing",
)


class Kind(msgspec.Struct, frozen=True, kw_only=True, eq=False):
    """One row of the table of kinds, with all that runspan knows about a kind of scope.

    Code reads the row's fields, and never compares a kind's name.
    """

    name: str
    payload: type[Start]
    operation: str | None = None  # the conventions' operation, which then starts the span's name
    titled: bool = True  # if not, the scope's name is the span's whole name
    name_field: str | None = "name"
    outcomes: frozenset[Outcome] = _OR_PAUSED
    own_results: tuple[str, ...] = ()  # the fields of `Result` that not every kind has
    switch: Switch = "content"  # what its input and output obey
    content: Literal["values", "messages", "search"] = "values"
    model_call: bool = False
    generates: bool = False  # a model call that writes an answer, and so may stream
    agent: bool = False  # the calls beneath it are counted as its own
    tool_call: bool = False
    numbered: bool = False
    totals: bool = False

    def span_name(self, name: str | None) -> str:
        """The span's name for a scope called `name`, such as "execute_tool search"."""
        title = self.operation or self.name
        if not name:
            return title
        return f"{title} {name}" if self.titled else name


WORKFLOW = Kind(
    name="workflow",
    payload=Workflow,
    operation="invoke_workflow",
    outcomes=_OR_REJECTED,
    own_results=_SETUP,
    content="messages",
    totals=True,
)
TASK = Kind(
    name="task",
    payload=Task,
    outcomes=_OR_REJECTED | {"skipped"},
    own_results=("cache_hit",),
    totals=True,
)
ATTEMPT = Kind(
    name="attempt",
    payload=Attempt,
    name_field=None,
    own_results=("satisfied",),
    numbered=True,
    totals=True,
)
DISPATCH = Kind(
    name="dispatch",
    payload=Dispatch,
    operation="invoke_agent",
    own_results=(*_SETUP, "completed"),
    content="messages",
    agent=True,
    totals=True,
)
TURN = Kind(name="turn", payload=Turn, name_field=None, numbered=True)
CHAT = Kind(
    name="chat",
    payload=Chat,
    operation="chat",
    name_field="model",
    outcomes=_ALWAYS_POSSIBLE,
    own_results=(*_MODEL_CALL, *_SETUP, "time_to_first_chunk"),
    content="messages",
    model_call=True,
    generates=True,
)
TOOL = Kind(
    name="tool",
    payload=Tool,
    operation="execute_tool",
    outcomes=_OR_REJECTED,
    own_results=("call_id", "executed_arguments", "transfer_to", "transfer_mode"),
    switch="tool_content",
    tool_call=True,
)
EMBEDDINGS = Kind(
    name="embeddings",
    payload=Embeddings,
    operation="embeddings",
    name_field="model",
    own_results=(*_MODEL_CALL, "dimensions"),
    model_call=True,
)
RETRIEVAL = Kind(
    name="retrieval",
    payload=Retrieval,
    operation="retrieval",
    name_field="source",
    content="search",
)
OPERATION = Kind(name="operation", payload=Operation, titled=False, outcomes=_ALWAYS_POSSIBLE)
# No scope is of this kind. Its span has the tokens that a scope reported beyond the calls beneath.
REMAINDER = Kind(name="usage", payload=Operation)

KINDS = {
    kind.name: kind
    for kind in (
        WORKFLOW,
        TASK,
        ATTEMPT,
        DISPATCH,
        TURN,
        CHAT,
        TOOL,
        EMBEDDINGS,
        RETRIEVAL,
        OPERATION,
    )
}
