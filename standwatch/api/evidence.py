"""What was observed around an action: the observation behind it, and its values over time from stored readings."""

import itertools
import math
import re
import statistics
from collections.abc import Callable, Sequence

from standwatch.model import Json, Observation, Proposal, Step
from standwatch.policy import rules, states
from standwatch.spec.document import Rule
from standwatch.spec.expressions import ExpressionError
from standwatch.spec.spec import Spec
from standwatch.store import readings
from standwatch.store.transaction import Tx

Pick = Callable[[Sequence[Observation]], Observation | None]
Point = tuple[float, float | None]
_SILENCE, _SILENT_INTERVALS = 600, 20  # a pause of this many seconds, and this many usual intervals
_READINGS = 150  # on each side of the proposal
_LOOK_BACK, _LOOK_ON = 30 * 86400, 600
_LIMIT = re.compile(r"value\s*[<>]=?\s*(-?\d{1,18}(?:\.\d+)?)")


def evidence_view(tx: Tx, proposal: Proposal, step: Step, spec: Spec | None) -> dict[str, Json]:
    """`spec` is the version that the action's run began with."""
    seen, rule = proposal.observation, spec.rules.get(proposal.rule) if spec else None
    verify = spec.actions[step.action].block.verify if spec and step.action in spec.actions else None
    series = []
    if proposal.source is not None and not (seen.alert and seen.value is None):  # most alerts have no number
        condition = rule.condition if rule else None
        series.append(_series(tx, proposal, step, proposal.source, _same_as(seen), condition))
    if verify and verify.source not in (None, proposal.source):
        series.append(
            _series(tx, proposal, step, verify.source or "", _keyed(rule, proposal.key), verify.condition)
        )
    return {
        "observation": seen.to_json() if seen != Observation() else None,
        "sender": proposal.sender,
        "payload": readings.payload_of(tx, proposal.reading),
        "proposed_at": proposal.created,
        "applied_at": step.spent_at,
        "series": [each for each in series if each],
    }


def threshold(condition: str | None) -> float | None:
    """The number in a condition that plainly compares `value` with one, else None."""
    parts = [part.strip() for part in re.split(r"&&|\|\|", condition or "") if re.search(r"\bvalue\b", part)]
    found = [match for part in parts if (match := _LIMIT.fullmatch(part))]
    return float(found[0][1]) if len(found) == 1 else None


def _series(
    tx: Tx, proposal: Proposal, step: Step, source: str, pick: Pick, condition: str | None
) -> dict[str, Json] | None:
    """A point's value is None where the read failed or had no number: a gap, not a zero."""
    proposed, end = proposal.created, tx.now if step.state in states.OPEN else step.updated + _LOOK_ON
    spans = (proposed - _LOOK_BACK, proposed), (math.nextafter(proposed, math.inf), end)
    found = (
        each for span in spans for each in readings.each_recent(tx, proposal.agent, source, *span, _READINGS)
    )
    points: list[Point] = []
    title = None
    for reading in found:
        seen = pick(reading.observations)
        if seen and seen.value is not None and math.isfinite(seen.value):
            points.append((reading.at, seen.value))
            title = rules.title(seen)
        elif points and (seen or reading.error):
            points.append((reading.at, None))
    if title is None:
        return None
    points = _without_silences(points, proposed)
    return {"source": source, "title": title, "threshold": threshold(condition), "points": points}


def _without_silences(points: list[Point], proposed: float) -> list[Point]:
    """No line crosses a time when nothing was read, and older spells do not squeeze the one that matters."""
    pairs = list(itertools.pairwise(points))
    usual = statistics.median_low([later[0] - earlier[0] for earlier, later in pairs] or [0])
    kept = points[:1]
    for (before, _), point in pairs:
        if point[0] - before > max(_SILENCE, _SILENT_INTERVALS * usual):
            kept = [] if point[0] <= proposed else [*kept, (before, None)]
        kept.append(point)
    return kept


def _same_as(seen: Observation) -> Pick:
    """By name and labels, since a plain signal's identity includes its value."""
    return lambda found: next((o for o in found if (o.name, o.labels) == (seen.name, seen.labels)), None)


def _keyed(rule: Rule | None, key: str) -> Pick:
    """By the rule's key where the observations carry it, else the only one."""

    def key_of(observation: Observation) -> str | None:
        try:
            return rules.key_of(rule, observation) if rule and rule.key else None
        except ExpressionError:
            return None

    def pick(found: Sequence[Observation]) -> Observation | None:
        wanted = (key, None) if len(found) == 1 else (key,)
        return next((each for each in found if key_of(each) in wanted), None)

    return pick
