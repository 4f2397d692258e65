"""Traces LlamaIndex's model calls from their raw replies, since its own counts lack the cache."""

from __future__ import annotations

from typing import Any

from runspan._core import wire
from runspan._core.events import Chat
from runspan._core.wire import read
from runspan._record.integrations import Host, Scope

# A field by which a raw reply shows its API.
_APIS = (
    (("choices",), wire.CHAT_COMPLETIONS),
    (("done",), wire.OLLAMA),
    (("usage", "prompt_tokens"), wire.CHAT_COMPLETIONS),
    (("usage", "inputTokens"), wire.CONVERSE),
    (("usage_metadata",), wire.GEMINI),
    (("status",), wire.RESPONSES),
    (("usage",), wire.MESSAGES),
)


def provider_of(model: Any) -> str | None:
    """The model's provider, from the name of its package, such as `llama_index.llms.openai`."""
    packages = [kind.__module__.split(".") for kind in type(model).__mro__]
    named = (p[2] for p in packages if len(p) > 2 and p[0] == "llama_index" and p[1] != "core")
    return wire.provider_name(next(named, None))


class TracedChat:
    """One model call, from its start event to its last chunk."""

    def __init__(self, host: Host, llm: Any, event: Any, parent: Scope | None) -> None:
        payload = Chat(
            model=event.model_dict.get("model_name"),
            provider=provider_of(llm),
            temperature=read(llm, "temperature"),
            max_tokens=read(llm, "max_tokens"),
        )
        self.scope = host.start(
            payload,
            parent=parent,
            input=read(event, "messages") or read(event, "prompt"),
            tools=event.additional_kwargs.get("tools") or None,
        ).enter(may_end_elsewhere=True)
        self._last: Any = None
        self._counted: Any = None  # the last raw chunk that had usage

    def chunk(self, response: Any) -> None:
        self._last = response
        if any(read(response.raw, name) for name in ("usage", "usage_metadata", "eval_count")):
            self._counted = response.raw
        if response.delta:
            self.scope.chunk()

    def finish(self, response: Any, error: BaseException | None) -> None:
        try:
            if (response := response or self._last) is not None:
                self._record(response)
        finally:
            self.scope.finish(error)

    def _record(self, response: Any) -> None:
        raw = self._counted or response.raw
        raw = read(raw, "response") or raw  # an event of the Responses API
        api = next((api for path, api in _APIS if read(raw, *path) is not None), None)
        found = api.reply(raw).fields() if api else {}
        if "usage" not in found:
            found["usage"] = wire.CHAT_COMPLETIONS.reply(
                {"usage": response.additional_kwargs}
            ).usage
        message = read(response, "message")
        found["output"] = [message] if message else response.text
        self.scope.record(**found)
