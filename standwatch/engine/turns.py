"""Puts in order those proposals of a run that depend on each other, as a purchase does on a sale.

`decide` stores them in this order, and `act` works on them one at a time.
"""

import contextlib
from collections.abc import Sequence

from standwatch.engine import binding
from standwatch.engine.work import Work
from standwatch.model import Proposal
from standwatch.plugin import PluginError
from standwatch.spec.spec import Spec


def takes_turns(spec: Spec, proposal: Proposal) -> bool:
    """A runbook has an order of its own."""
    action = None if proposal.runbook else spec.actions.get(proposal.steps[0].action)
    return action is not None and getattr(action.plugin, "takes_turns", False)


async def in_order(work: Work, drafts: Sequence[Proposal]) -> list[Proposal]:
    turns = {}
    for each in drafts:
        if takes_turns(work.spec, each):
            with contextlib.suppress(PluginError):  # it fails when it is planned
                turns[each.id] = (await binding.bind(work, each, each.steps[0])).plugin.turn
    return sorted(drafts, key=lambda each: turns.get(each.id, 0))
