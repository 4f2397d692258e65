"""One reader for each model API. Clients, frameworks and importers all use them.

A reader takes a body as dicts or as a client's own objects. A stream is first gathered into the
body that a plain call would have given, so that both are read by the same code.
"""

from runspan.faults import class_name
from runspan.texts import parse_json
from runspan.wire.anthropic import MESSAGES
from runspan.wire.bedrock import CONVERSE, INVOKE_MODEL, INVOKE_MODEL_EMBEDDINGS
from runspan.wire.chat_completions import CHAT_COMPLETIONS, EMBEDDINGS
from runspan.wire.gemini import GEMINI, GEMINI_EMBEDDINGS
from runspan.wire.ollama import OLLAMA
from runspan.wire.providers import provider_name
from runspan.wire.replies import Api, Reply, Request, read
from runspan.wire.responses import MEDIA, RESPONSES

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
