"""Seeded whole nights, with a runbook."""

import itertools

import pytest

from standwatch import plugin
from tests.safety import world
from tests.safety.night import HISTORIES, MUST_BE_TOLD, Night, live_through_many


class RunbookNight(Night):
    """The rule tries `first` or else `fallback`, and then does `second`. On failure it pages, and may take all back."""

    runbook = True

    def spec(self):
        spec, self.steps = super().spec(), ["first", "fallback", "second", "page"]
        actions = {
            name: keys | {"verify": {"within": world.WITHIN}} for name, keys in spec["act"]["actions"].items()
        }
        actions["fallback"] = actions["first"] | {"step": world.FALLBACK}
        actions["page"] = {"type": "notify"}
        self.undoes = self.maybe(0.5)
        book = {
            "steps": [{"try": ["first", "fallback"]}, "second"],
            "undo": self.undoes,
            "on_failure": "page",
        }
        spec["decide"]["rules"][0]["action"] = "book"
        return spec | {"act": {"actions": actions, "runbooks": {"book": book}}}

    async def begin(self):
        """Chance seldom gets as far as a refused last step, so some nights begin with one."""
        if self.maybe(0.3):
            await self._deliver(self.world.fire("a", 1, flaps=False))
            await self.work()
            await self.decide()
            await self.work()
            await self._deliver(self.world.resolve(("a", 1)))
            self.world.mishaps.append(plugin.Permanent)
            self.rig.now += world.WITHIN + 1
            await self.work()

    async def account_for_everything(self):
        await super().account_for_everything()
        for _, steps in itertools.groupby(await self.rig.actions(), lambda each: each["proposal_id"]):
            self._judge_path({each["name"]: each for each in steps})

    def _judge_path(self, steps):
        names = {each["id"]: name for name, each in steps.items()}
        order = [key for key in self.world.effects if key.removesuffix("-undo") in names]
        done = [names[key] for key in order if key in names]
        undone = [names[key.removesuffix("-undo")] for key in order[len(done) :]]
        ends = {each["state"] for each in steps.values()} | {each["code"] for each in steps.values()}
        assert all(key in names for key in order[: len(done)]), "it went on after it had begun to take back"
        assert done == [name for name in self.steps if name in done], "its steps were out of order"
        assert undone == [name for name in reversed(done) if name in undone], (
            "it was not taken back last first"
        )
        if "first" in done and "fallback" in done:
            assert steps["first"]["id"] in self.world.may_roll_back, "it fell back without evidence"
        if "second" in done and not steps["second"]["retry_of"]:
            assert len(done) > 1, "it went on after a `try` that had failed"
        succeeded = steps["second"]["state"] == "verified" or "problem_gone" in ends
        assert not (undone and (succeeded or ends & {"unverified", "no_data"})), (
            "it was taken back without a failure"
        )
        assert self.undoes or not undone, "it was taken back, though the runbook does not say so"
        if done and not succeeded:
            assert steps["page"]["state"] == "applied", "it failed after a change, and nobody was paged"
            held_up = ends & {"unverified", "no_data", "unknown", "rollback_failed"}
            standing = [name for name in done if name not in undone and steps[name]["code"] != "target_moved"]
            assert held_up or not (standing and self.undoes), f"{standing} was not taken back"
        self.seen.update(
            f"{verb} {name}" for verb, found in (("did", done), ("undid", undone)) for name in found
        )

    def _must_be_told(self, action, actions):
        titles = [MUST_BE_TOLD[action["state"]]] if action["state"] in MUST_BE_TOLD else []
        if action["left_in_place"] and action["state"] == "verified":
            titles.append("left in place")
        return [] if action["runbook"]["excused"] else titles


@pytest.mark.timeout(HISTORIES * 5)
async def test_the_promises_hold_for_every_step_of_a_runbook(tmp_path, target, monkeypatch):
    seen = await live_through_many(RunbookNight, HISTORIES // 2, tmp_path, target, monkeypatch)
    assert {"did fallback", "did second", "undid first", "undid fallback", "done_before", "crash"} <= seen
