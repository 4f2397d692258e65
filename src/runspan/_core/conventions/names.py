"""The names that runspan emits. Generated from semconv/ by semconv/generate.py."""

# ruff: noqa: E501, I001
# fmt: off
from opentelemetry.semconv.attributes import error_attributes, exception_attributes, server_attributes

GEN_AI_OPERATION_NAME = "gen_ai.operation.name"
GEN_AI_PROVIDER_NAME = "gen_ai.provider.name"
GEN_AI_AGENT_NAME = "gen_ai.agent.name"
GEN_AI_AGENT_DESCRIPTION = "gen_ai.agent.description"
GEN_AI_CONVERSATION_ID = "gen_ai.conversation.id"
GEN_AI_DATA_SOURCE_ID = "gen_ai.data_source.id"
GEN_AI_OUTPUT_TYPE = "gen_ai.output.type"
GEN_AI_REQUEST_MODEL = "gen_ai.request.model"
GEN_AI_REQUEST_STREAM = "gen_ai.request.stream"
GEN_AI_REQUEST_MAX_TOKENS = "gen_ai.request.max_tokens"
GEN_AI_REQUEST_TEMPERATURE = "gen_ai.request.temperature"
GEN_AI_REQUEST_TOP_P = "gen_ai.request.top_p"
GEN_AI_REQUEST_TOP_K = "gen_ai.request.top_k"
GEN_AI_REQUEST_FREQUENCY_PENALTY = "gen_ai.request.frequency_penalty"
GEN_AI_REQUEST_PRESENCE_PENALTY = "gen_ai.request.presence_penalty"
GEN_AI_REQUEST_STOP_SEQUENCES = "gen_ai.request.stop_sequences"
GEN_AI_REQUEST_SEED = "gen_ai.request.seed"
GEN_AI_REQUEST_CHOICE_COUNT = "gen_ai.request.choice.count"
GEN_AI_REQUEST_REASONING_LEVEL = "gen_ai.request.reasoning.level"
GEN_AI_REQUEST_PREVIOUS_RESPONSE_ID = "gen_ai.request.previous_response.id"
GEN_AI_REQUEST_ENCODING_FORMATS = "gen_ai.request.encoding_formats"
GEN_AI_RESPONSE_ID = "gen_ai.response.id"
GEN_AI_RESPONSE_MODEL = "gen_ai.response.model"
GEN_AI_RESPONSE_FINISH_REASONS = "gen_ai.response.finish_reasons"
GEN_AI_RESPONSE_TIME_TO_FIRST_CHUNK = "gen_ai.response.time_to_first_chunk"
GEN_AI_USAGE_INPUT_TOKENS = "gen_ai.usage.input_tokens"
GEN_AI_USAGE_OUTPUT_TOKENS = "gen_ai.usage.output_tokens"
GEN_AI_USAGE_CACHE_READ_INPUT_TOKENS = "gen_ai.usage.cache_read.input_tokens"
GEN_AI_USAGE_CACHE_WRITE_INPUT_TOKENS = "gen_ai.usage.cache_write.input_tokens"
GEN_AI_USAGE_REASONING_OUTPUT_TOKENS = "gen_ai.usage.reasoning.output_tokens"
GEN_AI_USAGE_TEXT_INPUT_TOKENS = "gen_ai.usage.text.input_tokens"
GEN_AI_USAGE_TEXT_OUTPUT_TOKENS = "gen_ai.usage.text.output_tokens"
GEN_AI_USAGE_TEXT_CACHE_READ_INPUT_TOKENS = "gen_ai.usage.text.cache_read.input_tokens"
GEN_AI_USAGE_IMAGE_INPUT_TOKENS = "gen_ai.usage.image.input_tokens"
GEN_AI_USAGE_IMAGE_OUTPUT_TOKENS = "gen_ai.usage.image.output_tokens"
GEN_AI_USAGE_IMAGE_CACHE_READ_INPUT_TOKENS = "gen_ai.usage.image.cache_read.input_tokens"
GEN_AI_USAGE_AUDIO_INPUT_TOKENS = "gen_ai.usage.audio.input_tokens"
GEN_AI_USAGE_AUDIO_OUTPUT_TOKENS = "gen_ai.usage.audio.output_tokens"
GEN_AI_USAGE_AUDIO_CACHE_READ_INPUT_TOKENS = "gen_ai.usage.audio.cache_read.input_tokens"
OPENAI_REQUEST_SERVICE_TIER = "openai.request.service_tier"
OPENAI_RESPONSE_SERVICE_TIER = "openai.response.service_tier"
AWS_BEDROCK_GUARDRAIL_ID = "aws.bedrock.guardrail.id"
GEN_AI_TOKEN_MODALITY = "gen_ai.token.modality"
GEN_AI_INPUT_MESSAGES = "gen_ai.input.messages"
GEN_AI_OUTPUT_MESSAGES = "gen_ai.output.messages"
GEN_AI_SYSTEM_INSTRUCTIONS = "gen_ai.system_instructions"
GEN_AI_TOOL_DEFINITIONS = "gen_ai.tool.definitions"
GEN_AI_TOOL_NAME = "gen_ai.tool.name"
GEN_AI_TOOL_TYPE = "gen_ai.tool.type"
GEN_AI_TOOL_DESCRIPTION = "gen_ai.tool.description"
GEN_AI_TOOL_CALL_ID = "gen_ai.tool.call.id"
GEN_AI_TOOL_CALL_ARGUMENTS = "gen_ai.tool.call.arguments"
GEN_AI_TOOL_CALL_RESULT = "gen_ai.tool.call.result"
GEN_AI_EMBEDDINGS_DIMENSION_COUNT = "gen_ai.embeddings.dimension.count"
GEN_AI_RETRIEVAL_TOP_K = "gen_ai.retrieval.top_k"
GEN_AI_RETRIEVAL_QUERY_TEXT = "gen_ai.retrieval.query.text"
GEN_AI_RETRIEVAL_DOCUMENTS = "gen_ai.retrieval.documents"
GEN_AI_EVALUATION_NAME = "gen_ai.evaluation.name"
GEN_AI_EVALUATION_SCORE_VALUE = "gen_ai.evaluation.score.value"
GEN_AI_EVALUATION_SCORE_LABEL = "gen_ai.evaluation.score.label"
GEN_AI_EVALUATION_EXPLANATION = "gen_ai.evaluation.explanation"
GEN_AI_TASK_INPUT = "gen_ai.task.input"
GEN_AI_TASK_OUTPUT = "gen_ai.task.output"
GEN_AI_PROMPT_NAME = "gen_ai.prompt.name"
GEN_AI_PROMPT_VERSION = "gen_ai.prompt.version"
GEN_AI_TRANSFER_MODE = "gen_ai.transfer.mode"
GEN_AI_TRANSFER_TARGET_NAME = "gen_ai.transfer.target.name"
SESSION_ID = "session.id"
ERROR_TYPE = error_attributes.ERROR_TYPE
EXCEPTION_TYPE = exception_attributes.EXCEPTION_TYPE
EXCEPTION_MESSAGE = exception_attributes.EXCEPTION_MESSAGE
EXCEPTION_STACKTRACE = exception_attributes.EXCEPTION_STACKTRACE
SERVER_ADDRESS = server_attributes.SERVER_ADDRESS
SERVER_PORT = server_attributes.SERVER_PORT
MCP_METHOD_NAME = "mcp.method.name"
MCP_PROTOCOL_VERSION = "mcp.protocol.version"
RPC_STATUS_CODE = "rpc.status_code"
PROCESS_EXIT_CODE = "process.exit.code"
RUNSPAN_SCOPE = "runspan.scope"
RUNSPAN_OUTCOME = "runspan.outcome"
RUNSPAN_OUTCOME_REASON = "runspan.outcome.reason"
RUNSPAN_RUN_ID = "runspan.run.id"
RUNSPAN_PRINCIPAL_ID = "runspan.principal.id"
RUNSPAN_TENANT_ID = "runspan.tenant.id"
RUNSPAN_TIME_ESTIMATED = "runspan.time.estimated"
RUNSPAN_TASK_NAME = "runspan.task.name"
RUNSPAN_TASK_CACHE_HIT = "runspan.task.cache_hit"
RUNSPAN_ATTEMPT_NUMBER = "runspan.attempt.number"
RUNSPAN_ATTEMPT_SATISFIED = "runspan.attempt.satisfied"
RUNSPAN_DISPATCH_COMPLETED = "runspan.dispatch.completed"
RUNSPAN_TURN_NUMBER = "runspan.turn.number"
RUNSPAN_OPERATION_NAME = "runspan.operation.name"
RUNSPAN_USAGE_INPUT_TOKENS = "runspan.usage.input_tokens"
RUNSPAN_USAGE_OUTPUT_TOKENS = "runspan.usage.output_tokens"
RUNSPAN_USAGE_CACHE_READ_TOKENS = "runspan.usage.cache_read_tokens"
RUNSPAN_USAGE_CACHE_WRITE_TOKENS = "runspan.usage.cache_write_tokens"
RUNSPAN_USAGE_COST = "runspan.usage.cost"
RUNSPAN_USAGE_COMPLETE = "runspan.usage.complete"
RUNSPAN_USAGE_COST_COMPLETE = "runspan.usage.cost_complete"
RUNSPAN_USAGE_COST_SOURCE = "runspan.usage.cost_source"
RUNSPAN_USAGE_CACHE_WRITE_1H_TOKENS = "runspan.usage.cache_write_1h_tokens"
RUNSPAN_RESPONSE_SERVICE_TIER = "runspan.response.service_tier"
RUNSPAN_RESPONSE_SPEED = "runspan.response.speed"
RUNSPAN_RESPONSE_INFERENCE_GEO = "runspan.response.inference_geo"
RUNSPAN_USAGE_VIDEO_INPUT_TOKENS = "runspan.usage.video.input_tokens"
RUNSPAN_USAGE_VIDEO_OUTPUT_TOKENS = "runspan.usage.video.output_tokens"
RUNSPAN_USAGE_VIDEO_CACHE_READ_INPUT_TOKENS = "runspan.usage.video.cache_read.input_tokens"
RUNSPAN_USAGE_WEB_SEARCHES = "runspan.usage.web_searches"
RUNSPAN_USAGE_STORAGE_SEARCHES = "runspan.usage.storage_searches"
RUNSPAN_USAGE_CODE_EXECUTIONS = "runspan.usage.code_executions"
RUNSPAN_USAGE_OTHER_CHARGES = "runspan.usage.other_charges"
RUNSPAN_USAGE_INPUT_AUDIO_SECONDS = "runspan.usage.input_audio_seconds"
RUNSPAN_USAGE_OTHER_MODELS = "runspan.usage.other_models"
RUNSPAN_REQUEST_ID = "runspan.request.id"
RUNSPAN_REQUEST_RETRIES = "runspan.request.retries"
RUNSPAN_RESPONSE_CACHED = "runspan.response.cached"
RUNSPAN_TAGS = "runspan.tags"
RUNSPAN_LIFTED = "runspan.lifted"
RUNSPAN_RUN_OUTCOME = "runspan.run.outcome"
RUNSPAN_ADDED = "runspan.added"
RUNSPAN_DERIVED = "runspan.derived"
RUNSPAN_KEEP_SHARE = "runspan.keep.share"
RUNSPAN_WARNING_REPEATS = "runspan.warning.repeats"
RUNSPAN_EVENTS_OMITTED = "runspan.events.omitted"
RUNSPAN_FINDING_TOTAL = "runspan.finding.total"
RUNSPAN_FINDING_OVERFLOW_WRITTEN = "runspan.finding.overflow.written"
RUNSPAN_FINDING_OVERFLOW_OMITTED = "runspan.finding.overflow.omitted"
RUNSPAN_EVAL_TARGET = "runspan.eval.target"
RUNSPAN_EVAL_TARGET_REF = "runspan.eval.target_ref"
RUNSPAN_EVAL_BY = "runspan.eval.by"
RUNSPAN_EVAL_JUDGE = "runspan.eval.judge"
RUNSPAN_EVAL_JUDGE_VERSION = "runspan.eval.judge_version"
RUNSPAN_EVAL_SESSION = "runspan.eval.session"
RUNSPAN_EVAL_PASSED = "runspan.eval.passed"
RUNSPAN_EVAL_THRESHOLD = "runspan.eval.threshold"
RUNSPAN_EVAL_EVALUATOR = "runspan.eval.evaluator"
RUNSPAN_EVAL_UNPARENTED = "runspan.eval.unparented"
RUNSPAN_SINK_NAME = "runspan.sink.name"
RUNSPAN_DROP_REASON = "runspan.drop.reason"
GEN_AI_SYSTEM = "gen_ai.system"
GEN_AI_WORKFLOW_NAME = "gen_ai.workflow.name"
GEN_AI_USAGE_PROMPT_TOKENS = "gen_ai.usage.prompt_tokens"
GEN_AI_USAGE_COMPLETION_TOKENS = "gen_ai.usage.completion_tokens"
GEN_AI_USAGE_CACHE_CREATION_INPUT_TOKENS = "gen_ai.usage.cache_creation.input_tokens"
GEN_AI_TOKEN_TYPE = "gen_ai.token.type"
GEN_AI_PROMPT = "gen_ai.prompt"
GEN_AI_COMPLETION = "gen_ai.completion"

