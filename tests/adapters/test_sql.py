import contextlib
import sqlite3

import psycopg
import pytest
from pydantic import ValidationError

from standwatch.plugin import Permanent, PluginError, Transient
from tests.servers.process import free_port

TABLE = "CREATE TABLE jobs (queue text, depth integer); INSERT INTO jobs VALUES ('mail', 7), ('pdf', 120)"
ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT {} FROM n"


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request, tmp_path):
    if request.param == "sqlite":
        with contextlib.closing(sqlite3.connect(tmp_path / "jobs.db")) as connection:
            connection.executescript(TABLE)
        return "sqlite:///jobs.db"
    url = request.getfixturevalue("postgres_url")
    with psycopg.connect(url) as connection:
        connection.execute(TABLE)
    return url.replace("postgresql://", "postgres://")


async def test_text_columns_are_labels_and_the_number_is_the_value(plugins, url):
    rows = await plugins.observe(
        "sql", url=url, query="SELECT * FROM jobs WHERE queue LIKE '%' ORDER BY queue;"
    )
    assert [(row.labels, row.value) for row in rows] == [({"queue": "mail"}, 7), ({"queue": "pdf"}, 120)]
    assert rows[0].data == {"queue": "mail", "depth": 7}


async def test_a_parameter_is_bound_and_no_row_is_no_data(plugins, url):
    keys = {"url": url, "query": "SELECT depth FROM jobs WHERE queue = :queue AND depth > :least"}
    assert len(await plugins.observe("sql", parameters={"queue": "pdf", "least": 1}, **keys)) == 1
    assert await plugins.observe("sql", parameters={"queue": "x' OR '1'='1", "least": 1}, **keys) == []
    with pytest.raises(ValidationError, match=":least"):
        plugins.make("source", "sql", **keys)


async def test_no_query_can_write(plugins, url, tmp_path):
    for query in (
        "DELETE FROM jobs",
        "DELETE FROM jobs RETURNING *",
        "SELECT 1; COMMIT; DELETE FROM jobs; COMMIT",
        "WITH gone AS (DELETE FROM jobs RETURNING *) SELECT * FROM gone",
        f"VACUUM INTO '{tmp_path}/copy.db'",
        f"ATTACH '{tmp_path}/copy.db' AS copy",
    ):
        with pytest.raises(Permanent):
            await plugins.observe("sql", url=url, query=query)
    (left,) = await plugins.observe("sql", url=url, query="SELECT count(*) FROM jobs")
    assert left.value == 2 and not (tmp_path / "copy.db").exists()


async def test_a_query_is_bounded_in_time_and_in_rows(plugins, url):
    with pytest.raises(Transient, match="time"):
        await plugins.observe("sql", 0.3, url=url, query=ENDLESS.format("count(*)"))
    with pytest.raises(Permanent, match="more than 5 rows"):
        await plugins.observe("sql", url=url, query=ENDLESS.format("i"), max_rows=5)


async def test_a_wrong_table_or_column_is_named(plugins, url):
    with pytest.raises(Permanent, match="nothing"):
        await plugins.observe("sql", url=url, query="SELECT * FROM nothing")
    with pytest.raises(Permanent, match='no column "size"'):
        await plugins.observe("sql", url=url, query="SELECT * FROM jobs", value="size")


async def test_postgresql_types_become_json(plugins, postgres_url):
    query = """SELECT 1.5 AS value, 'NaN'::float AS odd, DATE '2026-03-01' AS day, INTERVAL '2m' AS age,
               '{"a": [1]}'::jsonb AS doc, ARRAY[2.0] AS list, NULL AS nothing"""
    (row,) = await plugins.observe("sql", url=postgres_url, query=query)
    assert row.data == {
        "value": 1.5,
        "odd": "NaN",
        "day": "2026-03-01",
        "age": 120,
        "doc": {"a": [1]},
        "list": [2],
        "nothing": None,
    }


async def test_sqlite_reads_its_json_functions(plugins, tmp_path):
    (tmp_path / "empty.db").touch()
    rows = await plugins.observe(
        "sql", url="sqlite:///empty.db", query="SELECT value FROM json_each('[4, 5]')"
    )
    assert [row.value for row in rows] == [4, 5]


async def test_a_missing_database_is_a_failure_that_shows_no_password(plugins, tmp_path):
    for url in ("sqlite:///missing.db", f"postgresql://u:hunter22@127.0.0.1:{free_port()}/db"):
        with pytest.raises(PluginError) as failure:
            await plugins.observe("sql", url=url, query="SELECT 1")
        assert "hunter22" not in str(failure.value)
    assert list(tmp_path.iterdir()) == []
