"""Alertmanager's API: the source `alertmanager` and the action `alertmanager.silence`."""

import json
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from urllib.parse import quote

from pydantic import Field, field_validator

from standwatch.adapters.http.client import Http, HttpConfig
from standwatch.fields import Duration, HttpUrl, format_duration
from standwatch.model import Json, Observation, Plan, Receipt, digest
from standwatch.plugin import Action, Context, Permanent, Refused, Source, Stale


class ServerConfig(HttpConfig):
    url: HttpUrl
    """Alertmanager's address, without `/api/v2`."""

    def route(self, path: str) -> str:
        return f"{self.url.rstrip('/')}/api/v2/{path}"


async def _list(config: ServerConfig, context: Context, path: str, **params: Json) -> list[Json]:
    reply = await Http(config, context).read(config.route(path), params=params)
    if not isinstance(listed := reply.json(), list):
        raise Permanent(f"{reply.request} did not answer as Alertmanager does")
    return listed


class AlertmanagerConfig(ServerConfig):
    filter: list[str] = Field(default_factory=list)
    """Matchers that an alert must meet, such as `severity="critical"`."""
    silenced: bool = False
    """Include silenced alerts. Without this, an alert that someone silences counts as gone."""
    inhibited: bool = False
    """Include inhibited alerts."""


class AlertmanagerSource(Source[AlertmanagerConfig]):
    """One observation for each firing alert, for where Alertmanager cannot reach Standwatch."""

    @property
    def lists(self) -> bool:
        return True

    async def observe(self) -> Sequence[Observation]:
        wanted = self.config.model_dump(include={"filter", "silenced", "inhibited"})
        alerts = await _list(self.config, self.context, "alerts", **wanted)
        # It keeps its alerts in memory only. Asked second, so that a restart between the two reads is noticed.
        status = await Http(self.config, self.context).read(self.config.route("status"))
        self.restarted = datetime.fromisoformat(status.json()["uptime"]).timestamp()
        return [
            Observation(
                name=alert["labels"].get("alertname", ""),
                labels=alert["labels"],
                annotations=alert.get("annotations") or {},
                data={"state": alert["status"]["state"], "generatorURL": alert.get("generatorURL", "")},
                identity=alert["fingerprint"],
                episode=alert["startsAt"],
                started=datetime.fromisoformat(alert["startsAt"]).timestamp(),
            )
            for alert in alerts
        ]


class SilenceConfig(ServerConfig):
    matchers: dict[str, str] = Field(min_length=1)
    """The labels that an alert must have. Values are compared exactly, never as patterns."""
    duration: Duration = Field(3600, ge=1)
    """How long the silence lasts, from when it is applied."""
    comment: str = "Silenced by Standwatch"
    """Shown in Alertmanager."""

    @field_validator("matchers")
    @classmethod
    def _none_is_empty(cls, matchers: dict[str, str]) -> dict[str, str]:
        for label, value in matchers.items():
            if not value:
                raise ValueError(f'"{label}" is empty, which would match every alert that lacks the label')
        return matchers


class Silence(Action[SilenceConfig]):
    """Silences the alerts that have the given labels. The undo ends the silence."""

    @property
    def idempotent(self) -> bool:
        return True  # at worst two equal silences, and the undo ends both

    @property
    def _author(self) -> str:
        return f"standwatch/{self.context.agent}"

    def target(self) -> str:
        pairs = sorted(self.config.matchers.items())
        return ",".join(f"{label}={json.dumps(value, ensure_ascii=False)}" for label, value in pairs)

    async def plan(self) -> Plan:
        matchers = self.config.matchers
        if standing := _standing(await self._ours(matchers)):
            raise Refused(f"{self.target()} is already silenced until {standing[0]['endsAt']}")
        alerts = await _list(self.config, self.context, "alerts")
        covered = sum(matchers.items() <= alert["labels"].items() for alert in alerts)
        length = format_duration(self.config.duration)
        return Plan(
            f"silence {self.target()} for {length} (alerts that match now: {covered})",
            before="not silenced",
            after=f"silenced for {length}",
            change={"matchers": matchers, "seconds": self.config.duration, "comment": self.config.comment},
            undo={"matchers": matchers, "end": True},
        )

    async def apply(self, change: Json, key: str) -> Receipt:
        if change.get("end"):
            return await self._end(change["matchers"])
        silence = await self._made_with(change, key) or await self._create(change, key)
        return Receipt(f"silenced until {silence['endsAt']}", {"id": silence["id"]})

    async def lookup(self, change: Json, key: str) -> bool | None:
        if change.get("end"):
            return not _standing(await self._ours(change["matchers"]))
        return True if await self._made_with(change, key) else None  # nothing would refuse a second one

    async def _create(self, change: Json, key: str) -> Json:
        now = datetime.now(UTC)
        silence = {
            "matchers": _matchers(change["matchers"]),
            "startsAt": now.isoformat(timespec="milliseconds"),
            "endsAt": (now + timedelta(seconds=change["seconds"])).isoformat(timespec="milliseconds"),
            "createdBy": self._author,
            "comment": f"{change['comment']} {_mark(key)}",
        }
        reply = await Http(self.config, self.context).write(self.config.route("silences"), json=silence)
        return silence | {"id": reply.json()["silenceID"]}

    async def _end(self, matchers: Mapping[str, str]) -> Receipt:
        standing = _standing(await self._ours(matchers))
        if not standing:
            raise Stale("the silence has already ended, or someone has changed it")
        for silence in standing:
            url = self.config.route(f"silence/{quote(silence['id'], safe='')}")
            await Http(self.config, self.context).write(url, "DELETE")
        return Receipt("ended the silence", {"id": standing[0]["id"]})

    async def _made_with(self, change: Json, key: str) -> Json:
        return next(
            (one for one in await self._ours(change["matchers"]) if _mark(key) in one["comment"]), None
        )

    async def _ours(self, matchers: Mapping[str, str]) -> list[Json]:
        """This agent's silences with exactly these matchers, ended ones included."""
        return [
            silence
            for silence in await _list(self.config, self.context, "silences")
            if silence["createdBy"] == self._author
            and sorted(silence["matchers"], key=lambda matcher: matcher["name"]) == _matchers(matchers)
        ]


def _matchers(labels: Mapping[str, str]) -> list[Json]:
    return [
        {"name": name, "value": labels[name], "isRegex": False, "isEqual": True} for name in sorted(labels)
    ]


def _mark(key: str) -> str:
    return f"[{digest(key)[:16]}]"


def _standing(silences: list[Json]) -> list[Json]:
    return [silence for silence in silences if silence["status"]["state"] != "expired"]
