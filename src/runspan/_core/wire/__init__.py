"""One reader for each model API. Clients, frameworks and importers all use them.

A reader takes a body as dicts or as a client's own objects. A stream is first gathered into the
body that a plain call would have given, so that both are read by the same code.
"""

from runspan._core.faults import class_name
from runspan._core.texts import parse_json
from runspan._core.wire.anthropic import MESSAGES
from runspan._core.wire.bedrock import CONVERSE, INVOKE_MODEL, INVOKE_MODEL_EMBEDDINGS
from runspan._core.wire.chat_completions import CHAT_COMPLETIONS, EMBEDDINGS
from runspan._core.wire.gemini import GEMINI, GEMINI_EMBEDDINGS
from runspan._core.wire.ollama import OLLAMA
from runspan._core.wire.providers import provider_name
from runspan._core.wire.replies import Api, Reply, Request, read
from runspan._core.wire.responses import MEDIA, RESPONSES

__all__ = [
    "CHAT_COMPLETIONS",
    "CONVERSE",
    "EMBEDDINGS",
    "GEMINI",
    "GEMINI_EMBEDDINGS",
    "INVOKE_MODEL",
    "INVOKE_MODEL_EMBEDDINGS",
    "MEDIA",
    "MESSAGES",
    "OLLAMA",
    "RESPONSES",
    "Api",
    "Reply",
    "Request",
    "class_name",
    "parse_json",
    "provider_name",
    "read",
]
