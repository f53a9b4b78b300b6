import pytest

from standwatch.plugin import Clients, Context


@pytest.fixture
async def make(kubernetes, namespace):
    """Makes a plug-in for the test's namespace. A key given as None is left out."""
    clients = Clients()

    def make(plugin, timeout=30, **keys):
        keys = {"kubeconfig": kubernetes.kubeconfig, "namespace": namespace, **keys}
        config = plugin.config_model(**{key: value for key, value in keys.items() if value is not None})
        return plugin(config, Context(clients=clients, timeout=timeout))

    yield make
    await clients.close()


@pytest.fixture
def web(kubernetes, namespace):
    """The API path of the Deployment `web`, with two replicas."""
    return kubernetes.make_deployment(namespace)
