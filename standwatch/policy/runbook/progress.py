"""How far a runbook has got, from the states of its steps alone: what is due, what must be skipped or taken back.

Nothing else records a runbook's position, so there is none to lose in a crash.
"""

from collections.abc import Iterable, Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple

from standwatch.model import ActionState as S
from standwatch.model import Code, Node, Proposal, Status, Step
from standwatch.policy import states

UNRUNNABLE = {
    Code.BAD_ARGUMENTS: S.FAILED,
    Code.LIMIT: S.BLOCKED,
    Code.NO_DATA: S.STALE,
    Code.CONDITION: S.SKIPPED,
    Code.DONE_BEFORE: S.SKIPPED,
    Code.SIMULATION_MODE: S.SIMULATED,
}
"""Drafting leaves one of these codes on a pending step that cannot run. It ends in this state, at its turn at last."""
_PASSED_OVER = (Code.CONDITION, Code.NOT_NEEDED, Code.DONE_BEFORE)
_OWN_LIMITS = (Code.LIMIT, Code.BUDGET)
_DOUBTS = (Code.NO_DATA, Code.RESTORED, Code.INTERNAL_ERROR)
Move = tuple[Step, Status]


class Phase(Enum):
    OPEN = auto()
    DONE = auto()
    PASSED_OVER = auto()
    STOPPED = auto()


class Standing(NamedTuple):
    phase: Phase
    stopper: Step | None = None
    """The step at which it stopped. It is set too while it is still taking back or running `on_failure`."""
    due: tuple[Step, ...] = ()
    moves: tuple[Move, ...] = ()
    """What must follow at once. `due` counts only when there is nothing here."""


