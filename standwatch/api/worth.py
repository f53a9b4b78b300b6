"""What an agent's automation was worth over a period. docs/console.md defines each figure."""

from collections import Counter, defaultdict

from standwatch.api import overview
from standwatch.model import ActionState as S
from standwatch.model import Code, Json, Proposal, Step
from standwatch.policy import approval
from standwatch.spec.spec import Spec
from standwatch.store import worth
from standwatch.store.ledger import StoredLedger
from standwatch.store.transaction import Tx

ENOUGH_TRIES = 3
"""To say of a rule that it never helps."""
_ENDS: dict[str | None, str] = {
    S.VERIFIED: "fixed",
    S.INEFFECTIVE: "not_helped",
    S.ROLLED_BACK: "not_helped",
    S.FAILED: "failed",
    S.APPLIED: "unchecked",
    S.UNVERIFIED: "unchecked",
}
_COUNTS = ("tried", *_ENDS.values(), "other", "acted_alone", "earned", "symptoms_held")


def worth_view(tx: Tx, spec: Spec, since: float) -> dict[str, Json]:
    rules = dict(sorted(_by_rule(tx, spec, since).items()))
    total = sum(rules.values(), Counter[str]())
    return _figures(total) | {
        "since": since,
        "time_to_recover": worth.median_time(tx, spec.name, since, total["fixed"]),
        "rules": [{"name": name, **_figures(counts)} for name, counts in rules.items()],
        "never_help": [name for name, counts in rules.items() if _never_helps(counts)],
        "close_to_autonomy": _close_to_autonomy(tx, spec),
    }


def _by_rule(tx: Tx, spec: Spec, since: float) -> dict[str, Counter[str]]:
    rules: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for each in worth.tallies(tx, spec.name, since):
        end = _ENDS.get(each.outcome, "other")
        if end == "fixed" and not each.verified:  # a notification was, which says nothing of the change
            end = "unchecked"
        rules[each.rule].update({"tried": each.proposals, end: each.proposals})
        if each.tried == "alone" and end != "failed":
            rules[each.rule].update(acted_alone=each.proposals, earned=each.proposals * each.could_earn)
    for rule, count in worth.symptoms_held(tx, spec.name, since).items():
        if _always_asks(tx, spec, rule):
            rules[rule]["symptoms_held"] = count
    return rules


def _figures(counts: Counter[str]) -> dict[str, Json]:
    saved = counts["acted_alone"] + counts["symptoms_held"]
    return {name: counts[name] for name in _COUNTS} | {"questions_saved": saved}


def _always_asks(tx: Tx, spec: Spec, name: str) -> bool:
    """As the spec and the rule's record are now."""
    if (rule := spec.rules.get(name)) is None:
        return False
    proposal = Proposal(name, "", tuple(rule.action), "", rule.source, edition=spec.edition(name))
    record = StoredLedger(tx, spec.name).record(name)
    steps = [Step("", each.name, each.name) for each in spec.actions_in(*rule.action)]
    reasons = (approval.reason_to_wait(spec, proposal, step, None, record, {}, tx.now) for step in steps)
    return any(reason and reason.code is not Code.APPROVAL_CONDITION for reason in reasons)


def _never_helps(counts: Counter[str]) -> bool:
    return (
        counts["not_helped"] + counts["failed"] >= ENOUGH_TRIES and not counts["fixed"] + counts["unchecked"]
    )


def _close_to_autonomy(tx: Tx, spec: Spec) -> list[dict[str, Json]]:
    """As things stand now, whatever the period. The closest comes first."""
    close = [
        {"name": rule["name"], "streak": autonomy["streak"], "needed": autonomy["needed"]}
        for rule in overview.rule_views(tx, spec)
        if (autonomy := rule["autonomy"])
        and autonomy["needed"] / 2 <= autonomy["streak"] < autonomy["needed"]
    ]
    return sorted(close, key=lambda each: -each["streak"])
