"""Commits signals, then answers. Deliveries that arrive together are stored together."""

import asyncio
import threading
import time
import uuid
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace

from prometheus_client import Counter

from standwatch.intake.formats import BadSignal, plain
from standwatch.model import SIGNAL, Json, Observation, Reading, digest
from standwatch.plugin import Entry
from standwatch.policy import problems, rules
from standwatch.spec import limits, secrets
from standwatch.spec.spec import Spec
from standwatch.store import readings, runs, signals
from standwatch.store.commits import Commit
from standwatch.store.database import Store
from standwatch.store.tables import Run
from standwatch.store.transaction import Tx

SIGNALS = Counter("standwatch_signals", "Signals, by what intake did with them.", ["agent", "outcome"])
_ENTRY_REMEMBERED = 7 * 86400


class Overloaded(Exception):
    pass


@dataclass
class Accepted:
    accepted: int = 0
    duplicates: int = 0
    run_ids: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Signal:
    observation: Observation
    alert_id: str | None
    mark: str
    remembered: float
    wanted: bool
    """A rule or the model may match it."""
    problems: Sequence[tuple[str, str]] = ()
    error: str | None = None
    payload: Json = None
    """A stream's entry has a body of its own."""


@dataclass(frozen=True)
class _Delivery:
    spec: Spec
    source: str
    signals: Sequence[_Signal]
    payload: Json
    by: str
    truncated: int = 0


class Intake:
    def __init__(self, store: Store) -> None:
        self.store = store
        self._lock = threading.Lock()
        self._open: tuple[list[_Delivery], Future[list[Accepted | None]]] | None = None

    async def start_run(
        self,
        spec: Spec,
        payload: Json = None,
        observations: Sequence[Observation] = (),
        *,
        by: str = "standwatch",
        idempotency_key: str | None = None,
    ) -> str:
        """A whole cycle, as a run of its own."""
        run = new_run(spec, "manual", by)
        run.idempotency_key = idempotency_key and digest(idempotency_key)
        seen = tuple(map(masked, observations))
        body = secrets.mask(payload or {})
        found = [_signal(spec, SIGNAL, each) for each in seen]

        def store(tx: Tx) -> str:
            if run.idempotency_key and (
                earlier := runs.by_idempotency_key(tx, spec.name, run.idempotency_key)
            ):
                if digest(readings.payload(tx, earlier.id)) != digest(body):  # or this signal would be lost
                    raise BadSignal("this Idempotency-Key was already used with another body", 422)
                return earlier.id
            if runs.queue_depth(tx) >= limits.QUEUE_DEPTH:
                raise _overloaded()
            add_run(tx, run)
            readings.add(
                tx, [readings.row(spec.name, run.id, "rules", Reading(SIGNAL, tx.now, seen, sender=by), body)]
            )
            alerts = signals.Alerts(tx, (each.alert_id for each in found))
            for each in found:
                alerts.take(spec.name, each.alert_id, each.observation, each.problems)
            alerts.save()
            return run.id

        run_id = await self.store.write(Commit.INTAKE, store)
        SIGNALS.labels(spec.name, "accepted").inc(len(seen) if run_id == run.id else 0)
        return run_id

    async def deliver(
        self,
        spec: Spec,
        payload: Json,
        observations: Sequence[Observation],
        *,
        by: str = "standwatch",
        truncated: int = 0,
    ) -> Accepted:
        """A webhook's signals: deduplicated, and sharing the next run with any that still wait for one."""
        found, pause = [], time.monotonic()
        for each in observations:
            found.append(_signal(spec, SIGNAL, masked(each)))
            if time.monotonic() - pause > 0.01:  # a large batch must not stall other requests
                await asyncio.sleep(0)
                pause = time.monotonic()
        kept = payload if len(found) <= limits.SIGNALS_PER_RUN else None
        return await self._submit(_Delivery(spec, SIGNAL, found, kept, by, truncated))

    async def take_entries(
        self, spec: Spec, source: str, entries: Sequence[Entry], *, by: str = ""
    ) -> Accepted:
        """A stream's entries. One that comes again is known by its id; a bad one is stored as a failed read."""
        found = []
        for entry in entries:
            mark = digest([spec.name, source, "entry", entry.id])
            try:
                if entry.error:
                    raise BadSignal(entry.error)
                signal = _signal(spec, source, masked(plain(entry.body or {})))
            except BadSignal as fault:
                signal = _Signal(Observation(), None, mark, 0, False, error=f"entry {entry.id}: {fault}")
            found.append(replace(signal, mark=mark, remembered=_ENTRY_REMEMBERED, payload=entry.body or {}))
        return await self._submit(_Delivery(spec, source, found, None, by or f"source:{source}"))

    async def _submit(self, delivery: _Delivery) -> Accepted:
        with self._lock:
            if self._open is None or self._open[1].done():
                batch: list[_Delivery] = []
                self._open = batch, self.store.submit(Commit.INTAKE, lambda tx: self._store_batch(tx, batch))
            batch, done = self._open
            batch.append(delivery)
            place = len(batch) - 1
        result = (await asyncio.wrap_future(done))[place]
        if result is None:
            SIGNALS.labels(delivery.spec.name, "refused").inc(len(delivery.signals))
            raise _overloaded()
        for outcome, count in (("accepted", result.accepted), ("duplicate", result.duplicates)):
            if count:
                SIGNALS.labels(delivery.spec.name, outcome).inc(count)
        return result

    def _store_batch(self, tx: Tx, batch: list[_Delivery]) -> list[Accepted | None]:
        with self._lock:
            if self._open is not None and self._open[0] is batch:
                self._open = None
        return _Storing(tx, batch).results()


