# Every span event and log record.
groups:
  - id: event.runspan.text
    type: event
    name: runspan.text
    stability: development
    brief: Something the model said.
    attributes:
      - {ref: runspan.text.text}
      - {ref: runspan.text.chars}
  - id: event.runspan.reasoning
    type: event
    name: runspan.reasoning
    stability: development
    brief: Something the model thought.
    attributes:
      - {ref: runspan.reasoning.text}
      - {ref: runspan.reasoning.chars}
  - id: event.runspan.phase
    type: event
    name: runspan.phase
    stability: development
    brief: The scope entered a named phase.
    attributes:
      - {ref: runspan.phase.name}
  - id: event.runspan.warning
    type: event
    name: runspan.warning
    stability: development
    brief: Something worth a look. A run emits each code and message once.
    attributes:
      - {ref: runspan.warning.code}
      - {ref: runspan.warning.message}
      - {ref: runspan.warning.level}
  - id: event.runspan.retry
    type: event
    name: runspan.retry
    stability: development
    brief: Another try was scheduled.
    attributes:
      - {ref: runspan.retry.attempt}
      - {ref: runspan.retry.max_attempts}
      - {ref: runspan.retry.delay_s}
      - {ref: runspan.retry.error_type}
      - {ref: runspan.retry.message}
  - id: event.runspan.fallback
    type: event
    name: runspan.fallback
    stability: development
    brief: The work moved to a substitute.
    attributes:
      - {ref: runspan.fallback.subject}
      - {ref: runspan.fallback.source}
      - {ref: runspan.fallback.target}
      - {ref: runspan.fallback.reason}
      - {ref: runspan.fallback.reset_at}
      - {ref: runspan.fallback.message}
  - id: event.runspan.model_route
    type: event
    name: runspan.model_route
    stability: development
    brief: A router chose a model.
    attributes:
      - {ref: runspan.model_route.choice}
      - {ref: runspan.model_route.model}
      - {ref: runspan.model_route.reason}
      - {ref: runspan.model_route.confidence}
  - id: event.runspan.permission
    type: event
    name: runspan.permission
    stability: development
    brief: A rule or a person ruled on an action.
    attributes:
      - {ref: runspan.permission.verdict}
      - {ref: runspan.permission.capability}
      - {ref: runspan.permission.tool}
      - {ref: runspan.permission.call_id}
      - {ref: runspan.permission.rule_id}
      - {ref: runspan.permission.reason}
      - {ref: runspan.permission.target}
  - id: event.runspan.pause
    type: event
    name: runspan.pause
    stability: development
    brief: The run stopped to wait.
    attributes:
      - {ref: runspan.pause.reason}
      - {ref: runspan.pause.reset_at}
      - {ref: runspan.pause.question}
  - id: event.runspan.resume
    type: event
    name: runspan.resume
    stability: development
    brief: The run went on after a pause.
    attributes:
      - {ref: runspan.resume.reason}
      - {ref: runspan.resume.reset_at}
      - {ref: runspan.resume.paused_s}
      - {ref: runspan.resume.answer}
  - id: event.runspan.compaction
    type: event
    name: runspan.compaction
    stability: development
    brief: The history was shortened.
    attributes:
      - {ref: runspan.compaction.strategy}
      - {ref: runspan.compaction.unit}
      - {ref: runspan.compaction.before}
      - {ref: runspan.compaction.after}
      - {ref: runspan.compaction.summary}
  - id: event.runspan.usage
    type: event
    name: runspan.usage
    stability: development
    brief: Tokens spent. Reports add up, and a `cumulative` one restates those before it.
    attributes:
      - {ref: runspan.usage.input}
      - {ref: runspan.usage.output}
      - {ref: runspan.usage.cache_read}
      - {ref: runspan.usage.cache_write}
      - {ref: runspan.usage.cache_write_1h}
      - {ref: runspan.usage.reasoning}
      - {ref: runspan.usage.cost}
      - {ref: runspan.usage.currency}
      - {ref: runspan.usage.model}
      - {ref: runspan.usage.provider}
      - {ref: runspan.usage.cumulative}
      - {ref: runspan.usage.complete}
  - id: event.runspan.budget
    type: event
    name: runspan.budget
    stability: development
    brief: A budget was reached.
    attributes:
      - {ref: runspan.budget.resource}
      - {ref: runspan.budget.limit}
      - {ref: runspan.budget.actual}
      - {ref: runspan.budget.action}
  - id: event.runspan.raw
    type: event
    name: runspan.raw
    stability: development
    brief: A line that no parser understood.
    attributes:
      - {ref: runspan.raw.bytes}
      - {ref: runspan.raw.truncated}
      - {ref: runspan.raw.preview}
  - id: event.runspan.stopped
    type: event
    name: runspan.stopped
    stability: development
    brief: Why an agent's stream stopped.
    attributes:
      - {ref: runspan.stopped.reason}
  - id: event.runspan.coverage
    type: event
    name: runspan.coverage
    stability: development
    brief: What a tool searched, so that "nothing found" can be weighed.
    attributes:
      - {ref: runspan.coverage.absent}
      - {ref: runspan.coverage.checked}
      - {ref: runspan.coverage.not_checked}
      - {ref: runspan.coverage.cannot_cover}
      - {ref: runspan.coverage.try_instead}
      - {ref: runspan.coverage.try_instead_unknown}
      - {ref: runspan.coverage.call_id}
  - id: event.runspan.evidence
    type: event
    name: runspan.evidence
    stability: development
    brief: Whether the values in an answer occur in tool results.
    attributes:
      - {ref: runspan.evidence.mode}
      - {ref: runspan.evidence.action}
      - {ref: runspan.evidence.candidates}
      - {ref: runspan.evidence.looked_up}
      - {ref: runspan.evidence.unsupported}
      - {ref: runspan.evidence.after_revision}
      - {ref: runspan.evidence.truncated}
      - {ref: runspan.evidence.unsupported_values}
  - id: event.runspan.finding
    type: event
    name: runspan.finding
    stability: development
    brief: How the model rates an earlier tool result.
    attributes:
      - {ref: runspan.finding.standing}
      - {ref: runspan.finding.call_id}
      - {ref: runspan.finding.declared_on}
      - {ref: runspan.finding.assertions}
      - {ref: runspan.finding.conflicts}
      - {ref: runspan.finding.agrees}
      - {ref: runspan.finding.unknown_id}
  - id: event.runspan.decision
    type: event
    name: runspan.decision
    stability: development
    brief: Which branch was taken, by which rule. `state` and `answers` reach firehose sinks only.
    attributes:
      - {ref: runspan.decision.stage}
      - {ref: runspan.decision.chosen}
      - {ref: runspan.decision.default}
      - {ref: runspan.decision.rule_label}
      - {ref: runspan.decision.rule_index}
      - {ref: runspan.decision.rules_evaluated}
      - {ref: runspan.decision.conditions}
      - {ref: runspan.decision.provider}
      - {ref: runspan.decision.model}
      - {ref: runspan.decision.confidence}
      - {ref: runspan.decision.rationale}
  - id: event.runspan.validation
    type: event
    name: runspan.validation
    stability: development
    brief: Tool arguments that broke the schema.
    attributes:
      - {ref: runspan.validation.tool}
      - {ref: runspan.validation.call_id}
      - {ref: runspan.validation.enforced}
      - {ref: runspan.validation.issue_count}
      - {ref: runspan.validation.issues}
  - id: event.runspan.check
    type: event
    name: runspan.check
    stability: development
    brief: How often a checker ran. Rows with one name and stage add up.
    attributes:
      - {ref: runspan.check.name}
      - {ref: runspan.check.stage}
      - {ref: runspan.check.checked}
      - {ref: runspan.check.findings}
      - {ref: runspan.check.not_applicable}
      - {ref: runspan.check.unreachable}
      - {ref: runspan.check.synthetic}
  - id: event.runspan.finding.overflow
    type: event
    name: runspan.finding.overflow
    stability: development
    brief: A dispatch had more than 32 findings.
    attributes:
      - {ref: runspan.finding.overflow.written}
      - {ref: runspan.finding.overflow.omitted}
  - id: event.gen_ai.evaluation.result
    type: event
    name: gen_ai.evaluation.result
    stability: development
    brief: A score, as a span event and a log record.
    attributes:
      - {ref: gen_ai.evaluation.name, requirement_level: required}
      - {ref: gen_ai.evaluation.score.value}
      - {ref: gen_ai.evaluation.score.label}
      - {ref: gen_ai.evaluation.explanation}
      - {ref: runspan.eval.target}
      - {ref: runspan.eval.target_ref}
      - {ref: runspan.eval.threshold}
      - {ref: runspan.eval.evaluator}
      - {ref: runspan.eval.by}
      - {ref: runspan.eval.judge}
      - {ref: runspan.eval.unparented}
  - id: event.exception
    type: event
    name: exception
    stability: development
    brief: A failure, as a span event. Needs `content`.
    attributes:
      - {ref: exception.type}
      - {ref: exception.message}
      - {ref: exception.stacktrace}
  - id: event.gen_ai.invoke_agent.exception
    type: event
    name: gen_ai.invoke_agent.exception
    stability: development
    brief: A failure, as a log record.
    attributes:
      - {ref: exception.type}
      - {ref: exception.message}
      - {ref: exception.stacktrace}
  - id: event.gen_ai.execute_tool.exception
    type: event
    name: gen_ai.execute_tool.exception
    stability: development
    brief: A failure, as a log record.
    attributes:
      - {ref: exception.type}
      - {ref: exception.message}
      - {ref: exception.stacktrace}
  - id: event.gen_ai.client.inference.exception
    type: event
    name: gen_ai.client.inference.exception
    stability: development
    brief: A failure, as a log record.
    attributes:
      - {ref: exception.type}
      - {ref: exception.message}
      - {ref: exception.stacktrace}
  - id: event.gen_ai.client.embeddings.exception
    type: event
    name: gen_ai.client.embeddings.exception
    stability: development
    brief: A failure, as a log record.
    attributes:
      - {ref: exception.type}
      - {ref: exception.message}
      - {ref: exception.stacktrace}
  - id: event.gen_ai.client.inference.operation.details
    type: event
    name: gen_ai.client.inference.operation.details
    stability: development
    brief: A chat with its content, as a log record, in the `EVENT_ONLY` and `SPAN_AND_EVENT` modes.
    attributes:
      - {ref: gen_ai.operation.name, requirement_level: required}
      - {ref: gen_ai.input.messages}
      - {ref: gen_ai.output.messages}
      - {ref: gen_ai.system_instructions}
      - {ref: gen_ai.tool.definitions}
