"""MLflow: the attributes that it reads, how to post scores, and how to fetch traces."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

import requests

from runspan._core.conventions import names as n
from runspan._core.conventions.attributes import Attributes
from runspan._core.conventions.profiles import Dialect, EndingSpan
from runspan._core.lines import Record
from runspan._core.texts import as_text, encode
from runspan._send.backends import display
from runspan._send.backends.fetching import Api, Fetched, batches, pages
from runspan._send.backends.queries import Query
from runspan._send.backends.server import OutgoingScore, Server, basic, first_variable, without_none
from runspan._send.backends.summaries import SummaryDialect
from runspan._send.otlp.http import tls_from_environment
from runspan._send.otlp.signals import Signal
from runspan._send.queue.items import Refused

_EXPERIMENTS = "/api/2.0/mlflow/experiments"
_TRACES = "/api/3.0/mlflow/traces"
_MAY_BE_A_REPEAT = (400, 409, 500)
_TAG = "mlflow.traceTag."
_METADATA = {"session": "mlflow.trace.session", "principal": "mlflow.trace.user"}


def dialect() -> Dialect:
    return SummaryDialect((*display.SUMMARY_KEYS, _TAG), _adapt)


def _adapt(span: EndingSpan) -> Attributes:
    """The attributes that MLflow needs beside the conventions'."""
    added = display.openinference(span)
    if span.kind.generates and span.place.root:
        added |= display.as_value("input", display.question(span))
        added |= display.as_value("output", display.answer(span))
    elif span.kind.generates and span.system and (instructions := span.system.value):
        messages = [{"role": "system", "parts": instructions}, *display.messages_in(span.input)]
        added |= display.as_value("input", display.Shown(encode(messages), is_json=True))
    if span.usage is not None and span.usage.cost is not None:
        added["mlflow.llm.cost"] = encode({"total_cost": span.usage.cost})
    if span.place.root:
        tags = display.labels(span) | without_none({"tags": span.attributes.get(n.RUNSPAN_TAGS)})
        added |= {_TAG + key: as_text(value) for key, value in tags.items()}
    return added


