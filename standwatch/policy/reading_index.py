"""Finds a problem's observations in a reading without a pass over all of them, since many actions share one."""

import functools
from collections.abc import Collection, Mapping
from typing import NamedTuple

from standwatch.model import Json, Observation, Reading
from standwatch.policy import rules
from standwatch.spec.document import Rule
from standwatch.spec.expressions import ExpressionError, compiled

Places = tuple[int, ...]
"""Positions in the reading's observations, in ascending order."""
_Names = frozenset[str]


class _Keys(NamedTuple):
    looked_up: dict[str, list[dict[str, Json]]]
    """What the key's expression found in `sources`."""
    places: dict[str, Places]


class ReadingIndex:
    """Each table is built when it is first needed."""

    def __init__(self, reading: Reading) -> None:
        self.reading = reading
        self._keys: dict[str | None, _Keys] = {}
        self._by_labels: dict[tuple[_Names, _Names], dict[frozenset[tuple[str, str]], list[int]]] = {}

    def at(self, places: Places) -> list[Observation]:
        return [self.reading.observations[place] for place in places]

    @functools.cached_property
    def as_sources(self) -> rules.Sources:
        return rules.sources_of([self.reading])

    def by_key(self, rule: Rule, sources: rules.Sources) -> Mapping[str, Places]:
        """An observation for which the rule's key cannot be evaluated is left out."""
        named = compiled(rule.key or "true").sources
        looked_up = {name: seen for name, seen in sources.items() if name in named or "*" in named}
        known = self._keys.get(rule.key)
        if known is None or known.looked_up != looked_up:  # the same lists are equal without a comparison
            places: dict[str, list[int]] = {}
            for place, each in enumerate(self.reading.observations):
                try:
                    key = rules.key_of(rule, each, sources)
                except ExpressionError:
                    continue
                places.setdefault(key, []).append(place)
            known = self._keys[rule.key] = _Keys(looked_up, {key: tuple(own) for key, own in places.items()})
        return known.places

    def with_identity(self, identities: Collection[str]) -> Places:
        return tuple(sorted(place for each in identities for place in self._by_identity.get(each, ())))

    def with_labels(self, labels: Mapping[str, str]) -> Places:
        """Those that have these labels and no others."""
        return tuple(self._sharing(frozenset(labels), labels))

    def agreeing_with(self, labels: Mapping[str, str]) -> Places | None:
        """Those that share a label's name, and have the same value for each that they share.

        None if no observation shares a name.
        """
        comparable = [names for names in self._by_names if not names.isdisjoint(labels)]
        found = [place for names in comparable for place in self._sharing(names, labels)]
        return tuple(sorted(found)) if comparable else None

    def _sharing(self, names: _Names, labels: Mapping[str, str]) -> list[int]:
        shared = names.intersection(labels)

        def part(whole: Mapping[str, str]) -> frozenset[tuple[str, str]]:
            return frozenset((name, whole[name]) for name in shared)

        if (names, shared) not in self._by_labels:
            table = self._by_labels[names, shared] = {}
            for place in self._by_names.get(names, ()):
                table.setdefault(part(self.reading.observations[place].labels), []).append(place)
        return self._by_labels[names, shared].get(part(labels), [])

    @functools.cached_property
    def _by_names(self) -> dict[_Names, list[int]]:
        found: dict[_Names, list[int]] = {}
        for place, each in enumerate(self.reading.observations):
            found.setdefault(frozenset(each.labels), []).append(place)
        return found

    @functools.cached_property
    def _by_identity(self) -> dict[str, list[int]]:
        found: dict[str, list[int]] = {}
        for place, each in enumerate(self.reading.observations):
            found.setdefault(each.identity, []).append(place)
        return found
