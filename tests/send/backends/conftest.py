import pytest
from support.backend_servers import SERVERS, started


@pytest.fixture(scope="session", params=SERVERS)
def backend(request, tmp_path_factory):
    with started(request.param, tmp_path_factory.mktemp(request.param)) as server:
        yield request.param, server
