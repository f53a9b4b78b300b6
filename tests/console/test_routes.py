"""The JSON behind the console's pages, and its files."""

import pytest

from standwatch.api.evidence import threshold
from standwatch.api.routes import console
from tests.console.api import serve_api
from tests.harness.rig import START
from tests.harness.specs import agent, alert


async def read(api, path, **params):
    return (await api.http.get(path, params=params)).raise_for_status().json()


async def test_an_agent_shows_its_health_schedule_budgets_record_and_outcomes(rig, target):
    budgets = [{"max": 3, "per": "1h", "scope": "target"}]
    action = {"approval": "earned", "verify": {}, "target": "web"}
    spec = agent(target, polled=True, action=action, budgets=budgets, earn_after=1)
    spec["observe"]["sources"] |= {"queue": {"type": "http", "url": f"{target.url}/queue", "retries": 0}}
    await rig.serve(spec | {"schedule": [{"every": "1h"}, {"cron": "20 12 * * *"}]})
    target.readings["/cpu"] = [{"pod": "web", "cpu": 95}]
    await rig.decide(await rig.run())
    target.readings["/cpu"] = [{"pod": "web", "cpu": 20}]
    await rig.wait(60)
    async with serve_api(rig) as api:
        [shop] = (await read(api, "/agent/agents"))["agents"]
        outcomes = await read(api, "/agent/outcomes", start=START - 160, step=100, count=3)
    assert {each["name"]: each["ok"] for each in shop["sources"]} == {"cpu": True, "queue": False}
    assert (shop["next_run"], shop["halt"], shop["model"]) == (START + 1200, None, None)
    assert (shop["budgets"][0]["left"], shop["budgets"][0]["spent"]) == (2, [{"by": "web", "count": 1}])
    [rule] = shop["rules"]
    assert (rule["record"]["confidence"], rule["record"]["time_to_recover"]) == (0.667, 60)
    assert rule["autonomy"] == {"earned": True, "streak": 1, "needed": 1}
    assert [span["states"] for span in outcomes["spans"]] == [{}, {"verified": 1}, {}]


async def test_each_approval_is_a_whole_list_with_the_hash_that_decides_it_alone(rig, target):
    spec = agent(target, mode="manual", rule={"action": ["fix", "tell"]})
    spec["act"]["actions"]["tell"] = {"type": "http", "url": f"{target.url}/tell"}
    await rig.serve(spec)
    run = await rig.run(alert("web", "api"))
    async with serve_api(rig) as api:
        found = await read(api, "/agent/approvals", limit=1)
        [first] = found["waiting"]
        assert ([step["name"] for step in first["steps"]], found["waiting_total"]) == (["fix", "tell"], 2)
        body = {"only": [step["id"] for step in first["steps"]], "plan_hash": first["plan_hash"]}
        (await api.http.post(f"/agent/approve/{run['id']}", json=body)).raise_for_status()
        await rig.settle()
        assert [call.path for call in target.calls] == ["/fix", "/tell"]
        assert (await read(api, "/agent/approvals", run_id=run["id"]))["waiting_total"] == 1
        assert (await read(api, "/agent/approvals", run_id="another"))["waiting"] == []


async def test_evidence_is_the_problems_own_series_with_a_gap_for_a_failed_read(rig, target):
    spec = agent(target, polled=True, mode="manual")
    spec["observe"]["sources"]["cpu"]["retries"] = 0
    await rig.serve(spec)
    for cpu in (40, None, 95, 97):
        target.readings["/cpu"] = cpu and [{"pod": "api", "cpu": 1}, {"pod": "web", "cpu": cpu}]
        await rig.run()
        rig.now += 10
    first = (await rig.actions())[0]
    await rig.serve(agent(target, polled=True, mode="manual", rule={"condition": "value > 99"}))
    async with serve_api(rig) as api:
        [series] = (await read(api, f"/agent/evidence/{first['id']}"))["series"]
        assert (await api.http.get("/agent/evidence/none")).status_code == 404
    assert (series["title"], series["threshold"]) == ("cpu{pod=web}", 80)
    assert series["points"] == [[START, 40], [START + 10, None], [START + 20, 95], [START + 30, 97]]


async def test_evidence_begins_after_the_last_long_silence_and_breaks_at_a_later_one(rig, target):
    await rig.serve(agent(target, polled=True, mode="manual"))
    for pause, cpu in ((0, 1), (10, 2), (86400, 3), (10, 4), (10, 95), (1800, 5)):
        rig.now += pause
        target.readings["/cpu"] = [{"pod": "web", "cpu": cpu}]
        await rig.run()
    async with serve_api(rig) as api:
        [series] = (await read(api, f"/agent/evidence/{(await rig.actions())[0]['id']}"))["series"]
    assert [value for _, value in series["points"]] == [3, 4, 95, None, 5]


async def test_an_alerts_evidence_is_the_source_that_will_verify_it(rig, target):
    spec = agent(target, mode="manual", action={"verify": {"source": "cpu", "condition": "value < 70"}})
    await rig.serve(spec | {"observe": agent(target, polled=True)["observe"]})
    target.readings["/cpu"] = [{"pod": "api", "cpu": 1}, {"pod": "web", "cpu": 95}]
    [action] = (await rig.run(alert("web")))["actions"]
    async with serve_api(rig) as api:
        found = await read(api, f"/agent/evidence/{action['id']}")
    assert found["observation"]["name"] == "HighCPU"
    assert [(each["threshold"], each["points"]) for each in found["series"]] == [(70, [[START, 95]])]


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ('name == "cpu" && value <= -0.5', -0.5),
        ("value > 80 * 2", None),
        ("100 - value > 80", None),
        ("data.value > 3", None),
        ("value > 1 && value < 9", None),
    ],
)
def test_a_threshold_is_drawn_only_where_the_condition_plainly_has_one(condition, expected):
    assert threshold(condition) == expected


async def test_pages_need_no_token_and_only_the_bundles_files_are_served(rig, tmp_path, monkeypatch):
    bundle = tmp_path / "bundle"
    monkeypatch.setattr(console, "BUNDLE", bundle)
    async with serve_api(rig, "wall:viewer:viewer-secret-1") as api:
        assert "install Node.js" in (await api.http.get("/", follow_redirects=True)).text
        (bundle / "assets").mkdir(parents=True)
        (bundle / "index.html").write_text("the console")
        (bundle / "assets" / "index-1.js").write_text("code" * 2000)
        (tmp_path / "private.txt").write_text("private")

        page = await api.http.get("/console/runs/any")
        assert (page.text, page.headers["cache-control"]) == ("the console", "no-cache")
        policy = page.headers["content-security-policy"]
        assert (
            "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
        )
        script = await api.http.get("/console/assets/index-1.js")
        assert script.headers["content-type"].startswith("text/javascript")
        assert script.text == "code" * 2000 and script.num_bytes_downloaded < 200
        for name in ("old.js", "..%2F..%2Fprivate.txt", "%00", "x" * 5000, ""):
            assert (await api.http.get(f"/console/assets/{name}")).status_code == 404
        assert (await api.http.get("/agent/agents")).status_code == 401
