"""A chat's messages are whole, in every shape that a stream can have."""

import asyncio
import json

import pytest
from support.replies import (
    HI,
    anthropic_client,
    call,
    calling,
    chat_anthropic,
    chat_openai,
    chunks,
    completion,
    failed,
    message,
    of,
    one,
    openai_client,
    parts,
    response,
    sdk_agent,
    texts,
)

import runspan


def message_events(whole):
    """Anthropic's stream. Text and a tool's input come as deltas, and other blocks come whole."""
    opening = {**whole, "content": [], "stop_reason": None}
    opening["usage"] = whole["usage"] | {"output_tokens": 1, "iterations": None}
    events = [{"type": "message_start", "message": opening}]
    for index, block in enumerate(whole["content"]):
        deltas = []
        if block["type"] == "text":
            block, deltas = {**block, "text": ""}, [{"type": "text_delta", "text": block["text"]}]
        elif block.get("input"):
            block, text = {**block, "input": {}}, json.dumps(block["input"])
            deltas = [{"type": "input_json_delta", "partial_json": p} for p in (text[:5], text[5:])]
        events += [
            {"type": "content_block_start", "index": index, "content_block": block},
            *({"type": "content_block_delta", "index": index, "delta": d} for d in deltas),
            {"type": "content_block_stop", "index": index},
        ]
    end = {"delta": {"stop_reason": whole["stop_reason"]}, "usage": whole["usage"]}
    return [*events, {"type": "message_delta", **end}, {"type": "message_stop"}]


def tool_calls(span, side="output"):
    found = [part for part in parts(span, side) if part["type"] == "tool_call"]
    return [(part.get("id"), part["name"], part.get("arguments")) for part in found]


def prompt(span):
    """All that the model was told, wherever the conventions let it go."""
    keys = ("gen_ai.system_instructions", "gen_ai.input.messages")
    return " ".join(span.attributes.get(key, "") for key in keys)


def streamed_chat(recorded, stream):
    _, spans = recorded("openai")
    list(openai_client(stream).chat.completions.create(model="m", messages=HI, stream=True))
    return one(spans, "chat")


def test_streamed_content_that_is_a_list_of_parts_is_kept(recorded):
    listed = {"content": [{"type": "text", "text": "All "}]}
    chat = streamed_chat(recorded, chunks(listed, {"content": "done"}))
    assert "".join(texts(chat)) == "All done"
    assert chat.attributes["gen_ai.usage.input_tokens"] == 100


def test_streamed_tool_calls_with_no_index_stay_apart(recorded):
    calls = [call("weather", "c1", city="Oslo"), call("weather", "c2", city="Lima")]
    chat = streamed_chat(recorded, chunks(*({"tool_calls": [each]} for each in calls)))
    assert tool_calls(chat) == [
        ("c1", "weather", {"city": "Oslo"}),
        ("c2", "weather", {"city": "Lima"}),
    ]


def test_streamed_call_to_a_custom_tool_is_kept(recorded):
    first = {"index": 0, "id": "c1", "type": "custom", "custom": {"name": "sql", "input": "SELECT"}}
    rest = {"index": 0, "custom": {"input": " name"}}
    chat = streamed_chat(recorded, chunks({"tool_calls": [first]}, {"tool_calls": [rest]}))
    assert tool_calls(chat) == [("c1", "sql", "SELECT name")]


def test_streamed_reasoning_is_kept(recorded):
    thoughts = [{"reasoning_content": "Let me "}, {"reasoning_content": "think"}]
    chat = streamed_chat(recorded, chunks(*thoughts, {"content": "All done"}))
    assert (texts(chat, kind="reasoning"), texts(chat)) == (["Let me think"], ["All done"])


def test_streamed_server_tool_result_is_kept(recorded):
    _, spans = recorded("anthropic")
    search = {"type": "server_tool_use", "id": "s1", "name": "web_search", "input": {"q": "tides"}}
    page = {"type": "web_search_result", "title": "Tide tables", "url": "https://tides.test"}
    result = {"type": "web_search_tool_result", "tool_use_id": "s1", "content": [page]}
    client = anthropic_client(message_events(message(search, result)))
    list(client.messages.create(model="m", max_tokens=50, messages=HI, stream=True))
    last = parts(one(spans, "chat"))[-1]
    assert (last.get("id"), "Tide tables" in json.dumps(last)) == ("s1", True)


