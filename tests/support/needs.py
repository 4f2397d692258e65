"""What a test may need beyond Python. Each skips with a reason where it is missing."""

import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
FIXTURES = ROOT / "tests" / "fixtures"
SHARED = ROOT.parent / "shared"


def shared(*parts):
    path = SHARED.joinpath(*parts)
    if not path.exists():
        pytest.skip(f"needs ../shared/{'/'.join(parts)}")
    return path


def program(name):
    return shutil.which(name) or pytest.skip(f"needs the program {name} on PATH")


def python(*arguments, code=None, **options):
    """Runs a new interpreter, and returns it finished."""
    start = ["-c", textwrap.dedent(code)] if code else []
    options = {"capture_output": True, "encoding": "utf-8", "timeout": 120, **options}
    return subprocess.run([sys.executable, *start, *map(str, arguments)], **options)


forks = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")


def opentelemetry(oldest):
    pytest.importorskip("opentelemetry.version", minversion=oldest)
