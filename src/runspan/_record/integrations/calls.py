"""One request to a model, from its start to the end of its reply or its stream."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import lru_cache
from time import perf_counter_ns
from typing import Any, Protocol
from urllib.parse import urlsplit

from msgspec.structs import replace

from runspan._core.conventions.attributes import REQUEST
from runspan._core.events import Chat, Embeddings, Start
from runspan._core.faults import Reporter, raise_if_signalled
from runspan._core.wire import Api, Request
from runspan._core.wire.replies import Accumulator
from runspan._record.engine import model_calls
from runspan._record.engine.endings import DropWatch
from runspan._record.engine.engine import Engine
from runspan._record.scopes.scope import Scope


class _Host(Protocol):
    """What a call needs of the `Host` that made it."""

    report: Reporter
    _engine: Engine

    def current(self) -> Scope | None: ...
    def start(self, payload: Start, **options: Any) -> Scope: ...
    def _report_once(self, message: str) -> None: ...


class ModelCall:
    """What `Host.model_call` returns. Use it in a `with` block. Nothing here raises.

    If a chat is current, such as a framework's or the user's own, the call fills that in and
    makes no span. `scope` is the chat either way, and `own` says whether the call started it.
    """

    def __init__(
        self, host: _Host, api: Api, body: dict[str, Any], *, provider: str | None, url: object
    ) -> None:
        self._host, self._api = host, api
        self._accumulator: Accumulator | None = None
        self._drop: DropWatch | None = None
        self._has_ended = self._marked_ended = self._has_events = self._unreadable = (
            self._streams
        ) = False
        try:
            request, server = api.request(body), _server(str(url or ""))
        except Exception as error:
            host.report.crashed("reading a model request", error)
            request, server = Request(payload=Chat()), {}
        self._payload = replace(request.payload, provider=provider, **server)
        content = {"input": request.input, "system": request.system, "tools": request.tools}
        content = {field: value for field, value in content.items() if value is not None}
        current = _call_awaiting_request(host.current())
        self.own = current is None or not model_calls.may_join(current._node, self._payload.kind)
        if current is None or self.own:
            self.scope: Scope = host.start(self._payload, **content).enter()
        else:
            self.scope = current
            missing = {"provider": provider, **content}
            missing = {field: value for field, value in missing.items() if not current.has(field)}
            current.witness(model=self._payload.model, **server, **missing)
            if settings := _settings_beyond(current, self._payload):
                current.record(attributes=settings)
            current.on_end(self._joined_scope_ends)
        self._claim = model_calls.Claim(self.scope._node, joins=not self.own)

    def __enter__(self) -> ModelCall:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        """Ends the call, unless its stream is still to be read."""
        if error is not None:
            self.fail(error)
        elif not self._streams:
            self.drained()
        self.sent()

    def sent(self) -> None:
        """Says that the client has returned, so that the chat stops being current."""
        self._claim.release()
        if self.own:
            self.scope.leave()

    def details(self, *, request_id: str | None = None, retries: int | None = None) -> None:
        """Records the provider's id for the request, and how often the client tried again."""
        self.scope.witness(request_id=request_id, retries=retries or None)

    def reply(self, body: Any) -> None:
        """Reads a whole reply, and ends the call."""
        if not self._has_ended:
            self._record(body)
            self._finish(None, None)

    def expect_stream(self) -> None:
        """Says that the reply comes as a stream, whose events follow."""
        self._streams = True
        if self._accumulator is None and not self._has_ended and self._api.stream is not None:
            self._accumulator = self._api.stream(self.scope.content)

    def event(self, event: Any) -> None:
        """Reads one event of a streamed reply."""
        self.events([(event, perf_counter_ns())])

    def events(self, timed: Iterable[tuple[Any, int]]) -> None:
        """Reads several events, each with the `time.perf_counter_ns()` at which it came."""
        if self._accumulator is None:
            self.expect_stream()
        if self._has_ended or self._accumulator is None:
            return
        add, times_ns = self._accumulator.add, []
        for event, time_ns in timed:
            self._has_events = True
            try:
                if add(event):
                    times_ns.append(time_ns)
            except Exception as error:
                self.unreadable(error)
        if times_ns and (node := self.scope._node) is not None and not self._claim.superseded:
            offset_ns = node.run.now() - perf_counter_ns()
            on_the_runs_clock = [time_ns + offset_ns for time_ns in times_ns]
            metrics = self._host._engine.metrics
            model_calls.time_chunks(node, metrics, on_the_runs_clock, by_client=True)

    def mark_end(self) -> None:
        """Says that the stream's own end marker, such as `[DONE]`, has come."""
        self._marked_ended = True

    @property
    def complete(self) -> bool:
        """Whether the stream has shown that the model finished."""
        return self._marked_ended or (self._accumulator is not None and self._accumulator.complete)

    def drained(self) -> None:
        """Ends the call at the end of its stream. It fails if the model had not finished."""
        if self._has_ended:
            return
        self._record_stream()
        ended = self.complete or self._unreadable
        if self._accumulator is not None and not ended and not self._claim.superseded:
            self._record_if_open(error="the stream stopped before its end", error_type="stream_cut")
        self._finish(None, None)

    def left(self, *, early: bool | None = None, dropped: bool = False) -> None:
        """Ends the call because the application has closed the stream.

        It is cancelled if that was `early`, which by default means before the model finished. A
        stream that was `dropped` ends at the time of its last chunk.
        """
        if not self.may_close():
            return
        early = not self.complete if early is None else early
        self._record_stream()
        if self.own and early and not self.scope.has("outcome"):
            self._record_if_open(outcome="cancelled")
        node = self.scope._node
        times_ns = node.draft.chunk_times_ns if dropped and node else None
        self._finish(None, times_ns[-1] if times_ns else None)

    def on_drop(self, response: object, leave: Callable[[], object]) -> None:
        """Has `leave` called some time after `response` is dropped, and never in a finaliser."""
        self._drop = DropWatch(response, leave)

    def may_close(self) -> bool:
        """Whether the call is still open, and no other thread is ending it for `on_drop`.

        `left` asks this itself. Ask it first if you pass on buffered events when a stream closes.
        """
        drop = self._drop  # That thread may clear it.
        return (drop is None or drop.may_close()) and not self._has_ended

    def fail(self, error: BaseException) -> None:
        """Ends the call with the exception that the client raised."""
        if not self._has_ended:
            self._record_stream()
            self._finish(error, None)

    def unreadable(self, error: Exception | None = None) -> None:
        """Reports, once for each integration, a reply that its reader does not understand."""
        if error is not None:
            raise_if_signalled(error)
        self._unreadable = True
        cause = f" ({type(error).__name__})" if error else ""
        self._host._report_once(f"a model's reply was not understood{cause}; its span lacks it")

    def _joined_scope_ends(self) -> None:
        """Called when the chat that this call fills in is about to end.

        Records what has come so far. A stream that is still unread gets a span of its own.
        """
        if self._has_ended or self.own:
            return
        if self._has_events or self._accumulator is None or self.scope.source != "scope":
            self._record_stream()
            self._has_ended = True
        else:
            self.scope, self.own = self._host.start(self._payload, parent=self.scope), True

    def _record_stream(self) -> None:
        """Records what the stream's events add up to so far."""
        if self._accumulator is None or not self._has_events:
            return
        try:
            self._record(self._accumulator.body())
        except Exception as error:
            self.unreadable(error)
        if not self.complete and self.scope.has("usage"):  # Some count the input at the start.
            self._record_if_open(usage_complete=False)

    def _record(self, body: Any) -> None:
        """Reads a reply's body, and records its fields on the chat."""
        try:
            found = self._api.reply(body)
        except Exception as error:
            self.unreadable(error)
            return
        fields, scope = found.fields(), self.scope
        if not fields and not self.complete:
            self.unreadable()
        if self._claim.superseded:
            fields.pop("usage", None)
            fields.pop("billing", None)
            self._record_if_open(**fields)
            return
        if not self._claim.is_first and scope.has("error_type"):  # an earlier try of the same chat
            self._record_if_open(error=False)
        failure = {name: fields.pop(name) for name in ("error", "error_type") if name in fields}
        scope.witness(**fields)
        if failure:
            self._record_if_open(**failure)

    def _record_if_open(self, **fields: Any) -> None:
        """Records fields, unless the application has already ended its own chat."""
        if self.scope.is_open:
            self.scope.record(**fields)

    def _finish(self, error: BaseException | None, at: int | None) -> None:
        self._has_ended = True
        self._accumulator = self._drop = None
        self.sent()
        if self.own:
            self.scope.finish(error, at=at)


def _settings_beyond(scope: Scope, sent: Chat | Embeddings) -> dict[str, Any]:
    """What the client sent, and the scope did not know at its start."""
    given = ((field, key, getattr(sent, field, None)) for field, key in REQUEST.items())
    return {key: value for field, key, value in given if value is not None and not scope.has(field)}


@lru_cache(maxsize=256)
def _server(url: str) -> dict[str, Any]:
    parts = urlsplit(url)
    if not parts.hostname:
        return {}
    port = parts.port or (443 if parts.scheme == "https" else 80)
    return {"server_address": parts.hostname, "server_port": port}


def _call_awaiting_request(current: Scope | None) -> Scope | None:
    """A framework's model call beneath `current` that awaits its request, or else `current`."""
    call: Scope | None = model_calls.last_entered.get()()
    if call is None or call._node is None or call._activation is None or call._node.draft.requests:
        return current
    is_beneath = current is not None and any(n is current._node for n in call._node.upwards())
    return call if is_beneath and call.is_open else current
