"""Seeded whole nights, with one action or a list."""

import pytest

from tests.safety.night import HISTORIES, MUST_BE_TOLD, Night, live_through_many


@pytest.mark.timeout(HISTORIES * 5)
async def test_the_promises_hold_over_any_history(tmp_path, target, monkeypatch):
    seen = await live_through_many(Night, HISTORIES, tmp_path, target, monkeypatch)
    outcomes = {*MUST_BE_TOLD, "verified", "stale", "blocked", "rejected", "crash"}
    assert outcomes | {"halt", "freeze", "problem_gone", "target_moved", "no_data", "recurred"} <= seen
