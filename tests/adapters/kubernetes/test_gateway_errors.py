import json

import pytest

from standwatch.adapters.kubernetes.api import Api
from standwatch.adapters.kubernetes.config import ClusterConfig
from standwatch.plugin import Context, PluginError, Transient

LATER = {"Retry-After": "7"}


@pytest.mark.parametrize(
    ("status", "headers", "kind"),
    [(503, LATER, Transient), (503, {}, PluginError), (522, {}, PluginError), (504, LATER, PluginError)],
)
async def test_a_write_is_retried_only_if_the_answer_says_it_was_not_taken(
    plugins, service, tmp_path, status, headers, kind
):
    service.answer = lambda _: (status, b"", headers)
    config = {
        "clusters": [{"name": "c", "cluster": {"server": service.url}}],
        "contexts": [{"name": "c", "context": {"cluster": "c"}}],
    }
    (tmp_path / "kubeconfig").write_text(json.dumps(config))
    api = Api(ClusterConfig(kubeconfig=tmp_path / "kubeconfig", context="c"), Context(**plugins.shared))
    with pytest.raises(PluginError) as failure:
        await api.post("/eviction", {})
    assert (type(failure.value), getattr(failure.value, "retry_after", 7), len(service.requests)) == (
        kind,
        7,
        1,
    )
