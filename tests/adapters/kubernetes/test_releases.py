from standwatch.adapters.kubernetes.inspect import Inspect
from standwatch.adapters.kubernetes.restart import Restart
from standwatch.adapters.kubernetes.undo import Undo
from tests.adapters.kubernetes.objects import do, release, workload
from tests.servers.process import wait_until


async def test_the_last_release_is_recent_only_if_an_undo_would_take_it_back(make, kubernetes, namespace):
    limited = [{"name": "app", "image": "app:1", "resources": {"limits": {"memory": "1Gi"}}}]
    path, _ = workload(kubernetes, namespace, "deployment", containers=limited)

    async def read(**keys):
        wait_until(
            lambda: (
                (now := kubernetes.get(path))["status"].get("observedGeneration")
                == now["metadata"]["generation"]
            )
        )
        receipt = await make(Inspect, deployment="app", what="release", **keys).apply(None, "key")
        assert "hunter2" not in f"{receipt.summary} {receipt.detail}"
        return receipt.detail["recent"], receipt.detail["lowered"]

    assert await read() == (False, [])
    limits = {"memory": "1000Mi", "cpu": "1"}
    release(kubernetes, path, "app:2", resources={"limits": limits}, env=[{"name": "A", "value": "hunter2"}])
    await do(make(Restart, deployment="app"))
    assert await read() == (True, ["cpu", "memory"])
    assert await read(container="injected") == (True, [])
    assert await read(deployed_within=0.001) == (False, ["cpu", "memory"])
    await do(make(Undo, deployment="app"))
    assert await read() == (False, [])
    kubernetes.patch(path, {"spec": {"paused": True}})
    release(kubernetes, path, "app:3")
    assert await read() == (False, [])
