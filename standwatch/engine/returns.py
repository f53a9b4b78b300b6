"""Takes an alert anew if Alertmanager lists it again, without ever having sent its resolution."""

from collections.abc import Sequence
from dataclasses import replace

from standwatch.engine import observe, recheck
from standwatch.engine.engine import Engine
from standwatch.model import Observation, Proposal, Step
from standwatch.policy import evidence
from standwatch.store import actions, signals
from standwatch.store.commits import Commit
from standwatch.store.transaction import Tx


async def watch(engine: Engine, ended: Sequence[tuple[Proposal, Step]]) -> None:
    """For steps of one agent that `consequences.watch_for_return` picked. It goes on until a resolution comes."""
    spec, now = engine.agents[ended[0][0].agent], engine.store.clock()
    open_still = [
        (proposal, step)
        for proposal, step in ended
        if proposal.problem_status == "open"
        and recheck.to_ask(spec, proposal)
        and now < step.updated + evidence.WATCH_FOR
    ]
    listed: Sequence[Observation] = ()
    if open_still and spec.alertmanager:
        listed = (await observe.read(engine, spec, spec.alertmanager.name)).observations
    active = {each.identity: each for each in listed if each.data["state"] == "active"}
    back = {
        step.id: replace(proposal.observation, started=seen.started, annotations=seen.annotations)
        for proposal, step in open_still
        if (seen := active.get(proposal.observation.identity))
    }

    def forget_duplicates(tx: Tx) -> None:
        for each in back.values():
            signals.clear_mark(tx, spec.name, each)

    def go_on(tx: Tx) -> None:
        again = {step.id for _, step in open_still} - set(back)
        actions.postpone_checks(tx, again, tx.now + evidence.WATCH_EVERY)
        actions.postpone_checks(tx, {step.id for _, step in ended} - again, None)

    if back:
        await engine.store.write(Commit.UPKEEP, forget_duplicates, spec.name)
        await engine.intake.deliver(spec, None, list(back.values()), by="signals.alertmanager")
    await engine.store.write(Commit.UPKEEP, go_on, spec.name)
