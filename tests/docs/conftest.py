import pytest

from tests.docs.terminal import Terminal


@pytest.fixture
def terminal(tmp_path, clean_prefect, model_server):
    """Both providers' SDKs are pointed at the stand-in."""
    models = {"ANTHROPIC_BASE_URL": model_server.url, "OPENAI_BASE_URL": f"{model_server.url}/v1"}
    with Terminal(tmp_path, PREFECT_API_URL=clean_prefect, **models) as made:
        yield made
