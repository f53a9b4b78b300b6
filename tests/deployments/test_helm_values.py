"""What the chart renders, without a cluster."""

import json
import re
import subprocess
import textwrap

import pytest
import yaml

import standwatch
from standwatch.packs.kube_prometheus.config import Hosts, PackConfig
from standwatch.packs.kube_prometheus.pack import KubePrometheus
from standwatch.people.directory import Directory
from standwatch.spec import loader
from tests.console.api import serve_api
from tests.deployments.helm import CHART, IMAGE, ROOT, Helm, Refused, content, lay_out, one
from tests.harness.rig import Rig
from tests.harness.specs import alert
from tests.servers.process import find_program

SHOP = {"namespaces": ["shop"]}


@pytest.fixture
def helm(tmp_path):
    return Helm(tmp_path)


def started(objects, folder):
    return lay_out(one(objects, "StatefulSet")["spec"]["template"]["spec"], objects, folder / "pod")


def test_the_chart_passes_lint_and_has_the_projects_version_and_alerts(helm):
    helm("lint", "--strict", CHART, f"--set=image.repository={IMAGE}")
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == standwatch.__version__
    objects = helm.render({"serviceMonitor": {"enabled": True}, "prometheusRule": {"enabled": True}})
    alerts = ROOT / "deployments" / "monitoring" / "alerts.yaml"
    assert one(objects, "PrometheusRule")["spec"] == yaml.safe_load(alerts.read_text()), f"copy {alerts}"


def test_the_docs_name_every_value():
    page = (ROOT / "docs" / "helm.md").read_text()
    values = yaml.safe_load((CHART / "values.yaml").read_text())
    assert [key for key in values if not re.search(rf"`{key}\b", page)] == []


def test_the_packs_entry_comes_before_the_specs_own_and_its_rules_go_where_it_may_act(helm):
    keys = {"namespaces": ["shop", "123"], "page": "${PAGE_URL}", "nodes": True}
    keys["hosts"] = {"names": ["web-1"], "user": "ops", "known_hosts": "/ssh/hosts", "key_file": "/ssh/key"}
    own = {"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get"]}
    objects = helm.render(
        {
            "pack": keys | {"skip": ["overdue-job"], "with": {"max": {"replicas": 1000000}}},
            "monitoringNamespace": "watching",
            "agentspec": {"use": {"file": "guards.yaml"}},
            "rbac": {"rules": {"shop": [own], "other": [own]}},
        }
    )
    keys |= {"alertmanager": "http://alertmanager-operated.watching:9093", "max": {"replicas": 1000000}}
    assert yaml.safe_load(one(objects, "ConfigMap")["data"]["agentspec.yaml"]) == {
        "agent": {"name": "cluster"},
        "use": [{"pack": "kube-prometheus", "with": keys, "skip": ["overdue-job"]}, {"file": "guards.yaml"}],
    }
    inside, nodes = (
        yaml.safe_load((CHART / "files" / f"pack-{name}-rules.yaml").read_text())
        for name in ("namespace", "node")
    )
    granted = {each["metadata"].get("namespace"): each["rules"] for each in objects if "rules" in each}
    assert granted == {"shop": [*inside, own], "123": inside, "other": [own], None: nodes}


@pytest.mark.parametrize("pack", [{}, SHOP], ids=["alone", "with the pack"])
def test_a_spec_given_as_a_file_arrives_byte_for_byte(helm, tmp_path, pack):
    text = '\ufeff---\r\nagent: {name: mine, description: no}  # é "{{ x }}"\r\nuse: {file: guards.yaml}\r\n'
    (tmp_path / "mine.yaml").write_bytes(text.encode())
    values = {"pack": pack, "files": {"guards.yaml": "safety: {break_after: 7}"}}
    objects = helm.render(values, f"--set-file=agentspec={tmp_path}/mine.yaml")
    started(objects, tmp_path)
    folder = tmp_path / "pod" / "agent"
    assert (folder / ("own.yaml" if pack else "agentspec.yaml")).read_bytes() == text.encode()
    assert "ClusterRole" not in {each["kind"] for each in objects}
    spec = loader.load(folder / "agentspec.yaml")
    assert (spec.name, spec.document.agent.description, spec.safety.break_after) == ("mine", "no", 7)
    assert ("crash-loop" in spec.rules) is bool(pack)


