"""The three APIs of the OpenAI and Anthropic clients, called in one way."""

import pytest

HI = [{"role": "user", "content": "Hi"}]
APIS = {
    "completions": ("openai", "OpenAI", lambda c: c.chat.completions, {"messages": HI}),
    "responses": ("openai", "OpenAI", lambda c: c.responses, {"input": "Hi"}),
    "messages": ("anthropic", "Anthropic", lambda c: c.messages, {"messages": HI, "max_tokens": 9}),
}


class Api:
    def __init__(self, name):
        self.vendor, self._client, self._pick, request = APIS[name]
        self.library, self.request = pytest.importorskip(self.vendor), {"model": "m", **request}

    def resource(self, prefix=""):
        return self._pick(getattr(self.library, prefix + self._client)(max_retries=0))
