"""A state machine over signals, decisions, time, halts and crashes, on the real engine and store."""

import asyncio
import contextlib
import shutil
import tempfile
from collections import Counter
from pathlib import Path
from typing import ClassVar

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from standwatch import plugin
from standwatch.fields import Config
from standwatch.model import Plan, Receipt
from standwatch.people import approvals, controls
from standwatch.store.commits import Commit
from tests.harness import journal_action
from tests.harness.rig import Rig
from tests.harness.specs import alert

PODS = st.sampled_from("abc")
IN_A_RUN = (
    "claim",
    "observe",
    "decide",
    "plan",
    "intent",
    "receipt",
    "verify",
    "undo_intent",
    "undo_receipt",
    "release",
)
POINTS = st.sampled_from([f"{Commit(name)}:{side}" for name in IN_A_RUN for side in ("before", "after")])
BUDGET, PER, EXPIRES = 2, 600, 300


class Crash(BaseException):
    pass


class BumpConfig(Config):
    pod: str


class Bump(plugin.Action[BumpConfig]):
    """Adds one to a pod's number in the world of the machine under test."""

    world: ClassVar["Promises"]

    def target(self):
        return self.config.pod

    async def plan(self):
        now = self.world.numbers[self.config.pod]
        return Plan(f"{now} → {now + 1}", now, now + 1, [now, now + 1], [now + 1, now])

    async def apply(self, change, key):
        if key.endswith("-undo") and self.world.numbers[self.config.pod] != change[0]:
            raise plugin.Stale("someone else has changed it")
        self.world.write(self.config.pod, change, key)
        return Receipt()

    async def lookup(self, change, key):
        return key in self.world.effects if self.world.can_tell else None


