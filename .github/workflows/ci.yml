name: CI

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    # `.ci/run` installs Debian's browsers, and makes network namespaces.
    container:
      image: python:3.13-bookworm
      options: --privileged
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
      - name: Install the older Pythons
        run: |
          for version in 3.10 3.11 3.12; do
            micromamba create -q -y -p "/opt/python$version" -c conda-forge "python=$version"
            ln -sf "/opt/python$version/bin/python$version" /usr/local/bin/
          done
          git config --global --add safe.directory '*'
      - run: .ci/run
