"""A file for each database, so that the two can run side by side."""

import pytest

from standwatch.store.commits import Commit
from tests.safety.crashes import kill_at_every_point


@pytest.mark.timeout(1200)
def test_a_kill_at_any_commit_loses_nothing_and_repeats_nothing(clean_prefect, target, tmp_path):
    assert kill_at_every_point(
        f"sqlite:///{tmp_path / 'test.db'}", clean_prefect, target, tmp_path
    ) == 2 * len(Commit)
