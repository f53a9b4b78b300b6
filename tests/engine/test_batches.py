"""Which writes share a commit."""

import time

import pytest

from standwatch.store.batches import Batches, Write
from standwatch.store.commits import Commit

INTENTS = [Commit.INTENT] * 4


def put(batches, names):
    for name in names:
        batches.put(Write(name, None, "shop", None, None))


def names(batch):
    return [write.name for write in batch]


def test_a_storms_intents_go_ahead_of_its_other_writes_but_not_for_long():
    put(batches := Batches(), [Commit.INTAKE, Commit.RECEIPT, *INTENTS])
    commits = iter(batches)
    assert names(next(commits)) == INTENTS
    time.sleep(0.11)
    put(batches, INTENTS)
    assert names(next(commits)) == [Commit.INTAKE, Commit.RECEIPT, *INTENTS]


@pytest.mark.parametrize("name", [Commit.CONTROL, Commit.DECISION, Commit.UNDO_INTENT])
def test_no_intent_goes_ahead_of_a_halt_an_approval_or_a_rollback(name):
    put(batches := Batches(), [name, *INTENTS])
    assert names(next(iter(batches))) == [name, *INTENTS]


def test_closing_leaves_no_write_behind():
    put(batches := Batches(), [Commit.INTAKE, *INTENTS])
    commits = iter(batches)
    assert names(next(commits)) == INTENTS
    batches.close()
    assert list(map(names, commits)) == [[Commit.INTAKE]]
