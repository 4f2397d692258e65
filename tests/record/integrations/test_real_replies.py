"""Each recorded reply of a real provider, against the figures that it states about itself."""

import contextlib
import json
import re

import pytest
from support.needs import shared
from support.traced import outcome
from support.wire import INTEGRATIONS, client_call, recorded

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

COUNTS = {
    "input": "gen_ai.usage.input_tokens",
    "output": "gen_ai.usage.output_tokens",
    "cache_read": "gen_ai.usage.cache_read.input_tokens",
    "cache_write": "gen_ai.usage.cache_write.input_tokens",
    "cache_write_1h": "runspan.usage.cache_write_1h_tokens",
    "reasoning": "gen_ai.usage.reasoning.output_tokens",
    "cost": "runspan.usage.cost",
}


def figures(span):
    messages = json.loads(span.attributes.get("gen_ai.output.messages", "[]"))
    parts = [part for message in messages for part in message["parts"]]
    return stated(
        {
            "failed": outcome(span) == "failed",
            "text": "".join(part["content"] for part in parts if part["type"] == "text"),
            "tool_calls": [part["name"] for part in parts if part["type"] == "tool_call"],
            **{name: span.attributes.get(key) for name, key in COUNTS.items()},
        }
    )


def stated(found):
    return {name: value for name, value in found.items() if value}


def misread(cap, http, api, call):
    """The differences for each reply that has any, and the errors that the application saw."""
    wrong = {}
    for line in shared("wire", f"{api}.jsonl").read_text(encoding="utf-8").splitlines():
        row, before = json.loads(line), len(cap.spans)
        http.replies.clear()
        http.answer = lambda request, row=row: recorded(row)
        raised = True
        with contextlib.suppress(Exception):
            call(row["form"] != "json")
            raised = False
        (span,) = cap.spans[before:]
        found, expected = figures(span), stated(row["expected"])
        if api == "anthropic" and "thinking_tokens" in str(row["body"]):
            # `expected` leaves out what these replies state.
            counts = re.findall(r"thinking_tokens\W+(\d+)", str(row["body"]))
            expected |= stated({"reasoning": max(map(int, counts))})
        if raised and not row["expected"]["failed"]:  # The library cannot read this host's reply.
            found.pop("failed", None)
        names = [name for name in found | expected if found.get(name) != expected.get(name)]
        if names:
            wrong[row["source"]] = {name: (found.get(name), expected.get(name)) for name in names}
    assert len(cap.reported()) <= 1  # One host answers with a line of plain text.
    return wrong


@pytest.mark.parametrize("api", INTEGRATIONS)
def test_through_the_real_client(cap, tel, http, api):
    call = client_call(api, http.url)
    tel.instrument(INTEGRATIONS[api])
    assert misread(cap, http, api, call) == {}


def langchain_model(api, url):
    options = {"model": "m", "api_key": "x", "base_url": url, "max_retries": 0}
    if api == "anthropic":
        return pytest.importorskip("langchain_anthropic").ChatAnthropic(**options)
    if api == "gemini":
        return pytest.importorskip("langchain_google_genai").ChatGoogleGenerativeAI(**options)
    if api == "bedrock":
        options = {"model": "anthropic.claude-sonnet-4", "endpoint_url": url, "max_retries": 0}
        model = pytest.importorskip("langchain_aws").ChatBedrockConverse
        return model(**options, disable_streaming=False)
    model = pytest.importorskip("langchain_openai").ChatOpenAI
    return model(**options, use_responses_api=api == "openai-responses")


@pytest.mark.parametrize("api", INTEGRATIONS)
def test_through_langchain(cap, tel, http, api):
    model = langchain_model(api, http.url)
    tel.instrument("langgraph", INTEGRATIONS[api])

    def call(stream):
        return list(model.stream("Hi")) if stream else model.invoke("Hi")

    assert misread(cap, http, api, call) == {}
