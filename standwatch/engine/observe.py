"""The first stage: read the sources, and store what they gave, empty and failed reads too."""

import asyncio
import functools
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import replace

from standwatch.engine import enrichment, inbox
from standwatch.engine.engine import Engine
from standwatch.engine.work import Work
from standwatch.intake.intake import masked
from standwatch.model import Json, Observation, Reading
from standwatch.plugin import Permanent, Source, Transient, describe
from standwatch.policy import retry, rules
from standwatch.spec import jsonvalues, secrets
from standwatch.spec.spec import Spec
from standwatch.store import baselines, readings, runs
from standwatch.store.baselines import Polled
from standwatch.store.commits import Commit
from standwatch.store.encoding import encoded_list, to_json
from standwatch.store.health import note_health
from standwatch.store.tables import Run
from standwatch.store.transaction import Tx

Fetch = Callable[[Engine, Spec, str, Json], Awaitable[Reading]]
retry_delay = functools.partial(retry.delay, first=0.25, longest=10)


async def fetch_once(engine: Engine, spec: Spec, name: str, cursor: Json = None) -> Reading:
    """With a cursor it follows. Raises Permanent or Transient, with a message that holds no secret."""
    source = spec.all_sources[name]
    try:
        plugin = source.plugin(source.config, engine.context(spec, name, timeout=source.block.timeout))
        assert isinstance(plugin, Source)
        async with asyncio.timeout(source.block.timeout):
            found, cursor = (await plugin.observe(), None) if cursor is None else await plugin.follow(cursor)
        seen = tuple(masked(rules.identified(name, _storable(each))) for each in found)
        warnings = tuple(secrets.mask(jsonvalues.clean(str(each)))[:500] for each in plugin.warnings[:10])
        return Reading(
            name,
            engine.store.clock(),
            seen,
            warnings=warnings,
            restarted=plugin.restarted,
            cursor=jsonvalues.clean(cursor),
        )
    except (Exception, SystemExit) as error:
        kind = Permanent if isinstance(error, Permanent) else Transient
        raise kind(secrets.mask(describe(error))) from None


async def fetch(engine: Engine, spec: Spec, name: str, cursor: Json = None) -> Reading:
    """With the source's retries, for reads outside a flow's tasks."""
    for failures in range(1, spec.all_sources[name].block.retries + 1):
        try:
            return await fetch_once(engine, spec, name, cursor)
        except Transient:
            await asyncio.sleep(retry_delay(failures))
    return await fetch_once(engine, spec, name, cursor)


async def read(engine: Engine, spec: Spec, name: str, fetch: Fetch = fetch, cursor: Json = None) -> Reading:
    """A series that lacks the labels of its key would count as gone, so a failed enrichment fails the read."""
    try:
        reading = await fetch(engine, spec, name, cursor)
    except (Permanent, Transient) as error:
        return Reading(name, engine.store.clock(), error=str(error))
    (reading,), errors = await enrichment.enrich(engine, spec, [reading])
    failed = next((f"{enricher}: {error}" for enricher, error in errors.items() if error), None)
    return Reading(name, reading.at, error=failed) if failed else reading


async def packed(engine: Engine, spec: Spec, found: Iterable[Reading]) -> list[Polled]:
    """Ready for `keep`. Alertmanager's whole list would be too much to store, so it is not packed."""
    return [
        await baselines.pack(engine.store, spec.name, each) if each.source in spec.sources else Polled(each)
        for each in found
    ]


def keep(tx: Tx, spec: Spec, run_id: str, purpose: str, found: Sequence[Polled]) -> None:
    """Note each source's health, and store its reading."""
    stored = [each for each in found if each.reading.source in spec.sources]
    readings.add_polled(tx, spec.name, run_id, purpose, stored)
    for reading, _ in found:
        note_health(tx, spec.name, f"source:{reading.source}", reading.error)


