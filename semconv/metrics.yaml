# Every metric.
groups:
  - id: metric.gen_ai.client.inference.duration
    type: metric
    metric_name: gen_ai.client.inference.duration
    instrument: histogram
    unit: s
    stability: development
    brief: Time per model call.
    attributes:
      - {ref: gen_ai.operation.name}
      - {ref: gen_ai.provider.name}
      - {ref: gen_ai.request.model}
      - {ref: gen_ai.response.model}
      - {ref: server.address}
      - {ref: server.port}
      - {ref: error.type}
    annotations:
      buckets: &id001 [0.01, 0.02, 0.04, 0.08, 0.16, 0.32, 0.64, 1.28, 2.56, 5.12, 10.24, 20.48, 40.96, 81.92]
  - id: metric.gen_ai.client.inference.time_to_first_chunk
    type: metric
    metric_name: gen_ai.client.inference.time_to_first_chunk
    instrument: histogram
    unit: s
    stability: development
    brief: Time to the first chunk of a stream.
    attributes:
      - {ref: gen_ai.operation.name}
      - {ref: gen_ai.provider.name}
      - {ref: gen_ai.request.model}
      - {ref: gen_ai.response.model}
      - {ref: server.address}
      - {ref: server.port}
    annotations:
      buckets: *id001
  - id: metric.gen_ai.client.inference.time_per_output_chunk
    type: metric
    metric_name: gen_ai.client.inference.time_per_output_chunk
    instrument: histogram
    unit: s
    stability: development
    brief: Time between chunks.
    attributes:
      - {ref: gen_ai.operation.name}
      - {ref: gen_ai.provider.name}
      - {ref: gen_ai.request.model}
      - {ref: gen_ai.response.model}
      - {ref: server.address}
      - {ref: server.port}
    annotations:
      buckets: *id001
  - id: metric.gen_ai.client.inference.operation.input_tokens
    type: metric
    metric_name: gen_ai.client.inference.operation.input_tokens
    instrument: histogram
    unit: '{token}'
    stability: development
    brief: Input tokens per model call.
    attributes:
      - {ref: gen_ai.operation.name}
      - {ref: gen_ai.provider.name}
      - {ref: gen_ai.request.model}
      - {ref: gen_ai.response.model}
      - {ref: server.address}
      - {ref: server.port}
      - {ref: error.type}
    annotations:
      buckets: &id002 [1, 4, 16, 64, 256, 1024, 4096, 16384, 65536, 262144, 1048576, 4194304, 16777216, 67108864]
  - id: metric.gen_ai.client.inference.operation.output_tokens
    type: metric
    metric_name: gen_ai.client.inference.operation.output_tokens
    instrument: histogram
    unit: '{token}'
    stability: development
    brief: Output tokens per model call.
    attributes:
      - {ref: gen_ai.operation.name}
      - {ref: gen_ai.provider.name}
      - {ref: gen_ai.request.model}
      - {ref: gen_ai.response.model}
      - {ref: server.address}
      - {ref: server.port}
      - {ref: error.type}
    annotations:
      buckets: *id002
  - id: metric.gen_ai.client.inference.usage.input_tokens
    type: metric
    metric_name: gen_ai.client.inference.usage.input_tokens
    instrument: counter
    unit: '{token}'
    stability: development
    brief: Input tokens.
    attributes:
      - {ref: gen_ai.operation.name}
      - {ref: gen_ai.provider.name}
      - {ref: gen_ai.request.model}
      - {ref: gen_ai.response.model}
      - {ref: server.address}
      - {ref: server.port}
      - {ref: gen_ai.token.modality}
  - id: metric.gen_ai.client.inference.usage.output_tokens
    type: metric
    metric_name: gen_ai.client.inference.usage.output_tokens
    instrument: counter
    unit: '{token}'
    stability: development
    brief: Output tokens.
    attributes:
      - {ref: gen_ai.operation.name}
      - {ref: gen_ai.provider.name}
      - {ref: gen_ai.request.model}
      - {ref: gen_ai.response.model}
      - {ref: server.address}
      - {ref: server.port}
      - {ref: gen_ai.token.modality}
  - id: metric.gen_ai.client.inference.usage.cache_read.input_tokens
    type: metric
    metric_name: gen_ai.client.inference.usage.cache_read.input_tokens
    instrument: counter
    unit: '{token}'
    stability: development
    brief: Input tokens read from a cache.
    attributes:
      - {ref: gen_ai.operation.name}
      - {ref: gen_ai.provider.name}
      - {ref: gen_ai.request.model}
      - {ref: gen_ai.response.model}
      - {ref: server.address}
      - {ref: server.port}
      - {ref: gen_ai.token.modality}
  - id: metric.gen_ai.client.inference.usage.cache_write.input_tokens
    type: metric
    metric_name: gen_ai.client.inference.usage.cache_write.input_tokens
    instrument: counter
    unit: '{token}'
    stability: development
    brief: Input tokens written to a cache.
    attributes:
      - {ref: gen_ai.operation.name}
      - {ref: gen_ai.provider.name}
      - {ref: gen_ai.request.model}
      - {ref: gen_ai.response.model}
      - {ref: server.address}
      - {ref: server.port}
      - {ref: gen_ai.token.modality}
  - id: metric.gen_ai.client.inference.usage.reasoning.output_tokens
    type: metric
    metric_name: gen_ai.client.inference.usage.reasoning.output_tokens
    instrument: counter
    unit: '{token}'
    stability: development
    brief: Reasoning tokens.
    attributes:
      - {ref: gen_ai.operation.name}
      - {ref: gen_ai.provider.name}
      - {ref: gen_ai.request.model}
      - {ref: gen_ai.response.model}
      - {ref: server.address}
      - {ref: server.port}
  - id: metric.runspan.usage.cost
    type: metric
    metric_name: runspan.usage.cost
    instrument: counter
    unit: '{USD}'
    stability: development
    brief: What model calls cost, in US dollars.
    attributes:
      - {ref: gen_ai.operation.name}
      - {ref: gen_ai.provider.name}
      - {ref: gen_ai.request.model}
      - {ref: gen_ai.response.model}
      - {ref: server.address}
      - {ref: server.port}
      - {ref: runspan.usage.cost_source}
  - id: metric.runspan.score
    type: metric
    metric_name: runspan.score
    instrument: histogram
    unit: '{score}'
    stability: development
    brief: The value of each score, or 0 for a negative one.
    attributes:
      - {ref: gen_ai.evaluation.name}
    annotations:
      buckets: [0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1, 2, 3, 4, 5, 10, 100]
  - id: metric.runspan.score.below_zero
    type: metric
    metric_name: runspan.score.below_zero
    instrument: counter
    unit: '{score}'
    stability: development
    brief: How far negative scores are below 0.
    attributes:
      - {ref: gen_ai.evaluation.name}
  - id: metric.runspan.score.verdicts
    type: metric
    metric_name: runspan.score.verdicts
    instrument: counter
    unit: '{score}'
    stability: development
    brief: Scores that have a label or a threshold.
    attributes:
      - {ref: gen_ai.evaluation.name}
      - {ref: gen_ai.evaluation.score.label}
      - {ref: runspan.eval.passed}
  - id: metric.gen_ai.client.embeddings.duration
    type: metric
    metric_name: gen_ai.client.embeddings.duration
    instrument: histogram
    unit: s
    stability: development
    brief: Time per embeddings call.
    attributes:
      - {ref: gen_ai.operation.name}
      - {ref: gen_ai.provider.name}
      - {ref: gen_ai.request.model}
      - {ref: gen_ai.response.model}
      - {ref: server.address}
      - {ref: server.port}
      - {ref: error.type}
    annotations:
      buckets: *id001
  - id: metric.gen_ai.client.embeddings.operation.input_tokens
    type: metric
    metric_name: gen_ai.client.embeddings.operation.input_tokens
    instrument: histogram
    unit: '{token}'
    stability: development
    brief: Tokens per embeddings call.
    attributes:
      - {ref: gen_ai.operation.name}
      - {ref: gen_ai.provider.name}
      - {ref: gen_ai.request.model}
      - {ref: gen_ai.response.model}
      - {ref: server.address}
      - {ref: server.port}
      - {ref: error.type}
    annotations:
      buckets: *id002
  - id: metric.gen_ai.invoke_agent.duration
    type: metric
    metric_name: gen_ai.invoke_agent.duration
    instrument: histogram
    unit: s
    stability: development
    brief: Time per agent or workflow.
    attributes:
      - {ref: gen_ai.operation.name}
      - {ref: gen_ai.agent.name}
      - {ref: gen_ai.request.model}
      - {ref: error.type}
    annotations:
      buckets: &id004 [0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 6.4, 12.8, 25.6, 51.2, 102.4, 204.8, 409.6, 900, 1800, 3600, 7200, 14400, 43200,
        86400]
  - id: metric.gen_ai.invoke_agent.inference_calls
    type: metric
    metric_name: gen_ai.invoke_agent.inference_calls
    instrument: histogram
    unit: '{inference_call}'
    stability: development
    brief: Model calls per agent run.
    attributes:
      - {ref: gen_ai.operation.name}
      - {ref: gen_ai.agent.name}
    annotations:
      buckets: &id003 [1, 2, 4, 8, 16, 32, 64, 128]
  - id: metric.gen_ai.invoke_agent.tool_calls
    type: metric
    metric_name: gen_ai.invoke_agent.tool_calls
    instrument: histogram
    unit: '{tool_call}'
    stability: development
    brief: Tool calls per agent run.
    attributes:
      - {ref: gen_ai.operation.name}
      - {ref: gen_ai.agent.name}
    annotations:
      buckets: *id003
  - id: metric.gen_ai.execute_tool.duration
    type: metric
    metric_name: gen_ai.execute_tool.duration
    instrument: histogram
    unit: s
    stability: development
    brief: Time per tool call.
    attributes:
      - {ref: gen_ai.tool.name}
      - {ref: gen_ai.tool.type}
      - {ref: gen_ai.agent.name}
      - {ref: error.type}
      - {ref: runspan.outcome}
    annotations:
      buckets: *id001
  - id: metric.gen_ai.retrieval.duration
    type: metric
    metric_name: gen_ai.retrieval.duration
    instrument: histogram
    unit: s
    stability: development
    brief: Time per search.
    attributes:
      - {ref: gen_ai.operation.name}
      - {ref: error.type}
    annotations:
      buckets: *id001
  - id: metric.runspan.workflow.executions
    type: metric
    metric_name: runspan.workflow.executions
    instrument: counter
    unit: '{execution}'
    stability: development
    brief: Ended workflow scopes.
    attributes:
      - {ref: runspan.outcome}
  - id: metric.runspan.task.executions
    type: metric
    metric_name: runspan.task.executions
    instrument: counter
    unit: '{execution}'
    stability: development
    brief: Ended task scopes.
    attributes:
      - {ref: runspan.outcome}
  - id: metric.runspan.dispatch.executions
    type: metric
    metric_name: runspan.dispatch.executions
    instrument: counter
    unit: '{execution}'
    stability: development
    brief: Ended dispatch scopes.
    attributes:
      - {ref: runspan.outcome}
  - id: metric.runspan.task.attempts
    type: metric
    metric_name: runspan.task.attempts
    instrument: counter
    unit: '{attempt}'
    stability: development
    brief: Attempts started.
    attributes: []
  - id: metric.runspan.task.retries
    type: metric
    metric_name: runspan.task.retries
    instrument: counter
    unit: '{retry}'
    stability: development
    brief: Retries scheduled.
    attributes: []
  - id: metric.runspan.task.duration
    type: metric
    metric_name: runspan.task.duration
    instrument: histogram
    unit: s
    stability: development
    brief: Time per task that was not skipped.
    attributes:
      - {ref: runspan.outcome}
    annotations:
      buckets: *id004
  - id: metric.runspan.attempt.duration
    type: metric
    metric_name: runspan.attempt.duration
    instrument: histogram
    unit: s
    stability: development
    brief: Time per attempt.
    attributes:
      - {ref: runspan.outcome}
    annotations:
      buckets: *id004
  - id: metric.runspan.operation.duration
    type: metric
    metric_name: runspan.operation.duration
    instrument: histogram
    unit: s
    stability: development
    brief: Time per operation.
    attributes:
      - {ref: runspan.outcome}
      - {ref: runspan.operation.name}
    annotations:
      buckets: *id001
  - id: metric.runspan.sink.dropped
    type: metric
    metric_name: runspan.sink.dropped
    instrument: counter
    unit: '{event}'
    stability: development
    brief: Events that a sink did not get.
    attributes:
      - {ref: runspan.sink.name}
      - {ref: runspan.drop.reason}
  - id: metric.runspan.sink.errors
    type: metric
    metric_name: runspan.sink.errors
    instrument: counter
    unit: '{error}'
    stability: development
    brief: Failures of a sink.
    attributes:
      - {ref: runspan.sink.name}
  - id: metric.gen_ai.client.operation.duration
    type: metric
    metric_name: gen_ai.client.operation.duration
    instrument: histogram
    unit: s
    stability: development
    brief: Time per model call, with `older_names`.
    attributes:
      - {ref: gen_ai.operation.name}
      - {ref: gen_ai.provider.name}
      - {ref: gen_ai.request.model}
      - {ref: gen_ai.response.model}
      - {ref: server.address}
      - {ref: server.port}
      - {ref: gen_ai.system}
      - {ref: error.type}
    annotations:
      buckets: *id001
    deprecated: {reason: obsoleted}
  - id: metric.gen_ai.client.token.usage
    type: metric
    metric_name: gen_ai.client.token.usage
    instrument: histogram
    unit: '{token}'
    stability: development
    brief: Tokens per model call, with `older_names`.
    attributes:
      - {ref: gen_ai.operation.name}
      - {ref: gen_ai.provider.name}
      - {ref: gen_ai.request.model}
      - {ref: gen_ai.response.model}
      - {ref: server.address}
      - {ref: server.port}
      - {ref: gen_ai.system}
      - {ref: gen_ai.token.type}
    annotations:
      buckets: *id002
    deprecated: {reason: obsoleted}
  - id: metric.gen_ai.client.operation.time_to_first_chunk
    type: metric
    metric_name: gen_ai.client.operation.time_to_first_chunk
    instrument: histogram
    unit: s
    stability: development
    brief: Time to the first chunk, with `older_names`.
    attributes:
      - {ref: gen_ai.operation.name}
      - {ref: gen_ai.provider.name}
      - {ref: gen_ai.request.model}
      - {ref: gen_ai.response.model}
      - {ref: server.address}
      - {ref: server.port}
    annotations:
      buckets: *id001
    deprecated: {reason: obsoleted}
  - id: metric.gen_ai.client.operation.time_per_output_chunk
    type: metric
    metric_name: gen_ai.client.operation.time_per_output_chunk
    instrument: histogram
    unit: s
    stability: development
    brief: Time between chunks, with `older_names`.
    attributes:
      - {ref: gen_ai.operation.name}
      - {ref: gen_ai.provider.name}
      - {ref: gen_ai.request.model}
      - {ref: gen_ai.response.model}
      - {ref: server.address}
      - {ref: server.port}
    annotations:
      buckets: *id001
    deprecated: {reason: obsoleted}
  - id: metric.gen_ai.invoke_workflow.duration
    type: metric
    metric_name: gen_ai.invoke_workflow.duration
    instrument: histogram
    unit: s
    stability: development
    brief: Time per workflow, with `older_names`.
    attributes:
      - {ref: gen_ai.workflow.name}
      - {ref: error.type}
    annotations:
      buckets: *id004
    deprecated: {reason: obsoleted}
