import itertools
import random

import pytest

from standwatch.chat.masking import StreamMask
from standwatch.spec import secrets

SECRETS = ["sk-12345678", "78-and-more", "sk-12345678-longer", "pa/ss w0rd"]
PIECES = [*SECRETS, "sk-123", "78", " ", "/", ":", "://", "@", "db://app:", "hunter2", "é", "s"]


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setattr(secrets, "_known", ())
    for secret in SECRETS:
        secrets.register(secret)


def test_a_stream_is_masked_like_the_whole_text_however_it_is_split():
    chance = random.Random(1)
    for _ in range(3000):
        text = "".join(chance.choices(PIECES, k=chance.randint(1, 8)))
        cuts = [0, *sorted(chance.choices(range(len(text) + 1), k=chance.randint(0, 12))), len(text)]
        mask = StreamMask()
        shown = "".join(mask.feed(text[start:end]) for start, end in itertools.pairwise(cuts))
        assert shown + mask.flush() == secrets.mask(text), (text, cuts)


def test_only_what_could_start_a_secret_is_held_back():
    mask = StreamMask()
    assert [mask.feed(piece) for piece in ("Try ", "sk-12", "9 now")] == ["Try ", "", "sk-129 now"]
