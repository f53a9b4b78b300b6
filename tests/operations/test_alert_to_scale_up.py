"""The whole way, with nothing faked: metric, Prometheus, Alertmanager, Standwatch, Prefect's UI, Kubernetes.

STANDWATCH_SCREENSHOTS=docs/images also saves the approval dialog.
"""

import os
from pathlib import Path

from tests.harness.prefect_ui import resume_form
from tests.servers.process import wait_until
from tests.servers.prometheus import run_prometheus

SPEC = """
agent: {name: shop-ops}
decide:
  rules:
    - name: hot-deployment
      condition: name == "HighCPU"
      key: labels.deployment
      action: scale-up
act:
  actions:
    scale-up:
      type: kubernetes.scale
      namespace: ${{ labels.namespace }}
      deployment: ${{ labels.deployment }}
      by: 1
      max: 10
"""
HIGH_CPU = {
    "alert": "HighCPU",
    "expr": "max by (namespace, deployment) (deployment_cpu_percent) > 80",
    "annotations": {"summary": "CPU of {{ $labels.deployment }} is at {{ $value }}%"},
}


def open_form(page, run):
    page.set_viewport_size({"width": 1200, "height": 900})
    dialog = resume_form(page, run)
    dialog.get_by_text("replicas 2 → 3").wait_for()
    return dialog


def test_an_alert_scales_once_if_approved_in_prefect_and_not_at_all_if_rejected(kubernetes, serve, page):
    shop = kubernetes.make_namespace("storefront")
    for name in ("web", "api"):
        kubernetes.make_deployment(shop, name)
    with run_prometheus([HIGH_CPU]) as stack:
        served = serve(SPEC, env={"KUBECONFIG": kubernetes.kubeconfig}, embedded=True)
        stack.set_webhook(f"{served.url}/agent/signals")

        def heat(name):
            stack.set_metrics(f'deployment_cpu_percent{{namespace="{shop}",deployment="{name}"}} 95', name)
            (run,) = wait_until(
                lambda: served.runs(status="awaiting_approval"), "a run that waits", every=0.2
            )
            flow_run = f"/flow_runs/{run['flow_run_id']}"
            wait_until(lambda: served.prefect("GET", flow_run).json()["state_name"] == "Suspended", every=0.2)
            assert kubernetes.replicas(shop, name) == 2
            return run

        run = heat("web")
        dialog = open_form(page, run)
        assert f"{shop}/web" in dialog.inner_text()
        if folder := os.environ.get("STANDWATCH_SCREENSHOTS"):
            page.screenshot(path=Path(folder) / "prefect-approval.png", animations="disabled")
        dialog.get_by_role("button", name="Resume").click()
        (action,) = served.wait(run["id"], "completed")["actions"]
        assert (action["state"], action["summary"]) == ("applied", "replicas 2 → 3")
        assert kubernetes.replicas(shop, "web") == 3

        # Alertmanager sends the whole group, so web's alert comes again with this one.
        run = heat("api")
        dialog = open_form(page, run)
        dialog.get_by_text("approve", exact=True).click()
        page.get_by_role("option", name="reject").click()
        dialog.get_by_role("button", name="Resume").click()
        assert [action["state"] for action in served.wait(run["id"])["actions"]] == ["rejected"]

    web, api = (kubernetes.deployment(shop, name) for name in ("web", "api"))
    assert (web["spec"]["replicas"], len(web["metadata"]["annotations"]["standwatch/applied"].split())) == (
        3,
        1,
    )
    assert (api["spec"]["replicas"], api["metadata"]["generation"]) == (2, 1)