@pytest.mark.parametrize("names", ["langgraph", "langgraph anthropic"])
def test_anthropic_tool_arguments_streamed_through_langchain_are_kept(recorded, names):
    _, spans = recorded(*names.split())
    use = {"type": "tool_use", "id": "c1", "name": "weather", "input": {"city": "Oslo"}}
    list(chat_anthropic(message_events(message(use, stop="tool_use"))).stream("Hi"))
    assert tool_calls(one(spans, "chat")) == [("c1", "weather", {"city": "Oslo"})]


def test_agents_stream_of_chat_completions_is_recorded_as_its_answer(agents, recorded):
    _, spans = recorded("openai_agents", privacy=runspan.Privacy(content=True, tool_content=False))

    @agents.function_tool
    def weather(city: str) -> str:
        return "sunny"

    asks = chunks({"tool_calls": [call("weather", city="Oslo") | {"index": 0}]})
    answers = chunks({"content": "All done"})
    agent = sdk_agent(agents, asks, answers, responses=False, tools=[weather])

    async def main():
        async for _ in agents.Runner.run_streamed(agent, "Hi").stream_events():
            pass

    asyncio.run(main())
    assert "Oslo" not in str([dict(span.attributes) for span in spans()])
    assert [texts(chat) for chat in of(spans, "chat")] == [[], ["All done"]]


@pytest.mark.parametrize("names", ["openai_agents", "openai_agents openai"])
def test_agents_model_call_that_fails_keeps_its_prompt(agents, recorded, names):
    _, spans = recorded(*names.split())
    import openai

    agent = sdk_agent(agents, (400, {}, {"error": {"message": "too long"}}))
    with pytest.raises(openai.BadRequestError):
        asyncio.run(agents.Runner.run(agent, "Plan my trip"))
    assert failed(one(spans, "chat"))
    assert texts(one(spans, "chat"), "input") == ["Plan my trip"]


def test_tool_call_that_langchain_could_not_parse_is_kept(recorded):
    _, spans = recorded("langgraph")
    broken = call("weather")
    broken["function"]["arguments"] = "city is Oslo"
    assert chat_openai(calling(broken)).invoke("Hi").invalid_tool_calls
    assert tool_calls(one(spans, "chat")) == [("c1", "weather", "city is Oslo")]


def test_spoken_answer_keeps_its_transcript_and_not_its_sound(recorded):
    _, spans = recorded("openai")
    audio = {"id": "a1", "data": "UklGRg" * 40, "transcript": "All done", "expires_at": 1}
    openai_client(completion(None, audio=audio)).chat.completions.create(model="m", messages=HI)
    answer = json.dumps(parts(one(spans, "chat")))
    assert "All done" in answer
    assert "UklGRg" not in answer


def test_hosted_code_interpreter_keeps_its_code_and_output(recorded):
    _, spans = recorded("openai")
    run = {"type": "code_interpreter_call", "id": "ci1", "container_id": "k", "status": "completed"}
    run |= {"code": "print(6 * 7007)", "outputs": [{"type": "logs", "logs": "42042"}]}
    openai_client(response(run)).responses.create(model="m", input="Hi")
    recorded = str([dict(span.attributes) for span in spans()])
    assert "print(6 * 7007)" in recorded
    assert "42042" in recorded


def test_system_prompt_outlasts_old_messages_at_the_size_limit(recorded):
    _, spans = recorded("openai", privacy=runspan.Privacy(content=True, max_content_chars=2000))
    history = [{"role": "user", "content": f"Question {n}. " + "so " * 60} for n in range(30)]
    messages = [{"role": "system", "content": "Answer in French"}, *history]
    openai_client(completion()).chat.completions.create(model="m", messages=messages)
    chat = one(spans, "chat")
    assert "Answer in French" in prompt(chat)
    assert "Question 29." in prompt(chat)
    assert len(chat.attributes["gen_ai.input.messages"]) <= 2000
    kept = prompt(chat).count("Question")
    assert chat.attributes["runspan.input.omitted_messages"] == 30 - kept
