"""The interface between the engine and a model. The runtime supplies the implementation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import jsonschema

from standwatch.model import Json, Observation, Proposal, Reading
from standwatch.policy import repeats
from standwatch.spec import secrets
from standwatch.spec.spec import Spec
from standwatch.store.inbox import Message


@dataclass(frozen=True)
class ModelProposal:
    action: str
    params: Mapping[str, Json]
    why: str = ""
    proposer: str | None = None
    """The outside agent that asks. None for the agent's own model."""


@dataclass(frozen=True)
class Advice:
    report: dict[str, Json]
    proposals: Sequence[ModelProposal] = field(default_factory=tuple)
    error: str | None = None
    """One line. It fails the run; the rules' actions still go ahead."""
    sent: Sequence[Message] = ()
    """The messages that there was room for."""
    read: Sequence[Message] = ()
    """Those of them that the model has dealt with. The rest go on waiting."""


class Advisor(Protocol):
    async def advise(
        self, spec: Spec, run_id: str, readings: Sequence[Reading], messages: Sequence[Message]
    ) -> Advice:
        """`messages` are the oldest in the inbox. `readings` have none."""

    async def remember(self, spec: Spec, run: Mapping[str, Json]) -> None:
        """Given a finished run as the API shows it. It may be given the same run again."""


def admit(spec: Spec, wish: ModelProposal, observation: Observation | None = None) -> Proposal:
    """Check a model's request against the spec, whatever was checked before. Raises ValueError with the reason."""
    asked, params = f'{wish.proposer or "the model"} asked for "{wish.action}"', dict(wish.params)
    if wish.action not in (spec.offered if wish.proposer else spec.proposable):
        raise ValueError(f"{asked}, which is not in may_propose")
    schema = spec.params_schema(wish.action)
    if error := jsonschema.exceptions.best_match(jsonschema.Draft202012Validator(schema).iter_errors(params)):
        where = ".".join(map(str, error.absolute_path))
        raise ValueError(f"{asked} with bad arguments: {where and f'{where}: '}{error.message}")
    params = {
        key: each["default"] for key, each in schema["properties"].items() if "default" in each
    } | params
    why = secrets.mask(wish.why) or "proposed by the model"
    key = repeats.key_of(spec, wish.action, params)
    seen = observation or Observation()
    return Proposal(
        f"llm:{wish.action}", key, (wish.action,), why, None, seen, params, proposer=wish.proposer
    )
