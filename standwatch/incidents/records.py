"""An incident and its alerts, and the register through which grouping finds them."""

import uuid
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, get_args

from standwatch.model import Observation
from standwatch.policy import naming
from standwatch.policy.problems import FORGOTTEN_AFTER

Kind = Literal["alert", "series", "signal"]
"""An alert's sender tells its end, and a series is read again. A plain signal or an event may never be taken back."""
Role = Literal["offers", "needs", "problems"]
_SIGNAL_LASTS = 3600  # seconds
KEPT = 50  # of an alert's spells, and of an incident's history


def new_id() -> str:
    return str(uuid.uuid4())


@dataclass(eq=False)
class Alert:
    """An alert, a series or a signal, as a part of one incident."""

    key: str
    """Its `member`. Without `incidents` in the spec it has a record for each rule, whose name is then added."""
    member: str
    """As in its problems."""
    kind: Kind
    source: str
    observation: Observation
    group: str
    sender: str | None = None
    rules: list[str] = field(default_factory=list)
    """Those that matched it."""
    problems: list[str] = field(default_factory=list)
    """The id of each of their problems. Kept only where the spec has `causes`."""
    offers: list[str] = field(default_factory=list)
    """A digest of each entry of `causes` of which it is the cause, with the values of `equal`."""
    needs: list[str] = field(default_factory=list)
    """The same for each by which it would be a symptom, in the spec's order."""
    id: str = field(default_factory=new_id)
    incident: str = ""
    status: Literal["firing", "resolved", "moved"] = "firing"
    """`moved`: it outlasted its cause, and goes on in an incident of its own."""
    current: bool = True
    """It is the latest record with its key."""
    spells: list[list[float | None]] = field(default_factory=list)
    """When we heard that it fired, and when that ended."""
    heard: float = 0
    cause: str | None = None
    """The id of the alert that explains it."""
    explains: bool = False
    hold: Literal["", "waiting", "symptom", "recovering"] = ""
    """It waits for a cause to arrive, has one, or has `wait` to end after its cause did."""
    released: bool = False
    owed: bool = False
    """A proposal was withheld, and will be made without another signal."""
    until: float | None = None
    """When its hold ends, or what is owed is proposed."""

    @property
    def firing(self) -> bool:
        return self.status == "firing"

    @property
    def title(self) -> str:
        return naming.observed(self.observation) or next(iter(self.rules), "a signal")

    @property
    def rank(self) -> int:
        """The lowest names its incident: a cause before the unexplained before a symptom, and then by severity."""
        role = 2 if self.cause else 0 if self.explains else 1
        return 10 * role + naming.urgency(self.observation.labels.get("severity", ""))

    @property
    def words(self) -> str:
        """For searching, and for an order that does not depend on arrival."""
        seen = self.observation
        labels = (f"{name}={value}" for name, value in sorted(seen.labels.items()))
        return " ".join([seen.name, *labels, seen.annotations.get("summary", "")[:200], *self.rules])[
            :1000
        ].casefold()

    @property
    def forgotten_at(self) -> float | None:
        """So that a lost resolution holds nothing for ever. Nobody repeats a held event, so that is kept."""
        if self.kind != "signal":
            return self.heard + FORGOTTEN_AFTER
        return None if self.owed and self.hold else self.heard + _SIGNAL_LASTS

    @property
    def due(self) -> float | None:
        return min(filter(None, (self.until, self.forgotten_at)), default=None) if self.firing else None

    @property
    def is_held(self) -> bool:
        return self.hold in ("symptom", "recovering")

    @property
    def links(self) -> set[tuple[str, str]]:
        """Each role and key by which it is found."""
        return {(role, key) for role in get_args(Role) for key in getattr(self, role) if self.firing}


@dataclass(eq=False)
class Incident:
    group: str
    opened: float
    grouped: bool
    """The spec had `incidents`."""
    id: str = field(default_factory=new_id)
    status: Literal["open", "closed", "merged"] = "open"
    """`merged`: all its alerts turned out to be symptoms in another."""
    merged_into: str | None = None
    closed: float | None = None
    reopens_until: float | None = None
    history: list[tuple[float, str]] = field(default_factory=list)
    """Each time that it closed or reopened."""
    model: Literal["", "wanted", "asked"] = ""
    model_run: str | None = None
    """The run in which the model was asked."""
    tell_at: float | None = None
    """When a person is told that it holds actions while nothing is done about the cause."""
    due: float | None = None

    @property
    def since(self) -> float:
        """When it last opened."""
        return max((at for at, event in self.history if event == "reopened"), default=self.opened)


class Register:
    """All in memory. The store's subclass reads what is asked for, and writes what has `changed`."""

    def __init__(self) -> None:
        self.changed: dict[str, Alert | Incident] = {}
        self._alerts: dict[str, Alert] = {}
        self._incidents: dict[str, Incident] = {}
        self._current: dict[str, Alert] = {}
        self._latest: dict[str, Incident] = {}
        self._lists: dict[tuple[str, str], dict[str, Alert]] = {}
        """By a role and a key, "incident" and an id, or "series" and a source.
        What no longer belongs is dropped when it is read."""

    def alert(self, alert_id: str) -> Alert | None:
        return self._alerts.get(alert_id)

    def current(self, key: str) -> Alert | None:
        return self._current.get(key)

    def incident(self, incident_id: str) -> Incident:
        return self._incidents[incident_id]

    def latest(self, group: str) -> Incident | None:
        return self._latest.get(group)

    def linked(self, role: Role, key: str) -> list[Alert]:
        """Those that fire."""
        listed = self._lists.get((role, key), {}).values()
        return self._still(
            (role, key), (each for each in listed if each.firing and key in getattr(each, role))
        )

    def series(self, source: str) -> list[Alert]:
        """Those of a polled source that fire."""
        return self._still(
            ("series", source), (a for a in self._lists.get(("series", source), {}).values() if a.firing)
        )

    def alerts_in(self, incident_id: str) -> list[Alert]:
        listed = self._lists.get(("incident", incident_id), {}).values()
        return self._still(
            ("incident", incident_id), (each for each in listed if each.incident == incident_id)
        )

    def save(self, record: Alert | Incident) -> None:
        self.changed[record.id] = record
        self._index(record)

    def forget(self, incident: Incident) -> None:
        """For a replay, once nothing can reopen it."""
        for alert in self.alerts_in(incident.id):
            del self._alerts[alert.id]
            if self._current.get(alert.key) is alert:
                del self._current[alert.key]
        self._lists.pop(("incident", incident.id), None)
        if self._latest.get(incident.group) is self._incidents.pop(incident.id):
            del self._latest[incident.group]

    def _index(self, record: Alert | Incident) -> None:
        if isinstance(record, Incident):
            self._incidents[record.id] = record
            if record.opened >= self._latest.get(record.group, record).opened:
                self._latest[record.group] = record
            return
        self._alerts[record.id] = record
        if record.current:
            self._current[record.key] = record
        for name in (
            ("incident", record.incident),
            *record.links,
            *[("series", record.source)] * (record.kind == "series"),
        ):
            self._lists.setdefault(name, {})[record.id] = record

    def _still(self, name: tuple[str, str], alerts: Iterable[Alert]) -> list[Alert]:
        if found := {each.id: each for each in alerts}:
            self._lists[name] = found
        else:
            self._lists.pop(name, None)
        return list(found.values())
