"""A state machine over a whole night, on the real engine and store. `world.py` judges what the engine does.

Services have several alerts. Their messages come late, twice, out of order or never. The rule has one step or two,
each with a rollback. People approve, halt and change the target; the target refuses calls and loses answers; the
process crashes at any commit, and is down for days.
"""

import asyncio
import contextlib
import os
import random
import shutil
from collections import Counter

from standwatch import plugin
from standwatch.people import approvals, controls
from standwatch.policy import retry
from standwatch.store.ledger import StoredLedger
from tests.harness import journal_action
from tests.harness.rig import Rig
from tests.harness.specs import telling, told
from tests.safety import world
from tests.safety.world import Bump, Crash, World

HISTORIES, MOVES = int(os.environ.get("STANDWATCH_HISTORIES", "120")), 30
COMMITS = (
    "claim",
    "observe",
    "decide",
    "recheck",
    "plan",
    "intent",
    "receipt",
    "verify",
    "release",
    "message",
)
POINTS = [
    f"{name}:{side}" for name in (*COMMITS, "undo_intent", "undo_receipt") for side in ("before", "after")
]
LANDED = ("applied", "verified", "ineffective", "rolled_back", "unverified")
MUST_BE_TOLD = {
    "failed": "failed",
    "ineffective": "a change",
    "unverified": "not be verified",
    "unknown": "unknown",
    "rolled_back": "rolled back",
    "expired": "expired",
}


class Night:
    """Each method in `WEIGHTS` is one move. `chance` makes every choice, so a seed gives one history."""

    runbook = False

    def __init__(self, chance, rig, target):
        self.chance, self.rig, self.target = chance, rig, target
        self.steps = chance.choice([["first"], ["first", "second"]])
        self.world = Bump.world = World(
            lambda: rig.now,
            target,
            manual=self.maybe(0.6),
            approvers=chance.choice([1, 1, 2]),
            asks=self.maybe(0.3),
            can_tell=self.maybe(0.5),
            runbook=self.runbook,
        )
        self.acknowledged, self.judged, self.seen = 0, set(), Counter()

    def maybe(self, odds):
        return self.chance.random() < odds

    def spec(self):
        bump = {
            "type": "test.bump",
            "service": "${{ labels.service }}",
            "timeout": world.TIMEOUT,
            "retries": world.RETRIES,
            "verify": {"within": world.WITHIN, "rollback": True},
        }
        rule = {"name": "hot", "key": "labels.service", "cooldown": world.COOLDOWN, "action": self.steps}
        return {
            "agent": {"name": "night"},
            "signals": {"alertmanager": {"url": self.target.url}} if self.world.asks else {},
            "decide": {"rules": [rule]},
            "act": {"actions": {"first": bump | {"step": 1}, "second": bump | {"step": 2}}},
            "safety": {
                "mode": "manual" if self.world.manual else "auto",
                "approvers": self.world.approvers,
                "expires": world.EXPIRES,
                "budgets": [{"max": world.BUDGET, "per": world.PER}],
                "freeze": [{"from": "12:04", "to": "12:06"}],
                "break_after": 1000,
                **telling(self.target),
            },
        }

    async def begin(self):
        """What happens before the first move."""

    async def fire(self):
        alert = self.chance.choice("aab"), self.chance.choice([1, 2])
        await self._send(self.world.fire(*alert, flaps=self.maybe(0.5)))

    async def resolve(self):
        firing = sorted(self.world.firing)
        for alert in firing if self.maybe(0.4) else self.chance.sample(firing, min(len(firing), 1)):
            await self._send(self.world.resolve(alert))

    async def deliver_an_old_message(self):
        for message in self.chance.sample(self.world.sent[-4:], min(len(self.world.sent), 1)):
            await self._deliver(message)

    async def resolve_before_the_firing_comes(self):
        alert = self.chance.choice("ab"), self.chance.choice([1, 2])
        if alert not in self.world.firing:
            firing = self.world.fire(*alert, flaps=False)
            await self._deliver(self.world.resolve(alert))
            await self._deliver(firing)

    async def retry(self):
        for each in (each for each in await self.rig.actions() if each["can_retry"] and self.runbook):
            with contextlib.suppress(approvals.Conflict):
                await controls.retry(self.rig.engine, each["id"], by="first-on-call")

    async def decide(self):
        waiting = [each for each in await self.rig.actions() if each["state"] == "awaiting_approval"]
        for proposal in dict.fromkeys(each["proposal_id"] for each in waiting):
            steps = [each for each in waiting if each["proposal_id"] == proposal]
            for person in self.chance.choices(["first-on-call", "second-on-call"], k=3):
                decision = approvals.Decision(self.maybe(0.95), person, True, only=[steps[0]["id"]])
                with contextlib.suppress(approvals.Conflict):
                    await approvals.decide(self.rig.engine, steps[0]["run_id"], decision)
                    assert self.rig.now < steps[0]["expires_at"]
                    if decision.approve:
                        self.world.note_approval(person, steps)

    async def wait(self):
        self.rig.now += self.chance.choice([1, 11, 11, 61, 61, 301])

    async def be_down_for_days(self):
        self.rig.now += 3 * 86400
        self.world.unheard |= set("ab")
        await self.rig.restart()

    async def change_the_target(self):
        self.world.numbers[self.chance.choice(["a/1", "a/2", "b/1"])] += 10

    async def fail_a_call(self):
        self.world.mishaps.append(self.chance.choice([plugin.Transient, plugin.Permanent, ConnectionError]))

    async def halt_or_lift(self):
        self.world.halted = not self.world.halted and self.maybe(0.5)
        await controls.set_halt(self.rig.engine, None, on=self.world.halted, by="first-on-call")

    async def stop_or_start_alertmanager(self):
        self.world.alertmanager_up = not self.world.alertmanager_up or self.maybe(0.5)

    async def _send(self, message):
        if self.maybe(0.8):  # the others come late, or never
            await self._deliver(message)

    async def _deliver(self, message):
        result = await self.rig.submit(message.webhook())
        self.acknowledged += result.accepted * (not message.ends)
        self.world.note_delivery(message)

    async def work(self, crash_at=None):
        """After a crash nothing more is committed or sent, and what is left waits for the next move."""

        def fault_point(point):
            self.world.dead = self.world.dead or point == crash_at
            if self.world.dead:
                raise Crash

        self.world.publish()
        self.world.note_evidence()
        before, self.rig.store.fault_point = asyncio.all_tasks(), fault_point
        with contextlib.suppress(Crash):
            await self.rig.settle()
        if self.world.dead:
            for task in (others := asyncio.all_tasks() - before):
                task.cancel()
            await asyncio.gather(*others, return_exceptions=True)
            await self.rig.restart()
            self.seen["crash"] += 1
        self.world.dead, self.rig.store.fault_point = False, lambda point: None
        await self._judge_new_verdicts()
        assert not self.world.broken

    async def _judge_new_verdicts(self):
        for each in await self.rig.actions():
            if each["state"] in ("verified", "ineffective") and each["id"] not in self.judged:
                self.judged.add(each["id"])
                if each["state"] == "verified":
                    assert self.world.may_be_gone(each["key"]), "it was verified while its problem was there"
                else:
                    not_undone = self.runbook and each["code"] in ("rollback_failed", "target_moved")
                    assert not_undone or each["id"] in self.world.may_roll_back, (
                        "it was called ineffective without evidence"
                    )

    async def account_for_everything(self):
        for _ in range(5):
            self.rig.now += world.EXPIRES + 61
            await self.work()
        actions, effects = await self.rig.actions(), self.world.effects
        signalled = [
            each for each in actions if each["sender"] != "signals.alertmanager" and not each["retry_of"]
        ]
        assert len(signalled) == self.acknowledged * len(self.steps), "an acknowledged signal was lost"
        for each in (each for each in actions if each["type"] == "test.bump"):
            state, about = each["state"], f"{each['name']} on {each['target']}"
            self.seen.update([state, each["code"]])
            assert state not in ("pending", "awaiting_approval", "applying", "verifying")
            if state == "unknown":
                assert not self.world.can_tell
            else:
                assert (each["id"] in effects) == (state in LANDED), f"{about} is {state}"
                assert (f"{each['id']}-undo" in effects) == (state == "rolled_back")
            for title in self._must_be_told(each, actions):
                found = told(self.target, title)
                assert any(about in text and each["run_id"] in text for text in found), (
                    f"nobody knows: {about} is {state}"
                )
        record = await self.rig.store.read(lambda tx: StoredLedger(tx, "night").record("hot"))
        assert record.other == 0, "the record does not add up"

    def _must_be_told(self, action, actions):
        state = action["state"]
        left = state == "verified" and any(_follows(other, action) for other in actions)
        return ([MUST_BE_TOLD[state]] if state in MUST_BE_TOLD else []) + ["left in place"] * left


