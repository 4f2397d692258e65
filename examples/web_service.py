"""A web service that streams an answer, and takes the reader's verdict on it later.

pip install fastapi uvicorn
REF_KEY=a-long-random-text uvicorn web_service:app
"""

import asyncio
import os
from contextlib import asynccontextmanager

from fastapi import FastAPI
from fastapi.responses import StreamingResponse
from pydantic import BaseModel

import runspan

# Tokens are signed with the key, so a browser can score only an answer that it was given.
tel = runspan.connect("otlp", service_name="shop", ref_key=os.environ["REF_KEY"])


@asynccontextmanager
async def lifespan(app):
    yield
    await tel.aclose()  # uvicorn ends by SIGTERM, which skips Python's own clean-up.


app = FastAPI(lifespan=lifespan)


@app.middleware("http")
async def identify(request, call_next):
    """Take these from your own sign-in. Every run of the request then has them."""
    headers = request.headers
    with tel.bind(session=headers.get("x-session"), principal=headers.get("x-user")):
        return await call_next(request)


@tel.chat("scripted", provider="demo")
async def ask_the_model(question):
    for word in ("It ", "left ", "on ", "Monday."):
        await asyncio.sleep(0.01)
        yield word


@app.get("/ask")
async def ask(question: str):
    # It starts here, so that its token can go in a header, and ends with the stream.
    agent = tel.dispatch("helper", input=question).start()

    async def answer():
        with agent:
            async for word in ask_the_model(question):
                yield word

    return StreamingResponse(answer(), headers={"x-run": agent.ref.token()})


class Feedback(BaseModel):
    run: str
    helpful: bool


@app.post("/feedback", status_code=204)
def feedback(given: Feedback):
    tel.score("helpful", float(given.helpful), evaluator="human", target=given.run)
