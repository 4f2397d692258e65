site_name: runspan
theme: readthedocs
strict: true
exclude_docs: "*.py"
validation: {anchors: warn, omitted_files: warn, unrecognized_links: warn}
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            inherited_members: true
            merge_init_into_class: true
            show_bases: false
            show_root_heading: true
            show_source: false
nav:
  - index.md
  - frameworks.md
  - concepts.md
  - privacy.md
  - scores.md
  - judging.md
  - other-evaluators.md
  - reading.md
  - cost.md
  - dashboards.md
  - production.md
  - Destinations:
      - destinations/index.md
      - destinations/phoenix.md
      - destinations/mlflow.md
      - destinations/langfuse.md
      - destinations/otlp.md
      - destinations/jaeger.md
      - destinations/tempo.md
      - destinations/google.md
      - destinations/xray.md
      - destinations/file.md
  - troubleshooting.md
  - coding-agents.md
  - sinks.md
  - Reference:
      - api.md
      - attributes.md
      - formats.md
      - limits.md
      - performance.md
  - integrations.md
  - architecture.md
