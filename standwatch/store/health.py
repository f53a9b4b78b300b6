"""Whether each source, target and background agent worked when it was last used."""

from standwatch.spec import secrets
from standwatch.store.transaction import Tx

NOTIFY = "safety.notify"
"""The target that the engine's own messages go to."""


def note_health(tx: Tx, agent: str, part: str, error: str | None) -> None:
    """`part` is "source:NAME" or "target:NAME"."""
    tx.put(f"health:{agent}", part, {"ok": error is None, "error": secrets.mask(error), "at": tx.now})
