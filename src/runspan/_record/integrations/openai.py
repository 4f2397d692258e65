"""Traces the OpenAI client."""

from __future__ import annotations

import re
from collections import OrderedDict
from typing import Any

from openai import _base_client

from runspan._core import wire
from runspan._record.integrations import Host, ModelCall, clients

# Each path that reaches a model in one request. Tests hold this against the installed client.
APIS = {
    "/chat/completions": wire.CHAT_COMPLETIONS,
    "/completions": wire.CHAT_COMPLETIONS,
    "/embeddings": wire.EMBEDDINGS,
    "/responses": wire.RESPONSES,
    "/responses/compact": wire.RESPONSES,
    "/audio/speech": wire.MEDIA,
    "/audio/transcriptions": wire.MEDIA,
    "/audio/translations": wire.MEDIA,
    "/decisions": wire.MEDIA,
    "/images/edits": wire.MEDIA,
    "/images/generations": wire.MEDIA,
    "/images/variations": wire.MEDIA,
}
REMEMBERED_RESPONSES = 4096

_FETCH = re.compile(r"/responses/[^/]+(/cancel)?")
_UNFINISHED = ("queued", "in_progress")


def install(host: Host) -> None:
    background = _Background(host)

    def begin(client: Any, method: str, path: str, body: dict[str, Any]) -> Any:
        provider = "azure.ai.openai" if "Azure" in type(client).__name__ else "openai"
        where = {"provider": provider, "url": client.base_url}
        if method == "post" and path in APIS:
            call = host.model_call(APIS[path], body, **where)
            return _BackgroundCall(background, where, call) if body.get("background") else call
        if method != "delete" and _FETCH.fullmatch(path) and path != "/responses/input_tokens":
            return _BackgroundCall(background, where, None)
        return None

    clients.install(host, _base_client, begin)


class _Background:
    """Counts each background response once, from whichever fetch first finds it done.

    Its chat stays open until then, or until the scope around it ends. After that, the fetch that
    finds it done makes a chat of its own.
    """

    def __init__(self, host: Host) -> None:
        self.host = host
        self._waiting: dict[str, ModelCall] = {}
        self._counted: OrderedDict[str, None] = OrderedDict()

    def queued(self, body: dict[str, Any], call: ModelCall) -> None:
        """Keeps the chat of a queued response open, until a fetch or the outer scope ends it."""
        call.sent()
        around = self.host.current()
        if around is None or not call.own:
            call.reply(body)
            return
        self._waiting[body["id"]] = call

        def give_up() -> None:
            if self._waiting.pop(body["id"], None):
                call.reply(body)

        around.on_end(give_up)

    def is_newly_finished(self, body: dict[str, Any]) -> bool:
        """Whether this is the first sight of a finished background response."""
        finished = body.get("background") and body.get("status") not in _UNFINISHED
        if not finished or body["id"] in self._counted:
            return False
        self._counted[body["id"]] = None
        if len(self._counted) > REMEMBERED_RESPONSES:
            self._counted.popitem(last=False)
        return True

    def fetched(self, body: dict[str, Any], where: dict[str, Any]) -> None:
        """Ends the waiting chat of a response that is now done, or makes a chat for it."""
        if not self.is_newly_finished(body):
            return
        call = self._waiting.pop(body["id"], None)
        call = call or self.host.model_call(wire.RESPONSES, {"model": body.get("model")}, **where)
        call.reply(body)


class _BackgroundCall:
    """Acts as a `ModelCall` for a request that starts or fetches a background response."""

    def __init__(
        self, background: _Background, where: dict[str, Any], call: ModelCall | None
    ) -> None:
        self._background, self._where = background, where
        self._call = call
        self._queued = False

    def reply(self, body: Any) -> None:
        with self._background.host.guard("reading a background response"):
            if self._call is None:
                self._background.fetched(body, self._where)
            elif body.get("status") in _UNFINISHED:
                self._queued = True
                self._background.queued(body, self._call)
            else:
                self._background.is_newly_finished(body)
                self._call.reply(body)

    def events(self, timed: list[tuple[Any, int]]) -> None:
        for event, _ in timed:
            response = event.get("response") or {}
            if self._call is None:
                self.reply(response)
            else:
                self._background.is_newly_finished(response)
        if self._call is not None:
            self._call.events(timed)

    def __getattr__(self, name: str) -> Any:
        if self._call is None or self._queued:
            return lambda *args, **kwargs: None
        return getattr(self._call, name)
