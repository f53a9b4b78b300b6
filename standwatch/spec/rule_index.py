"""One source's rules by the alert name that they require, so that a signal costs nothing for the others."""

from collections.abc import Sequence

from standwatch.model import Observation
from standwatch.spec.document import Rule
from standwatch.spec.expressions import compiled
from standwatch.spec.required_names import required_names


class RuleIndex:
    def __init__(self, rules: Sequence[Rule] = ()) -> None:
        self.rules = rules
        self.timed = [rule for rule in rules if rule.hold]
        self.reading_sources = {
            status: [rule for rule in rules if rule.status == status and compiled(rule.condition).sources]
            for status in ("firing", "resolved")
        }
        """By status, those whose condition looks at `sources`."""
        self._places: dict[tuple[str, ...], list[int]] = {}
        for place, rule in enumerate(rules):
            names = required_names(rule.condition)
            keys = [()] if names is None else [*names, *{(field,) for field, _ in names}]
            for key in keys:
                self._places.setdefault((rule.status, *key), []).append(place)

    def may_hold(self, observation: Observation) -> list[Rule]:
        """In the spec's order. No other rule's condition is true of the observation."""
        return [self.rules[place] for place in self._among(observation, ())]

    def to_evaluate(self, observation: Observation) -> list[int]:
        """Places in `rules`. Without the label `alertname`, a condition that names it is an error and not false."""
        return self._among(observation, ("alertname",))

    def _among(self, observation: Observation, without_label: tuple[str, ...]) -> list[int]:
        label = observation.labels.get("alertname")
        keys = ((), ("name", observation.name), without_label if label is None else ("alertname", label))
        return sorted({place for key in keys for place in self._places.get((observation.status, *key), ())})
