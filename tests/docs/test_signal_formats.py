"""The templates of docs/signal-formats.md, and the format in docs/plugins.md."""

import json
import re
import string
import tomllib

import pytest

from standwatch import plugin
from standwatch.intake import formats
from standwatch.spec.loader import loads
from tests.docs.pages import PAGES, runs


def read(body, signals):
    return formats.from_json(body, loads(f"agent: {{name: shop}}\n{signals}").formats)


@runs(template=("docs/signal-formats.md", "$ALERT_TRANSITION"))
def test_datadogs_template_gives_an_alert_and_its_recovery(template):
    def seen(transition, title):
        given = {
            "ALERT_TRANSITION": transition,
            "EVENT_TITLE": title,
            "ALERT_ID": "4",
            "ALERT_SCOPE": "host:a",
        }
        values = dict.fromkeys(string.Template(template).get_identifiers(), "") | given
        body = json.loads(string.Template(template).substitute(values))
        return read(body, "signals: {formats: [datadog]}").observations[0]

    fired, over = seen("Warn", "[Warn] Load is 9"), seen("Recovered", "[Recovered] Load is 1")
    assert (fired.name, fired.labels) == ("Load is 9", {"host": "a", "transition": "Warn"})
    assert (fired.status, over.status, over.identity) == ("firing", "resolved", fired.identity)


def test_zabbixs_parameters_give_a_test_notice_and_an_alert():
    macros = dict(re.findall(r"^\| `(\w+)` \| `(\{[A-Z.]+\})` \|$", PAGES["docs/signal-formats.md"], re.M))
    assert len(read(macros, "signals: {formats: [zabbix]}").notices) == 1
    values = {"{EVENT.ID}": "4", "{EVENT.NAME}": "Load", "{EVENT.VALUE}": "1", "{HOST.HOST}": "a"}
    body = {name: values.get(macro, macro) for name, macro in macros.items()}
    (seen,) = read(body, "signals: {formats: [zabbix]}").observations
    assert (seen.name, seen.labels, seen.status) == ("Load", {"host": "a"}, "firing")


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    plugin.installed.cache_clear()
    yield tmp_path
    plugin.installed.cache_clear()


@runs(
    module=("docs/plugins.md", "class ColdRoomConfig"),
    project=("docs/plugins.md", "standwatch.formats"),
    signals=("docs/plugins.md", "type: cold-room"),
)
def test_a_third_partys_format_is_found_by_its_entry_point(site, module, project, signals):
    ((group, points),) = tomllib.loads(project)["project"]["entry-points"].items()
    (info := site / "coldroom-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: coldroom\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("\n".join([f"[{group}]", *map(" = ".join, points.items())]))
    (site / "coldroom.py").write_text(module)
    found = read({"probes": {"a": 6, "b": 4, "c": None}}, signals).observations
    assert [(each.identity, each.status, each.no_data) for each in found] == [
        ("cold-room:a", "firing", False),
        ("cold-room:b", "resolved", False),
        ("cold-room:c", "resolved", True),
    ]
    assert read({"probes": {}, "test": True}, signals).notices
    with pytest.raises(formats.BadSignal, match='cold-room: "probes" must be an object'):
        read({"probes": 1}, signals)