class Promises(RuleBasedStateMachine):
    seen: ClassVar[Counter] = Counter()

    def __init__(self):
        super().__init__()
        self.folder, self.loop = Path(tempfile.mkdtemp()), asyncio.Runner()
        shutil.copyfile(self.empty, self.folder / "test.db")
        self.rig, Bump.world = Rig(f"sqlite:///{self.folder / 'test.db'}", self.folder), self
        self.numbers, self.effects, self.broken = Counter(), {}, []
        self.approved, self.firing, self.episodes = {}, set(), Counter()
        self.acknowledged, self.halted, self.dead = 0, False, False

    def write(self, pod, change, key):
        """The target's side: it notes every promise that a call breaks."""
        if self.dead:
            raise Crash
        recent = [at for other, at in self.effects.items() if at > self.rig.now - PER and "undo" not in other]
        promises = {"repeated": key not in self.effects, "made in a halt": not self.halted}
        if "undo" not in key:
            shown, until = self.approved.get(key, (None, 0))
            promises |= {
                "not the plan that was approved": not self.manual or shown == change,
                "made after its approval expired": not self.manual or self.rig.now <= until,
                "made to a target that had moved": self.numbers[pod] == change[0],
                "made for a problem that had gone": pod in self.firing,
                "over the budget": len(recent) < BUDGET,
            }
        self.broken += [f"a change was {what}" for what, kept in promises.items() if not kept]
        self.effects[key], self.numbers[pod] = self.rig.now, change[1]

    def actions(self, *states):
        return [each for each in self.loop.run(self.rig.actions()) if not states or each["state"] in states]

    @initialize(manual=st.booleans(), can_tell=st.booleans())
    def serve(self, manual, can_tell):
        self.manual, self.can_tell = manual, can_tell
        bump = {"type": "test.bump", "pod": "${{ labels.pod }}", "verify": {"within": "1m", "rollback": True}}
        safety = {
            "mode": "manual" if manual else "auto",
            "expires": EXPIRES,
            "budgets": [{"max": BUDGET, "per": PER}],
        }
        rules = [{"name": "hot", "key": "labels.pod", "cooldown": "30s", "action": "bump"}]
        spec = {
            "agent": {"name": "a"},
            "decide": {"rules": rules},
            "act": {"actions": {"bump": bump}},
            "safety": safety,
        }
        self.loop.run(self.rig.serve(spec))

    @rule(pod=PODS, again=st.booleans(), crash=st.none() | POINTS)
    def fire(self, pod, again, crash):
        self.episodes[pod] += not (again and pod in self.firing)
        self.acknowledged += self.loop.run(self.rig.submit(self.alert(pod, "firing"))).accepted
        self.firing.add(pod)
        self.work(crash)

    @rule(pod=PODS)
    def resolve(self, pod):
        self.loop.run(self.rig.submit(self.alert(pod, "resolved")))
        self.firing.discard(pod)

    def alert(self, pod, status):
        return alert(pod, status=status, starts=f"2026-12-25T10:{self.episodes[pod]:02}:00Z")

    @rule(approve=st.sampled_from([True, True, False]), crash=st.none() | POINTS, then_work=st.booleans())
    def decide(self, approve, crash, then_work):
        for action in self.actions("awaiting_approval")[:2]:
            for _ in range(2):
                with contextlib.suppress(approvals.Conflict):
                    decision = approvals.Decision(approve, "ana", only=[action["id"]])
                    self.loop.run(approvals.decide(self.rig.engine, action["run_id"], decision))
                    assert self.rig.now < action["expires_at"]
                    if approve:
                        assert action["id"] not in self.approved
                        until = max(action["expires_at"], self.rig.now + 60)
                        self.approved[action["id"]] = ([action["before"], action["after"]], until)
        if then_work:
            self.work(crash)

    @rule(seconds=st.sampled_from([1, 31, 61, 301]), crash=st.none() | POINTS)
    def wait(self, seconds, crash):
        self.rig.now += seconds
        self.work(crash)

    @rule(pod=PODS, then_approve=st.booleans())
    def someone_else_changes_the_target(self, pod, then_approve):
        self.numbers[pod] += 10
        if then_approve:
            self.decide(approve=True, crash=None, then_work=True)

    @rule(on=st.sampled_from([True, False, False]))
    def halt(self, on):
        self.loop.run(controls.set_halt(self.rig.engine, None, on=on, by="ana"))
        self.halted = on

    def work(self, crash_at=None):
        """After a crash nothing more is committed or sent, and what is left waits for the next step."""

        def fault_point(point):
            self.dead = self.dead or point == crash_at
            if self.dead:
                raise Crash

        async def run():
            self.rig.store.fault_point = fault_point
            with contextlib.suppress(Crash):
                await self.rig.settle()
            if self.dead:
                others = asyncio.all_tasks() - {asyncio.current_task()}
                for task in others:
                    task.cancel()
                await asyncio.gather(*others, return_exceptions=True)
                await self.rig.restart()
                self.seen["crashes"] += 1
            self.dead = False

        self.loop.run(run())
        self.rig.store.fault_point = lambda point: None

    @invariant()
    def no_promise_is_broken(self):
        assert not self.broken

    def teardown(self):
        try:
            if hasattr(self, "manual"):
                for _ in range(3):
                    self.wait(EXPIRES + 61, None)
                self.everything_is_accounted_for()
        finally:
            self.loop.run(self.rig.close())
            self.loop.close()
            shutil.rmtree(self.folder)

    def everything_is_accounted_for(self):
        actions = self.actions()
        assert not self.broken
        assert len(actions) == self.acknowledged
        for action in actions:
            state, landed, undone = (
                action["state"],
                action["id"] in self.effects,
                f"{action['id']}-undo" in self.effects,
            )
            self.seen[state] += 1
            assert state not in ("pending", "awaiting_approval", "applying", "verifying")
            if state == "unknown":
                assert not self.can_tell
            else:
                assert (landed, undone) == (
                    state in ("verified", "ineffective", "rolled_back"),
                    state == "rolled_back",
                )


def one_history_with_every_outcome():
    """Which histories Hypothesis draws depends on the modules loaded, so none of them is counted on."""
    machine = Promises()
    machine.serve(manual=True, can_tell=False)
    for pod in "aab":
        machine.fire(pod, again=False, crash=None)  # the second is blocked
    machine.someone_else_changes_the_target("b", then_approve=True)  # b is stale
    machine.resolve("a")
    machine.wait(PER + 1, None)  # a is verified
    for crash in (None, "receipt:before"):  # rolled back, then unknown
        machine.fire("c", again=False, crash=None)
        machine.decide(approve=True, crash=crash, then_work=True)
        machine.wait(61, None)
        machine.wait(31, None)
    machine.wait(PER + 1, None)  # for the budget
    machine.fire("b", again=False, crash=None)  # left to expire
    machine.teardown()
    return set(Promises.seen)


def test_the_promises_hold_over_any_history(tmp_path):
    journal_action.register("test.bump", f"{__name__}:Bump")
    Promises.empty = tmp_path / "empty.db"
    Rig(f"sqlite:///{Promises.empty}", tmp_path).store.close()
    options = {
        "derandomize": True,
        "database": None,
        "deadline": None,
        "suppress_health_check": list(HealthCheck),
    }
    try:
        outcomes = one_history_with_every_outcome()
        run_state_machine_as_test(
            Promises, settings=settings(max_examples=80, stateful_step_count=25, **options)
        )
    finally:
        del plugin.installed("action")["test.bump"]
    assert outcomes == {"crashes", "verified", "rolled_back", "stale", "blocked", "expired", "unknown"}
    assert Promises.seen["crashes"] > 1
