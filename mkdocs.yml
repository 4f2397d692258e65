site_name: runspan
theme: readthedocs
strict: true
exclude_docs: "*.py"
validation: {anchors: warn, omitted_files: warn, unrecognized_links: warn}
nav:
  - Getting started: index.md
  - concepts.md
  - privacy.md
  - scores.md
  - frameworks.md
  - coding-agents.md
  - Destinations:
      - destinations/index.md
      - destinations/otlp.md
      - destinations/jaeger.md
      - destinations/tempo.md
      - destinations/google.md
      - destinations/xray.md
      - destinations/file.md
  - sinks.md
  - formats.md
  - attributes.md
  - limits.md
  - performance.md
  - integrations.md
  - architecture.md
