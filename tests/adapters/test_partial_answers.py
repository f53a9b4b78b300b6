"""A real Prometheus whose remote store is down, and the bodies of servers that are not installed here."""

import json
import time

import pytest

from standwatch.plugin import Transient
from tests.harness.specs import agent
from tests.servers.process import Process, answers, find_program, free_port, scratch_folder

QUERY = "sum(orders_total) or vector(0)"
ZERO = {"resultType": "vector", "result": [{"metric": {}, "value": [1, "0"]}]}
NOT_A_COUNTER = 'PromQL info: metric might not be a counter, name does not end in _total: "orders"'
NO_BUCKET = 'PromQL warning: bucket label "le" is missing or has a malformed value of ""'


@pytest.fixture(scope="module")
def half_down():
    """The URL of a Prometheus that reads from a closed port."""
    with scratch_folder("remote-read") as folder:
        store = {"url": f"http://127.0.0.1:{free_port()}/read", "read_recent": True}
        (folder / "prometheus.yml").write_text(json.dumps({"remote_read": [store]}))
        address = f"127.0.0.1:{free_port()}"
        flags = [
            f"--web.listen-address={address}",
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=tsdb",
        ]
        ready = answers(f"http://{address}/-/ready")
        with Process([find_program("prometheus"), *flags], folder / "log", ready, cwd=folder):
            yield f"http://{address}"


async def test_a_store_that_is_down_causes_no_change(rig, target, half_down):
    spec = agent(target, polled=True, rule={"condition": "value < 1", "key": "name"}, action={"json": {}})
    spec["observe"]["sources"]["cpu"] = {"type": "prometheus", "url": half_down, "query": QUERY}
    await rig.serve(spec)
    run = await rig.run()
    assert target.calls == []
    assert "partial answer" in json.dumps(run)


async def test_a_partial_answer_fails_the_source_its_history_and_the_tools(plugins, half_down):
    source = plugins.make("source", "prometheus", url=half_down, query=QUERY)
    now, period, _ = await plugins.make("tool", "prometheus", url=half_down).tools()
    for read in (
        source.observe,
        lambda: anext(source.history(time.time() - 60, time.time(), 30)),
        lambda: now.call({"query": QUERY}),
        lambda: period.call({"query": QUERY}),
    ):
        with pytest.raises(Transient, match=r"partial answer: .*connection refused"):
            await read()


@pytest.mark.parametrize(
    "remarks",
    [
        {"isPartial": True},
        {"warnings": [NO_BUCKET, "receive series from store-1: rpc error: code = Unavailable"]},
        {"warnings": [NO_BUCKET, "2 more warning annotations omitted"]},
    ],
)
async def test_other_servers_signs_of_a_partial_answer_fail_the_read(plugins, service, remarks):
    service.answer = lambda _: (200, {"status": "success", "data": ZERO, **remarks})
    with pytest.raises(Transient, match="partial answer"):
        await plugins.observe("prometheus", url=service.url, query=QUERY)


async def test_promql_annotations_are_shown_with_the_answer(plugins, service):
    remarks = {"isPartial": False, "warnings": [NO_BUCKET, NOT_A_COUNTER], "infos": ["anything"]}
    service.answer = lambda _: (200, {"status": "success", "data": ZERO, **remarks})
    source = plugins.make("source", "prometheus", url=service.url, query=QUERY)
    assert [seen.value for seen in await source.observe()] == [0]
    assert source.warnings == [NO_BUCKET, NOT_A_COUNTER, "anything"]
    now, *_ = await plugins.make("tool", "prometheus", url=service.url).tools()
    assert (await now.call({"query": QUERY}))["warnings"] == source.warnings
