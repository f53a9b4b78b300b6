"""What the built-in formats share: a sender's word for an alert's state, and the observation for one."""

from collections.abc import Mapping
from typing import Literal

from standwatch.intake.formats.errors import wrong
from standwatch.model import Json, Observation
from standwatch.plugin import Notice
from standwatch.spec.jsonvalues import as_labels, as_number, as_text

State = Literal["firing", "resolved", "no_data"]


def state_of(key: str, word: Json, words: Mapping[str, State]) -> State:
    """An unknown word is refused, because a guess could start a change."""
    for known, state in words.items():
        if known.lower() == as_text(word).strip().lower():
            return state
    raise wrong(key, f"one of {', '.join(words)}", word)


def alert(
    state: State,
    *,
    name: str,
    identity: str,
    labels: Mapping[str, Json],
    annotations: Mapping[str, Json],
    value: Json = None,
    at: float | None = None,
    episode: str = "",
    once: bool = False,
) -> Observation:
    """`at` is when it entered this state. A message with an earlier time than the last is late, and is ignored."""
    return Observation(
        name=name,
        labels=filled(labels),
        annotations=filled(annotations),
        value=as_number(value),
        status="firing" if state == "firing" else "resolved",
        identity=identity,
        episode=episode or ("" if at is None else f"{at:.6f}"),
        alert=True,
        started=at,
        ended=at if state == "resolved" else None,
        no_data=state == "no_data",
        once=once,
    )


def filled(values: Mapping[str, Json]) -> dict[str, str]:
    """As labels, less the empty ones."""
    return {key: text for key, text in as_labels(values).items() if key and text}


def pairs(items: list[dict[str, Json]], key: str) -> dict[str, Json]:
    """From a list like `[{"name": …, "value": …}]`."""
    return {as_text(each[key]): each.get("value") for each in items if each.get(key)}


def test_from(sender: str) -> Notice:
    return Notice(f"{sender} sent a test notification. It arrived, and no rule sees it.")
