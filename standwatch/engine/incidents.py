"""Runs grouping inside a write transaction, and does what follows: it holds proposals, starts runs and tells people."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from standwatch.engine import incident_views, telling
from standwatch.engine.transitions import resume, send
from standwatch.incidents import account, sightings
from standwatch.incidents.grouping import Admission, Grouping
from standwatch.incidents.records import Alert, Incident
from standwatch.incidents.sightings import Sighting
from standwatch.intake.storing import add_run, new_run
from standwatch.model import Observation, Reading
from standwatch.policy.machine import events
from standwatch.policy.machine.transition import ENGINE
from standwatch.policy.problems import problem_of
from standwatch.policy.triage import MODEL
from standwatch.spec import limits
from standwatch.spec.spec import Spec
from standwatch.store import incidents, proposals, readings, signals
from standwatch.store.incident_tables import INCIDENT_ALERTS, INCIDENTS
from standwatch.store.register import StoredRegister
from standwatch.store.transaction import Tx

TRIGGER = "incident"
_FOR_MODEL, _ROUTED_BY = 100, 500  # alerts


class Incidents:
    """One agent's, for one commit. End with `finish`, once any new proposals are stored."""

    def __init__(self, tx: Tx, spec: Spec) -> None:
        self._tx, self._spec, self._register = tx, spec, StoredRegister(tx, spec.name)
        self._grouping = Grouping(spec.document.incidents, self._register, tx.now)

    def admit(
        self, seen: Sequence[Sighting], series: Mapping[str, Collection[str]], *, again: bool
    ) -> Admission:
        """An alert may have resolved since its run was queued."""
        ended = incidents.ended(self._tx, [each.alert for each in seen])
        fresh = [replace(each, alert=replace(each.alert)) for each in seen]  # the commit may be tried again
        for each in fresh:
            each.alert.status = "resolved" if each.alert.member in ended else each.alert.status
        self._register.expect(each.alert for each in fresh)
        for source, matching in series.items():
            self._grouping.end_series(source, matching)
        admission = self._grouping.admit(fresh, again=again)
        self._hold_explained()
        return admission

    def release(
        self, incident_id: str, only: Collection[str] | None, by: str, reason: str | None
    ) -> list[Alert]:
        chosen = (each for each in self._register.alerts_in(incident_id) if only is None or each.id in only)
        released = [each for each in chosen if self._grouping.release(each)]
        for each in released:
            about = {"subject": each.title, "target": each.member, "reason": reason}
            self._tx.audit(by, "symptom_released", agent=self._spec.name, run_id=incident_id, **about)
        return released

    def sweep(self) -> None:
        """Do what has become due."""
        tx, agent = self._tx, self._spec.name
        alerts = self._register.revisiting(incidents.due(tx, INCIDENT_ALERTS, agent))
        ended, spec = incidents.ended(tx, alerts), self._spec
        ended |= {
            each.member for each in alerts if each.kind == "series" and each.source not in spec.all_polled
        }
        for alert in (each for each in alerts if each.key == each.member and each.member not in ended):
            self._grouping.reclassify(
                alert, *sightings.links_of(agent, spec.document.incidents, alert.observation)
            )
        # Ends first, so that nothing is proposed for a symptom that ends along with its cause.
        for alert in sorted(alerts, key=lambda each: each.member not in ended):
            self._grouping.revisit(alert, still_there=alert.member not in ended)
        self._hold_explained()
        self._register.read("incident", due := incidents.due(tx, INCIDENTS, agent))
        for each in due:
            self._register.save(self._register.incident(each))

    def finish(self) -> None:
        tx, register = self._tx, self._register
        written = register.write()
        if any(isinstance(each, Alert) and each.kind == "alert" and not each.firing for each in written):
            self._drop_answers()
        due = [each for each in written if isinstance(each, Incident) and (each.due or tx.now + 1) <= tx.now]
        tallies = incidents.tallies(tx, [each.id for each in due])
        register.read(
            "in", [each.id for each in due if tallies[each.id].signals and not tallies[each.id].busy]
        )
        reviews = [(each, self._grouping.review(each, tallies[each.id])) for each in due]
        written += register.write()
        for incident, review in reviews:
            if review.tell:
                self._tell_of_holds(incident)
            if review.ask_model and self._spec.document.decide.llm:
                self._ask_model(incident)
        self._propose(self._grouping.to_propose)
        if self._spec.document.incidents:
            for changed in {each.incident if isinstance(each, Alert) else each.id for each in written}:
                tx.emit(
                    self._spec.name,
                    None,
                    "incident",
                    {"id": changed, "status": register.incident(changed).status},
                )
                telling.note_change(tx, self._spec.name, changed)

    def _hold_explained(self) -> None:
        tx, grouping = self._tx, self._grouping
        incidents.move_proposals(tx, grouping.moved)
        for proposal in incidents.not_started(tx, grouping.to_check):
            problem = problem_of(proposal.agent, proposal.rule, proposal.key)
            alert = grouping.holder(problem, sightings.key_of(self._spec, proposal))
            if alert and send(tx, proposal.id, events.Explained(grouping.reason(alert)))[1].moved:
                incidents.assign(tx, proposal, alert)
                grouping.note_held(problem)
                resume(tx, proposal.run_id)
        grouping.moved, grouping.to_check = [], set()

    def _drop_answers(self) -> None:
        """Ends what outside agents have proposed for alerts that have resolved, if it still waits for a person."""
        tx = self._tx
        for each in proposals.waiting_answers(tx, self._spec.name):
            if signals.status_of(tx, each) == "closed" and (
                moved := send(tx, each, events.AlertEnded())[1].moved
            ):
                gone = {"status": "problem_changed", "actions": [step.id for step in moved]}
                tx.emit(each.agent, each.run_id, "approval", gone)
                resume(tx, each.run_id)

    def _propose(self, alerts: Sequence[Alert]) -> None:
        """The current spec's rules see them again, in a run like any other."""
        for start in range(0, len(alerts), limits.SIGNALS_PER_RUN):
            part, run = alerts[start : start + limits.SIGNALS_PER_RUN], new_run(self._spec, TRIGGER, ENGINE)
            run.signals, run.rules = len(part), sorted({rule for each in part for rule in each.rules})
            add_run(self._tx, run)
            by_origin: dict[tuple[str, str | None], list[Observation]] = {}
            for each in part:
                by_origin.setdefault((each.source, each.sender), []).append(
                    replace(each.observation, evidence=None)
                )
            found = (
                Reading(source, self._tx.now, tuple(seen), sender=by)
                for (source, by), seen in by_origin.items()
            )
            readings.add(self._tx, [readings.row(run.agent, run.id, "held", each) for each in found])

    def _ask_model(self, incident: Incident) -> None:
        tx, run = self._tx, new_run(self._spec, TRIGGER, ENGINE)
        run.rules, run.stages = [MODEL], {TRIGGER: {"status": "completed", "id": incident.id}}
        add_run(tx, run)
        incident.model_run = run.id
        self._register.save(incident)
        self._register.write()
        alerts = incidents.alerts_of(tx, incident.id, _FOR_MODEL)
        summary = account.for_model(
            incident, incident_views.summary(tx, incident.id), incident_views.actions(tx, incident.id)
        )
        found = [Reading(TRIGGER, tx.now, (summary,))]
        found += [
            Reading(each.source, each.heard, (replace(each.observation, evidence=None),))
            for each in alerts
            if each.firing
        ]
        readings.add(tx, [readings.row(run.agent, run.id, "copy", each) for each in found])

    def _tell_of_holds(self, incident: Incident) -> None:
        lead, *others = incidents.alerts_of(self._tx, incident.id, _ROUTED_BY)
        body = (
            "Nothing is being done about the cause, and its symptoms' actions are held.\n"
            f"To propose them anyway, run: standwatch release {incident.id[:8]}"
        )
        about = telling.about_signal(lead.observation) | {"incident": incident.id, "heading": lead.title}
        about["also"] = [telling.about_signal(each.observation) for each in others if each.is_held]
        self._tx.tell(self._spec.name, None, "blocked", "actions are held", body, about)
