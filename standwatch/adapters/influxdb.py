"""The source `influxdb`: the latest point of each series of an InfluxQL query."""

import json
import re
from collections.abc import Iterator

from pydantic import Field, field_validator

from standwatch.adapters.http.client import Http, HttpConfig, Reply
from standwatch.fields import Fixed, HttpUrl, Secret
from standwatch.model import Json, Observation, digest
from standwatch.plugin import Permanent, PluginError, Source
from standwatch.spec import jsonvalues

_QUOTED = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|--[^\n]*|(?<=~)\s*/(?:\\.|[^/\\])*/""")


class InfluxConfig(HttpConfig):
    url: HttpUrl
    """As in `http://localhost:8086`."""
    database: Fixed
    """The database, or on InfluxDB 2 and 3 the bucket."""
    query: Fixed
    """One InfluxQL SELECT, as in `SELECT last(usage) FROM cpu WHERE time > now() - 5m GROUP BY host`."""
    parameters: dict[str, bool | int | float | Fixed] = Field(default_factory=dict)
    """Values that are bound to `$name` in the query."""
    value: Fixed | None = None
    """The column that gives `value`. Left out, the first that holds numbers."""
    token: Secret | None = None
    """An API token of InfluxDB 2 or 3."""

    @field_validator("query")
    @classmethod
    def _only_reads(cls, query: str) -> str:
        """InfluxDB 1 carries out DROP and SELECT INTO even when they come by GET."""
        words = _QUOTED.sub(" ", query).strip().rstrip(";")
        if not re.match(r"select\b", words, re.IGNORECASE) or re.search(r";|\binto\b", words, re.IGNORECASE):
            raise ValueError("must be one InfluxQL SELECT, without INTO")
        return query


class InfluxSource(Source[InfluxConfig]):
    """One observation for each series, from its latest point that has a value. Flux is not supported.

    `name` is the measurement, `labels` are its tags and text columns, and `data` is the point. Bound the
    query by `time`, or a series that has stopped keeps giving its last value.
    """

    async def observe(self) -> list[Observation]:
        config = self.config
        # In chunks, since a plain reply is cut short at the server's max-row-limit.
        params = {"db": config.database, "q": config.query, "epoch": "u", "chunked": "true"}
        if config.parameters:
            params["params"] = json.dumps(config.parameters)
        reply = await Http(config, self.context).read(
            f"{config.url.rstrip('/')}/query",
            params=params,
            headers={"Authorization": f"Token {config.token}"} if config.token else {},
        )
        latest: dict[str, Observation] = {}
        for series in _series(reply):
            for point in self._points(series):
                key = digest([point.name, point.labels])
                if key not in latest or point.data["time"] >= latest[key].data["time"]:
                    latest[key] = point
        return list(latest.values())

    def _points(self, series: Json) -> Iterator[Observation]:
        columns, rows, column = series["columns"], series.get("values") or [], self.config.value
        if column is None:
            numeric = (
                n for i, n in enumerate(columns) if any(isinstance(row[i], int | float) for row in rows)
            )
            column = next((name for name in numeric if name != "time"), None)
        elif column not in columns:
            raise Permanent(f'the query has no column "{column}". It has: {", ".join(columns)}')
        for row in rows:
            point = dict(zip(columns, row, strict=True))
            texts = {name: cell for name, cell in point.items() if isinstance(cell, str) and name != column}
            if (point[column] is not None) if column else texts:  # GROUP BY time() pads with nulls
                yield Observation(
                    name=series.get("name", ""),
                    labels=jsonvalues.as_labels(texts | (series.get("tags") or {})),
                    value=jsonvalues.as_number(point.get(column)),
                    data=point | {"time": point["time"] / 1e6},
                )


def _series(reply: Reply) -> Iterator[Json]:
    """A failure, such as an unknown database, comes with status 200."""
    partial = True
    for line in filter(bytes.strip, reply.body.splitlines()):
        try:
            chunk = jsonvalues.loads(line)
            results = [chunk] if "error" in chunk else chunk["results"]
        except (ValueError, KeyError, TypeError):
            raise PluginError(
                f"{reply.request} did not answer as InfluxDB does: {reply.excerpt(100)}"
            ) from None
        for result in results:
            if "error" in result:
                raise Permanent(f"InfluxDB: {result['error']}")
            partial = result.get("partial", False)
            yield from result.get("series", ())
    if partial:
        raise PluginError(f"{reply.request} gave only part of the result")
