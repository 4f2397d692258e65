"""Needs llama-index-llms-openai and openinference-instrumentation-llama-index."""

import asyncio
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support.judged import runs


@pytest.fixture
def streaming_model():
    """The address of a stand-in for Chat Completions, whose reply takes 100 and 10 tokens."""
    usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
    common = {"id": "c1", "object": "chat.completion.chunk", "created": 1, "model": "gpt-4o-mini"}
    chunks = (
        {"choices": [{"index": 0, "delta": {"role": "assistant", "content": "On Monday."}}]},
        {"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}], "usage": usage},
    )
    body = "".join(f"data: {json.dumps(common | each)}\n\n" for each in chunks) + "data: [DONE]\n\n"

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            self.send_response(200)
            self.send_header("content-type", "text/event-stream")
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            self.wfile.write(body.encode())

        def log_message(self, *arguments):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    yield f"http://127.0.0.1:{server.server_port}"
    server.shutdown()
    server.server_close()


def test_a_llama_index_agent_beside_openinference_has_each_token_once(recorded, streaming_model):
    other = pytest.importorskip("openinference.instrumentation.llama_index")
    model = pytest.importorskip("llama_index.llms.openai").OpenAI
    from llama_index.core.agent.workflow import FunctionAgent

    async def main():
        llm = model("gpt-4o-mini", api_key="none", api_base=streaming_model)
        await FunctionAgent(llm=llm, tools=[]).run("When did it leave?")

    tel, spans = recorded("llama_index", "openai")
    other.LlamaIndexInstrumentor().instrument(tracer_provider=tel.tracer_provider)
    try:
        asyncio.run(main())
    finally:
        other.LlamaIndexInstrumentor().uninstrument()
    assert [(run.usage.input, run.usage.output) for run in runs(spans())] == [(100, 10)]
