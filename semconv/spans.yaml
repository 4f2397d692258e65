# Every span. `brief` is its name.
groups:
  - id: attributes.runspan.span
    type: attribute_group
    brief: What any span may have.
    attributes:
      - {ref: runspan.scope, requirement_level: required}
      - {ref: runspan.outcome, requirement_level: required}
      - {ref: runspan.outcome.reason}
      - {ref: error.type}
      - {ref: runspan.run.id}
      - {ref: runspan.principal.id}
      - {ref: runspan.tenant.id}
      - {ref: runspan.time.estimated}
      - {ref: runspan.events.omitted}
      - {ref: runspan.warning.repeats}
      - {ref: session.id}
      - {ref: runspan.tags}
  - id: span.runspan.workflow
    type: span
    span_kind: internal
    stability: development
    brief: '`invoke_workflow {name}`'
    extends: attributes.runspan.span
    attributes:
      - {ref: gen_ai.operation.name, requirement_level: required}
      - {ref: gen_ai.agent.name}
      - {ref: gen_ai.agent.description}
      - {ref: gen_ai.conversation.id}
      - {ref: gen_ai.input.messages}
      - {ref: gen_ai.output.messages}
      - {ref: runspan.usage.input_tokens}
      - {ref: runspan.usage.output_tokens}
      - {ref: runspan.usage.cache_read_tokens}
      - {ref: runspan.usage.cache_write_tokens}
      - {ref: runspan.usage.cost}
      - {ref: runspan.usage.cost_source}
      - {ref: runspan.usage.cost_complete}
  - id: span.runspan.task
    type: span
    span_kind: internal
    stability: development
    brief: '`task {name}`'
    extends: attributes.runspan.span
    attributes:
      - {ref: runspan.task.name}
      - {ref: runspan.task.cache_hit}
      - {ref: runspan.input.content}
      - {ref: runspan.output.content}
      - {ref: runspan.usage.input_tokens}
      - {ref: runspan.usage.output_tokens}
      - {ref: runspan.usage.cache_read_tokens}
      - {ref: runspan.usage.cache_write_tokens}
      - {ref: runspan.usage.cost}
      - {ref: runspan.usage.cost_source}
      - {ref: runspan.usage.cost_complete}
  - id: span.runspan.attempt
    type: span
    span_kind: internal
    stability: development
    brief: '`attempt`'
    extends: attributes.runspan.span
    attributes:
      - {ref: runspan.attempt.number, requirement_level: required}
      - {ref: runspan.attempt.satisfied}
      - {ref: runspan.input.content}
      - {ref: runspan.output.content}
      - {ref: runspan.usage.input_tokens}
      - {ref: runspan.usage.output_tokens}
      - {ref: runspan.usage.cache_read_tokens}
      - {ref: runspan.usage.cache_write_tokens}
      - {ref: runspan.usage.cost}
      - {ref: runspan.usage.cost_source}
      - {ref: runspan.usage.cost_complete}
  - id: span.runspan.dispatch
    type: span
    span_kind: internal
    stability: development
    brief: '`invoke_agent {name}`'
    extends: attributes.runspan.span
    attributes:
      - {ref: gen_ai.operation.name, requirement_level: required}
      - {ref: gen_ai.agent.name}
      - {ref: gen_ai.agent.description}
      - {ref: gen_ai.conversation.id}
      - {ref: gen_ai.request.model}
      - {ref: gen_ai.response.finish_reasons}
      - {ref: runspan.dispatch.completed}
      - {ref: runspan.finding.total}
      - {ref: gen_ai.input.messages}
      - {ref: gen_ai.output.messages}
      - {ref: gen_ai.system_instructions}
      - {ref: gen_ai.tool.definitions}
      - {ref: gen_ai.task.input}
      - {ref: gen_ai.task.output}
      - {ref: gen_ai.usage.input_tokens}
      - {ref: gen_ai.usage.output_tokens}
      - {ref: runspan.usage.input_tokens}
      - {ref: runspan.usage.output_tokens}
      - {ref: runspan.usage.cache_read_tokens}
      - {ref: runspan.usage.cache_write_tokens}
      - {ref: runspan.usage.cost}
      - {ref: runspan.usage.cost_source}
      - {ref: runspan.usage.cost_complete}
  - id: span.runspan.turn
    type: span
    span_kind: internal
    stability: development
    brief: '`turn`'
    extends: attributes.runspan.span
    attributes:
      - {ref: runspan.turn.number, requirement_level: required}
      - {ref: runspan.input.content}
      - {ref: runspan.output.content}
  - id: span.runspan.chat
    type: span
    span_kind: client
    stability: development
    brief: '`chat {model}`'
    extends: attributes.runspan.span
    attributes:
      - {ref: gen_ai.operation.name, requirement_level: required}
      - {ref: gen_ai.provider.name, requirement_level: required}
      - {ref: gen_ai.conversation.id}
      - {ref: gen_ai.output.type}
      - {ref: gen_ai.request.model}
      - {ref: gen_ai.request.stream}
      - {ref: gen_ai.request.max_tokens}
      - {ref: gen_ai.request.temperature}
      - {ref: gen_ai.request.top_p}
      - {ref: gen_ai.request.top_k}
      - {ref: gen_ai.request.frequency_penalty}
      - {ref: gen_ai.request.presence_penalty}
      - {ref: gen_ai.request.stop_sequences}
      - {ref: gen_ai.request.seed}
      - {ref: gen_ai.request.choice.count}
      - {ref: gen_ai.request.reasoning.level}
      - {ref: gen_ai.request.previous_response.id}
      - {ref: gen_ai.response.id}
      - {ref: gen_ai.response.model}
      - {ref: gen_ai.response.finish_reasons}
      - {ref: gen_ai.response.time_to_first_chunk}
      - {ref: server.address}
      - {ref: server.port}
      - {ref: gen_ai.usage.input_tokens}
      - {ref: gen_ai.usage.output_tokens}
      - {ref: gen_ai.usage.cache_read.input_tokens}
      - {ref: gen_ai.usage.cache_write.input_tokens}
      - {ref: gen_ai.usage.reasoning.output_tokens}
      - {ref: runspan.usage.cost}
      - {ref: runspan.usage.cost_source}
      - {ref: runspan.usage.cost_complete}
      - {ref: gen_ai.input.messages}
      - {ref: gen_ai.output.messages}
      - {ref: gen_ai.system_instructions}
      - {ref: gen_ai.tool.definitions}
      - {ref: runspan.request.id}
      - {ref: runspan.request.retries}
      - {ref: runspan.response.cached}
      - {ref: runspan.usage.cache_write_1h_tokens}
      - {ref: gen_ai.prompt.name}
      - {ref: gen_ai.prompt.version}
      - {ref: gen_ai.usage.text.input_tokens}
      - {ref: gen_ai.usage.text.output_tokens}
      - {ref: gen_ai.usage.text.cache_read.input_tokens}
      - {ref: gen_ai.usage.image.input_tokens}
      - {ref: gen_ai.usage.image.output_tokens}
      - {ref: gen_ai.usage.image.cache_read.input_tokens}
      - {ref: gen_ai.usage.audio.input_tokens}
      - {ref: gen_ai.usage.audio.output_tokens}
      - {ref: gen_ai.usage.audio.cache_read.input_tokens}
      - {ref: openai.request.service_tier}
      - {ref: openai.response.service_tier}
      - {ref: aws.bedrock.guardrail.id}
      - {ref: runspan.response.service_tier}
      - {ref: runspan.response.speed}
      - {ref: runspan.response.inference_geo}
      - {ref: runspan.usage.video.input_tokens}
      - {ref: runspan.usage.video.output_tokens}
      - {ref: runspan.usage.video.cache_read.input_tokens}
      - {ref: runspan.usage.web_searches}
      - {ref: runspan.usage.storage_searches}
      - {ref: runspan.usage.code_executions}
      - {ref: runspan.usage.other_charges}
      - {ref: runspan.usage.input_audio_seconds}
      - {ref: runspan.usage.other_models}
  - id: span.runspan.tool
    type: span
    span_kind: internal
    stability: development
    brief: '`execute_tool {name}`'
    extends: attributes.runspan.span
    attributes:
      - {ref: gen_ai.operation.name, requirement_level: required}
      - {ref: gen_ai.tool.name, requirement_level: required}
      - {ref: gen_ai.tool.call.id}
      - {ref: gen_ai.tool.type}
      - {ref: gen_ai.tool.description}
      - {ref: gen_ai.agent.name}
      - {ref: gen_ai.conversation.id}
      - {ref: gen_ai.tool.call.arguments}
      - {ref: gen_ai.tool.call.result}
      - {ref: runspan.tool.arguments.keys}
      - {ref: runspan.tool.result.type}
      - {ref: gen_ai.transfer.mode}
      - {ref: gen_ai.transfer.target.name}
  - id: span.runspan.embeddings
    type: span
    span_kind: client
    stability: development
    brief: '`embeddings {model}`'
    extends: attributes.runspan.span
    attributes:
      - {ref: gen_ai.operation.name, requirement_level: required}
      - {ref: gen_ai.provider.name, requirement_level: required}
      - {ref: gen_ai.request.model}
      - {ref: gen_ai.response.model}
      - {ref: gen_ai.request.encoding_formats}
      - {ref: gen_ai.embeddings.dimension.count}
      - {ref: gen_ai.usage.input_tokens}
      - {ref: server.address}
      - {ref: server.port}
      - {ref: runspan.input.content}
      - {ref: runspan.output.content}
      - {ref: runspan.request.id}
      - {ref: runspan.request.retries}
      - {ref: runspan.response.cached}
  - id: span.runspan.retrieval
    type: span
    span_kind: internal
    stability: development
    brief: '`retrieval {source}`'
    extends: attributes.runspan.span
    attributes:
      - {ref: gen_ai.operation.name, requirement_level: required}
      - {ref: gen_ai.data_source.id}
      - {ref: gen_ai.retrieval.top_k}
      - {ref: gen_ai.retrieval.query.text}
      - {ref: gen_ai.retrieval.documents}
  - id: span.runspan.operation
    type: span
    span_kind: internal
    stability: development
    brief: '`{name}`'
    extends: attributes.runspan.span
    attributes:
      - {ref: runspan.operation.name}
      - {ref: runspan.input.content}
      - {ref: runspan.output.content}
  - id: span.runspan.evaluation
    type: span
    span_kind: internal
    stability: development
    brief: '`runspan.evaluation`'
    extends: attributes.runspan.span
    attributes:
      - {ref: gen_ai.evaluation.name, requirement_level: required}
      - {ref: gen_ai.evaluation.score.value}
      - {ref: gen_ai.evaluation.score.label}
      - {ref: runspan.eval.target}
      - {ref: runspan.eval.target_ref}
      - {ref: runspan.eval.unparented}
  - id: span.runspan.checks
    type: span
    span_kind: internal
    stability: development
    brief: '`runspan.checks`'
    extends: attributes.runspan.span
    attributes:
      - {ref: runspan.check.checked}
      - {ref: runspan.check.findings}
      - {ref: runspan.check.not_applicable}
      - {ref: runspan.check.unreachable}
  - id: span.runspan.usage
    type: span
    span_kind: internal
    stability: development
    brief: '`runspan.usage`'
    extends: attributes.runspan.span
    attributes:
      - {ref: gen_ai.usage.input_tokens}
      - {ref: gen_ai.usage.output_tokens}
      - {ref: gen_ai.usage.cache_read.input_tokens}
      - {ref: gen_ai.usage.cache_write.input_tokens}
      - {ref: gen_ai.usage.reasoning.output_tokens}
      - {ref: runspan.usage.cost}
      - {ref: gen_ai.request.model}
      - {ref: gen_ai.provider.name}