def _follows(later, first):
    """Whether `later` is a step of the same proposal that never made its change."""
    return later["proposal_id"] == first["proposal_id"] and later["state"] not in (*LANDED, "unknown")


WEIGHTS = {
    Night.fire: 7,
    Night.resolve: 5,
    Night.deliver_an_old_message: 3,
    Night.resolve_before_the_firing_comes: 1,
    Night.retry: 2,
    Night.decide: 6,
    Night.wait: 7,
    Night.be_down_for_days: 1,
    Night.change_the_target: 1,
    Night.fail_a_call: 1,
    Night.halt_or_lift: 2,
    Night.stop_or_start_alertmanager: 1,
}


async def live_through(kind, seed, rig, target):
    night, moves = kind(chance := random.Random(seed), rig, target), []
    await rig.serve(night.spec())
    try:
        await night.begin()
        for move in chance.choices(list(WEIGHTS), list(WEIGHTS.values()), k=MOVES):
            moves.append(move.__name__)
            await move(night)
            if night.maybe(0.8):
                await night.work(chance.choice(POINTS) if night.maybe(0.3) else None)
        await night.account_for_everything()
    except AssertionError as error:
        error.add_note(f"seed {seed}, after: {', '.join(moves)}")
        raise
    return night.seen


async def live_through_many(kind, count, tmp_path, target, monkeypatch):
    """Gives the states and codes that were seen."""
    journal_action.register("test.bump", f"{world.__name__}:Bump")
    monkeypatch.setattr(retry, "delay", lambda *_, **__: 0)
    Rig(f"sqlite:///{tmp_path / 'empty.db'}", tmp_path).store.close()
    seen = Counter()
    try:
        for seed in range(count):
            rig = Rig(
                f"sqlite:///{shutil.copyfile(tmp_path / 'empty.db', tmp_path / f'{seed}.db')}", tmp_path
            )
            target.calls.clear()
            try:
                seen += await live_through(kind, seed, rig, target)
            finally:
                await rig.close()
    finally:
        del plugin.installed("action")["test.bump"]
    return set(seen)
