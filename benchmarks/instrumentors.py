"""How each instrumentor is switched on, with content capture on or off."""

import os
import pkgutil


def runspan(framework, content):
    from runspan import Privacy, Telemetry

    Telemetry(privacy=Privacy(content=content, tool_content=content)).instrument(framework)


def _instrumentor(package, framework, langchain="LangChainInstrumentor"):
    is_langchain = framework == "langgraph"
    name = f"langchain:{langchain}" if is_langchain else "openai_agents:OpenAIAgentsInstrumentor"
    return pkgutil.resolve_name(f"{package}.{name}")()


def opentelemetry(framework, content):
    mode = "SPAN_ONLY" if content else "NO_CONTENT"
    os.environ["OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"] = mode
    _instrumentor("opentelemetry.instrumentation.genai", framework).instrument()


def openinference(framework, content):
    from openinference.instrumentation import TraceConfig

    hidden = TraceConfig(hide_inputs=not content, hide_outputs=not content)
    _instrumentor("openinference.instrumentation", framework).instrument(config=hidden)


def openllmetry(framework, content):
    os.environ["TRACELOOP_TRACE_CONTENT"] = "true" if content else "false"
    _instrumentor("opentelemetry.instrumentation", framework, "LangchainInstrumentor").instrument()


def built_in(framework, content):
    from pydantic_ai import Agent, InstrumentationSettings

    Agent.instrument_all(InstrumentationSettings(include_content=content))


def nothing(framework, content):
    """The run that the others are compared with."""


PEERS = {
    "openai_agents": ["opentelemetry", "openinference", "openllmetry"],
    "langgraph": ["opentelemetry", "openinference", "openllmetry"],
    "pydantic_ai": ["built_in"],
}