def test_own_tokens_and_an_access_file_decide_who_may_call(helm, tmp_path):
    people = {"people": {"ana": {"token": "a-long-secret"}}, "grants": [{"to": "ana", "role": "approver"}]}
    objects = helm.render(
        {
            "tokens": {"existingSecret": "mine", "admin": False},
            "access": {"file": people},
            "env": {"STANDWATCH_RETENTION": 2592000},
        }
    )
    assert one(objects, "Secret")["metadata"]["name"] == "standwatch-access"
    mine = {"alertmanager": "c2VuZHMK", "prometheus": "cmVhZHM="}  # the first ends in a line break
    _, env = started([*objects, {"kind": "Secret", "metadata": {"name": "mine"}, "data": mine}], tmp_path)
    directory = Directory(env["STANDWATCH_TOKENS"], tmp_path / env["STANDWATCH_ACCESS"])
    roles = [directory.by_token(token).role for token in ("sends", "reads", "a-long-secret")]
    assert (roles, len(directory.tokens)) == (["sender", "viewer", "approver"], 3)
    assert env["STANDWATCH_RETENTION"] == "2592000"


async def test_probes_prometheus_and_alertmanager_get_through_when_the_ingress_has_a_path(helm, tmp_path):
    objects = helm.render(
        {
            "ingress": {"host": "ops.example", "tlsSecret": "tls"},
            "publicUrl": "https://ops.example/standwatch/",
            "serviceMonitor": {"enabled": True},
            "alertmanagerConfig": {"namespaces": ["shop"]},
        }
    )
    assert one(objects, "Ingress")["spec"]["rules"][0]["http"]["paths"][0]["path"] == "/standwatch"
    monitor, service = one(objects, "ServiceMonitor")["spec"], one(objects, "Service")
    assert monitor["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert service["metadata"]["labels"][monitor["jobLabel"]] == "standwatch"
    (webhook,) = one(objects, "AlertmanagerConfig")["spec"]["receivers"][0]["webhookConfigs"]

    def bearer(block, namespace):
        named = block["authorization"]["credentials"]
        secret = one(objects, "Secret", named["name"])
        assert secret["metadata"]["namespace"] == namespace
        return {"Authorization": f"Bearer {content(secret)[named['key']]}"}

    arguments, env = started(objects, tmp_path)
    rig = await Rig(f"sqlite:///{tmp_path / 'test.db'}", tmp_path).serve(tmp_path / arguments[1])
    async with serve_api(rig, env["STANDWATCH_TOKENS"], public_url=env["STANDWATCH_PUBLIC_URL"]) as api:
        (container,) = one(objects, "StatefulSet")["spec"]["template"]["spec"]["containers"]
        for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
            assert (await api.http.get(container[probe]["httpGet"]["path"])).status_code == 200
        path = webhook["url"].removeprefix("http://standwatch.standwatch.svc:8020")
        sent = await api.http.post(path, json=alert("a"), headers=bearer(webhook["httpConfig"], "shop"))
        assert sent.json()["accepted"] == 1
        scraped = await api.http.get("/metrics", headers=bearer(monitor["endpoints"][0], "standwatch"))
        assert "standwatch_deliveries_refused_total" in scraped.text
    await rig.close()


def test_the_printed_route_takes_no_alert_away_from_people(helm, tmp_path):
    notes = helm.with_values("install", {}, "--dry-run=client").partition("NOTES:")[2]
    config = yaml.safe_load(textwrap.dedent(re.search(r"^ +route:\n(.+\n)+", notes, re.M)[0]))
    assert config["receivers"][0]["webhook_configs"][0]["send_resolved"] is True
    config["route"]["receiver"] = "team"
    config["route"]["routes"].insert(1, {"receiver": "pager", "matchers": ["severity = critical"]})
    config["receivers"] += [{"name": "team"}, {"name": "pager"}]
    (file := tmp_path / "alertmanager.yml").write_text(yaml.safe_dump(config))
    for labels, receivers in {
        "alertname=KubeJobFailed": "standwatch,team",
        "alertname=KubeJobFailed severity=critical": "standwatch,pager",
        "alertname=StandwatchDown severity=critical": "pager",
    }.items():
        argv = [find_program("amtool"), "config", "routes", "test", f"--config.file={file}", *labels.split()]
        assert subprocess.check_output(argv, text=True).strip() == receivers


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ("persistance.size=1Gi", "persistance"),
        ("pack.namespace=shop", "'namespace' not allowed"),
        ("pack.namespaces=shop", "want array"),
        ("image.repository=registry.example:5000/standwatch:1", "image/repository"),
        ("image.repository=", "No image is published"),
        ("image.tag=sha256:0123", "image/tag"),
        ("pack.namespaces={shop},pack.skip={overdue-jb}", "must be one of .*overdue-job"),
        ("pack.namespaces={shop},pack.alertmanager=alertmanager-main:9093", "pack/alertmanager"),
        ("pack.namespaces={shop},pack.with.maximum.cpu=2", "maximum"),
        ("pack.namespaces={shop},pack.hosts.user=ops", "known_hosts"),
        ("pack.nodes=true", "until pack.namespaces"),
        ("pack.namespaces={shop},pack.with.nodes=true", "as pack.nodes"),
        ("pack.namespaces={shop},agentspec.use.pack=kube-prometheus", "uses it too"),
        (r"files.agentspec\.yaml=x", "Give the spec as agentspec"),
        ("access.file=x,access.existingSecret=y", "not both"),
        ("tokens.admin=false", "nobody could approve"),
        ("env.STANDWATCH_TOKENS=x", "Use tokens or access"),
        ("scaled.enabled=true", "needs PostgreSQL"),
        ("scaled.workers=3", "need scaled.enabled"),
        ("scaled.enabled=true,scaled.existingSecret=x,persistence.existingClaim=y", "would not use"),
        ("ingress.tlsSecret=x", "until ingress.host"),
        ("serviceAccount.create=false", "set serviceAccount.name"),
        ("rbac.create=false,rbac.clusterRules[0].verbs={get}", "need rbac.create"),
        ("prometheusRule.enabled=true", "would always fire"),
    ],
)
def test_values_that_cannot_work_are_refused_with_the_cause(helm, values, message):
    with pytest.raises(Refused, match=message):
        helm.render({}, f"--set={values}")


def test_the_chart_grants_what_the_pack_needs_and_no_more():
    within, wide = (
        yaml.safe_load((CHART / "files" / f"pack-{name}-rules.yaml").read_text())
        for name in ("namespace", "node")
    )
    assert KubePrometheus(PackConfig(**SHOP, nodes=True)).rules() == (within, wide)
    assert KubePrometheus(PackConfig(**SHOP)).rules() == (within, [])


def test_the_schema_has_the_packs_rules_and_keys():
    known = json.loads((CHART / "values.schema.json").read_text())["properties"]["pack"]["properties"]
    assert known["skip"]["items"]["enum"] == list(loader.load(KubePrometheus.tests / "agentspec.yaml").rules)
    assert known["with"]["propertyNames"]["enum"] == list(PackConfig.model_fields)
    assert known["hosts"]["propertyNames"]["enum"] == list(Hosts.model_fields)
    assert known["hosts"]["required"] == Hosts.model_json_schema()["required"]
