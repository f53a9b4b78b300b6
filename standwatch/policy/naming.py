"""Names a step and its target for a person: briefly, and never by a fingerprint."""

import itertools
import json
import re
from collections.abc import Sequence

from standwatch.model import Observation, Proposal, Step
from standwatch.policy.runbook import progress
from standwatch.policy.scraping import subject_labels
from standwatch.spec.jsonvalues import as_text

_MOST_TELLING = (
    "pod", "deployment", "statefulset", "daemonset", "job_name", "persistentvolumeclaim",
    "horizontalpodautoscaler", "node", "host", "service", "instance", "namespace",
)  # fmt: skip
_SAY_LITTLE = ("alertname", "severity", "prometheus", "endpoint", "uid", "__name__")
_REORDERS = re.compile("[\u202a-\u202e\u2066-\u2069]")
_ROW = 40  # characters across a phone
_SEVERITIES = {
    "critical": 0,
    "page": 0,
    "emergency": 0,
    "error": 1,
    "high": 1,
    "info": 3,
    "low": 3,
    "none": 3,
}


def clip(text: str, size: int) -> str:
    """On one line."""
    text = " ".join(_REORDERS.sub("", text).split())
    return text if len(text) <= size else f"{text[: size - 1]}…"


def some(lines: Sequence[str], room: int, more: str = "more") -> list[str]:
    """The first lines that fit in this many characters, at least one, and the number of the others."""
    count = max(sum(size <= room for size in itertools.accumulate(max(len(each), _ROW) for each in lines)), 1)
    return [*lines[:count], f"… and {len(lines) - count} {more}"] if count < len(lines) else list(lines)


def observed(observation: Observation) -> str:
    """As in `HighCPU (pod=web-1, namespace=shop)`."""
    labels = subject_labels(observation)
    others = sorted(labels.keys() - {*_MOST_TELLING, *_SAY_LITTLE})
    names = [name for name in (*_MOST_TELLING, *others) if labels.get(name)][:3]
    told = ", ".join(f"{name}={clip(labels[name], 64)}" for name in names)
    what = clip(observation.name or observation.annotations.get("summary", ""), 80)
    return f"{what} ({told})" if what and told else what or told


def target(proposal: Proposal, step: Step) -> str:
    """An action that names no target has its problem's key."""
    return problem(proposal) if step.target == proposal.key else clip(step.target, 120)


def problem(proposal: Proposal) -> str:
    """The key itself may be a fingerprint or JSON."""
    if proposal.key == proposal.observation.identity:
        return observed(proposal.observation) or f"a signal for {proposal.rule}"
    try:
        parts = json.loads(proposal.key)
    except ValueError:
        parts = None
    if isinstance(parts, dict):
        return clip(
            ", ".join(f"{name}={as_text(value)}" for name, value in parts.items()) or proposal.agent, 120
        )
    return clip("/".join(map(as_text, parts)) if isinstance(parts, list) else proposal.key, 120)


def heading(proposal: Proposal, step: Step) -> str:
    return step.name if step.type == "wait" else f"{step.name} on {target(proposal, step)}"


def title(proposal: Proposal) -> str:
    """Of a whole proposal. It names the target of its changes or, if they have several, its problem."""
    changes = [step for step in proposal.steps if step.changes and not step.on_failure] or [proposal.steps[0]]
    is_one = len({step.target for step in changes}) == 1 and changes[0].target
    subject = target(proposal, changes[0]) if is_one else problem(proposal)
    if place := next((step.place for step in proposal.steps if step.place), None):
        return f"{place.runbook} for {subject}" if subject else place.runbook
    name = changes[0].name if len(changes) == 1 else f"{len(changes)} steps"
    return f"{name} on {subject}" if subject else name


def without_fingerprint(proposal: Proposal, text: str) -> str:
    """For a reason that quotes the target. A short key could be part of any word."""
    key = proposal.key
    is_one = key == proposal.observation.identity and len(key) >= 12
    return text.replace(key, observed(proposal.observation) or "this problem") if is_one else text


def main_step(proposal: Proposal) -> Step:
    """The one by which the proposal is known."""
    stopper = None if proposal.waiting else progress.standing(proposal).stopper
    candidates = (*proposal.waiting, *filter(None, [stopper]), *proposal.steps)
    return next((step for step in candidates if step.changes), proposal.steps[0])


def urgency(severity: str) -> int:
    """Lower is more urgent. A word that is not known counts as `warning`."""
    return _SEVERITIES.get(severity.lower(), 2)
