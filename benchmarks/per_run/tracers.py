"""Each tracer's documented set-up. Each returns a function that waits until its spans are sent."""

import importlib
import logging
import os


def instrument(module, name):
    getattr(importlib.import_module(module), name)().instrument()


def sdk(url, *, first=None, metrics=False):
    from opentelemetry import metrics as meters
    from opentelemetry import trace
    from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.metrics import MeterProvider
    from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    provider = TracerProvider()
    for processor in filter(
        None, (first, BatchSpanProcessor(OTLPSpanExporter(f"{url}/v1/traces")))
    ):
        provider.add_span_processor(processor)
    trace.set_tracer_provider(provider)
    if metrics:
        meters.set_meter_provider(
            MeterProvider([PeriodicExportingMetricReader(OTLPMetricExporter(f"{url}/v1/metrics"))])
        )
    return provider.force_flush


def built_in(**settings):
    from pydantic_ai import Agent, InstrumentationSettings

    Agent.instrument_all(InstrumentationSettings(**settings))


def runspan_(framework, url, callbacks, content=False, **more):
    import runspan

    tel = runspan.connect("otlp", endpoint=url, privacy=runspan.Privacy(content, content, **more))
    tel.instrument()
    return tel.tracer_provider.force_flush


def runspan_on_sdk(framework, url, callbacks):
    """On the very providers and exporters that `otel` has."""
    import runspan

    flush = sdk(url, metrics=True)
    runspan.Telemetry().instrument()
    return flush


def otel(framework, url, callbacks, content=False):
    """OpenTelemetry's own instrumentors, or for Pydantic AI its built-in tracing."""
    os.environ["OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"] = (
        "SPAN_ONLY" if content else "NO_CONTENT"
    )
    flush, home = sdk(url, metrics=True), "opentelemetry.instrumentation.genai"
    if framework == "pydantic_ai":
        built_in(include_content=content)
    elif framework == "langgraph":
        instrument(f"{home}.langchain", "LangChainInstrumentor")
    else:  # Its instrumentor for OpenAI Agents leaves the model calls to this one.
        instrument(f"{home}.openai", "OpenAIInstrumentor")
    if framework == "openai_agents":
        instrument(f"{home}.openai_agents", "OpenAIAgentsInstrumentor")
    return flush


def openinference(framework, url, callbacks):
    os.environ["OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT"] = (
        "10000"  # Or it is timed warning of each one dropped.
    )
    home = "openinference.instrumentation"
    if framework == "pydantic_ai":
        flush = sdk(
            url, first=importlib.import_module(f"{home}.pydantic_ai").OpenInferenceSpanProcessor()
        )
        built_in()
        return flush
    flush = sdk(url)
    names = {"openai": "OpenAI", "openai_agents": "OpenAIAgents", "langgraph": "LangChain"}
    instrument(
        f"{home}.{framework.replace('langgraph', 'langchain')}", f"{names[framework]}Instrumentor"
    )
    return flush


def openllmetry(framework, url, callbacks, content=True):
    """It has no instrumentor for Pydantic AI, and there traces only the model calls."""
    os.environ["TRACELOOP_TRACE_CONTENT"] = str(content).lower()
    from opentelemetry import trace
    from traceloop.sdk import Traceloop
    from traceloop.sdk.instruments import Instruments

    used = {"openai_agents": Instruments.OPENAI_AGENTS, "langgraph": Instruments.LANGCHAIN}
    instruments = {Instruments.OPENAI, used.get(framework, Instruments.OPENAI)}
    Traceloop.init(
        "bench", api_endpoint=url, api_key="dummy", telemetry_enabled=False, instruments=instruments
    )
    return trace.get_tracer_provider().force_flush


def logfire_(framework, url, callbacks):
    if framework == "langgraph":
        os.environ.update(
            LANGSMITH_OTEL_ENABLED="true", LANGSMITH_OTEL_ONLY="true", LANGSMITH_TRACING="true"
        )
    import logfire
    from opentelemetry import trace

    logfire.configure(token="dummy", console=False, advanced=logfire.AdvancedOptions(base_url=url))
    if framework != "langgraph":
        getattr(logfire, f"instrument_{framework}")()
        return trace.get_tracer_provider().force_flush
    from langchain_core.tracers.langchain import wait_for_all_tracers
    from langsmith.utils import get_env_var

    get_env_var.cache_clear()
    return lambda: (wait_for_all_tracers(), trace.get_tracer_provider().force_flush())


def langfuse_(framework, url, callbacks):
    os.environ.update(
        LANGFUSE_PUBLIC_KEY="dummy", LANGFUSE_SECRET_KEY="dummy", LANGFUSE_BASE_URL=url
    )
    os.environ["OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT"] = "10000"
    import langfuse

    client = langfuse.get_client()
    if framework == "openai":
        importlib.import_module("langfuse.openai")
    elif framework == "langgraph":
        callbacks.append(importlib.import_module("langfuse.langchain").CallbackHandler())
    elif framework == "pydantic_ai":
        built_in()
    else:
        instrument("openinference.instrumentation.openai_agents", "OpenAIAgentsInstrumentor")
    return client.flush


def mlflow_(framework, url, callbacks):
    import mlflow

    mlflow.set_tracking_uri(url)
    mlflow.set_experiment("bench")
    logging.getLogger("mlflow").setLevel(logging.ERROR)  # Or it is timed printing a warning.
    flavour = {"openai_agents": "openai", "langgraph": "langchain"}.get(framework, framework)
    importlib.import_module(f"mlflow.{flavour}").autolog()
    return mlflow.flush_trace_async_logging


# name: (set-up, its options, whether it records content). A bare name is that tracer's default.
TRACERS = {
    "none": (lambda *_: lambda: None, {}, None),
    "runspan": (runspan_, {}, False),
    "runspan+sdk": (runspan_on_sdk, {}, False),
    "otel": (otel, {}, False),
    "openllmetry-off": (openllmetry, {"content": False}, False),
    "runspan+content": (runspan_, {"content": True}, True),  # It keeps a history's newest 64 kB.
    "runspan+all": (runspan_, {"content": True, "max_content_chars": 10**7}, True),
    "runspan+new": (runspan_, {"content": True, "history": "new"}, True),  # Each message goes once.
    "otel+content": (otel, {"content": True}, True),
    "openinference": (openinference, {}, True),
    "openllmetry": (openllmetry, {}, True),
    "logfire": (logfire_, {}, True),
    "langfuse": (langfuse_, {}, True),
    "mlflow": (mlflow_, {}, True),
}
