"""Asks the model for a run, while the rules' actions go ahead. Or starts a run for what a model has already said."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from standwatch.engine import act, inbox, telling
from standwatch.engine.advice import Advice, ModelProposal
from standwatch.engine.incidents import TRIGGER
from standwatch.engine.work import Work
from standwatch.incidents.records import Alert
from standwatch.intake.storing import add_run, new_run
from standwatch.model import Json, Observation, Reading
from standwatch.plugin import describe
from standwatch.policy import naming, rules
from standwatch.spec import secrets
from standwatch.spec.spec import Spec
from standwatch.store import marks, readings, runs
from standwatch.store.commits import Commit
from standwatch.store.database import StoreUnavailable
from standwatch.store.health import MODEL, note_health
from standwatch.store.inbox import Message
from standwatch.store.tables import Run
from standwatch.store.transaction import Tx


async def turn(work: Work, evaluated: Sequence[Reading], seen: Sequence[Reading]) -> list[Message] | None:
    """The messages for the model, or None if it is not asked. Only a whole cycle takes any."""
    run, spec = work.run, work.spec
    if run.report is not None or rules.unmet_needs(spec, seen):
        return None
    if not _reads_inbox(work):
        return [] if _is_asked(work, evaluated, seen) else None
    anyway = _is_asked(work, inbox.without_messages(evaluated), seen)
    return await work.write(Commit.DECIDE, lambda tx: inbox.take(tx, spec.name, run.id, anyway=anyway))


def _reads_inbox(work: Work) -> bool:
    return work.spec.has_inbox and work.is_whole_cycle


def _is_asked(work: Work, evaluated: Sequence[Reading], seen: Sequence[Reading]) -> bool:
    """With `incidents`, signals reach the model only through the run that their incident starts."""
    run, spec = work.run, work.spec
    if TRIGGER in run.stages:
        evaluated = [each for each in seen if each.source not in (TRIGGER, *spec.polled)]
    elif run.trigger == TRIGGER or (run.trigger == "signal" and spec.document.incidents):
        return False
    return rules.model_is_asked(spec, evaluated, rules.sources_of(seen), work.engine.store.clock())


def subject(work: Work, evaluated: Sequence[Reading], seen: Sequence[Reading]) -> Observation | None:
    """A model's action can use `labels` and the like where there is no doubt whose they are: an incident's cause's."""
    if TRIGGER in work.run.stages:
        return next((each for reading in seen[1:] for each in reading.observations), None)
    found = [each for reading in evaluated for each in reading.observations]
    return found[0] if len(found) == 1 else None


async def ask(work: Work, seen: Sequence[Reading], messages: Sequence[Message]) -> None:
    asking = asyncio.create_task(_ask_model(work, inbox.without_messages(seen), messages))
    try:
        await act.until(work, asking)
        await asking
    finally:
        asking.cancel()


async def _ask_model(work: Work, observed: Sequence[Reading], messages: Sequence[Message]) -> None:
    """Its answer is committed at once, so that a run that is resumed does not pay for another."""
    try:
        advice = await work.engine.advisor.advise(work.spec, work.run.id, observed, messages)
    except StoreUnavailable:
        raise
    except Exception as error:
        advice = Advice(_plain_report(""), error=f"the model could not be asked: {describe(error)}")

    def store(tx: Tx) -> Run:
        run = runs.need(tx, work.run.id)
        counts = {"messages": inbox.settle(tx, work.spec, run, advice)} if _reads_inbox(work) else {}
        run.report, run.stages = (
            secrets.mask(advice.report | counts),
            {**run.stages, "advice": stored(advice)},
        )
        runs.update(tx, run.id, report=run.report, stages=run.stages)
        note_health(tx, run.agent, MODEL, advice.error)
        _tell_of(tx, run, advice)
        return run

    work.run = await work.write(Commit.DECIDE, store)


def _tell_of(tx: Tx, run: Run, advice: Advice) -> None:
    spent = advice.report.get("budget_exhausted")
    title = "the model is out of budget" if spent else "the model failed" if advice.error else None
    if title and marks.is_first_this_hour(tx, run.agent, title):
        cause = advice.error or "It reached a limit in decide.llm.budget, and stopped"
        tx.tell(run.agent, run.id, "model", title, f"{naming.clip(cause, 600)}\nThe rules still work.")
    if (
        (text := advice.report.get("text"))
        and not advice.error
        and telling.is_wanted(tx, run.agent, "report")
    ):
        tx.tell(run.agent, run.id, "report", "report", text)


def run_for(spec: Spec, wishes: Sequence[ModelProposal], trigger: str, by: str, text: str) -> Run:
    """For a chat or an outside agent. It observes only what the wished actions look up in `sources`."""
    run = new_run(spec, trigger, by)
    run.report, run.stages = _plain_report(secrets.mask(text)), {"advice": stored(Advice({}, wishes))}
    if not spec.sources_used(each.action for each in wishes):
        where = "in a chat" if trigger == "chat" else "from outside"
        run.stages["observe"] = {"status": "skipped", "reason": f"proposed {where}", "data_sources": []}
    return run


def start(tx: Tx, run: Run, payload: Json = None, alert: Alert | None = None) -> None:
    """With an alert, the run looks like one that its incident started, so `subject` finds that alert."""
    found = [readings.row(run.agent, run.id, "context", Reading(run.trigger, tx.now), payload or {})]
    if alert is not None:
        its_end_is_told = alert.kind == "alert"
        about = {"status": "completed", "id": alert.incident, "alert": alert.id if its_end_is_told else None}
        run.stages = {**run.stages, TRIGGER: about}
        seen = Reading(run.trigger, alert.heard, (replace(alert.observation, evidence=None),))
        found.append(readings.row(run.agent, run.id, "copy", seen))
    add_run(tx, run)
    readings.add(tx, found)


def _plain_report(text: str) -> dict[str, Json]:
    return {"text": text, "tool_calls": [], "api_calls": 0, "tokens": 0, "budget_exhausted": False}


def stored(advice: Advice) -> dict[str, Json]:
    wishes = [vars(each) | {"params": dict(each.params)} for each in advice.proposals]
    return secrets.mask({"status": "completed", "proposals": wishes, "error": advice.error})
