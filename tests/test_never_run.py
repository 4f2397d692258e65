"""The check that ends CI, on reports that pytest itself wrote."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

CHECK = Path(__file__).parents[1] / ".ci" / "never_run.py"
NEEDS_A_SERVER = """
import os, pytest
if not os.environ["SERVER"]:
    pytest.skip("it needs a server", allow_module_level=True)
class TestServer:
    def test_it(self): ...
"""


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    (folder / "test_server.py").write_text(NEEDS_A_SERVER)
    for name, server in (("without", ""), ("with", "up")):
        subprocess.run(
            [sys.executable, "-m", "pytest", f"--junitxml={name}.xml"],
            cwd=folder,
            env=os.environ | {"SERVER": server, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
            capture_output=True,
        )
    return folder


def checked(*reports):
    done = subprocess.run([sys.executable, CHECK, *reports], capture_output=True, text=True)
    return done.returncode, done.stderr


def test_a_module_that_no_run_could_load_fails_the_check(reports):
    assert checked(reports / "without.xml") == (1, "never run: test_server\n")


def test_a_module_whose_classes_ran_elsewhere_passes(reports):
    assert checked(reports / "without.xml", reports / "with.xml") == (0, "")
