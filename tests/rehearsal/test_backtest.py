import copy
import json
import math
import time
from types import SimpleNamespace

import httpx
import pytest
import yaml

from standwatch import plugin
from standwatch.engine import decide
from standwatch.engine.advice import ModelProposal
from standwatch.model import Observation, Reading
from standwatch.rehearsal import backtest
from standwatch.rehearsal.replay import Replay
from standwatch.rehearsal.report import Report
from standwatch.spec import loader
from standwatch.store import retention
from standwatch.store.history import Cycle
from tests.harness.rig import START
from tests.harness.specs import agent

VALUES = [50, 75, 90, 90, 50, 75, 50, 90]  # a minute apart
NOWHERE = SimpleNamespace(url="http://127.0.0.1:9")  # for a spec whose actions are never applied


async def live(rig, target, values=VALUES, **options):
    document = agent(target, polled=True, **{"rule": {"cooldown": "90s"}} | options)
    await rig.serve(document)
    for value in values:
        target.readings["/cpu"] = [{"pod": "web", "cpu": value}]
        await rig.run()
        await rig.wait(60)
    return document


def edited(document, rule=None, **sections):
    document = copy.deepcopy(document)
    document["decide"]["rules"][0] |= rule or {}
    return document | {name: document[name] | keys for name, keys in sections.items()}


def replay(rig, document, since=0):
    return backtest.from_store(loader.loads(yaml.safe_dump(document), rig.folder), rig.url, since)


def minutes(report, verdict):
    return [(each.at - START) / 60 for each in report.listed(verdict)]


async def test_an_edit_adds_and_removes_exactly_the_expected_actions(rig, target):
    document = await live(rig, target)
    calls = len(target.calls), len(target.reads), len(await rig.audit())
    same = replay(rig, document)
    assert same.totals == {
        "observations": 8,
        "actions": 2,
        "added": 0,
        "removed": 0,
        "unchanged": 2,
        "blocked": 1,
        "woken": 0,
    }

    lower = replay(rig, edited(document, {"condition": "value > 70"}))
    # The action at minute 1 puts the real one of minute 2 into its cooldown.
    assert [minutes(lower, each) for each in ("added", "removed", "unchanged")] == [[1, 3, 5], [2], [7]]
    assert lower.listed("removed")[0].why.startswith("cooldown")

    assert minutes(replay(rig, edited(document, {"condition": "value > 95"})), "removed") == [2, 7]
    assert minutes(replay(rig, edited(document, {"cooldown": "0s"})), "added") == [3]
    tight = replay(rig, edited(document, safety={"budgets": [{"max": 1, "per": "1h"}]}))
    assert tight.guards == {("cooldown", "hot", "fix"): 1, ("budget", "hot", "fix"): 1}
    manual = replay(rig, edited(document, safety={"mode": "manual"}))
    assert (manual.woken, minutes(manual, "unchanged")) == ({"approval": 2}, [2, 7])
    assert (len(target.calls), len(target.reads), len(await rig.audit())) == calls


async def test_signals_that_started_no_run_are_replayed_and_duplicates_are_not(sqlite_rig, target):
    rig, document = sqlite_rig, agent(target, rule={"condition": "value > 80"})
    await rig.serve(document)
    for pod, value in [("a", 90), ("b", 75), ("b", 75), ("c", 60)]:
        await rig.submit({"signal": "cpu", "labels": {"pod": pod}, "value": value})
        await rig.wait(1)
    report = replay(rig, edited(document, {"condition": "value > 70"}))
    assert (report.observations, report.total("unchanged"), report.total("blocked")) == (3, 1, 0)
    assert [each.target for each in report.listed("added", "removed")] == ["b"]


async def test_leaving_manual_mode_frees_what_waited_for_nobody(sqlite_rig, target):
    document = await live(sqlite_rig, target, mode="manual")
    assert replay(sqlite_rig, document).guards == {("open action", "hot", "fix"): 2}
    auto = replay(sqlite_rig, edited(document, safety={"mode": "auto"}))
    assert (minutes(auto, "unchanged"), minutes(auto, "added"), auto.woken.total()) == ([2], [7], 0)


