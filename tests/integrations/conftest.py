import pytest
from support.models import ModelServer


@pytest.fixture
def model(monkeypatch):
    """The clients find it through their own variables, so none can reach a real service."""
    server = ModelServer()
    for vendor in ("OPENAI", "ANTHROPIC"):
        monkeypatch.setenv(f"{vendor}_BASE_URL", server.url)
        monkeypatch.setenv(f"{vendor}_API_KEY", "dummy")
    yield server
    server.stop()
