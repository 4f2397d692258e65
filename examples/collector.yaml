# An OpenTelemetry Collector (contrib) for a fleet of agents. Every span of a trace must reach
# the same instance, so put the load-balancing exporter in front if you run several.
extensions:
  file_storage:
    directory: /var/lib/otelcol/queue
    create_directory: true

receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:LISTEN_HOST:-127.0.0.1}:4317
      http:
        endpoint: ${env:LISTEN_HOST:-127.0.0.1}:4318

processors:
  memory_limiter:
    check_interval: 1s
    limit_percentage: 80
  tail_sampling:
    # Counted from a trace's first span, so it must outlast your longest run.
    decision_wait: 10m
    num_traces: 50000
    # A late score follows its run's decision while that is still remembered.
    decision_cache:
      sampled_cache_size: 1000000
      non_sampled_cache_size: 1000000
    policies:
      - name: failed
        type: status_code
        status_code:
          status_codes: [ERROR]
      - name: unfinished
        type: string_attribute
        string_attribute:
          key: runspan.outcome
          values: [abandoned, paused, rejected]
      - name: a-tenth-of-the-rest
        type: probabilistic
        probabilistic:
          sampling_percentage: 10

exporters:
  otlp_grpc/jaeger:
    endpoint: ${env:JAEGER_ENDPOINT}
    sending_queue:
      storage: file_storage
  otlp_grpc/tempo:
    endpoint: ${env:TEMPO_ENDPOINT}
    sending_queue:
      storage: file_storage

service:
  extensions: [file_storage]
  pipelines:
    traces:
      receivers: [otlp]
      processors: [memory_limiter, tail_sampling]
      exporters: [otlp_grpc/jaeger, otlp_grpc/tempo]
