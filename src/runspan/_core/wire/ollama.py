"""Ollama's own API, whose replies frameworks pass on."""

from __future__ import annotations

from typing import Any

from runspan._core.events import Usage
from runspan._core.wire.chat_completions import request
from runspan._core.wire.replies import Api, Reply, failure, read


def reply(body: Any) -> Reply:
    given, made = read(body, "prompt_eval_count"), read(body, "eval_count")
    message, reason = read(body, "message"), read(body, "done_reason")
    return Reply(
        output=[message] if message else read(body, "response"),
        usage=None if given is None and made is None else Usage(input=given, output=made),
        finish_reason=(reason,) if reason else None,
        response_model=read(body, "model"),
        **failure(read(body, "error")),
    )


OLLAMA = Api(request=request, reply=reply)
