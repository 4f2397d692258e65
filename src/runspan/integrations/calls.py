"""One request to a model, from its start to the end of its reply or its stream."""

from __future__ import annotations

from contextvars import ContextVar
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from msgspec.structs import replace

from runspan.integrations.steps import Step
from runspan.wire import Api, Request
from runspan.wire.replies import Gatherer

if TYPE_CHECKING:
    from runspan.integrations.host import Host


_sending: ContextVar[ModelCall | None] = ContextVar("runspan sending", default=None)


class ModelCall:
    """What `Host.model_call` returns. Nothing here raises.

    If a chat is current, such as a framework's or the user's own, the call fills that in and
    makes no span. Where calls nest, as when a router uses a client, the innermost is believed.
    """

    def __init__(
        self, host: Host, api: Api, request: Request, *, provider: str | None, url: object
    ) -> None:
        self._host, self._api = host, api
        self._gatherer: Gatherer | None = None
        self._over = self._marked_ended = self._heard = self._unreadable = False
        self._has_inner_call = False
        self._outer = _sending.get()
        _sending.set(self)
        server = _server(url)
        self._payload = replace(request.payload, provider=provider, **server)
        content = {"input": request.input, "system": request.system, "tools": request.tools}
        content = {field: value for field, value in content.items() if value is not None}
        current = host.current()
        self.own = current is None or current.kind != self._payload.kind
        if current is None or self.own:
            self.step: Step = host.start(self._payload, **content).enter()
            self.step.join()
        else:
            self.step = current
            current.join()
            missing = {"provider": provider, **content}
            missing = {field: value for field, value in missing.items() if not current.has(field)}
            current.witness(model=self._payload.model, **server, **missing)
            current.before_finish(self._host_step_ends)
            if self._outer is not None:
                self._outer._has_inner_call = True
        self._is_first = self.step.calls == 1

    def sent(self) -> None:
        """The client has returned, and the code that runs from here on is the caller's."""
        if _sending.get() is self:
            _sending.set(self._outer)
        if self.own:
            self.step.leave()

    def details(self, *, request_id: str | None = None, retries: int | None = None) -> None:
        """Records the provider's id for the request, and how often the client tried again."""
        self.step.witness(request_id=request_id, retries=retries or None)

    def reply(self, body: Any) -> None:
        """Reads a whole reply, and ends the call."""
        if not self._over:
            self._record(body)
            self._finish(None, None)

    def expect_stream(self) -> None:
        """Says that the reply comes as a stream, whose events follow."""
        if self._gatherer is None and self._api.stream is not None:
            self._gatherer = self._api.stream(self.step.content)

    def event(self, event: Any) -> None:
        """Reads one event of a streamed reply."""
        self.expect_stream()
        if self._over or self._gatherer is None:
            return
        self._heard = True
        try:
            if self._gatherer.add(event) and not self._has_inner_call:
                self.step.chunk()
        except Exception as error:
            self.unreadable(error)

    def mark_end(self) -> None:
        """The stream's own end marker has come."""
        self._marked_ended = True

    @property
    def complete(self) -> bool:
        """Whether the stream has shown that the model finished."""
        return self._marked_ended or (self._gatherer is not None and self._gatherer.complete)

    def drained(self) -> None:
        """The stream has no more. If nothing showed that the model finished, it was cut short."""
        if self._over:
            return
        self._record_gathered()
        ended = self.complete or self._unreadable
        if self._gatherer is not None and not ended and not self._has_inner_call:
            self.step.record(error="the stream stopped before its end", error_type="stream_cut")
        self._finish(None, None)

    def left(self, *, early: bool | None = None, dropped: bool = False) -> None:
        """The reader has closed the stream. One that was `dropped` ended with its last chunk."""
        if self._over:
            return
        early = not self.complete if early is None else early
        self._record_gathered()
        if self.own and early and not self.step.has("outcome"):
            self.step.record(outcome="cancelled")
        self._finish(None, self.step.last_chunk_ns if dropped else None)

    def fail(self, error: BaseException) -> None:
        """The client raised."""
        if not self._over:
            self._record_gathered()
            self._finish(error, None)

    def unreadable(self, error: Exception | None = None) -> None:
        """Reports, once for each integration, a reply that its reader does not understand."""
        self._unreadable = True
        cause = f" ({type(error).__name__})" if error else ""
        self._host.report_once(f"a model's reply was not understood{cause}; its span lacks it")

    def _host_step_ends(self) -> None:
        """What has come so far would be lost. A stream not yet begun gets a span of its own."""
        if self._over:
            return
        if self._heard or self._gatherer is None or self.step.source != "scope":
            self._record_gathered()
            self._over = True
        else:
            self.step, self.own = self._host.start(self._payload, parent=self.step), True

    def _record_gathered(self) -> None:
        if self._gatherer is None or not self._heard:
            return
        try:
            self._record(self._gatherer.body())
        except Exception as error:
            self.unreadable(error)
        if not self.complete and self.step.has("usage"):  # Some count the input at the start.
            self.step.record(usage_complete=False)

    def _record(self, body: Any) -> None:
        try:
            found = self._api.reply(body)
        except Exception as error:
            self.unreadable(error)
            return
        fields, step = found.fields(), self.step
        if not fields and not self.complete:
            self.unreadable()
        if self._has_inner_call:
            fields.pop("usage", None)
            step.record(**fields)
            return
        if not self._is_first and step.has("error_type"):  # an earlier try of the same chat
            step.record(error=False)
        failure = {name: fields.pop(name) for name in ("error", "error_type") if name in fields}
        step.witness(**fields)
        step.record(**failure)

    def _finish(self, error: BaseException | None, at: int | None) -> None:
        self._over = True
        self._gatherer = None
        self.sent()
        if self.own:
            self.step.finish(error, at=at)


def _server(url: object) -> dict[str, Any]:
    parts = urlsplit(str(url or ""))
    if not parts.hostname:
        return {}
    port = parts.port or (443 if parts.scheme == "https" else 80)
    return {"server_address": parts.hostname, "server_port": port}
