import time

import pytest
from pydantic import ValidationError

from standwatch.plugin import Permanent

NOW = int(time.time())


@pytest.fixture(scope="module")
def keys(influxdb):
    points = [("a", 10, 600), ("a", 85.5, 300), ("b", 20, 400)]
    lines = [f"cpu,host={host} usage={usage},cores=2i {NOW - age}000000000" for host, usage, age in points]
    lines += [f"many n={n} {n + 1}000000000" for n in range(25_000)]
    influxdb.write("metrics", "\n".join(lines))
    return {"url": influxdb.url, "database": "metrics"}


@pytest.mark.parametrize(
    "query",
    [
        "SELECT last(usage) FROM cpu GROUP BY host",
        "SELECT usage, host FROM cpu ORDER BY time DESC",
        "SELECT mean(usage) FROM cpu WHERE time > now() - 2h GROUP BY time(1m), host",
    ],
)
async def test_each_series_gives_its_latest_value(plugins, keys, query):
    seen = await plugins.observe("influxdb", query=query, **keys)
    assert {(each.name, each.labels["host"], each.value) for each in seen} == {
        ("cpu", "a", 85.5),
        ("cpu", "b", 20),
    }


async def test_a_reply_in_several_chunks_is_read_to_its_end(plugins, keys):
    (seen,) = await plugins.observe("influxdb", query="SELECT n FROM many", **keys)
    assert seen.data == {"time": 25_000, "n": 24_999}


async def test_a_parameter_is_bound_and_no_point_is_no_data(plugins, keys):
    keys = keys | {"query": "SELECT * FROM cpu WHERE host = $host", "value": "usage"}
    assert [each.value for each in await plugins.observe("influxdb", parameters={"host": "b"}, **keys)] == [
        20
    ]
    assert await plugins.observe("influxdb", parameters={"host": "x' OR host = 'a"}, **keys) == []


async def test_an_unknown_database_and_a_bad_query_are_failures(plugins, keys):
    with pytest.raises(Permanent, match="database not found: none"):
        await plugins.observe("influxdb", url=keys["url"], database="none", query="SELECT * FROM cpu")
    with pytest.raises(Permanent, match="error parsing query"):
        await plugins.observe("influxdb", query="SELECT FROM", **keys)


@pytest.mark.parametrize(
    "query", ["DROP MEASUREMENT cpu", "SELECT * INTO b FROM a", "SELECT * FROM a; DELETE FROM a"]
)
async def test_a_query_that_writes_is_a_fault_of_the_spec(plugins, query):
    with pytest.raises(ValidationError, match="one InfluxQL SELECT"):
        plugins.make("source", "influxdb", url="http://127.0.0.1", database="d", query=query)
