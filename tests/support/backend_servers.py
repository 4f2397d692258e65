"""A real Phoenix or MLflow on loopback, with its telemetry off, and its own API to read it by.

`RUNSPAN_TEST_BACKENDS` names an environment that has `tests/send/backends/requirements.txt`.
"""

import json
import os
import socket
from contextlib import contextmanager
from pathlib import Path

import pytest
import requests

from support.receivers import eventually, free_port
from support.servers import running


class Server:
    def __init__(self, port):
        self.url = f"http://127.0.0.1:{port}"

    def get(self, path, **query):
        reply = requests.get(self.url + path, params=query, timeout=30)
        return reply.json() if reply.ok else {}

    def is_up(self):
        try:
            return requests.get(self.url + self.health, timeout=30).ok
        except requests.ConnectionError:
            return False


class Phoenix(Server):
    command = "phoenix serve --grpc-port 0"
    health = "/healthz"
    settings = {
        "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
        "PHOENIX_DISABLE_AGENT_ASSISTANT": "true",
        "PHOENIX_ENABLE_MCP_SERVER": "false",
        "PHOENIX_TELEMETRY_ENABLED": "false",
    }

    def scores(self, project, ref):
        path = f"/v1/projects/{project}/span_annotations"
        found = self.get(path, span_ids=ref.span_id).get("data", ())
        results = ((each["name"], each["result"]) for each in found)
        return sorted((name, result["label"] or result["score"]) for name, result in results)

    def span_names(self, project, ref):
        spans = self.get(f"/v1/projects/{project}/spans").get("data", ())
        return [span["name"] for span in spans if span["context"]["trace_id"] == ref.trace_id]

    def tokens(self, project, ref):
        query = "{ projects { edges { node { name tokenCountTotal } } } }"
        reply = requests.post(f"{self.url}/graphql", json={"query": query}, timeout=30).json()
        projects = [edge["node"] for edge in reply["data"]["projects"]["edges"]]
        return next(each["tokenCountTotal"] for each in projects if each["name"] == project)


class Mlflow(Server):
    command = "mlflow server --workers 1 --backend-store-uri sqlite:///runs.db"
    health = "/health"
    settings = {
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "MLFLOW_MODEL_CATALOG_URI": "",
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }

    def _trace(self, ref):
        found = self.get("/api/3.0/mlflow/traces/get", trace_id=f"tr-{ref.trace_id}")
        return found.get("trace", {})

    def scores(self, project, ref):
        found = self._trace(ref).get("trace_info", {}).get("assessments", ())
        on_span = (each for each in found if each.get("span_id") == ref.span_id)
        return sorted((each["assessment_name"], each["feedback"]["value"]) for each in on_span)

    def span_names(self, project, ref):
        return [span["name"] for span in self._trace(ref).get("spans", ())]

    def tokens(self, project, ref):
        stated = self._trace(ref)["trace_info"]["trace_metadata"]["mlflow.trace.tokenUsage"]
        return json.loads(stated)["total_tokens"]


SERVERS = {"phoenix": Phoenix, "mlflow": Mlflow}


@contextmanager
def started(name, folder):
    if not (environment := os.environ.get("RUNSPAN_TEST_BACKENDS")):
        pytest.skip("needs RUNSPAN_TEST_BACKENDS, an environment with Phoenix and MLflow")
    if name == "phoenix" and [card for _, card in socket.if_nameindex()] != ["lo"]:
        pytest.skip("Phoenix opens a gRPC port on every interface, so it needs `unshare -rn`")
    port, programs = free_port(), Path(environment, "bin").resolve()
    server = SERVERS[name](port)
    program, *arguments = server.command.split()
    command = [programs / program, *arguments, "--host", "127.0.0.1", "--port", port]
    places = {"HOME": str(folder), "PATH": f"{programs}:/usr/bin:/bin", "LANG": "C.UTF-8"}
    with running(command, cwd=folder, env=places | server.settings):
        eventually(server.is_up, seconds=240)
        yield server