TYPES = {
    "gen_ai.operation.name": "string",
    "gen_ai.provider.name": "string",
    "gen_ai.agent.name": "string",
    "gen_ai.agent.description": "string",
    "gen_ai.conversation.id": "string",
    "gen_ai.data_source.id": "string",
    "gen_ai.output.type": "string",
    "gen_ai.request.model": "string",
    "gen_ai.request.stream": "boolean",
    "gen_ai.request.max_tokens": "int",
    "gen_ai.request.temperature": "double",
    "gen_ai.request.top_p": "double",
    "gen_ai.request.top_k": "int",
    "gen_ai.request.frequency_penalty": "double",
    "gen_ai.request.presence_penalty": "double",
    "gen_ai.request.stop_sequences": "string[]",
    "gen_ai.request.seed": "int",
    "gen_ai.request.choice.count": "int",
    "gen_ai.request.reasoning.level": "string",
    "gen_ai.request.previous_response.id": "string",
    "gen_ai.request.encoding_formats": "string[]",
    "gen_ai.response.id": "string",
    "gen_ai.response.model": "string",
    "gen_ai.response.finish_reasons": "string[]",
    "gen_ai.response.time_to_first_chunk": "double",
    "gen_ai.usage.input_tokens": "int",
    "gen_ai.usage.output_tokens": "int",
    "gen_ai.usage.cache_read.input_tokens": "int",
    "gen_ai.usage.cache_write.input_tokens": "int",
    "gen_ai.usage.reasoning.output_tokens": "int",
    "gen_ai.usage.text.input_tokens": "int",
    "gen_ai.usage.text.output_tokens": "int",
    "gen_ai.usage.text.cache_read.input_tokens": "int",
    "gen_ai.usage.image.input_tokens": "int",
    "gen_ai.usage.image.output_tokens": "int",
    "gen_ai.usage.image.cache_read.input_tokens": "int",
    "gen_ai.usage.audio.input_tokens": "int",
    "gen_ai.usage.audio.output_tokens": "int",
    "gen_ai.usage.audio.cache_read.input_tokens": "int",
    "openai.request.service_tier": "string",
    "openai.response.service_tier": "string",
    "aws.bedrock.guardrail.id": "string",
    "gen_ai.token.modality": "string",
    "gen_ai.input.messages": "any",
    "gen_ai.output.messages": "any",
    "gen_ai.system_instructions": "any",
    "gen_ai.tool.definitions": "any",
    "gen_ai.tool.name": "string",
    "gen_ai.tool.type": "string",
    "gen_ai.tool.description": "string",
    "gen_ai.tool.call.id": "string",
    "gen_ai.tool.call.arguments": "any",
    "gen_ai.tool.call.result": "any",
    "gen_ai.embeddings.dimension.count": "int",
    "gen_ai.retrieval.top_k": "int",
    "gen_ai.retrieval.query.text": "string",
    "gen_ai.retrieval.documents": "any",
    "gen_ai.evaluation.name": "string",
    "gen_ai.evaluation.score.value": "double",
    "gen_ai.evaluation.score.label": "string",
    "gen_ai.evaluation.explanation": "string",
    "gen_ai.task.input": "string",
    "gen_ai.task.output": "string",
    "gen_ai.prompt.name": "string",
    "gen_ai.prompt.version": "string",
    "gen_ai.transfer.mode": "string",
    "gen_ai.transfer.target.name": "string",
    "session.id": "string",
    "error.type": "string",
    "exception.type": "string",
    "exception.message": "string",
    "exception.stacktrace": "string",
    "server.address": "string",
    "server.port": "int",
    "mcp.method.name": "string",
    "mcp.protocol.version": "string",
    "rpc.status_code": "string",
    "process.exit.code": "int",
    "runspan.scope": "string",
    "runspan.outcome": "string",
    "runspan.outcome.reason": "string",
    "runspan.run.id": "string",
    "runspan.principal.id": "string",
    "runspan.tenant.id": "string",
    "runspan.time.estimated": "boolean",
    "runspan.task.name": "string",
    "runspan.task.cache_hit": "boolean",
    "runspan.attempt.number": "int",
    "runspan.attempt.satisfied": "boolean",
    "runspan.dispatch.completed": "boolean",
    "runspan.turn.number": "int",
    "runspan.operation.name": "string",
    "runspan.usage.input_tokens": "int",
    "runspan.usage.output_tokens": "int",
    "runspan.usage.cache_read_tokens": "int",
    "runspan.usage.cache_write_tokens": "int",
    "runspan.usage.cost": "double",
    "runspan.usage.complete": "boolean",
    "runspan.usage.cost_complete": "boolean",
    "runspan.usage.cost_source": "string",
    "runspan.usage.cache_write_1h_tokens": "int",
    "runspan.response.service_tier": "string",
    "runspan.response.speed": "string",
    "runspan.response.inference_geo": "string",
    "runspan.usage.video.input_tokens": "int",
    "runspan.usage.video.output_tokens": "int",
    "runspan.usage.video.cache_read.input_tokens": "int",
    "runspan.usage.web_searches": "int",
    "runspan.usage.storage_searches": "int",
    "runspan.usage.code_executions": "int",
    "runspan.usage.other_charges": "int",
    "runspan.usage.input_audio_seconds": "double",
    "runspan.usage.other_models": "string",
    "runspan.request.id": "string",
    "runspan.request.retries": "int",
    "runspan.response.cached": "boolean",
    "runspan.tags": "string[]",
    "runspan.lifted": "string[]",
    "runspan.run.outcome": "string",
    "runspan.added": "string[]",
    "runspan.derived": "string[]",
    "runspan.keep.share": "double",
    "runspan.warning.repeats": "int",
    "runspan.events.omitted": "int",
    "runspan.finding.total": "template[int]",
    "runspan.finding.overflow.written": "int",
    "runspan.finding.overflow.omitted": "int",
    "runspan.eval.target": "string",
    "runspan.eval.target_ref": "string",
    "runspan.eval.by": "string",
    "runspan.eval.judge": "string",
    "runspan.eval.judge_version": "string",
    "runspan.eval.session": "string",
    "runspan.eval.passed": "boolean",
    "runspan.eval.threshold": "double",
    "runspan.eval.evaluator": "string",
    "runspan.eval.unparented": "string",
    "runspan.sink.name": "string",
    "runspan.drop.reason": "string",
    "gen_ai.system": "string",
    "gen_ai.workflow.name": "string",
    "gen_ai.usage.prompt_tokens": "int",
    "gen_ai.usage.completion_tokens": "int",
    "gen_ai.usage.cache_creation.input_tokens": "int",
    "gen_ai.token.type": "string",
    "gen_ai.prompt": "string",
    "gen_ai.completion": "string",
}