async def test_a_models_proposal_is_not_counted_but_spends_the_budget(sqlite_rig, target):
    rig, document = sqlite_rig, agent(target, budgets=[{"max": 1, "per": "1h"}])
    document["act"]["actions"]["ping"] = {"type": "http", "url": f"{target.url}/ping"}
    llm = {"provider": "anthropic", "model": "m", "api_key": "k", "when": "false", "may_propose": ["ping"]}
    document["decide"]["llm"] = llm
    await rig.serve(document)
    await decide.propose(rig.engine, rig.spec, [ModelProposal("ping", {})], by="ana")
    await rig.wait(1)
    await rig.run({"signal": "HighCPU", "labels": {"pod": "web"}})
    report = replay(rig, document)
    assert [call.path for call in target.calls] == ["/ping"]
    assert (report.totals["actions"], report.total("removed")) == (0, 0)
    assert report.guards == {("budget", "hot", "fix"): 1}


async def test_a_history_that_retention_has_cut_still_replays_the_same(sqlite_rig, target):
    document = await live(sqlite_rig, target, [90] * 10, rule={"cooldown": "0s", "for": "2m"})
    await retention.prune(sqlite_rig.store, 330)
    report = replay(sqlite_rig, document)
    assert (minutes(report, "unchanged"), report.listed("added", "removed")) == ([7, 8, 9], [])


def test_memory_does_not_grow_with_the_history():
    spec = loader.loads(yaml.safe_dump(agent(NOWHERE, budgets=[{"max": 5, "per": "1h", "scope": "target"}])))
    replayed = Replay(spec, Report("shop", "store", 0, math.inf))
    for minute in range(3000):
        seen = Observation("HighCPU", {"pod": f"pod-{minute}"})
        replayed.take(Cycle(None, minute * 60, minute * 60), [Reading("signal", minute * 60, (seen,))])
    replayed.finish()
    assert replayed.report.total("added") == 3000
    assert len(replayed.ledger) < 300


def test_with_nothing_stored_it_says_so_and_creates_nothing(
    command, tmp_path, monkeypatch, postgres, postgres_url
):
    (tmp_path / "agentspec.yaml").write_text(yaml.safe_dump(agent(NOWHERE)))
    monkeypatch.setenv("STANDWATCH_HOME", str(tmp_path / "home"))
    for url in ("", postgres_url):
        monkeypatch.setenv("DATABASE_URL", url)
        status, printed = command("backtest", tmp_path / "agentspec.yaml", "--json")
        assert (status, json.loads(printed)["observations"]) == (0, 0)
        assert "Nothing is stored" in printed
    assert [each.name for each in tmp_path.iterdir()] == ["agentspec.yaml"]
    tables = "SELECT tablename FROM pg_tables WHERE schemaname = 'public'"
    assert not postgres.execute(tables, postgres_url.rpartition("/")[2])


@pytest.mark.parametrize(
    ("arguments", "told"),
    [
        (["--since", "lately"], "not a duration"),
        (["--step", "1m"], "goes with --prometheus"),
        (["--prometheus"], "no source that remembers"),
        ([], "the database cannot be read"),
    ],
)
def test_a_backtest_that_cannot_run_says_why(command, tmp_path, arguments, told):
    (tmp_path / "agentspec.yaml").write_text(yaml.safe_dump(agent(NOWHERE)))
    (tmp_path / "standwatch.db").write_text("not a database " * 100)
    status, printed = command("backtest", tmp_path / "agentspec.yaml", *arguments)
    assert status == 1
    assert told in printed


