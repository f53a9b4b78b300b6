import pytest


@pytest.fixture
def model_server():
    """Fails the test if the product sent it a malformed request."""
    from tests.providers.server import ModelServer  # here, since it imports both SDKs

    with ModelServer() as server:
        yield server
    assert not server.rejected
