"""Names that a released page or example shows, or that Prefect deployments store."""

import importlib
import pkgutil

import pytest

FORWARDED = {
    "standwatch.adapters.markets.monitor": "standwatch.markets.monitor",
    "standwatch.agents.sandbox": "standwatch.watchers.sandbox",
}
UNMOVED = (
    "standwatch.adapters.http.client:Http",
    "standwatch.adapters.http.client:HttpConfig",
    "standwatch.background:Agent",
    "standwatch.fields:Config",
    "standwatch.model:Observation",
    "standwatch.plugin:Action",
    "standwatch.runtime.memory:open_memory",
    "standwatch.runtime.stock_worker:cycle",
)


@pytest.mark.parametrize(("old", "new"), FORWARDED.items())
def test_a_moved_module_is_forwarded(old, new):
    forwarder, module = importlib.import_module(old), importlib.import_module(new)
    assert forwarder.__all__
    assert all(getattr(forwarder, name) is getattr(module, name) for name in forwarder.__all__)


@pytest.mark.parametrize("name", UNMOVED)
def test_a_released_name_is_where_it_was(name):
    assert callable(pkgutil.resolve_name(name))
