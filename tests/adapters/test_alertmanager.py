import uuid
from datetime import datetime

import httpx
import pytest
from pydantic import ValidationError

from standwatch.adapters.alertmanager import AlertmanagerSource, Silence
from standwatch.plugin import Clients, Context, Permanent, Refused, Stale


@pytest.fixture
async def make(prometheus):
    clients = Clients()

    def make(plugin, **keys):
        return plugin(plugin.config_model(url=prometheus.alertmanager_url, **keys), Context(clients=clients))

    yield make
    await clients.close()


@pytest.fixture
def team(prometheus):
    """The label of two firing alerts that no other test has."""
    team = uuid.uuid4().hex
    common = {"annotations": {"summary": "{{ 7*7 }}"}, "startsAt": "2024-01-01T08:00:00+08:00"}
    alerts = [
        {"labels": {"alertname": "Disk", "team": team, "node": node}, **common} for node in ("a.*", "ab")
    ]
    httpx.post(f"{prometheus.alertmanager_url}/api/v2/alerts", json=alerts).raise_for_status()
    return team


@pytest.fixture
def firing(make, team):
    async def firing(**keys):
        found = await make(AlertmanagerSource, filter=[f'team="{team}"'], **keys).observe()
        return sorted(alert.labels["node"] for alert in found)

    return firing


def silences(prometheus, team):
    url = f"{prometheus.alertmanager_url}/api/v2/silences"
    return httpx.get(url, params={"filter": f'team="{team}"'}).json()


async def test_each_alert_is_an_observation_with_its_fingerprint(make, team):
    first, second = await make(AlertmanagerSource, filter=[f'team="{team}"', 'alertname=~"D.*"']).observe()
    assert (first.name, first.annotations, first.started) == ("Disk", {"summary": "{{ 7*7 }}"}, 1704067200)
    assert first.identity != second.identity


async def test_no_alert_is_told_from_a_bad_filter(make):
    assert await make(AlertmanagerSource, filter=['team="nobody"']).observe() == []
    with pytest.raises(Permanent, match="400"):
        await make(AlertmanagerSource, filter=['team=~"("']).observe()


async def test_a_silence_covers_exactly_its_labels_until_it_is_undone(make, prometheus, team, firing):
    silence = make(Silence, matchers={"team": team, "node": "a.*"}, duration="2h")
    plan = await silence.plan()
    assert plan.summary == f'silence node="a.*",team="{team}" for 2h (alerts that match now: 1)'
    assert await silence.lookup(plan.change, "key") is None

    assert (await silence.apply(plan.change, "key")).detail == (
        await silence.apply(plan.change, "key")
    ).detail
    (made,) = silences(prometheus, team)
    length = datetime.fromisoformat(made["endsAt"]) - datetime.fromisoformat(made["startsAt"])
    assert length.total_seconds() == pytest.approx(7200, abs=60)
    assert await silence.lookup(plan.change, "key") is True
    assert (await firing(), await firing(silenced=True)) == (["ab"], ["a.*", "ab"])
    with pytest.raises(Refused, match="already silenced"):
        await silence.plan()

    assert await silence.lookup(plan.undo, "undo") is False
    await silence.apply(plan.undo, "undo")
    assert await silence.lookup(plan.undo, "undo") is True
    assert await firing() == ["a.*", "ab"]


async def test_the_undo_leaves_a_silence_that_a_person_took_over(make, prometheus, team, firing):
    silence = make(Silence, matchers={"team": team})
    plan = await silence.plan()
    await silence.apply(plan.change, "key")
    edited = silences(prometheus, team)[0] | {"createdBy": "on-call"}
    httpx.post(f"{prometheus.alertmanager_url}/api/v2/silences", json=edited).raise_for_status()
    with pytest.raises(Stale):
        await silence.apply(plan.undo, "undo")
    assert await firing() == []


@pytest.mark.parametrize("matchers", [{}, {"alertname": "Disk", "node": ""}])
async def test_a_silence_cannot_be_widened_by_an_empty_matcher(make, matchers):
    with pytest.raises(ValidationError):
        make(Silence, matchers=matchers)
