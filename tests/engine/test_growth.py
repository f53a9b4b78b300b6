"""Work is counted in steps of SQLite's virtual machine, which do not depend on how fast the computer is."""

import pytest
import sqlalchemy as sa

from tests.harness.rig import Rig
from tests.harness.specs import agent, alert


@pytest.fixture
def steps():
    counted = []

    def count(connection, _record):
        connection.set_progress_handler(lambda: counted.append(1), 10)

    sa.event.listen(sa.Engine, "connect", count)
    yield counted
    sa.event.remove(sa.Engine, "connect", count)


async def test_a_run_costs_the_same_however_much_other_targets_have_spent(steps, target, tmp_path):
    rig = Rig(f"sqlite:///{tmp_path / 'steps.db'}", tmp_path)

    async def cost(pod):
        steps.clear()
        await rig.run(alert(pod))
        return len(steps)

    try:
        await rig.serve(agent(target, budgets=[{"max": 3, "per": "1h", "scope": "target"}]))
        await cost("warm-up")
        before = await cost("before")
        await rig.run(alert(*(f"storm-{number}" for number in range(200))))
        after = await cost("after")
    finally:
        await rig.close()

    assert len(target.calls) == 203
    assert 0 < after <= before * 1.2
