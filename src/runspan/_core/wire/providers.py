"""The conventions' names for providers, where libraries have their own."""

from __future__ import annotations

_NAMES = {
    "aws.bedrock": "amazon_bedrock bedrock bedrock_converse amazon_bedrock_converse",
    "azure.ai.inference": "azure_ai",
    "azure.ai.openai": "azure azure_openai",
    "cohere": "cohere_chat",
    "gcp.gemini": "gemini google google_genai google_gla",
    "gcp.vertex_ai": "google_cloud google_vertex google_vertexai vertex_ai vertex_ai_beta vertexai",
    "ibm.watsonx.ai": "ibm watsonx",
    "mistral": "mistral_ai mistralai",
    "openai": "openai_chat openai_responses text_completion_openai",
    "x_ai": "grok xai",
}
_CONVENTIONAL = {theirs: name for name, listed in _NAMES.items() for theirs in listed.split()}


def provider_name(given: str | None) -> str | None:
    """The name that the conventions have for a provider. An unknown one is kept."""
    return _CONVENTIONAL.get(given.replace("-", "_"), given) if given else None
