# Every attribute that runspan writes. After an edit, run `python semconv/generate.py`.
groups:
  - id: registry.conventions
    type: attribute_group
    brief: The conventions' attributes
    attributes:
      - {id: gen_ai.operation.name, type: string, stability: development, brief: 'The operation, which is also the first word of the
          span''s name.'}
      - {id: gen_ai.provider.name, type: string, stability: development, brief: Who serves the model; `unknown` if the caller did not
          say.}
      - {id: gen_ai.agent.name, type: string, stability: development, brief: The agent or workflow.}
      - {id: gen_ai.agent.description, type: string, stability: development, brief: What the agent or workflow is for.}
      - {id: gen_ai.conversation.id, type: string, stability: development, brief: 'The session, hashed unless the policy says raw.'}
      - {id: gen_ai.data_source.id, type: string, stability: development, brief: What was searched.}
      - {id: gen_ai.output.type, type: string, stability: development, brief: The kind of output asked for.}
      - {id: gen_ai.request.model, type: string, stability: development, brief: The model asked for.}
      - {id: gen_ai.request.stream, type: boolean, stability: development, brief: Set when the answer is streamed.}
      - {id: gen_ai.request.max_tokens, type: int, stability: development, brief: Request parameter.}
      - {id: gen_ai.request.temperature, type: double, stability: development, brief: Request parameter.}
      - {id: gen_ai.request.top_p, type: double, stability: development, brief: Request parameter.}
      - {id: gen_ai.request.top_k, type: int, stability: development, brief: Request parameter.}
      - {id: gen_ai.request.frequency_penalty, type: double, stability: development, brief: Request parameter.}
      - {id: gen_ai.request.presence_penalty, type: double, stability: development, brief: Request parameter.}
      - {id: gen_ai.request.stop_sequences, type: 'string[]', stability: development, brief: Request parameter.}
      - {id: gen_ai.request.seed, type: int, stability: development, brief: Request parameter.}
      - {id: gen_ai.request.choice.count, type: int, stability: development, brief: Request parameter.}
      - {id: gen_ai.request.reasoning.level, type: string, stability: development, brief: Request parameter.}
      - {id: gen_ai.request.previous_response.id, type: string, stability: development, brief: The response that this call continues.}
      - {id: gen_ai.request.encoding_formats, type: 'string[]', stability: development, brief: Request parameter.}
      - {id: gen_ai.response.id, type: string, stability: development, brief: The provider's id for the response.}
      - {id: gen_ai.response.model, type: string, stability: development, brief: The model that answered.}
      - {id: gen_ai.response.finish_reasons, type: 'string[]', stability: development, brief: Why the model stopped.}
      - {id: gen_ai.response.time_to_first_chunk, type: double, stability: development, brief: Seconds until a stream's first chunk.}
      - {id: gen_ai.usage.input_tokens, type: int, stability: development, brief: 'All input, with cache reads and writes.'}
      - {id: gen_ai.usage.output_tokens, type: int, stability: development, brief: 'All output, with reasoning.'}
      - {id: gen_ai.usage.cache_read.input_tokens, type: int, stability: development, brief: Part of the input.}
      - {id: gen_ai.usage.cache_write.input_tokens, type: int, stability: development, brief: Part of the input.}
      - {id: gen_ai.usage.reasoning.output_tokens, type: int, stability: development, brief: Part of the output.}
      - {id: gen_ai.usage.text.input_tokens, type: int, stability: development, brief: 'The part of the input that is text.'}
      - {id: gen_ai.usage.text.output_tokens, type: int, stability: development, brief: 'The part of the output that is text.'}
      - {id: gen_ai.usage.text.cache_read.input_tokens, type: int, stability: development, brief: 'The part of the cache read that is text.'}
      - {id: gen_ai.usage.image.input_tokens, type: int, stability: development, brief: 'The part of the input that is image.'}
      - {id: gen_ai.usage.image.output_tokens, type: int, stability: development, brief: 'The part of the output that is image.'}
      - {id: gen_ai.usage.image.cache_read.input_tokens, type: int, stability: development, brief: 'The part of the cache read that is image.'}
      - {id: gen_ai.usage.audio.input_tokens, type: int, stability: development, brief: 'The part of the input that is audio.'}
      - {id: gen_ai.usage.audio.output_tokens, type: int, stability: development, brief: 'The part of the output that is audio.'}
      - {id: gen_ai.usage.audio.cache_read.input_tokens, type: int, stability: development, brief: 'The part of the cache read that is audio.'}
      - {id: openai.request.service_tier, type: string, stability: development, brief: 'The tier asked for, unless it is `auto`.'}
      - {id: openai.response.service_tier, type: string, stability: development, brief: 'The tier that served the call.'}
      - {id: aws.bedrock.guardrail.id, type: string, stability: development, brief: 'The guardrail that the request names.'}
      - {id: gen_ai.token.modality, type: string, stability: development, brief: '`text`, `image`, `audio` or `unknown`.'}
      - {id: gen_ai.input.messages, type: any, stability: development, brief: The prompt. Needs `content`.}
      - {id: gen_ai.output.messages, type: any, stability: development, brief: The answer. Needs `content`.}
      - {id: gen_ai.system_instructions, type: any, stability: development, brief: The system prompt. Needs `content`.}
      - {id: gen_ai.tool.definitions, type: any, stability: development, brief: The tools on offer. Needs `content`.}
      - {id: gen_ai.tool.name, type: string, stability: development, brief: The tool.}
      - {id: gen_ai.tool.type, type: string, stability: development, brief: 'The kind of tool, such as `function`.'}
      - {id: gen_ai.tool.description, type: string, stability: development, brief: What the tool does.}
      - {id: gen_ai.tool.call.id, type: string, stability: development, brief: The id that the model gave the call.}
      - {id: gen_ai.tool.call.arguments, type: any, stability: development, brief: Arguments that are an object. Needs `tool_content`.}
      - {id: gen_ai.tool.call.result, type: any, stability: development, brief: A result that is an object. Needs `tool_content`.}
      - {id: gen_ai.embeddings.dimension.count, type: int, stability: development, brief: The length of each vector.}
      - {id: gen_ai.retrieval.top_k, type: int, stability: development, brief: How many documents were asked for.}
      - {id: gen_ai.retrieval.query.text, type: string, stability: development, brief: The query. Needs `content`.}
      - {id: gen_ai.retrieval.documents, type: any, stability: development, brief: What was found. Needs `content`.}
      - {id: gen_ai.evaluation.name, type: string, stability: development, brief: What was judged.}
      - {id: gen_ai.evaluation.score.value, type: double, stability: development, brief: The score.}
      - {id: gen_ai.evaluation.score.label, type: string, stability: development, brief: The score in words.}
      - {id: gen_ai.evaluation.explanation, type: string, stability: development, brief: The reason for the score. Needs `content`.}
      - {id: gen_ai.task.input, type: string, stability: development, brief: 'This turn''s prompt as text, under the `agentcore` profile.'}
      - {id: gen_ai.task.output, type: string, stability: development, brief: 'This turn''s answer as text, under the `agentcore` profile.'}
      - {id: gen_ai.prompt.name, type: string, stability: development, brief: 'The name of the prompt template.'}
      - {id: gen_ai.prompt.version, type: string, stability: development, brief: 'The version of the prompt template.'}
      - {id: gen_ai.transfer.mode, type: string, stability: development, brief: '`return_to_caller` or `pass_control`, on a tool call that hands work to an agent.'}
      - {id: gen_ai.transfer.target.name, type: string, stability: development, brief: 'The agent that a tool call hands work to.'}
      - {id: session.id, type: string, stability: development, brief: 'The session, under the `agentcore` profile.'}
      - {id: error.type, type: string, stability: stable, brief: 'The exception''s class, or the reason for the failure.'}
      - {id: exception.type, type: string, stability: stable, brief: The exception's class.}
      - {id: exception.message, type: string, stability: stable, brief: The exception's text. Needs `content`.}
      - {id: exception.stacktrace, type: string, stability: stable, brief: The stack trace. Needs `content`.}
      - {id: server.address, type: string, stability: stable, brief: The model's host.}
      - {id: server.port, type: int, stability: stable, brief: The model's port.}
      - {id: mcp.method.name, type: string, stability: development, brief: '`tools/call`, on a tool that an MCP server ran.'}
      - {id: mcp.protocol.version, type: string, stability: development, brief: The version that client and server agreed on.}
      - {id: rpc.status_code, type: string, stability: development, brief: The JSON-RPC code with which an MCP server refused a call.}
      - {id: process.exit.code, type: int, stability: development, brief: The exit code of an imported command or of a wrapped agent.}
  - id: registry.runspan
    type: attribute_group
    brief: runspan's own
    attributes:
      - {id: runspan.scope, type: string, stability: development, brief: 'The call that made the span, or else `evaluation`, `checks` or `usage`.'}
      - id: runspan.outcome
        type:
          members:
            - {id: done, value: done}
            - {id: failed, value: failed}
            - {id: cancelled, value: cancelled}
            - {id: skipped, value: skipped}
            - {id: rejected, value: rejected}
            - {id: paused, value: paused}
            - {id: abandoned, value: abandoned}
        stability: development
        brief: How the scope ended.
      - id: runspan.outcome.reason
        type:
          members:
            - {id: error, value: error}
            - {id: deadline, value: deadline}
            - {id: max_attempts, value: max_attempts}
            - {id: budget_exceeded, value: budget_exceeded}
            - {id: quota, value: quota}
            - {id: preflight_failed, value: preflight_failed}
            - {id: guard, value: guard}
        stability: development
        brief: Why it failed.
      - {id: runspan.run.id, type: string, stability: development, brief: 'The run, on its root.'}
      - {id: runspan.principal.id, type: string, stability: development, brief: 'Who the run is for, on root and agent spans.'}
      - {id: runspan.tenant.id, type: string, stability: development, brief: 'Their tenant, on root and agent spans.'}
      - {id: runspan.time.estimated, type: boolean, stability: development, brief: The source did not give the span's start or end.}
      - {id: runspan.task.name, type: string, stability: development, brief: The task.}
      - {id: runspan.task.cache_hit, type: boolean, stability: development, brief: The task's result came from a cache.}
      - {id: runspan.attempt.number, type: int, stability: development, brief: From 1 within the parent.}
      - {id: runspan.attempt.satisfied, type: boolean, stability: development, brief: Whether the attempt met its checks.}
      - {id: runspan.dispatch.completed, type: boolean, stability: development, brief: Whether the agent said that it had finished.}
      - {id: runspan.turn.number, type: int, stability: development, brief: From 1 within the parent.}
      - {id: runspan.operation.name, type: string, stability: development, brief: The operation.}
      - {id: runspan.usage.input_tokens, type: int, stability: development, brief: 'Total, children included.'}
      - {id: runspan.usage.output_tokens, type: int, stability: development, brief: 'Total, children included.'}
      - {id: runspan.usage.cache_read_tokens, type: int, stability: development, brief: 'Total, children included.'}
      - {id: runspan.usage.cache_write_tokens, type: int, stability: development, brief: 'Total, children included.'}
      - {id: runspan.usage.cost, type: double, stability: development, brief: 'Total, children included.'}
      - {id: runspan.usage.complete, type: boolean, stability: development, brief: 'False if the total lacks a model call, or the last usage report was partial.'}
      - {id: runspan.usage.cost_complete, type: boolean, stability: development, brief: 'False if the cost lacks a model call, or something billable that has no known price.'}
      - {id: runspan.usage.cost_source, type: string, stability: development, brief: '`reported` by the provider, or `estimated` in whole or in part.'}
      - {id: runspan.usage.cache_write_1h_tokens, type: int, stability: development, brief: 'The part of the cache write that is kept for an hour.'}
      - {id: runspan.response.service_tier, type: string, stability: development, brief: 'The tier that served the call, for other providers than OpenAI.'}
      - {id: runspan.response.speed, type: string, stability: development, brief: 'The speed that the provider billed, such as `fast`.'}
      - {id: runspan.response.inference_geo, type: string, stability: development, brief: 'Where the provider ran the model.'}
      - {id: runspan.usage.video.input_tokens, type: int, stability: development, brief: 'The part of the input that is video.'}
      - {id: runspan.usage.video.output_tokens, type: int, stability: development, brief: 'The part of the output that is video.'}
      - {id: runspan.usage.video.cache_read.input_tokens, type: int, stability: development, brief: 'The part of the cache read that is video.'}
      - {id: runspan.usage.web_searches, type: int, stability: development, brief: 'Searches of the web that the provider bills.'}
      - {id: runspan.usage.storage_searches, type: int, stability: development, brief: 'Searches of files that the provider bills.'}
      - {id: runspan.usage.code_executions, type: int, stability: development, brief: 'How often the provider ran code.'}
      - {id: runspan.usage.other_charges, type: int, stability: development, brief: 'Uses of other things that the provider bills apart, such as a guardrail.'}
      - {id: runspan.usage.input_audio_seconds, type: double, stability: development, brief: 'The length of the audio, where that is what the provider bills.'}
      - {id: runspan.usage.other_models, type: string, stability: development, brief: 'The steps that other models took, as JSON. Their tokens are part of the usage.'}
      - {id: runspan.request.id, type: string, stability: development, brief: 'The id that the provider gave the request.'}
      - {id: runspan.request.retries, type: int, stability: development, brief: 'How often the client tried again.'}
      - {id: runspan.response.cached, type: boolean, stability: development, brief: 'The reply came from a local cache, and bills no tokens.'}
      - {id: runspan.tags, type: 'string[]', stability: development, brief: 'The tags of a run in its framework.'}
      - {id: runspan.lifted, type: 'string[]', stability: development, brief: 'On the span above a run, the attributes that a back
          end''s profile repeated there.'}
      - {id: runspan.run.outcome, type: string, stability: development, brief: 'On the span above a run, "failed" if the run did. Only
          the Phoenix profile writes it.'}
      - {id: runspan.added, type: 'string[]', stability: development, brief: 'The attributes that other code has set on one of runspan''s spans.
          They pass the privacy policy on their way out.'}
      - {id: runspan.derived, type: 'string[]', stability: development, brief: 'The attributes that a profile of your own made from content.
          A guard treats them as content.'}
      - {id: runspan.keep.share, type: double, stability: development, brief: 'On the top of a run that `Keep` let out, the share of
          ordinary runs that it lets out.'}
      - {id: runspan.warning.repeats, type: int, stability: development, brief: 'Warnings that the run did not emit again, on its root.'}
      - {id: runspan.events.omitted, type: int, stability: development, brief: Point events beyond what a span holds. Sinks still got
          them.}
      - {id: runspan.finding.total, type: 'template[int]', stability: development, brief: 'Findings by standing, on the agent.'}
      - {id: runspan.finding.overflow.written, type: int, stability: development, brief: Findings that became events.}
      - {id: runspan.finding.overflow.omitted, type: int, stability: development, brief: Findings that did not.}
      - {id: runspan.eval.target, type: string, stability: development, brief: The kind of scope that was judged.}
      - {id: runspan.eval.target_ref, type: string, stability: development, brief: 'The call id, turn, run id or span id that was judged.'}
      - {id: runspan.eval.by, type: string, stability: development, brief: 'Who gave the score, treated as a principal is.'}
      - {id: runspan.eval.judge, type: string, stability: development, brief: The judge that `evaluate_runs` got the score from.}
      - {id: runspan.eval.judge_version, type: string, stability: development, brief: 'A digest of the judge''s code and settings.'}
      - {id: runspan.eval.session, type: string, stability: development, brief: 'The session that the score is of, if it judges a whole one.'}
      - {id: runspan.eval.passed, type: boolean, stability: development, brief: 'On a metric, whether the score reached its threshold.'}
      - {id: runspan.eval.threshold, type: double, stability: development, brief: The score's pass mark.}
      - id: runspan.eval.evaluator
        type:
          members:
            - {id: llm, value: llm}
            - {id: function, value: function}
            - {id: heuristic, value: heuristic}
            - {id: human, value: human}
        stability: development
        brief: Who judged.
      - id: runspan.eval.unparented
        type:
          members:
            - {id: run_unknown, value: run_unknown}
            - {id: owner_unverified, value: owner_unverified}
        stability: development
        brief: Why the score has a trace of its own.
      - {id: runspan.sink.name, type: string, stability: development, brief: The sink.}
      - id: runspan.drop.reason
        type:
          members:
            - {id: queue_full, value: queue_full}
            - {id: suspended, value: suspended}
            - {id: error, value: error}
            - {id: refused, value: refused}
            - {id: stopped, value: stopped}
        stability: development
        brief: Why events were dropped.
  - id: registry.runspan.content
    type: attribute_group
    brief: About content
    attributes:
      - {id: runspan.tool.arguments.type, type: string, stability: development, brief: The JSON type of the arguments.}
      - {id: runspan.tool.arguments.omitted_chars, type: int, stability: development, brief: The size of what was left out as too large.}
      - {id: runspan.tool.arguments.withheld, type: string, stability: development, brief: Why the arguments did not leave.}
      - {id: runspan.tool.result.type, type: string, stability: development, brief: The JSON type of the result.}
      - {id: runspan.tool.result.omitted_chars, type: int, stability: development, brief: The size of what was left out as too large.}
      - {id: runspan.tool.result.withheld, type: string, stability: development, brief: Why the result did not leave.}
      - {id: runspan.input.content, type: string, stability: development, brief: 'The input, where the conventions have no place for
          it. Needs `content`.'}
      - {id: runspan.input.type, type: string, stability: development, brief: The JSON type of the input.}
      - {id: runspan.input.omitted_chars, type: int, stability: development, brief: The size of what was left out as too large.}
      - {id: runspan.input.withheld, type: string, stability: development, brief: Why the input did not leave.}
      - {id: runspan.input.omitted_messages, type: int, stability: development, brief: Older messages that did not fit.}
      - {id: runspan.output.content, type: string, stability: development, brief: 'The output, where the conventions have no place for
          it. Needs `content`.'}
      - {id: runspan.output.type, type: string, stability: development, brief: The JSON type of the output.}
      - {id: runspan.output.omitted_chars, type: int, stability: development, brief: The size of what was left out as too large.}
      - {id: runspan.output.withheld, type: string, stability: development, brief: Why the output did not leave.}
      - {id: runspan.output.omitted_messages, type: int, stability: development, brief: Older messages that did not fit.}
      - {id: runspan.input.repeated_messages, type: int, stability: development, brief: Messages that `history="new"` did not send again.}
      - {id: runspan.tool.arguments.keys, type: 'string[]', stability: development, brief: The first 20 argument names.}
      - {id: runspan.tool.arguments.omitted_keys, type: int, stability: development, brief: How many more there were.}
      - {id: runspan.system.omitted_chars, type: int, stability: development, brief: The size of what was left out as too large.}
      - {id: runspan.system.withheld, type: string, stability: development, brief: Why `system=` did not leave.}
      - {id: runspan.tools.omitted_chars, type: int, stability: development, brief: The size of what was left out as too large.}
      - {id: runspan.tools.withheld, type: string, stability: development, brief: Why `tools=` did not leave.}
  - id: registry.older
    type: attribute_group
    brief: Older names
    attributes:
      - id: gen_ai.system
        type: string
        stability: development
        brief: Written with `older_names`.
        deprecated: {reason: renamed, renamed_to: gen_ai.provider.name}
      - id: gen_ai.workflow.name
        type: string
        stability: development
        brief: Written with `older_names`, on workflows.
        deprecated: {reason: renamed, renamed_to: gen_ai.agent.name}
      - id: gen_ai.usage.prompt_tokens
        type: int
        stability: development
        brief: Written with `older_names`.
        deprecated: {reason: renamed, renamed_to: gen_ai.usage.input_tokens}
      - id: gen_ai.usage.completion_tokens
        type: int
        stability: development
        brief: Written with `older_names`.
        deprecated: {reason: renamed, renamed_to: gen_ai.usage.output_tokens}
      - id: gen_ai.usage.cache_creation.input_tokens
        type: int
        stability: development
        brief: Written with `older_names`.
        deprecated: {reason: renamed, renamed_to: gen_ai.usage.cache_write.input_tokens}
      - id: gen_ai.token.type
        type: string
        stability: development
        brief: Written with `older_names`, on `gen_ai.client.token.usage`.
        deprecated: {reason: obsoleted}
      - id: gen_ai.prompt
        type: string
        stability: development
        brief: Never written.
        deprecated: {reason: renamed, renamed_to: gen_ai.input.messages}
      - id: gen_ai.completion
        type: string
        stability: development
        brief: Never written.
        deprecated: {reason: renamed, renamed_to: gen_ai.output.messages}
  - id: registry.runspan.notes
    type: attribute_group
    brief: Fields of point events
    attributes:
      - {id: runspan.text.text, type: string, stability: development, brief: '`Text.text`. Needs `content`.'}
      - {id: runspan.text.chars, type: int, stability: development, brief: '`Text.chars`.'}
      - {id: runspan.reasoning.text, type: string, stability: development, brief: '`Reasoning.text`. Needs `content`.'}
      - {id: runspan.reasoning.chars, type: int, stability: development, brief: '`Reasoning.chars`.'}
      - {id: runspan.phase.name, type: string, stability: development, brief: '`Phase.name`.'}
      - {id: runspan.warning.code, type: string, stability: development, brief: '`Warning.code`.'}
      - {id: runspan.warning.message, type: string, stability: development, brief: '`Warning.message`. Needs `content`.'}
      - id: runspan.warning.level
        type:
          members:
            - {id: info, value: info}
            - {id: warning, value: warning}
            - {id: error, value: error}
        stability: development
        brief: '`Warning.level`.'
      - {id: runspan.retry.attempt, type: int, stability: development, brief: '`Retry.attempt`.'}
      - {id: runspan.retry.max_attempts, type: int, stability: development, brief: '`Retry.max_attempts`.'}
      - {id: runspan.retry.delay_s, type: double, stability: development, brief: '`Retry.delay_s`.'}
      - {id: runspan.retry.error_type, type: string, stability: development, brief: '`Retry.error_type`.'}
      - {id: runspan.retry.message, type: string, stability: development, brief: '`Retry.message`. Needs `content`.'}
      - id: runspan.fallback.subject
        type:
          members:
            - {id: agent, value: agent}
            - {id: model, value: model}
            - {id: provider, value: provider}
            - {id: tool, value: tool}
        stability: development
        brief: '`Fallback.subject`.'
      - {id: runspan.fallback.source, type: string, stability: development, brief: '`Fallback.source`.'}
      - {id: runspan.fallback.target, type: string, stability: development, brief: '`Fallback.target`.'}
      - id: runspan.fallback.reason
        type:
          members:
            - {id: quota, value: quota}
            - {id: unavailable, value: unavailable}
            - {id: error, value: error}
        stability: development
        brief: '`Fallback.reason`.'
      - {id: runspan.fallback.reset_at, type: any, stability: development, brief: '`Fallback.reset_at`.'}
      - {id: runspan.fallback.message, type: string, stability: development, brief: '`Fallback.message`. Needs `content`.'}
      - {id: runspan.model_route.choice, type: string, stability: development, brief: '`ModelRoute.choice`.'}
      - {id: runspan.model_route.model, type: string, stability: development, brief: '`ModelRoute.model`.'}
      - id: runspan.model_route.reason
        type:
          members:
            - {id: selected, value: selected}
            - {id: low_confidence, value: low_confidence}
            - {id: router_unavailable, value: router_unavailable}
        stability: development
        brief: '`ModelRoute.reason`.'
      - {id: runspan.model_route.confidence, type: double, stability: development, brief: '`ModelRoute.confidence`.'}
      - id: runspan.permission.verdict
        type:
          members:
            - {id: allow, value: allow}
            - {id: deny, value: deny}
            - {id: ask, value: ask}
            - {id: halt, value: halt}
        stability: development
        brief: '`Permission.verdict`.'
      - {id: runspan.permission.capability, type: string, stability: development, brief: '`Permission.capability`.'}
      - {id: runspan.permission.tool, type: string, stability: development, brief: '`Permission.tool`.'}
      - {id: runspan.permission.call_id, type: string, stability: development, brief: '`Permission.call_id`.'}
      - {id: runspan.permission.rule_id, type: string, stability: development, brief: '`Permission.rule_id`.'}
      - {id: runspan.permission.reason, type: string, stability: development, brief: '`Permission.reason`. Needs `content`.'}
      - {id: runspan.permission.target, type: string, stability: development, brief: '`Permission.target`. Needs `tool_content`.'}
      - id: runspan.pause.reason
        type:
          members:
            - {id: approval, value: approval}
            - {id: input, value: input}
            - {id: quota, value: quota}
        stability: development
        brief: '`Pause.reason`.'
      - {id: runspan.pause.reset_at, type: any, stability: development, brief: '`Pause.reset_at`.'}
      - {id: runspan.pause.question, type: string, stability: development, brief: '`Pause.question`. Needs `content`.'}
      - id: runspan.resume.reason
        type:
          members:
            - {id: approval, value: approval}
            - {id: input, value: input}
            - {id: quota, value: quota}
        stability: development
        brief: '`Resume.reason`.'
      - {id: runspan.resume.reset_at, type: any, stability: development, brief: '`Resume.reset_at`.'}
      - {id: runspan.resume.paused_s, type: double, stability: development, brief: '`Resume.paused_s`.'}
      - {id: runspan.resume.answer, type: string, stability: development, brief: '`Resume.answer`. Needs `content`.'}
      - {id: runspan.compaction.strategy, type: string, stability: development, brief: '`Compaction.strategy`.'}
      - id: runspan.compaction.unit
        type:
          members:
            - {id: messages, value: messages}
            - {id: tokens, value: tokens}
            - {id: chars, value: chars}
        stability: development
        brief: '`Compaction.unit`.'
      - {id: runspan.compaction.before, type: int, stability: development, brief: '`Compaction.before`.'}
      - {id: runspan.compaction.after, type: int, stability: development, brief: '`Compaction.after`.'}
      - {id: runspan.compaction.summary, type: string, stability: development, brief: '`Compaction.summary`. Needs `content`.'}
      - {id: runspan.usage.input, type: int, stability: development, brief: '`UsageReport.input`.'}
      - {id: runspan.usage.output, type: int, stability: development, brief: '`UsageReport.output`.'}
      - {id: runspan.usage.cache_read, type: int, stability: development, brief: '`UsageReport.cache_read`.'}
      - {id: runspan.usage.cache_write, type: int, stability: development, brief: '`UsageReport.cache_write`.'}
      - {id: runspan.usage.cache_write_1h, type: int, stability: development, brief: '`UsageReport.cache_write_1h`.'}
      - {id: runspan.usage.reasoning, type: int, stability: development, brief: '`UsageReport.reasoning`.'}
      - {id: runspan.usage.currency, type: string, stability: development, brief: '`UsageReport.currency`.'}
      - {id: runspan.usage.model, type: string, stability: development, brief: '`UsageReport.model`.'}
      - {id: runspan.usage.provider, type: string, stability: development, brief: '`UsageReport.provider`.'}
      - {id: runspan.usage.cumulative, type: boolean, stability: development, brief: '`UsageReport.cumulative`.'}
      - id: runspan.budget.resource
        type:
          members:
            - {id: tokens, value: tokens}
            - {id: cost, value: cost}
            - {id: attempts, value: attempts}
            - {id: time, value: time}
        stability: development
        brief: '`Budget.resource`.'
      - {id: runspan.budget.limit, type: double, stability: development, brief: '`Budget.limit`.'}
      - {id: runspan.budget.actual, type: double, stability: development, brief: '`Budget.actual`.'}
      - id: runspan.budget.action
        type:
          members:
            - {id: warn, value: warn}
            - {id: degrade, value: degrade}
            - {id: abort, value: abort}
        stability: development
        brief: '`Budget.action`.'
      - {id: runspan.raw.bytes, type: int, stability: development, brief: '`Raw.bytes`.'}
      - {id: runspan.raw.truncated, type: boolean, stability: development, brief: '`Raw.truncated`.'}
      - {id: runspan.raw.preview, type: string, stability: development, brief: '`Raw.preview`. Needs `tool_content`.'}
      - id: runspan.stopped.reason
        type:
          members:
            - {id: completed, value: completed}
            - {id: max_turns, value: max_turns}
            - {id: idle_timeout, value: idle_timeout}
            - {id: deadline, value: deadline}
            - {id: cancelled, value: cancelled}
            - {id: steered, value: steered}
            - {id: oversized_event, value: oversized_event}
            - {id: error, value: error}
        stability: development
        brief: '`Stopped.reason`.'
      - {id: runspan.coverage.absent, type: boolean, stability: development, brief: '`Coverage.absent`.'}
      - {id: runspan.coverage.checked, type: int, stability: development, brief: '`Coverage.checked`.'}
      - {id: runspan.coverage.not_checked, type: int, stability: development, brief: '`Coverage.not_checked`.'}
      - {id: runspan.coverage.cannot_cover, type: int, stability: development, brief: '`Coverage.cannot_cover`.'}
      - {id: runspan.coverage.try_instead, type: string, stability: development, brief: '`Coverage.try_instead`.'}
      - {id: runspan.coverage.try_instead_unknown, type: boolean, stability: development, brief: '`Coverage.try_instead_unknown`.'}
      - {id: runspan.coverage.call_id, type: string, stability: development, brief: '`Coverage.call_id`.'}
      - id: runspan.evidence.mode
        type:
          members:
            - {id: record, value: record}
            - {id: revise, value: revise}
            - {id: block, value: block}
        stability: development
        brief: '`Evidence.mode`.'
      - id: runspan.evidence.action
        type:
          members:
            - {id: grounded, value: grounded}
            - {id: revision_asked, value: revision_asked}
            - {id: flagged, value: flagged}
            - {id: refused, value: refused}
        stability: development
        brief: '`Evidence.action`.'
      - {id: runspan.evidence.candidates, type: int, stability: development, brief: '`Evidence.candidates`.'}
      - {id: runspan.evidence.looked_up, type: int, stability: development, brief: '`Evidence.looked_up`.'}
      - {id: runspan.evidence.unsupported, type: int, stability: development, brief: '`Evidence.unsupported`.'}
      - {id: runspan.evidence.after_revision, type: boolean, stability: development, brief: '`Evidence.after_revision`.'}
      - {id: runspan.evidence.truncated, type: boolean, stability: development, brief: '`Evidence.truncated`.'}
      - {id: runspan.evidence.unsupported_values, type: string, stability: development, brief: '`Evidence.unsupported_values`. Needs
          `content`.'}
      - id: runspan.finding.standing
        type:
          members:
            - {id: fact, value: fact}
            - {id: open, value: open}
            - {id: noise, value: noise}
            - {id: ruled_out, value: ruled_out}
        stability: development
        brief: '`Finding.standing`.'
      - {id: runspan.finding.call_id, type: string, stability: development, brief: '`Finding.call_id`.'}
      - id: runspan.finding.declared_on
        type:
          members:
            - {id: tool_call, value: tool_call}
            - {id: answer, value: answer}
        stability: development
        brief: '`Finding.declared_on`.'
      - {id: runspan.finding.assertions, type: int, stability: development, brief: '`Finding.assertions`.'}
      - {id: runspan.finding.conflicts, type: int, stability: development, brief: '`Finding.conflicts`.'}
      - {id: runspan.finding.agrees, type: boolean, stability: development, brief: '`Finding.agrees`.'}
      - {id: runspan.finding.unknown_id, type: boolean, stability: development, brief: '`Finding.unknown_id`.'}
      - {id: runspan.decision.stage, type: string, stability: development, brief: '`Decision.stage`.'}
      - {id: runspan.decision.chosen, type: string, stability: development, brief: '`Decision.chosen`.'}
      - {id: runspan.decision.default, type: any, stability: development, brief: '`Decision.default`.'}
      - {id: runspan.decision.rule_label, type: string, stability: development, brief: '`Decision.rule_label`.'}
      - {id: runspan.decision.rule_index, type: int, stability: development, brief: '`Decision.rule_index`.'}
      - {id: runspan.decision.rules_evaluated, type: int, stability: development, brief: '`Decision.rules_evaluated`.'}
      - {id: runspan.decision.conditions, type: 'string[]', stability: development, brief: '`Decision.conditions`.'}
      - {id: runspan.decision.provider, type: string, stability: development, brief: '`Decision.provider`.'}
      - {id: runspan.decision.model, type: string, stability: development, brief: '`Decision.model`.'}
      - {id: runspan.decision.confidence, type: double, stability: development, brief: '`Decision.confidence`.'}
      - {id: runspan.decision.rationale, type: string, stability: development, brief: '`Decision.rationale`. Needs `content`.'}
      - {id: runspan.validation.tool, type: string, stability: development, brief: '`Validation.tool`.'}
      - {id: runspan.validation.call_id, type: string, stability: development, brief: '`Validation.call_id`.'}
      - {id: runspan.validation.enforced, type: boolean, stability: development, brief: '`Validation.enforced`.'}
      - {id: runspan.validation.issue_count, type: int, stability: development, brief: '`Validation.issue_count`.'}
      - {id: runspan.validation.issues, type: 'string[]', stability: development, brief: '`Validation.issues`.'}
      - {id: runspan.check.name, type: string, stability: development, brief: '`Check.name`.'}
      - {id: runspan.check.stage, type: string, stability: development, brief: '`Check.stage`.'}
      - {id: runspan.check.checked, type: int, stability: development, brief: '`Check.checked`.'}
      - {id: runspan.check.findings, type: int, stability: development, brief: '`Check.findings`.'}
      - {id: runspan.check.not_applicable, type: int, stability: development, brief: '`Check.not_applicable`.'}
      - {id: runspan.check.unreachable, type: int, stability: development, brief: '`Check.unreachable`.'}
      - {id: runspan.check.synthetic, type: int, stability: development, brief: '`Check.synthetic`.'}