async def test_the_table_and_the_page_keep_a_signals_text_as_text(sqlite_rig, target, command, tmp_path):
    rig, pod = sqlite_rig, "<script>alert(1)</script>[red]\x1b[2J"
    rig.now = time.time() - 3600
    await rig.serve(agent(target, rule={"condition": "value > 80"}))
    for value in (50, 75, 60):
        await rig.submit({"signal": "<b>cpu", "labels": {"pod": pod}, "value": value})
        await rig.wait(60)
    await rig.close()
    stored = (tmp_path / "standwatch.db").read_bytes()
    (tmp_path / "lower.yaml").write_text(yaml.safe_dump(agent(target, rule={"condition": "value > 70"})))
    status, printed = command("backtest", tmp_path / "lower.yaml", "--html", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert status == 0
    assert "1 added, 0 removed" in printed and "[red]\\x1b[2J" in printed
    assert "cannot know how an action would have changed" in printed and "cannot know how" in page
    assert page.count("<polyline") == page.count('class="mark added"') == 1
    assert not [each for each in ("<script", "<b>", "src=", "href=", "url(") if each in page]
    assert (tmp_path / "standwatch.db").read_bytes() == stored
    assert [each.name for each in tmp_path.glob("standwatch.db*")] == ["standwatch.db"]


def test_a_month_is_replayed_from_real_prometheus_over_several_queries(
    prometheus, command, tmp_path, monkeypatch
):
    def range_queries():
        lines = httpx.get(f"{prometheus.url}/metrics").text.splitlines()
        counter = 'prometheus_http_requests_total{code="200",handler="/api/v1/query_range"}'
        return sum(float(line.split()[-1]) for line in lines if line.startswith(counter))

    document = agent(
        NOWHERE, polled=True, rule={"condition": "value == 3", "for": "10m", "cooldown": "2h"}, mode="manual"
    )
    query = 'label_replace(hour(), "pod", "web", "", "")'
    document["observe"]["sources"]["cpu"] = {
        "type": "prometheus",
        "url": "${SHOP_PROMETHEUS}",
        "query": query,
    }
    (tmp_path / "agentspec.yaml").write_text(yaml.safe_dump(document))
    arguments = ("backtest", tmp_path, "--prometheus", "--since", "30d", "--step", "2m", "--json")
    assert command(*arguments) == (1, "standwatch: SHOP_PROMETHEUS is not set, and the source cpu needs it\n")

    monkeypatch.setenv("SHOP_PROMETHEUS", prometheus.url)
    monkeypatch.setattr(
        "standwatch.cli.rehearse_backtest.time", SimpleNamespace(time=lambda: START, monotonic=time.monotonic)
    )
    before = range_queries()
    found = json.loads(command(*arguments)[1])
    assert range_queries() - before > 2
    assert (found["observations"], found["added"], found["woken"]) == (30 * 720 + 1, 30, 30)
    assert {each["at"] % 86400 for each in found["changes"]} == {3 * 3600 + 600}


async def test_a_workflow_that_failed_half_way_and_was_taken_back_replays_the_same(
    sqlite_rig, target, monkeypatch
):
    class TwoSteps(plugin.Workflow):
        async def steps(self):
            def step(name, **more):
                return plugin.Step(name, "http", {"url": f"{target.url}/{name}"}, retries=0, **more)

            return plugin.Steps([step("one"), step("two"), step("back", on_failure=True)], undo=True)

    load = plugin.load
    monkeypatch.setattr(
        plugin, "load", lambda kind, name: TwoSteps if name == "two-steps" else load(kind, name)
    )
    rig, document = sqlite_rig, agent(target, rule={"cooldown": "90s"}, budgets=[{"max": 3, "per": "1h"}])
    document["act"]["actions"]["fix"] = {"type": "two-steps"}
    await rig.serve(document)
    for status in (400, 200, 200, 200, 200):
        target.answer = lambda call, status=status: status if call.path == "/two" else 200
        await rig.run({"signal": "HighCPU", "labels": {"pod": "web"}})
        await rig.wait(60)
    assert [call.path for call in target.calls] == ["/one", "/two", "/back", "/one", "/two"]
    report = replay(rig, document)
    assert (minutes(report, "unchanged"), report.listed("added", "removed")) == ([0, 2], [])
    assert report.guards == {("cooldown", "hot", "fix"): 2, ("budget", "hot", "fix"): 1}


async def test_a_rule_that_looks_at_another_source_gets_its_latest_reading(sqlite_rig, target):
    rig, document = sqlite_rig, agent(target, polled=True, rule={"source": "signal", "condition": "false"})
    await rig.serve(document)
    for value in (50, 95):
        target.readings["/cpu"] = [{"pod": "web", "cpu": value}]
        await rig.run()
        await rig.wait(60)
        await rig.submit({"signal": "slow", "labels": {"pod": "web"}, "n": value})
        await rig.wait(60)
    report = replay(rig, edited(document, {"condition": "sources.cpu[0].value > 80"}))
    assert minutes(report, "added") == [3]
    assert (
        "could not always be evaluated" in replay(rig, edited(document, {"condition": "data.gone"})).notes[0]
    )
