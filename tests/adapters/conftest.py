import pytest

from standwatch.spec import secrets
from tests.adapters.service import Plugins, Service


@pytest.fixture
def service():
    with Service() as server:
        yield server


@pytest.fixture
async def plugins(tmp_path, monkeypatch):
    monkeypatch.setattr(secrets, "_known", ())
    made = Plugins(tmp_path)
    yield made
    await made.shared["clients"].close()
