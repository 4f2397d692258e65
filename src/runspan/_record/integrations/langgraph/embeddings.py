"""Traces LangChain's embeddings by wrapping each class of them, since they call no handler."""

from __future__ import annotations

import inspect
from typing import Any

from langchain_core import embeddings

from runspan._core.events import Embeddings
from runspan._core.wire import provider_name, read
from runspan._record.integrations import Host, Scope

_METHODS = ("embed_documents", "embed_query", "aembed_documents", "aembed_query")
_MODEL_FIELDS = ("model", "model_name", "model_id")
_WRAPPED_FIELD = "underlying_embeddings"  # of a cache, whose misses reach the model itself


def install(host: Host) -> None:
    traced: set[type] = set()

    def start(model: Any, given: dict[str, Any]) -> Scope | None:
        around = host.current()
        if (around and around.kind == "embeddings") or read(model, _WRAPPED_FIELD):
            return None
        names = (read(model, field) for field in _MODEL_FIELDS)
        package = type(model).__module__.partition(".")[0]
        is_partner = package.startswith("langchain_") and package != "langchain_core"
        payload = Embeddings(
            model=next((name for name in names if isinstance(name, str)), None),
            provider=provider_name(package.removeprefix("langchain_")) if is_partner else None,
        )
        return host.start(payload, input=given.get("texts") or given.get("text"))

    def done(scope: Scope, vectors: Any) -> None:
        vector = vectors[0] if len(vectors) and hasattr(vectors[0], "__len__") else vectors
        scope.record(dimensions=len(vector) or None)

    def trace(kind: Any) -> None:
        if kind not in traced:
            traced.add(kind)
            for name in _METHODS:
                if inspect.isfunction(vars(kind).get(name)):
                    host.trace(kind, name, start, done)
            for subclass in kind.__subclasses__():
                trace(subclass)

    def subclassed(kind: Any, /, **options: Any) -> None:
        super(embeddings.Embeddings, kind).__init_subclass__(**options)
        with host.guard("tracing a class of embeddings"):
            trace(kind)

    for kind in embeddings.Embeddings.__subclasses__():
        trace(kind)
    embeddings.Embeddings.__init_subclass__ = classmethod(subclassed)  # type: ignore[assignment]
    host.on_removal(lambda: delattr(embeddings.Embeddings, "__init_subclass__"))
