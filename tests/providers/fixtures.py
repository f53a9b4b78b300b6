import os

import pytest


@pytest.fixture
def model_server(monkeypatch):
    """Fails the test if the product sent it a malformed request."""
    from tests.providers.server import ModelServer  # here, since it imports both SDKs

    without_aws_account(monkeypatch)
    with ModelServer() as server:
        yield server
    assert not server.rejected


def without_aws_account(monkeypatch):
    """Keeps boto3 from this machine's credentials, and from the metadata service."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, os.devnull)