class Progress:
    def __init__(self, proposal: Proposal) -> None:
        self._steps = {step.id: step for step in proposal.steps}
        self.root = proposal.runbook or Node("step", proposal.steps[0].id)

    def of(self, node: Node) -> Standing:
        match node.kind:
            case "step":
                return _step(self._steps[node.step])
            case "list":
                return self._in_order(node)
            case "try":
                return self._try(node)
            case "each":
                return self._each(node)
            case "runbook" | "package":
                return self._runbook(node)

    def steps_in(self, *nodes: Node) -> list[Step]:
        return [self._steps[each] for node in nodes for each in node.step_ids()]

    def tries(self, node: Node) -> Iterator[Node]:
        if node.kind == "try":
            yield node
        for part in (*node.parts, *node.on_failure):
            yield from self.tries(part)

    def excused(self) -> set[str]:
        """The steps of the fallbacks that failed, in each `try` that has not, or whose problem has gone."""
        found: set[str] = set()
        for node in self.tries(self.root):
            whole = self.of(node)
            if whole.stopper is None or whole.stopper.code is Code.PROBLEM_GONE:
                failed = [part for part in node.parts if self.of(part).stopper]
                found |= {step.id for step in self.steps_in(*failed) if not needs_a_person(step)}
        return found

    def _in_order(self, node: Node) -> Standing:
        found, moves = [self.of(part) for part in node.parts], list[Move]()
        for index, one in enumerate(found):
            moves += one.moves
            if one.phase in (Phase.DONE, Phase.PASSED_OVER):
                continue
            stopped = (at for at in range(index, len(found)) if found[at].phase is Phase.STOPPED)
            at = next((at for at in stopped if had_its_turn(found[at].stopper)), index)
            if found[at].phase is not Phase.STOPPED or (stopper := found[at].stopper) is None:
                return one._replace(moves=tuple(moves))
            # A later step may already be known to fail. A list goes as far as it can; a runbook starts no change.
            own = self.steps_in(node.parts[index])
            futile = (
                node.kind == "runbook"
                and any(each.changes for each in own)
                and not any(map(had_its_turn, own))
            )
            moves += self._skip(node.parts[index if futile else at :], stopper)
            if one.phase is Phase.OPEN:
                return one._replace(moves=tuple(moves))
            return Standing(Phase.STOPPED, stopper, moves=tuple(moves))
        return Standing(_phase_of_ended(found), moves=tuple(moves))

    def _try(self, node: Node) -> Standing:
        stopper, moves = None, list[Move]()
        for index, part in enumerate(node.parts):
            one, later = self.of(part), node.parts[index + 1 :]
            moves += one.moves
            if one.phase is Phase.OPEN:
                return Standing(Phase.OPEN, None if later else one.stopper, one.due, tuple(moves))
            if one.phase is Phase.DONE:
                moves += self._pass_over(
                    self.steps_in(*later), f"{part.name or 'an earlier fallback'} succeeded"
                )
                return Standing(Phase.DONE, moves=tuple(moves))
            if one.stopper is not None:
                stopper = one.stopper if stopper is None or had_its_turn(one.stopper) else stopper
                if not _allows_a_fallback(one.stopper):
                    moves += self._skip(later, stopper)
                    break
        return Standing(Phase.STOPPED if stopper else Phase.PASSED_OVER, stopper, moves=tuple(moves))

    def _each(self, node: Node) -> Standing:
        """After a failure no item starts, and those under way finish."""
        found = [(part, self.of(part)) for part in node.parts]
        stoppers = sorted(
            (one.stopper for _, one in found if one.stopper),
            key=lambda s: (not is_doubt(s), not had_its_turn(s)),
        )
        still_open = [(part, one) for part, one in found if one.phase is Phase.OPEN]
        fresh = [part for part, _ in still_open if not any(map(had_its_turn, self.steps_in(part)))]
        moves = [move for _, one in found if one.phase is not Phase.OPEN for move in one.moves]
        moves += self._skip(fresh, stoppers[0]) if stoppers else []
        rolling_back = any(step.state in states.TAKING_BACK for step in self.steps_in(node))
        room = 0 if stoppers or rolling_back else max(node.at_once - len(still_open) + len(fresh), 0)
        going = [one for part, one in still_open if part not in fresh[room:]]
        moves += [move for one in going for move in one.moves]
        phase = (
            Phase.OPEN
            if still_open
            else Phase.STOPPED
            if stoppers
            else _phase_of_ended(one for _, one in found)
        )
        due = tuple(step for one in going for step in one.due)
        return Standing(phase, next(iter(stoppers), None), due, tuple(moves))

    def _runbook(self, node: Node) -> Standing:
        """Its steps in order. If they stop, then `undo`, one change at a time, and then `on_failure`."""
        main, own = self._in_order(node), self.steps_in(*node.parts)
        if main.phase is Phase.OPEN:
            return main
        if main.stopper is None:
            spare = self._pass_over(self.steps_in(*node.on_failure), "nothing failed")
            return main._replace(moves=(*main.moves, *spare))
        stopper = next((step for step in own if step.state in states.UNSETTLED), main.stopper)
        if main.moves or any(step.state in states.IN_PROGRESS for step in own):
            return Standing(Phase.OPEN, stopper, moves=main.moves)
        may_tell, may_change = _response(node, stopper, own)
        if node.undo and may_change and (back := _next_to_take_back(own, stopper)):
            return Standing(Phase.OPEN, stopper, moves=(back,))
        may_change &= not any(step.state in states.UNSETTLED for step in self.steps_in(node))
        for (
            part
        ) in node.on_failure:  # each runs whatever became of the one before, so that a page always goes out
            barred = [step for step in self.steps_in(part) if not (may_change if step.changes else may_tell)]
            why = how_it_ended(stopper)
            moves = self._pass_over(barred, f"{why}, which is no ground for a change" if may_tell else why)
            if moves or (one := self.of(part)).phase is Phase.OPEN or one.moves:
                return Standing(Phase.OPEN, stopper, () if moves else one.due, moves or one.moves)
        return Standing(Phase.STOPPED, stopper)

    def _skip(self, parts: Iterable[Node], stopper: Step) -> list[Move]:
        status = because_of(stopper, S.SKIPPED)
        return [(step, status) for step in self.steps_in(*parts) if step.state in states.NOT_STARTED]

    def _pass_over(self, steps: Iterable[Step], reason: str) -> tuple[Move, ...]:
        status = Status(S.SKIPPED, Code.NOT_NEEDED, reason)
        return tuple((step, status) for step in steps if step.state in states.NOT_STARTED)


def standing(proposal: Proposal) -> Standing:
    if proposal.runbook is None:
        return _step(proposal.steps[0])
    return Progress(proposal).of(proposal.runbook)