async def observe(work: Work, fetch: Fetch = fetch) -> None:
    """It reads again if another run has moved a cursor meanwhile."""
    while not ("observe" in work.run.stages or "act" in work.run.stages or work.run.cancelled_by):
        await _observe_once(work, fetch)


async def _observe_once(work: Work, fetch: Fetch) -> None:
    started, spec = time.monotonic(), work.spec
    observed = await work.observed()
    delivered = list(dict.fromkeys(each.source for _, each in observed if each.observations))
    wished = [each["action"] for each in work.run.stages.get("advice", {}).get("proposals", ())]
    whole_cycle = not wished and work.is_whole_cycle
    names = spec.polled if whole_cycle else rules.sources_needed(spec, delivered, wished)
    signals = [each for purpose, each in observed if purpose == "rules" and spec.enrichers]
    followed = [name for name in names if whole_cycle and spec.sources[name].follows]
    cursors = await work.engine.store.read(lambda tx: _cursors(tx, spec, followed)) if followed else {}
    found, (enriched, asked) = await asyncio.gather(
        asyncio.gather(*(read(work.engine, spec, name, fetch, cursors.get(name)) for name in names)),
        enrichment.enrich(work.engine, spec, signals),
    )
    rewritten = [
        (new, encoded_list(to_json(each.to_json()) for each in new.observations))
        for old, new in zip(signals, enriched, strict=True)
        if new != old
    ]
    errors = {each.source: each.error for each in found if each.error is not None}
    stage: dict[str, Json] = {"status": "completed", "data_sources": [*names, *delivered], "errors": errors}
    warnings = {each.source: list(each.warnings) for each in found if each.warnings}
    if warnings := warnings | {name: [error] for name, error in asked.items() if error}:
        stage["warnings"] = warnings
    if whole_cycle and names and len(errors) == len(names):
        told = "; ".join(f"{name}: {error}" for name, error in errors.items())
        stage |= {"status": "failed", "reason": f"every source failed ({told})"}
    elif whole_cycle and (down := rules.unmet_needs(spec, found)):
        stage |= {"status": "failed", "reason": down}
    to_keep, arrivals = await packed(work.engine, spec, found), inbox.arrivals(spec, found)

    def store(tx: Tx) -> Run:
        run = runs.need(tx, work.run.id)
        if _cursors(tx, spec, followed) != cursors:
            return run
        for each in found:
            if each.cursor is not None and each.cursor != cursors[each.source]:
                tx.put(*_cursor_key(spec, each.source), each.cursor)
        given_up = inbox.add(tx, spec, run.id, arrivals)
        more = {"at": tx.now} | ({"warnings": warnings | {"decide.llm": [given_up]}} if given_up else {})
        keep(tx, spec, run.id, "rules" if whole_cycle else "context", to_keep)
        readings.rewrite(tx, rewritten)
        for enricher, problem in asked.items():
            note_health(tx, run.agent, f"source:{enricher}", problem)
        for name, error in errors.items():
            tx.emit(run.agent, run.id, "source", {"source": name, "error": error})
        runs.set_stage(tx, run, "observe", stage | more, time.monotonic() - started)
        return run

    work.run = await work.write(Commit.OBSERVE, store)


def _cursors(tx: Tx, spec: Spec, names: Iterable[str]) -> dict[str, Json]:
    return {name: tx.get(*_cursor_key(spec, name)) or {} for name in names}


def _cursor_key(spec: Spec, name: str) -> tuple[str, str]:
    return f"cursor:{spec.name}", f"{name}:{spec.sources[name].block.type}"


def _storable(observation: Observation) -> Observation:
    """A third party's source may hand over numbers as labels, or values that JSON lacks."""
    return replace(
        observation,
        name=jsonvalues.as_text(observation.name),
        labels=jsonvalues.as_labels(dict(observation.labels)),
        annotations=jsonvalues.as_labels(dict(observation.annotations)),
        value=None if observation.value is None else float(observation.value),
        data=jsonvalues.clean(observation.data),
    )
