"""The tables of incidents. `incidents.records` describes the columns."""

from typing import Any

from standwatch.store.tables import NEVER_REUSE_NUMBERS, Row, index, json, metadata, serial, text

FIRING_SERIES = "kind = 'series' AND status = 'firing'"


class Incidents(Row, table=True):
    __tablename__ = "standwatch_incidents"
    __table_args__ = (
        index("incidents", "id", unique=True),
        index("incidents", "group", "seq"),
        index("incidents", "status", "seq"),
        index("incidents", "due", where="due IS NOT NULL"),
        NEVER_REUSE_NUMBERS,
    )
    seq: int = serial()
    id: str = text()
    agent: str = text()
    group: str = text()
    opened: float = 0
    grouped: bool = False
    status: str = text()
    merged_into: str | None = text()
    closed: float | None = None
    reopens_until: float | None = None
    history: list[Any] = json([])
    model: str = text("")
    model_run: str | None = text()
    tell_at: float | None = None
    due: float | None = None


class IncidentAlerts(Row, table=True):
    __tablename__ = "standwatch_incident_alerts"
    __table_args__ = (
        index("incident_alerts", "incident", "rank"),
        index("incident_alerts", "member", "current"),
        index("incident_alerts", "agent", "source", where=FIRING_SERIES),
        index("incident_alerts", "due", where="due IS NOT NULL"),
    )
    id: str = text(primary_key=True)
    agent: str = text()
    incident: str = text()
    key: str = text()
    member: str = text()
    kind: str = text()
    source: str = text()
    observation: dict[str, Any] = json({})
    group: str = text()
    sender: str | None = text()
    rules: list[str] = json([])
    problems: list[str] = json([])
    offers: list[str] = json([])
    needs: list[str] = json([])
    status: str = text()
    current: bool = True
    spells: list[Any] = json([])
    heard: float = 0
    cause: str | None = text()
    explains: bool = False
    hold: str = text("")
    released: bool = False
    owed: bool = False
    until: float | None = None
    rank: int = 0
    words: str = text("")
    due: float | None = None
    """Also set when one of its problems hears of its end."""


class IncidentLinks(Row, table=True):
    """The `links` of each alert that fires."""

    __tablename__ = "standwatch_incident_links"
    __table_args__ = (index("incident_links", "alert"),)
    key: str = text(primary_key=True)
    role: str = text(primary_key=True)
    alert: str = text(primary_key=True)


INCIDENTS = metadata.tables["standwatch_incidents"]
INCIDENT_ALERTS = metadata.tables["standwatch_incident_alerts"]
LINKS = metadata.tables["standwatch_incident_links"]
