"""Against a real Prefect server that asks for a password and a CSRF token, and has pages of two."""

import uuid

import httpx
import pytest

from standwatch.plugin import Permanent, Stale
from tests.servers.prefect import run_prefect_server
from tests.servers.process import wait_until


@pytest.fixture(scope="module")
def api():
    settings = {
        "PREFECT_SERVER_API_AUTH_STRING": "admin:let-me-in",
        "PREFECT_SERVER_CSRF_PROTECTION_ENABLED": "true",
        "PREFECT_SERVER_API_DEFAULT_LIMIT": "2",
    }
    with (
        run_prefect_server(**settings) as server,
        httpx.Client(base_url=server.api_url, auth=("admin", "let-me-in"), timeout=60) as client,
    ):
        token = client.get("/csrf-token", params={"client": "test"}).json()["token"]
        client.headers.update({"Prefect-Csrf-Client": "test", "Prefect-Csrf-Token": token})
        yield client


@pytest.fixture(autouse=True)
def our_prefect(api, monkeypatch):
    monkeypatch.setenv("PREFECT_API_URL", str(api.base_url))
    monkeypatch.setenv("PREFECT_API_AUTH_STRING", "admin:let-me-in")


def post(api, path, **body):
    """Prefect answers 503 while its SQLite database is locked."""
    taken = wait_until(lambda: (reply := api.post(path, json=body)).status_code != 503 and reply, path)
    return taken.raise_for_status().json()


@pytest.fixture
def deployment(api):
    flow = post(api, "/flows/", name=f"etl {uuid.uuid4().hex[:6]}")
    made = post(api, "/deployments/", name="nightly", flow_id=flow["id"], enforce_parameter_schema=False)
    return {"id": made["id"], "flow": flow["name"], "name": f"{flow['name']}/nightly"}


def make_run(api, deployment, name, *states, tags=()):
    first, *rest = (
        {"type": "SCHEDULED" if state == "Late" else state.upper(), "name": state, "message": "why"}
        for state in states
    )
    run = post(api, f"/deployments/{deployment['id']}/create_flow_run", name=name, tags=tags, state=first)
    for state in rest:
        post(api, f"/flow_runs/{run['id']}/set_state", state=state, force=True)


async def test_failed_crashed_and_late_runs_are_listed_from_every_page_but_not_our_own(
    plugins, api, deployment
):
    for number in range(3):
        make_run(api, deployment, f"failed-{number}", "Running", "Failed")
    make_run(api, deployment, "never-started", "Pending", "Crashed")
    make_run(api, deployment, "late", "Late")
    make_run(api, deployment, "fine", "Running", "Completed")
    make_run(api, deployment, "ours", "Running", "Failed", tags=["standwatch"])
    seen = await plugins.observe("workflow_runs", flows=[deployment["flow"]])
    assert sorted((each.labels["run"], each.labels["state"]) for each in seen) == [
        ("failed-0", "failed"),
        ("failed-1", "failed"),
        ("failed-2", "failed"),
        ("late", "late"),
        ("never-started", "crashed"),
    ]
    assert {(each.labels["deployment"], each.annotations["message"]) for each in seen} == {
        (deployment["name"], "why")
    }
    assert (
        await plugins.observe("workflow_runs", flows=[deployment["flow"]], states=["failed"], within="1ms")
        == []
    )


async def test_our_password_goes_to_no_other_prefect(plugins, service):
    service.answer = lambda _: (200, [])
    assert await plugins.observe("workflow_runs", url=service.url) == []
    assert service.requests and not any("Authorization" in request.headers for request in service.requests)


async def test_a_wrong_password_is_a_failed_read(plugins):
    with pytest.raises(Permanent, match="401"):
        await plugins.observe("workflow_runs", username="admin", password="wrong")


async def test_a_deployment_runs_once_for_a_key_and_its_parameters_stay_data(plugins, api, deployment):
    parameters = {"text": "{{ 7*7 }}", "nested": [{"__prefect_kind": "jinja", "template": "{{ 7*7 }}"}]}
    action = plugins.make(
        "action", "prefect.run_deployment", deployment=deployment["name"], parameters=parameters
    )
    change = (await action.plan()).change
    assert await action.lookup(change, "k") is False
    assert await action.apply(change, "k") == await action.apply(change, "k")
    assert await action.lookup(change, "k") is True
    (run,) = post(api, "/flow_runs/filter", deployments={"id": {"any_": [deployment["id"]]}})
    assert (run["parameters"], run["tags"]) == (parameters, ["started-by-standwatch"])


async def test_a_parameter_cannot_name_a_block(plugins, deployment):
    with pytest.raises(Permanent, match="blocks"):
        await plugins.act(
            "prefect.run_deployment", deployment=deployment["name"], parameters={"a": {"$ref": "id"}}
        )


async def test_a_deployment_that_is_gone_is_not_run(plugins, api, deployment):
    action = plugins.make("action", "prefect.run_deployment", deployment=deployment["name"])
    plan = await action.plan()
    api.delete(f"/deployments/{deployment['id']}").raise_for_status()
    with pytest.raises(Stale):
        await action.apply(plan.change, "k")
    with pytest.raises(Permanent, match="no deployment"):
        await action.plan()