class _Storing:
    """One commit's deliveries, in a few statements however many they are."""

    def __init__(self, tx: Tx, batch: list[_Delivery]) -> None:
        self.tx, self.batch = tx, batch
        every = [each for delivery in batch for each in delivery.signals]
        self.alerts = signals.Alerts(tx, (each.alert_id for each in every))
        self.seen = signals.marked(tx, set(map(self._mark, every)))
        self.depth = runs.queue_depth(tx) if any(each.wanted for each in every) else 0
        self.marks: dict[str, float] = {}
        self.rows: list[dict[str, Json]] = []
        self.filling: dict[str, Run | None] = {}
        self.grown: dict[str, Run] = {}

    def results(self) -> list[Accepted | None]:
        results = [self._take(delivery) for delivery in self.batch]
        for run in self.grown.values():
            runs.update(self.tx, run.id, signals=run.signals)
        signals.mark(self.tx, self.marks)
        self.alerts.save()
        readings.add(self.tx, self.rows)
        return results

    def _mark(self, signal: _Signal) -> str:
        """A stream's entry is the same entry, whatever has become of its alert."""
        is_entry = signal.payload is not None
        return (
            signal.mark if is_entry else problems.stamped(signal.mark, self.alerts.known.get(signal.alert_id))
        )

    def _is_news(self, agent: str, signal: _Signal) -> bool:
        """False for a duplicate, and for a message that came too late to count."""
        if self._mark(signal) in self.seen:
            return False
        counts = self.alerts.take(agent, signal.alert_id, signal.observation, signal.problems)
        if signal.remembered:
            self.seen.add(mark := self._mark(signal))
            self.marks[mark] = self.tx.now + signal.remembered
        return counts

    def _take(self, delivery: _Delivery) -> Accepted | None:
        """None if the queue is full. What starts no run, such as a resolution, is taken even then."""
        if self.depth >= limits.QUEUE_DEPTH and any(
            e.wanted and self._mark(e) not in self.seen for e in delivery.signals
        ):
            return None
        agent, result = delivery.spec.name, Accepted()
        groups: dict[tuple[str | None, str, int], list[_Signal]] = {}
        for number, each in enumerate(delivery.signals):
            if not self._is_news(agent, each):
                result.duplicates += 1
                groups.setdefault((None, "duplicate", 0), []).append(each)
            elif each.error is not None:
                failed = Reading(delivery.source, self.tx.now, error=secrets.mask(each.error))
                self.rows.append(readings.row(agent, None, "rules", failed))
                self.tx.emit(agent, None, "source", {"source": delivery.source, "error": failed.error})
            else:
                result.accepted += 1
                run_id = self._run_for(delivery).id if each.wanted else None
                groups.setdefault((run_id, "rules", number if run_id and each.payload else 0), []).append(
                    each
                )
        for (run_id, purpose, _), group in groups.items():
            reading = Reading(
                delivery.source, self.tx.now, tuple(e.observation for e in group), sender=delivery.by
            )
            payload = run_id and secrets.mask(group[0].payload or delivery.payload)
            self.rows.append(readings.row(agent, run_id, purpose, reading, payload))
        result.run_ids = list(dict.fromkeys(run_id for run_id, _, _ in groups if run_id is not None))
        if delivery.truncated:
            self._report_truncation(delivery)
        return result

    def _report_truncation(self, delivery: _Delivery) -> None:
        agent = delivery.spec.name
        reason = f"the sender left out {delivery.truncated} alerts of a group. Set its max_alerts (Max Alerts) to 0"
        self.tx.emit(agent, None, "source", {"source": delivery.source, "error": reason})
        if signals.is_first_this_hour(self.tx, agent, "truncated"):
            self.tx.audit(delivery.by, "alerts_truncated", agent=agent, reason=reason)
            self.tx.tell(
                agent, None, f"{agent}: alerts were left out", f"Nothing is done about them: {reason}."
            )

    def _run_for(self, delivery: _Delivery) -> Run:
        version = delivery.spec.version
        if version not in self.filling:
            self.filling[version] = runs.shared(self.tx, version)
        run = self.filling[version]
        if run is None or run.signals >= limits.SIGNALS_PER_RUN:
            run = self.filling[version] = new_run(delivery.spec, "signal", delivery.by)
            add_run(self.tx, run)
        run.signals += 1
        self.depth += 1
        self.grown[run.id] = run
        return run


def _signal(spec: Spec, source: str, observation: Observation) -> _Signal:
    joins = problems.joined_by(spec, source, observation)
    wanted = bool(joins) or rules.may_match(spec, source, observation)
    mark = signals.mark_of(spec.name, observation, acted_on=wanted and not spec.simulated)
    window = spec.document.signals.dedup_window
    return _Signal(observation, signals.alert_id(spec.name, observation), mark, window, wanted, joins)


def new_run(spec: Spec, trigger: str, by: str, run_id: str | None = None) -> Run:
    return Run(id=run_id or str(uuid.uuid4()), agent=spec.name, version=spec.version, trigger=trigger, by=by)


def add_run(tx: Tx, run: Run) -> None:
    run.created = run.ready_at = tx.now
    runs.add(tx, run)
    if run.trigger not in ("schedule", "signal"):  # those are routine, and audited by what they propose
        tx.audit(run.by, "run_started", agent=run.agent, run_id=run.id, reason=run.trigger)


def masked(observation: Observation) -> Observation:
    """A sender or a source may echo one of our secrets."""
    parts = {
        name: getattr(observation, name) for name in ("name", "labels", "annotations", "data", "identity")
    }
    return replace(observation, **{name: secrets.mask(part) for name, part in parts.items()})


def _overloaded() -> Overloaded:
    return Overloaded(f"{limits.QUEUE_DEPTH:,} signals already wait for an executor. Send it again shortly")
