import pytest


@pytest.fixture
def database_url(tmp_path):
    """These tests are about targets. The engine's own run on both databases."""
    return f"sqlite:///{tmp_path / 'test.db'}"
