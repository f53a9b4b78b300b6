import json
import re
import subprocess
from pathlib import Path

import httpx
import yaml
from prometheus_client import REGISTRY

import standwatch.api.routes.health
import standwatch.llm.model_use  # noqa: F401  (importing them registers their metrics)
from tests.servers.process import find_program

FOLDER = Path(__file__).parents[2] / "deployments" / "monitoring"
RULES = {
    rule["alert"]: rule for rule in yaml.safe_load((FOLDER / "alerts.yaml").read_text())["groups"][0]["rules"]
}
PANELS = json.loads((FOLDER / "dashboard.json").read_text())["panels"]
QUERIES = [target["expr"] for panel in PANELS for target in panel["targets"]]
SHOP = {"agent": "shop"}
# For each alert: a series, a value a minute, the minute at which it is still quiet and that at which it fires.
CASES = {
    "Down": ('up{job="standwatch"}', "1x5 0x10", 7, 9, {"job": "standwatch"}),
    "DependencyDown": (
        'standwatch_dependency_up{dependency="prefect"}',
        "1x5 0x10",
        7,
        9,
        {"dependency": "prefect"},
    ),
    "RefusesSignals": ('standwatch_signals_total{agent="shop",outcome="refused"}', "_x10 3x10", 17, 11, SHOP),
    "RefusesDeliveries": (
        'standwatch_deliveries_refused_total{reason="unauthorized"}',
        "0x10 1x30",
        28,
        11,
        {"reason": "unauthorized"},
    ),
    "BreakerOpen": (
        'standwatch_breaker_open{agent="shop",rule="hot"}',
        "_x5 1x5 stale",
        12,
        6,
        SHOP | {"rule": "hot"},
    ),
    "Backlog": ("standwatch_queue_depth", "1000x10 1001x10", 15, 17, {}),
    "OutcomeUnknown": ('standwatch_actions_unknown{agent="shop"}', "0x5 1x5", 5, 7, SHOP),
    "ApprovalsWait": ('standwatch_approvals_waiting{agent="shop"}', "1x40", 29, 31, SHOP),
    "SourceDown": ('standwatch_sources_down{agent="shop"}', "1x20", 9, 11, SHOP),
    "ModelOutOfBudget": ('standwatch_model_out_of_budget{agent="shop"}', "0x5 1x5", 5, 7, SHOP),
    "RunsFail": ('standwatch_runs_total{agent="shop",outcome="failed"}', "0+1x30", 10, 20, SHOP),
    "LeftHalted": ('standwatch_halted{agent="shop"}', "1x250", 239, 241, SHOP),
}


def unit_test(name, series, values, quiet, firing, labels):
    rule = RULES[name]
    summary = re.sub(r"{{ \$labels\.(\w+) }}", lambda found: labels[found[1]], rule["annotations"]["summary"])
    fired = {"exp_labels": rule["labels"] | labels, "exp_annotations": {"summary": summary}}
    return {
        "interval": "1m",
        "input_series": [{"series": series, "values": values}],
        "alert_rule_test": [
            {"alertname": name, "eval_time": f"{minute}m", "exp_alerts": expected}
            for minute, expected in ((quiet, []), (firing, [fired]))
        ],
    }


def test_each_alert_fires_when_it_should_and_not_before(tmp_path):
    assert {f"Standwatch{name}" for name in CASES} == set(RULES)
    tests = [unit_test(f"Standwatch{name}", *case) for name, case in CASES.items()]
    file = tmp_path / "tests.yaml"
    file.write_text(yaml.safe_dump({"rule_files": [str(FOLDER / "alerts.yaml")], "tests": tests}))
    for arguments in (["check", "rules", FOLDER / "alerts.yaml"], ["test", "rules", file]):
        subprocess.run([find_program("promtool"), *arguments], check=True)


def test_prometheus_accepts_every_query_of_the_dashboard(prometheus):
    for query in QUERIES:
        filled = query.replace("$agent", ".*").replace("$__rate_interval", "1m")
        reply = httpx.get(f"{prometheus.url}/api/v1/query", params={"query": filled}, trust_env=False)
        assert reply.json()["status"] == "success", reply.text


def test_only_metrics_that_exist_are_named():
    suffixes = {"counter": "_total", "histogram": "_bucket"}
    exported = {family.name + suffixes.get(family.type, "") for family in REGISTRY.collect()}
    text = " ".join([*QUERIES, *(rule["expr"] for rule in RULES.values())])
    named = set(re.findall(r"\b(?:standwatch|process)_\w+", text))
    assert len(named) > 10
    assert named <= exported