RENAMED = {
    "gen_ai.system": "gen_ai.provider.name",
    "gen_ai.workflow.name": "gen_ai.agent.name",
    "gen_ai.usage.prompt_tokens": "gen_ai.usage.input_tokens",
    "gen_ai.usage.completion_tokens": "gen_ai.usage.output_tokens",
    "gen_ai.usage.cache_creation.input_tokens": "gen_ai.usage.cache_write.input_tokens",
    "gen_ai.prompt": "gen_ai.input.messages",
    "gen_ai.completion": "gen_ai.output.messages",
}

_BUCKETS_1 = (0.01, 0.02, 0.04, 0.08, 0.16, 0.32, 0.64, 1.28, 2.56, 5.12, 10.24, 20.48, 40.96, 81.92)
_BUCKETS_2 = (1, 4, 16, 64, 256, 1024, 4096, 16384, 65536, 262144, 1048576, 4194304, 16777216, 67108864)
_BUCKETS_3 = (0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1, 2, 3, 4, 5, 10, 100)
_BUCKETS_4 = (0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 6.4, 12.8, 25.6, 51.2, 102.4, 204.8, 409.6, 900, 1800, 3600, 7200, 14400, 43200, 86400)
_BUCKETS_5 = (1, 2, 4, 8, 16, 32, 64, 128)