def looks_at_problem(proposal: Proposal, step: Step) -> bool:
    """Whether the problem is checked again before this step.

    So it is before the first step, the first change and each fallback, but not after a change that may have solved it.
    """
    if proposal.observation.message:
        return False
    if step.id == proposal.steps[0].id:
        return True
    if step.on_failure or not (step.changes or (step.place and step.place.role == "fallback")):
        return False
    earlier = proposal.steps[: [each.id for each in proposal.steps].index(step.id)]
    made = states.SUCCEEDED | (states.IN_PROGRESS - states.NOT_STARTED)
    changes = [each for each in earlier if each.changes and (had_its_turn(each) or each.carried)]
    if any(each.result is S.VERIFIED for each in changes):
        return False
    return not changes or changes[-1].excused or changes[-1].result not in made


def had_its_turn(step: Step | None) -> bool:
    return step is not None and step.state not in states.NOT_STARTED and step.state is not S.SKIPPED


def is_doubt(step: Step) -> bool:
    return step.state in states.UNSETTLED or step.state is S.UNVERIFIED or step.code in _DOUBTS


def needs_a_person(step: Step) -> bool:
    """Whatever its runbook goes on to do."""
    not_taken_back = step.state is S.INEFFECTIVE and step.code in (Code.ROLLBACK_FAILED, Code.TARGET_MOVED)
    return not_taken_back or step.code is Code.REVERTED or step.state in states.UNSETTLED


def because_of(stopper: Step, state: S) -> Status:
    return Status(state, Code.OTHER_STEP, how_it_ended(stopper))


def how_it_ended(step: Step) -> str:
    verb = "has" if step.state in (S.FAILED, S.EXPIRED) else "is"
    return f"{step.name} {verb} {step.state.public.replace('_', ' ')}"


def _step(step: Step) -> Standing:
    state = step.result
    if step.state is S.PENDING and step.code in UNRUNNABLE:
        return Standing(Phase.OPEN, moves=((step, Status(UNRUNNABLE[step.code], step.code, step.reason)),))
    if step.taken_back or state in states.SUCCEEDED:
        return Standing(Phase.DONE)
    if state in states.IN_PROGRESS:
        failing = step if state in states.TAKING_BACK else None
        return Standing(Phase.OPEN, failing, (step,) if state in (S.PENDING, S.APPLYING) else ())
    if step.state is S.SKIPPED and step.code in _PASSED_OVER:
        return Standing(Phase.PASSED_OVER)
    return Standing(Phase.STOPPED, step)


def _phase_of_ended(parts: Iterable[Standing]) -> Phase:
    return Phase.DONE if any(one.phase is Phase.DONE for one in parts) else Phase.PASSED_OVER


def _allows_a_fallback(step: Step) -> bool:
    limited = step.state is S.BLOCKED and step.code in _OWN_LIMITS
    return (limited or step.state in states.WENT_BADLY) and not is_doubt(step)


def _response(node: Node, stopper: Step, own: Sequence[Step]) -> tuple[bool, bool]:
    """Whether a runbook that has stopped may still read and notify, and whether it may change and take back."""
    agreed = any(step.approved for step in own)  # a retry takes nothing back unless a person has let it start
    changed = any(s.changes and (s.result if agreed else s.state) in states.LANDED for s in own)
    if node.kind == "package":
        failed = changed and stopper.state in states.WENT_BADLY
        return failed, failed
    if stopper.state in (S.CANCELLED, S.SKIPPED) or stopper.code is Code.PROBLEM_GONE:
        return False, False
    trouble = is_doubt(stopper) or any(map(_allows_a_fallback, own))
    # A message that did not get through says nothing about the changes before it.
    return changed or trouble, changed and not is_doubt(stopper) and stopper.type != "notify"


def _next_to_take_back(steps: Sequence[Step], stopper: Step) -> Move | None:
    """A change that could not be taken back holds up those before it, since it may depend on them."""
    for step in reversed([each for each in steps if each.changes and not each.on_failure]):
        if step.code is Code.ROLLBACK_FAILED:
            return None
        if step.plan is None or step.plan.undo is None or needs_a_person(step):
            continue
        if step.state is S.INEFFECTIVE:
            return step, Status(S.ROLLBACK_PENDING, step.code, step.reason)
        if step.result in (S.APPLIED, S.VERIFIED, S.INEFFECTIVE):
            return step, because_of(stopper, S.ROLLBACK_PENDING)
    return None
