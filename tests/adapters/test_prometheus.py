import json
import math
import time

import pytest

from standwatch.adapters.prometheus import PrometheusSource, PrometheusTools
from standwatch.plugin import Clients, Context, Permanent, Transient
from standwatch.spec import limits
from tests.servers.kubernetes import make_certificates
from tests.servers.process import Process, answers, find_program, free_port

START = 1_700_000_000
BCRYPT_OF_PASSWORD = "$2b$04$N18PhBHhEaGskObD293osubtMd1uqbFw4h2ZlDddfS9X5qEgktYgO"


@pytest.fixture
async def context():
    clients = Clients()
    yield Context(name="cpu", clients=clients)
    await clients.close()


@pytest.fixture
def source(prometheus, context):
    def source(query, **keys):
        config = PrometheusSource.config_model(**{"url": f"{prometheus.url}/", "query": query, **keys})
        return PrometheusSource(config, context)

    return source


@pytest.fixture(scope="module")
def load(prometheus):
    prometheus.set_metrics('shop_load{pod="web-0"} 95.5\nshop_load{pod="web-1"} 12', name="load")
    prometheus.wait_for("shop_load")


async def test_each_series_is_an_observation(source, load):
    found = await source("shop_load").observe()
    assert sorted((one.name, one.labels["pod"], one.value) for one in found) == [
        ("shop_load", "web-0", 95.5),
        ("shop_load", "web-1", 12),
    ]
    assert "__name__" not in found[0].labels


@pytest.mark.parametrize(
    ("query", "values"),
    [
        ("1 + 1", ["2.0"]),
        ("vector(0) / 0", ["nan"]),
        ("vector(1) / 0", ["inf"]),
        ("-1 / 0", ["-inf"]),
        ("no_such_metric", []),
        pytest.param(f"1 # {'long ' * 30_000}", ["1.0"], id="too long for a URL"),
    ],
)
async def test_scalars_non_finite_values_and_no_data_are_read(source, query, values):
    assert [repr(one.value) for one in await source(query).observe()] == values


@pytest.mark.parametrize(
    ("query", "fault"),
    [
        ("sum(", "refused the query: .*parse error"),
        ("shop_load + on(job) shop_load", "refused the query: found duplicate series"),
        ("shop_load[5m]", "gives a matrix"),
        ('"text"', "gives a string"),
    ],
)
async def test_a_bad_query_names_its_cause(source, load, query, fault):
    with pytest.raises(Permanent, match=fault):
        await source(query).observe()


async def test_a_server_that_is_down_is_a_failed_read(source):
    with pytest.raises(Transient, match="refused"):
        await source("up", url=f"http://127.0.0.1:{free_port()}").observe()


async def test_a_reply_over_the_limit_is_refused(source, monkeypatch):
    monkeypatch.setattr(limits, "REPLY_BYTES", 20)
    with pytest.raises(Permanent, match="more than"):
        await source("1").observe()


async def test_a_private_ca_and_basic_auth_are_used(source, tmp_path):
    ca_file, _ = make_certificates(tmp_path)
    tls = {"cert_file": "tls.crt", "key_file": "tls.key"}
    web = {"tls_server_config": tls, "basic_auth_users": {"ops": BCRYPT_OF_PASSWORD}}
    (tmp_path / "web.yml").write_text(json.dumps(web))
    (tmp_path / "empty.yml").write_text("{}")
    address = f"127.0.0.1:{free_port()}"
    flags = f"""--config.file=empty.yml --web.config.file=web.yml --storage.tsdb.path=db
        --web.listen-address={address}"""
    url, login = f"https://{address}", {"username": "ops", "password": "open-sesame"}
    ready = answers(f"{url}/-/ready", auth=tuple(login.values()))
    with Process([find_program("prometheus"), *flags.split()], tmp_path / "log", ready, cwd=tmp_path):
        assert (await source("7", url=url, ca_file=ca_file, **login).observe())[0].value == 7
        with pytest.raises(Permanent, match="401"):
            await source("7", url=url, ca_file=ca_file).observe()
        with pytest.raises(Transient, match="CERTIFICATE_VERIFY_FAILED"):
            await source("7", url=url, **login).observe()


async def test_history_has_every_step_of_a_range_too_long_for_one_query(source):
    steps = 12_000  # Prometheus refuses more than 11,000
    history = source("vector(time()) % 120 == 0").history(START + 40, START + 40 + 60 * steps, 60)
    readings = [reading async for reading in history]
    assert [reading.at for reading in readings] == [START + 40 + 60 * index for index in range(steps + 1)]
    assert [len(reading.observations) for reading in readings] == [1, 0] * (steps // 2) + [1]
    assert {reading.source for reading in readings} == {"cpu"}


async def test_history_asks_for_less_when_a_reply_is_too_large(source, monkeypatch):
    monkeypatch.setattr(limits, "REPLY_BYTES", 4000)
    readings = [reading async for reading in source("time()").history(START + 0.1234, START + 50.2, 0.1)]
    assert len(readings) == 501
    assert all(math.isclose(one.observations[0].value - one.at, 0, abs_tol=0.002) for one in readings)


async def test_history_gives_what_observe_gives(source, load):
    now = time.time()
    (reading,) = [reading async for reading in source("shop_load").history(now, now, 1)]
    assert sorted(map(repr, reading.observations)) == sorted(map(repr, await source("shop_load").observe()))


async def test_a_model_finds_and_queries_metrics(prometheus, context, load):
    offered = await PrometheusTools(PrometheusTools.config_model(url=prometheus.url), context).tools()
    tools = {tool.name: tool.call for tool in offered if tool.read_only}
    assert await tools["prometheus_metrics"]({"containing": "SHOP_LO"}) == {"metrics": ["shop_load"]}
    now = await tools["prometheus_query"]({"query": "max(shop_load)"})
    assert now == {"series": [{"labels": {}, "value": "95.5"}]}
    assert "No data" in (await tools["prometheus_query"]({"query": "no_such_metric"}))["note"]
    (series,) = (await tools["prometheus_query_range"]({"query": "vector(3)", "since": "30m"}))["series"]
    assert series["by_seconds_ago"] == {str(minutes * 60): "3" for minutes in range(31)}