# Each metric's unit, description and, for a histogram, buckets.
METRICS: dict[str, tuple[str, str, tuple[float, ...] | None]] = {
    "gen_ai.client.inference.duration": (
        "s", "Time per model call.", _BUCKETS_1
    ),
    "gen_ai.client.inference.time_to_first_chunk": (
        "s", "Time to the first chunk of a stream.", _BUCKETS_1
    ),
    "gen_ai.client.inference.time_per_output_chunk": (
        "s", "Time between chunks.", _BUCKETS_1
    ),
    "gen_ai.client.inference.operation.input_tokens": (
        "{token}", "Input tokens per model call.", _BUCKETS_2
    ),
    "gen_ai.client.inference.operation.output_tokens": (
        "{token}", "Output tokens per model call.", _BUCKETS_2
    ),
    "gen_ai.client.inference.usage.input_tokens": (
        "{token}", "Input tokens.", None
    ),
    "gen_ai.client.inference.usage.output_tokens": (
        "{token}", "Output tokens.", None
    ),
    "gen_ai.client.inference.usage.cache_read.input_tokens": (
        "{token}", "Input tokens read from a cache.", None
    ),
    "gen_ai.client.inference.usage.cache_write.input_tokens": (
        "{token}", "Input tokens written to a cache.", None
    ),
    "gen_ai.client.inference.usage.reasoning.output_tokens": (
        "{token}", "Reasoning tokens.", None
    ),
    "runspan.usage.cost": (
        "{USD}", "What model calls cost, in US dollars.", None
    ),
    "runspan.score": (
        "{score}", "The value of each score, or 0 for a negative one.", _BUCKETS_3
    ),
    "runspan.score.below_zero": (
        "{score}", "How far negative scores are below 0.", None
    ),
    "runspan.score.verdicts": (
        "{score}", "Scores that have a label or a threshold.", None
    ),
    "gen_ai.client.embeddings.duration": (
        "s", "Time per embeddings call.", _BUCKETS_1
    ),
    "gen_ai.client.embeddings.operation.input_tokens": (
        "{token}", "Tokens per embeddings call.", _BUCKETS_2
    ),
    "gen_ai.invoke_agent.duration": (
        "s", "Time per agent or workflow.", _BUCKETS_4
    ),
    "gen_ai.invoke_agent.inference_calls": (
        "{inference_call}", "Model calls per agent run.", _BUCKETS_5
    ),
    "gen_ai.invoke_agent.tool_calls": (
        "{tool_call}", "Tool calls per agent run.", _BUCKETS_5
    ),
    "gen_ai.execute_tool.duration": (
        "s", "Time per tool call.", _BUCKETS_1
    ),
    "gen_ai.retrieval.duration": (
        "s", "Time per search.", _BUCKETS_1
    ),
    "runspan.workflow.executions": (
        "{execution}", "Ended workflow scopes.", None
    ),
    "runspan.task.executions": (
        "{execution}", "Ended task scopes.", None
    ),
    "runspan.dispatch.executions": (
        "{execution}", "Ended dispatch scopes.", None
    ),
    "runspan.task.attempts": (
        "{attempt}", "Attempts started.", None
    ),
    "runspan.task.retries": (
        "{retry}", "Retries scheduled.", None
    ),
    "runspan.task.duration": (
        "s", "Time per task that was not skipped.", _BUCKETS_4
    ),
    "runspan.attempt.duration": (
        "s", "Time per attempt.", _BUCKETS_4
    ),
    "runspan.operation.duration": (
        "s", "Time per operation.", _BUCKETS_1
    ),
    "runspan.sink.dropped": (
        "{event}", "Events that a sink did not get.", None
    ),
    "runspan.sink.errors": (
        "{error}", "Failures of a sink.", None
    ),
    "gen_ai.client.operation.duration": (
        "s", "Time per model call, with `older_names`.", _BUCKETS_1
    ),
    "gen_ai.client.token.usage": (
        "{token}", "Tokens per model call, with `older_names`.", _BUCKETS_2
    ),
    "gen_ai.client.operation.time_to_first_chunk": (
        "s", "Time to the first chunk, with `older_names`.", _BUCKETS_1
    ),
    "gen_ai.client.operation.time_per_output_chunk": (
        "s", "Time between chunks, with `older_names`.", _BUCKETS_1
    ),
    "gen_ai.invoke_workflow.duration": (
        "s", "Time per workflow, with `older_names`.", _BUCKETS_4
    ),
}
