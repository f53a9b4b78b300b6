"""An agent at a glance. Each field is picked by name, so that no key or address from a spec reaches a browser."""

from dataclasses import asdict

from standwatch.model import Json
from standwatch.policy import guards, schedule
from standwatch.rehearsal import samples
from standwatch.spec.safety import Budget
from standwatch.spec.spec import Spec
from standwatch.store.health import targets_of
from standwatch.store.ledger import EVERY_AGENT, StoredLedger, halts
from standwatch.store.transaction import Tx

_SPENDERS = 10


def agent_view(tx: Tx, spec: Spec) -> dict[str, Json]:
    document, ledger = spec.document, StoredLedger(tx, spec.name, spec.simulated)
    health, halt = tx.values(f"health:{spec.name}"), ledger.halt()
    ticks = [schedule.next_run(each, tx.now) for each in document.schedule]
    unread = {"ok": None, "error": None, "at": None}
    return {
        "name": spec.name,
        "description": document.agent.description,
        "mode": document.agent.mode,
        "safety_mode": spec.safety.mode,
        "halt": halt and asdict(halt) | {"every_agent": bool(tx.get("halt", EVERY_AGENT))},
        "halts": [each for each in halts(tx) if each["agent"] in (None, spec.name)],
        "has_account": bool(spec.account_blocks),
        "next_run": min(filter(None, ticks), default=None),
        "sources": [
            {"name": name, "type": source.block.type, **health.get(f"source:{name}", unread)}
            for name, source in spec.sources.items()
        ],
        "enrichers": [
            {"name": each.name, "type": each.block.type, **health.get(f"source:{each.name}", unread)}
            for each in spec.enrichers
        ],
        "targets_down": [
            {"name": name, **seen}
            for name in targets_of(spec)
            if (seen := health.get(f"target:{name}")) and not seen["ok"]
        ],
        "budgets": [_budget_view(ledger, budget) for budget in spec.safety.budgets],
        "rules": rule_views(tx, spec),
        "samples": {source: samples.example(spec, own[0]) for source, own in spec.rules_by_source.items()},
    }


def rule_views(tx: Tx, spec: Spec) -> list[dict[str, Json]]:
    names = {**spec.rules, **StoredLedger(tx, spec.name).records()}
    return [rule_view(tx, spec.name, spec, name) for name in names]


def rule_view(tx: Tx, agent: str, spec: Spec | None, name: str) -> dict[str, Json]:
    """`spec` is None for an agent that another process serves. A model's proposals count as `llm:ACTION`."""
    record = StoredLedger(tx, agent).record(name)
    rule = spec.rules.get(name) if spec else None
    actions = rule.action if rule else [name.removeprefix("llm:")] if name.startswith("llm:") else []
    counts = {key: value for key, value in asdict(record).items() if key != "edition"}
    view = {
        "name": name,
        "description": rule.description if rule else "",
        "source": rule and rule.source,
        "condition": rule and rule.condition,
        "actions": actions,
        "record": counts
        | {"other": record.other, "confidence": record.confidence, "time_to_recover": record.time_to_recover},
        "breaker_open": spec is not None and record.bad_in_a_row >= spec.safety.break_after,
        "autonomy": None,
    }
    if spec and any(each.block.approval == "earned" for each in spec.actions_in(*actions)):
        edition, needed = spec.edition(name), spec.safety.earn_after
        streak = record.in_edition(edition).good_in_a_row
        view["autonomy"] = {"earned": record.has_earned(edition, needed), "streak": streak, "needed": needed}
    return view


def _budget_view(ledger: StoredLedger, budget: Budget) -> dict[str, Json]:
    """`left` is for the target or rule that has spent most. `exhausted` counts those with nothing left."""
    spending = ledger.spending(budget, guards.budget_start(budget, ledger.tx.now))
    most = sorted(spending.items(), key=lambda each: (-each[1], each[0]))[:_SPENDERS]
    return {
        "max": budget.max,
        "per": budget.per,
        "scope": budget.scope,
        "actions": budget.actions,
        "left": max(0, budget.max - max(spending.values(), default=0)),
        "exhausted": sum(count >= budget.max for count in spending.values()),
        "spent": [{"by": name, "count": count} for name, count in most],
    }
