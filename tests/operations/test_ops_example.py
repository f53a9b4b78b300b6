"""examples/ops, served on real servers with only its own RBAC. Only its waiting times are shortened."""

import os
import re
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.servers.process import find_program, wait_until
from tests.servers.prometheus import run_prometheus

EXAMPLE = Path(__file__).parents[2] / "examples/ops"
FIXES = {
    "high-cpu": "shop/busy",
    "high-error-rate": "shop/flaky",
    "bad-rollout": "shop/broken",
    "full-disk": "shop-node",
    "failed-workflow": "etl/nightly",
}


def read(name):
    return re.sub(r"for: \dm", "for: 1s", (EXAMPLE / name).read_text()).replace("every: 30s", "every: 3s")


def metrics(count):
    """Counters as they stand after `count` units of trouble. `calm` has none."""
    return f"""
        container_cpu_usage_seconds_total{{namespace="shop",pod="busy-5d4f-x1",container="a"}} {count * 1000}
        container_cpu_usage_seconds_total{{namespace="shop",pod="calm-5d4f-x1",container="a"}} 0
        kube_pod_container_resource_requests{{namespace="shop",pod="busy-5d4f-x1",resource="cpu"}} 1
        kube_pod_container_resource_requests{{namespace="shop",pod="calm-5d4f-x1",resource="cpu"}} 1
        http_requests_total{{namespace="shop",deployment="flaky",code="500"}} {count}
        http_requests_total{{namespace="shop",deployment="calm",code="200"}} {count}
        node_filesystem_avail_bytes{{node="shop-node",mountpoint="/"}} {50 - 49 * count}
        node_filesystem_size_bytes{{node="shop-node",mountpoint="/"}} 100
    """


@pytest.fixture(scope="module")
def kubeconfig(kubernetes, tmp_path_factory):
    """Made by the README's own commands."""
    folder = tmp_path_factory.mktemp("ops")
    kubernetes.make_namespace("shop")
    (folder / "rbac.yaml").write_text(read("rbac.yaml"))
    commands = re.search(r"```sh\n(.*?)\n[^\n]*standwatch serve", read("README.md"), re.S)[1]
    path = os.pathsep.join([str(Path(find_program("kubectl")).parent), os.environ["PATH"]])
    env = {"PATH": path, "HOME": folder, "KUBECONFIG": kubernetes.kubeconfig}
    subprocess.run(["sh", "-ec", commands], cwd=folder, env=env, check=True)
    assert kubernetes.token not in (folder / "shop-ops.kubeconfig").read_text()
    return folder / "shop-ops.kubeconfig"


def break_the_cluster(kubernetes):
    """Gives the pod that crashes."""
    kubernetes.create("/api/v1/nodes", {"metadata": {"name": "shop-node"}})
    for name in ("calm", "busy", "flaky", "crashy", "broken"):
        path = kubernetes.make_deployment("shop", name)
        kubernetes.mark_ready("shop", name)
    template = {"spec": {"containers": [{"name": "broken", "image": "web:2"}]}}
    kubernetes.patch(path, {"spec": {"progressDeadlineSeconds": 1, "template": template}})
    pod = kubernetes.pods("shop", "crashy")[0]["metadata"]["name"]
    kubernetes.mark_crashing("shop", pod, restarts=6)
    return pod


def fail_a_flow_run(served):
    """Gives a function that counts its deployment's runs."""

    def post(path, **body):
        return served.prefect("POST", path, body).raise_for_status().json()

    deployment = post("/deployments/", name="nightly", flow_id=post("/flows/", name="etl")["id"])["id"]
    run = post(f"/deployments/{deployment}/create_flow_run")["id"]
    for state in ("RUNNING", "FAILED"):
        post(f"/flow_runs/{run}/set_state", state={"type": state}, force=True)
    return lambda: post("/flow_runs/count", deployments={"id": {"any_": [deployment]}})


def test_each_of_the_six_problems_gets_its_fix_once(kubernetes, kubeconfig, serve):
    crashing = break_the_cluster(kubernetes)
    with run_prometheus(yaml.safe_load(read("prometheus-rules.yaml"))["groups"][0]["rules"]) as stack:
        stack.set_metrics(metrics(0))
        served = serve(read("agentspec.yaml"), env={"KUBECONFIG": kubeconfig, "PROMETHEUS_URL": stack.url})
        receivers = yaml.safe_load(read("alertmanager.yaml").replace("http://localhost:8020", served.url))
        stack.set_receiver(receivers["receivers"][-1])
        stack.wait_for("http_requests_total")
        stack.set_metrics(metrics(1))
        flow_runs = fail_a_flow_run(served)

        def unblocked():
            return [
                action for run in served.runs() for action in run["actions"] if action["state"] != "blocked"
            ]

        def all_are_past(*states):
            found = unblocked()
            return len(found) >= 6 and not any(action["state"] in states for action in found) and found

        proposed = wait_until(lambda: all_are_past("pending"), "six proposals", every=0.5)
        assert {action["rule"]: action["target"] for action in proposed} == FIXES | {
            "crash-loop": f"shop/{crashing}"
        }
        assert [action["state"] for action in proposed] == ["awaiting_approval"] * 6

        for run in served.runs():
            if any(action["state"] == "awaiting_approval" for action in run["actions"]):
                served.post(f"/agent/approve/{run['id']}").raise_for_status()
        done = wait_until(lambda: all_are_past("pending", "applying"), "six fixes", every=0.5)

    assert len(done) == 6
    assert {action["state"] for action in done} <= {"applied", "verifying", "verified"}, done
    assert kubernetes.replicas("shop", "busy") == 3
    templates = {
        name: kubernetes.deployment("shop", name)["spec"]["template"] for name in ("flaky", "broken")
    }
    assert "kubectl.kubernetes.io/restartedAt" in templates["flaky"]["metadata"]["annotations"]
    assert templates["broken"]["spec"]["containers"][0]["image"] == "web:1"
    assert crashing not in [pod["metadata"]["name"] for pod in kubernetes.pods("shop", "crashy")]
    assert kubernetes.get("/api/v1/nodes/shop-node")["spec"]["unschedulable"]
    assert flow_runs() == 2
    assert kubernetes.deployment("shop", "calm")["metadata"]["generation"] == 1


@pytest.mark.parametrize(
    "request_",
    ["-n shop get secrets", "-n default get pods", "-n shop delete pod x", "-n shop delete deploy x"],
)
def test_its_account_can_do_nothing_else(kubernetes, kubeconfig, request_):
    with pytest.raises(AssertionError, match="Forbidden"):
        kubernetes.kubectl(f"--kubeconfig={kubeconfig}", *request_.split())
