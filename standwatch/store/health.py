"""Whether each source, target, model and background agent worked when it was last used."""

from standwatch.spec import secrets
from standwatch.spec.spec import Spec
from standwatch.store.transaction import Tx

NOTIFY, ESCALATE = "safety.notify", "safety.escalate"
MODEL = "model"


def targets_of(spec: Spec) -> list[str]:
    """Its actions, and where the engine's own messages go."""
    return [
        *spec.actions,
        NOTIFY,
        *[ESCALATE] * bool(spec.safety.escalate),
        *(each.name for each in spec.channels),
    ]


def note_health(tx: Tx, agent: str, part: str, error: str | None) -> None:
    """`part` is "source:NAME", "target:NAME" or MODEL."""
    tx.put(f"health:{agent}", part, {"ok": error is None, "error": secrets.mask(error), "at": tx.now})
