"""Brings each message of a followed source to the model once, and then into memory.

`observe` adds messages in the commit that moves their source's cursor, so none is lost or added twice. One run at
a time takes them. They leave in the commit that stores the model's answer, which also makes them memories.
"""

from collections.abc import Sequence
from dataclasses import replace

import structlog

from standwatch.engine.advice import Advice
from standwatch.fields import format_duration
from standwatch.model import Json, Observation, Proposal, Reading, Status
from standwatch.policy import rules
from standwatch.spec import secrets
from standwatch.spec.spec import TOOL_CALL, Spec
from standwatch.spec.templates import as_text
from standwatch.store import inbox, runs
from standwatch.store.inbox import UNREAD, Message
from standwatch.store.tables import Run
from standwatch.store.transaction import Tx

Arrivals = dict[str, list[tuple[Json, bool]]]
"""By source: each message, and whether it wakes the model."""
_READER = "inbox"
"""By agent: the `run` that last took messages, how many runs in a row have `failed`, the `most` to take, and
whether the first half of the batch that failed has `passed`."""
_FAILED_RUNS = 3  # in a row, before a message is suspected of being the cause
_FAILED_ALONE = 3  # times, with a success between each two, before it is given up
_LONGEST = 4000  # characters of a memory
log = structlog.get_logger()


def without_messages(found: Sequence[Reading]) -> list[Reading]:
    return [
        replace(r, observations=tuple(each for each in r.observations if not each.message)) for r in found
    ]


def arrivals(spec: Spec, found: Sequence[Reading]) -> Arrivals:
    """For `add`. It evaluates expressions, so call it before the write."""
    if not spec.has_inbox:
        return {}
    sources = rules.sources_of(found)
    return {
        reading.source: [
            (each.to_json(), rules.wakes_model(spec, each, sources, reading.at))
            for each in reading.observations
            if each.message
        ]
        for reading in found
        if reading.cursor is not None
    }


def add(tx: Tx, spec: Spec, run_id: str, new: Arrivals) -> str | None:
    """Gives a warning if it had to give up older ones."""
    if not new or (llm := spec.document.decide.llm) is None:
        return None
    for source, messages in new.items():
        inbox.add(tx, spec.name, source, messages)
    if _is_being_read(tx, spec.name, run_id):
        return None
    missed = 0
    while old := inbox.oldest(tx, spec.name, UNREAD, before=tx.now - llm.max_message_age):
        _finish(tx, spec, run_id, old)
        missed += sum(each.wakes for each in old)
    if missed:
        return f"messages given up after {format_duration(llm.max_message_age)} without the model: {missed}"
    return None


def add_tool_result(tx: Tx, spec: Spec, proposal: Proposal, result: Status, receipt: Json) -> None:
    """It does not wake a model that only results had woken, or one call after another could go on for ever."""
    if (run := runs.need(tx, proposal.run_id)).trigger == "chat":  # that result is its user's
        return
    data = {"arguments": proposal.params["arguments"], "state": result.state.value}
    data["text"] = (receipt or {}).get("detail") or result.reason or ""
    seen = Observation("result", {"tool": proposal.params["tool"]}, data=secrets.mask(data), message=True)
    followed_up = (run.report or {}).get("messages", {}).get("follow_up")
    wakes = not followed_up and rules.wakes_model(spec, seen, {}, tx.now)
    inbox.add(tx, spec.name, TOOL_CALL, [(seen.to_json(), wakes)])


def take(tx: Tx, agent: str, run_id: str, *, anyway: bool) -> list[Message] | None:
    """The oldest unread messages. None if another run has them, or if there is no reason to ask the model."""
    if _is_being_read(tx, agent, run_id) or not (anyway or inbox.any_wakes(tx, agent, UNREAD)):
        return None
    reader = tx.get(_READER, agent) or {}
    tx.put(_READER, agent, reader | {"run": run_id})
    states = ["waiting"] if inbox.any_wakes(tx, agent, ["waiting"]) else UNREAD
    return inbox.oldest(tx, agent, states, reader.get("most"))


def settle(tx: Tx, spec: Spec, run: Run, advice: Advice) -> dict[str, Json]:
    """Gives the report's `messages`."""
    if advice.read:
        _finish(tx, spec, run.id, advice.read)
        inbox.take_back(tx, spec.name)
        reader = tx.get(_READER, spec.name) or {}
        half_is_left = reader.get("most") and not reader.get("passed")
        tx.put(_READER, spec.name, reader | {"passed": True} if half_is_left else None)
    elif advice.error and advice.sent:
        _narrow_down(tx, spec, run, advice.sent)
    return {
        "read": len(advice.read),
        "waiting": inbox.count_unread(tx, spec.name),
        "follow_up": {each.source for each in advice.read if each.wakes} == {TOOL_CALL},
    }


def _narrow_down(tx: Tx, spec: Spec, run: Run, sent: Sequence[Message]) -> None:
    """A provider may refuse a prompt for one message in it, which must not hold up the rest for ever."""
    failed, most = (tx.get(_READER, spec.name) or {}).get("failed", 0) + 1, None
    failed_before = sent[0].state == "waiting" and sent[0].failures > 0
    suspected = failed_before or failed >= _FAILED_RUNS
    if suspected and len(sent) > 1:
        most = 1 if failed_before else (len(sent) + 1) // 2
    elif suspected and sent[0].state == "waiting":
        if sent[0].failures + 1 < _FAILED_ALONE:
            inbox.put_aside(tx, sent[0])
        else:
            _finish(tx, spec, run.id, sent)
            log.warning("a message is given up: the model fails on it", agent=spec.name, run_id=run.id)
    tx.put(_READER, spec.name, {"failed": failed, "most": most})


def _is_being_read(tx: Tx, agent: str, but_by: str) -> bool:
    """A run whose executor has died counts, since another takes it over."""
    run_id = (tx.get(_READER, agent) or {}).get("run")
    run = runs.get(tx, run_id) if run_id not in (None, but_by) else None
    return bool(run and run.report is None and not run.finished and not {"decide", "act"} & run.stages.keys())


def _finish(tx: Tx, spec: Spec, run_id: str, messages: Sequence[Message]) -> None:
    if messages:
        inbox.mark_done(tx, spec.name, messages)
        if (llm := spec.document.decide.llm) and llm.memory.enabled:
            inbox.remember(tx, spec.name, run_id, [(m.at, _as_memory(m.observation)) for m in messages])


def _as_memory(seen: Observation) -> str:
    text = seen.data.get("text", seen.data) if isinstance(seen.data, dict) else seen.data
    return f"{rules.title(seen)}: {as_text(text)}"[:_LONGEST]
