import pytest
from support.models import ModelServer


@pytest.fixture
def model(monkeypatch):
    server = ModelServer()
    for name, value in server.variables().items():
        monkeypatch.setenv(name, value)
    yield server
    server.stop()
