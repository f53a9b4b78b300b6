"""`workflow_runs` against a stand-in with the routes of a registry of workflow packages."""

from datetime import UTC, datetime, timedelta

import pytest

from standwatch.plugin import Permanent, Transient


def run(run_id, status, age):
    created = (datetime.now(UTC) - timedelta(seconds=age)).replace(tzinfo=None).isoformat()
    return {"run_id": run_id, "status": status, "duration_ms": 1500, "created_at": created}


def registry(runs):
    def answer(request):
        if request.path == "/workflows":
            return 200, {"workflows": [{"name": "clean-disk", "version": "1.0.0"}], "total": 1}
        assert request.path == "/workflows/clean-disk-1.0.0/runs"
        size, page = min(int(request.query["limit"]), 3), int(request.query["page"])
        return 200, {"runs": runs[(page - 1) * size : page * size]}

    return answer


@pytest.mark.parametrize("order", [1, -1], ids=["newest first", "oldest first"])
async def test_recent_failures_are_read_from_every_page(plugins, service, order):
    runs = [run("fine", "success", 2)]
    runs += [run(f"new-{n}", "failed", 10 + n) for n in range(4)]
    runs += [run(f"old-{n}", "failed", 9000 + n) for n in range(7)]
    service.answer = registry(runs[::order])
    seen = await plugins.observe("workflow_runs", provider="wpk", url=service.url)
    assert sorted(each.labels["run_id"] for each in seen) == [f"new-{n}" for n in range(4)]
    assert {(each.labels["flow"], each.value) for each in seen} == {("clean-disk", 1.5)}


async def test_no_runs_is_no_data_and_an_error_is_a_failure(plugins, service):
    keys = {"provider": "wpk", "url": service.url}
    service.answer = registry([])
    assert await plugins.observe("workflow_runs", **keys) == []
    service.answer = lambda _: (500, {"detail": "database is down"})
    with pytest.raises(Transient, match="database is down"):
        await plugins.observe("workflow_runs", **keys)
    service.answer = lambda _: (200, {"hello": "world"})
    with pytest.raises(Permanent, match="as a registry does"):
        await plugins.observe("workflow_runs", **keys)
