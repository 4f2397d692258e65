"""A web service that has a tracer provider already, and adds runspan to it.

Its agent runs on Pydantic AI, looks up orders in a thread pool, and streams its answer. The reader
gives a verdict later.

pip install fastapi uvicorn pydantic-ai-slim
REF_KEY=a-long-random-text uvicorn web_service:app
"""

import asyncio
import os
from concurrent.futures import ThreadPoolExecutor

from fastapi import FastAPI
from fastapi.responses import StreamingResponse
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from pydantic import BaseModel
from pydantic_ai import Agent
from pydantic_ai.models.test import TestModel

import runspan

# The service's own. Whatever exporters it has go on as before.
provider = TracerProvider(resource=Resource.create({"service.name": "shop"}))
web = provider.get_tracer("shop")

# Tokens are signed with the key, so a browser can score only an answer that it was given.
tel = runspan.connect("otlp", tracer_provider=provider, ref_key=os.environ["REF_KEY"])
tel.instrument("pydantic_ai")

app = FastAPI()
pool = ThreadPoolExecutor(4)
helper = Agent(TestModel(custom_output_text="It left on Monday."), name="helper")


@app.middleware("http")
async def identify(request, call_next):
    """Take these from your own sign-in. Every run of the request then has them."""
    headers = request.headers
    with (
        web.start_as_current_span(f"{request.method} {request.url.path}"),
        tel.bind(session=headers.get("x-session"), principal=headers.get("x-user")),
    ):
        return await call_next(request)


@tel.retrieval("orders")
def read_order(order):
    return {"order": order, "state": "sent"}


@helper.tool_plain
async def lookup(order: str) -> dict:
    """Finds an order. The work in the pool stays beneath this call."""
    return await asyncio.get_running_loop().run_in_executor(pool, read_order, order)


@app.get("/ask")
async def ask(question: str):
    # It starts here, so that its token can go in a header, and ends with the stream.
    run = tel.workflow("support", input=question).start()

    async def answer():
        with run:
            async with helper.run_stream(question) as result:
                async for words in result.stream_text(delta=True):
                    yield words

    return StreamingResponse(answer(), headers={"x-run": run.ref.token()})


class Feedback(BaseModel):
    run: str
    helpful: bool


@app.post("/feedback", status_code=204)
def feedback(given: Feedback):
    tel.score("helpful", float(given.helpful), evaluator="human", target=given.run)