class Mlflow(Server):
    """An MLflow tracking server, which files traces under an experiment."""

    name = "mlflow"
    default_endpoint = "http://localhost:5000"
    endpoint_variables = ("MLFLOW_TRACKING_URI",)
    wants_prices = True  # MLflow's own prices know no reported costs or one-hour cache writes.

    def __post_init__(self) -> None:
        super().__post_init__()
        self._experiment = self.service_name or first_variable("MLFLOW_EXPERIMENT_NAME")
        self._experiment_id = None if self.service_name else first_variable("MLFLOW_EXPERIMENT_ID")

    def own_headers(self) -> dict[str, str]:
        headers = without_none({"x-mlflow-workspace": first_variable("MLFLOW_WORKSPACE")})
        user, token = map(first_variable, ("MLFLOW_TRACKING_USERNAME", "MLFLOW_TRACKING_TOKEN"))
        if user and (password := first_variable("MLFLOW_TRACKING_PASSWORD")):
            headers["authorization"] = basic(user, password)
        elif token:
            headers["authorization"] = f"Bearer {token}"
        return headers

    def secrets(self) -> list[str]:
        return [first_variable("MLFLOW_TRACKING_PASSWORD") or ""]

    def resource(self, signal: Signal, given: Mapping[str, Any]) -> dict[str, str]:
        self._experiment = self._experiment or given["service.name"]
        return {}

    def tls(self) -> dict[str, Any]:
        tls = tls_from_environment("traces")
        tls["verify"] = first_variable("MLFLOW_TRACKING_SERVER_CERT_PATH") or tls["verify"]
        tls["cert"] = first_variable("MLFLOW_TRACKING_CLIENT_CERT_PATH") or tls["cert"]
        if (first_variable("MLFLOW_TRACKING_INSECURE_TLS") or "").lower() in ("true", "1"):
            tls["verify"] = False
        return tls

    def traces_headers(self) -> dict[str, str]:
        """The header with the experiment's id.

        The id is looked up at the first export, so that set-up succeeds while the server is down.
        """
        self._experiment_id = self._experiment_id or self._find_or_create()
        return {"x-mlflow-experiment-id": self._experiment_id}

    def _find_or_create(self) -> str:
        def find() -> requests.Response:
            query = {"experiment_name": self._experiment}
            return self.request("GET", f"{_EXPERIMENTS}/get-by-name", params=query)

        if (found := find()).status_code == 404:
            made = self.request("POST", f"{_EXPERIMENTS}/create", json={"name": self._experiment})
            if "RESOURCE_ALREADY_EXISTS" not in made.text:  # Another process may have been first.
                self.check(made)
            found = find()
        self.check(found)
        experiment = found.json()["experiment"]
        if experiment.get("lifecycle_stage") == "deleted":
            raise Refused(f"the experiment {self._experiment!r} was deleted; restore or rename it")
        return str(experiment["experiment_id"])

    def post(self, outgoing: Sequence[OutgoingScore]) -> None:
        """Posts one score. To replace an earlier score, it deletes that one first.

        MLflow refuses an id that it already has, and a PATCH would keep the old label.
        """
        (given,) = outgoing
        path = f"{_TRACES}/tr-{given.trace_id}/assessments"
        own_path, body = f"{path}/a-{given.id}", {"assessment": _assessment(given)}
        response = self.request("POST", path, json=body)
        is_refused = response.status_code in _MAY_BE_A_REPEAT
        if is_refused and (earlier := self.request("GET", own_path)).ok:
            self.check(self.request("DELETE", own_path))
            response = self.request("POST", path, json=body)
            if not response.ok:  # The new score was at fault, so the earlier one goes back.
                self.request("POST", path, json=earlier.json())
        self.check(response)

    def fetch(self, api: Api, service: str, query: Query) -> Fetched:
        if (experiment_id := self._experiment_id) is None:
            name, wanted = {"experiment_name": self._experiment}, f"experiment {self._experiment!r}"
            found = api.get(f"{_EXPERIMENTS}/get-by-name", name, must_exist=wanted)
            experiment_id = found["experiment"]["experiment_id"]
        for condition in _filters(query):
            yield from self._traces(api, experiment_id, condition)

    def _traces(self, api: Api, experiment_id: str, condition: str) -> Fetched:
        place = {"type": "MLFLOW_EXPERIMENT", "mlflow_experiment": {"experiment_id": experiment_id}}
        query = {
            "locations": [place],
            "filter": condition,
            # MLflow pages by offset, so new traces must come last.
            "order_by": ["timestamp_ms ASC"],
            "max_results": 500,
        }

        def search(token: str | None) -> Record:
            body = without_none(query | {"page_token": token})
            return api.post(f"{_TRACES}/search", body, must_exist="API of MLflow 3")

        for page in pages(search, "next_page_token"):
            for ids in batches((trace["trace_id"] for trace in page.get("traces", ())), 50):
                whole = api.get(f"{_TRACES}/batchGet", {"trace_ids": ids}).get("traces", [])
                yield {"traces": whole}
                if len(whole) < len(ids):
                    yield f"it lists {len(ids) - len(whole)} traces whose spans it does not give"


def _filters(query: Query) -> list[str]:
    """The query's filters, one for each id, since MLflow's filter language has no OR.

    The language cannot escape a quote either, so an unusual id is not filtered on the server.
    """
    period = f"timestamp_ms >= {query.since_s * 1000}"
    if query.until_s is not None:
        period += f" AND timestamp_ms <= {query.until_s * 1000}"
    for field, key in _METADATA.items():
        ids = query.values_of(field)
        if ids and all(re.fullmatch(r"[\w.:@/+-]+", each) for each in ids):
            return [f"{period} AND metadata.`{key}` = '{each}'" for each in ids]
    return [period]


def _assessment(given: OutgoingScore) -> dict[str, Any]:
    assessment = {
        "assessment_id": f"a-{given.id}",
        "assessment_name": given.name,
        "span_id": given.span_id,
        "source": {
            "source_type": "LLM_JUDGE" if given.kind == "LLM" else given.kind,
            "source_id": given.by or "runspan",
        },
        "feedback": {"value": given.label if given.value is None else given.value},
        "rationale": given.explanation,
        "metadata": given.metadata(with_label=True),
    }
    return without_none(assessment)


SERVER = Mlflow
