# An OpenTelemetry Collector (contrib) for a fleet that starts up to 100 runs a second, none of
# which lasts over ten minutes. Every span of a trace must reach the same instance, so for more
# load put the load-balancing exporter in front of several.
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
    # 100 runs a second for 600 seconds, and as many again for bursts. Past this number, the
    # oldest trace is dropped undecided, even if it failed.
    num_traces: 120000
    expected_new_traces_per_sec: 100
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

# TLS is on unless BACKENDS_INSECURE is true, which a plain Jaeger or Tempo needs.
# The sampler releases a trace whole, and a gRPC receiver refuses a request over 4 MiB for good.
# Each trace is one request, so a queue holds an hour of outage even if every run fails. Retries
# would end after five minutes by default.
exporters:
  otlp_grpc/jaeger:
    endpoint: ${env:JAEGER_ENDPOINT}
    tls:
      insecure: ${env:BACKENDS_INSECURE:-false}
    sending_queue:
      storage: file_storage
      queue_size: 360000
      batch: {sizer: bytes, max_size: 4000000}
    retry_on_failure: {max_elapsed_time: 0}
  otlp_grpc/tempo:
    endpoint: ${env:TEMPO_ENDPOINT}
    tls:
      insecure: ${env:BACKENDS_INSECURE:-false}
    sending_queue:
      storage: file_storage
      queue_size: 360000
      batch: {sizer: bytes, max_size: 4000000}
    retry_on_failure: {max_elapsed_time: 0}
  otlp_http/metrics:
    endpoint: ${env:METRICS_URL} # such as http://prometheus:9090/api/v1/otlp
    sending_queue:
      storage: file_storage
      queue_size: 360000
    retry_on_failure: {max_elapsed_time: 0}
  otlp_http/logs:
    endpoint: ${env:LOGS_URL} # such as http://loki:3100/otlp
    sending_queue:
      storage: file_storage
      queue_size: 360000
    retry_on_failure: {max_elapsed_time: 0}

service:
  extensions: [file_storage]
  pipelines:
    traces:
      receivers: [otlp]
      processors: [memory_limiter, tail_sampling]
      exporters: [otlp_grpc/jaeger, otlp_grpc/tempo]
    # Metrics count every run, and scores are also log records, so neither is sampled.
    metrics:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [otlp_http/metrics]
    logs:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [otlp_http/logs]
