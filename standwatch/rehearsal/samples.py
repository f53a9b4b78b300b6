"""Reads a sample body as POST /agent/signals would, and says what a person could not tell from the rules' verdicts."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from standwatch.intake import formats
from standwatch.intake.formats import BadSignal, Delivery, plain_body
from standwatch.model import SIGNAL, Json, Observation
from standwatch.rehearsal import cases
from standwatch.rehearsal.explanation import Explanation, explain
from standwatch.spec.document import Rule
from standwatch.spec.expressions import compiled
from standwatch.spec.required_names import required_names
from standwatch.spec.spec import Spec
from standwatch.store.transaction import Tx

_SHOWN = 20  # notices, and hidden keys


@dataclass(frozen=True)
class Sample:
    spec: Spec
    source: str
    observations: Sequence[Observation]
    notes: Sequence[str] = ()
    refusal: BadSignal | None = None
    """Why only POST /agent/run would take it."""

    def explain(self, now: float, tx: Tx | None) -> Explanation:
        found = explain(cases.of_sample(self.spec, self.source, self.observations, now, tx))
        found = replace(found, notes=[*self.notes, *found.notes])
        if self.refusal is None:
            return found
        return replace(
            found,
            summary=f"/agent/signals would refuse this body. At /agent/run: {found.summary}",
            notes=[f"/agent/signals would answer {self.refusal.status}: {self.refusal}.", *found.notes],
        )


def read(spec: Spec, source: str, now: float, body: bytes, headers: Mapping[str, str]) -> Sample:
    """Raises BadSignal for a body that POST /agent/run would refuse too."""
    if source != SIGNAL:
        return Sample(spec, source, formats.parse_run(body, headers, now=now).observations)
    refusal = None
    try:
        delivery = formats.parse(body, headers, spec.formats, now=now)
    except BadSignal as error:
        refusal, delivery = error, formats.parse_run(body, headers, spec.formats, now=now)
    return Sample(spec, source, delivery.observations, [*notes(delivery), *_signing(spec, delivery)], refusal)


def example(spec: Spec, rule: Rule) -> dict[str, Json]:
    """A sample to start from: it has the name that the rule requires, and the labels that it and its actions read."""
    field, name = min(required_names(rule.condition) or [("name", "HighCPU")])
    used = [label for each in (rule.condition, rule.key) if each for label in compiled(each).labels]
    used += [label for action in rule.action for label in spec.labels_used(action)]
    labels = dict.fromkeys(sorted(used), "example") | ({"alertname": name} if field == "alertname" else {})
    return {"signal": name, "labels": labels, "value": 95}


def notes(delivery: Delivery) -> list[str]:
    found = [*(each.text for each in delivery.notices[:_SHOWN]), *delivery.advice]
    if delivery.truncated:
        found.append(
            f"The sender left out {delivery.truncated} alerts, and nothing is done about those. "
            "Set its max_alerts (Max Alerts) to 0."
        )
    identities = {each.identity for each in delivery.observations}
    for key in list(dict.fromkeys(_hidden(delivery.payload, identities)))[:_SHOWN]:
        found.append(
            f'data.{key} comes from the body\'s "data", and has replaced its outer "{key}". '
            "A mapping under signals.formats keeps both."
        )
    return found


def _hidden(value: Json, identities: set[str]) -> Iterator[str]:
    """Only of those objects that were read as plain JSON."""
    if isinstance(value, list):
        for item in value:
            yield from _hidden(item, identities)
    elif (hidden := plain_body.hidden_keys(value)) and plain_body.read(
        value, lenient=True
    ).identity in identities:
        yield from (key[:100] for key in hidden)


def _signing(spec: Spec, delivery: Delivery) -> list[str]:
    block = spec.document.signals
    needs = {"pagerduty": block.pagerduty_secret, "grafana": block.grafana_secret} | {
        name: each.signature_header for name, each in spec.formats.items()
    }
    return [
        f"/agent/signals would refuse it without the signature of {name}. That is not checked here."
        for name in sorted(delivery.shapes)
        if needs.get(name)
    ]
