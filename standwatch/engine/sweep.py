"""What time alone brings about: expiry, verification and the sending of messages.

Any number of processes may sweep. Each item is claimed by moving its due time, so one that is dropped
by a crash comes round again.
"""

import asyncio
from collections.abc import Coroutine, Sequence
from typing import Any

import structlog

from standwatch import plugin
from standwatch.engine import decisions, verify
from standwatch.engine.engine import Engine
from standwatch.engine.transitions import ENGINE
from standwatch.model import ActionState as S
from standwatch.model import digest
from standwatch.store import actions, journal
from standwatch.store.commits import Commit
from standwatch.store.tables import Message, StoredAction
from standwatch.store.transaction import Tx

_TRIES = 30  # about five hours
log = structlog.get_logger()


class Sweeper:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._under_way: dict[str, asyncio.Task[None]] = {}

    async def start_due(self) -> None:
        """Start what is due, without waiting for it: one slow source or service must not hold up the rest."""
        store, agents = self._engine.store, list(self._engine.agents)
        due, messages = await store.read(
            lambda tx: (actions.to_check(tx, agents), journal.messages_due(tx, agents))
        )
        if any(action.state is S.AWAITING_APPROVAL for action in due):
            await store.write(Commit.EXPIRE, self._expire)
        if any(action.state is S.VERIFYING for action in due):
            for run_id, steps in (await store.write(Commit.UPKEEP, self._claim_checks)).items():
                self._start(run_id, verify.check(self._engine, steps))
        if messages:
            for name, group in (await store.write(Commit.UPKEEP, self._claim_messages)).items():
                self._start(name, self._send(group))

    async def finish(self) -> None:
        await asyncio.gather(*self._under_way.values(), return_exceptions=True)

    def cancel(self) -> None:
        for task in self._under_way.values():
            task.cancel()

    def _start(self, name: str, job: Coroutine[Any, Any, None]) -> None:
        def done(task: asyncio.Task[None]) -> None:
            del self._under_way[name]
            if not task.cancelled() and (error := task.exception()):
                log.warning("a sweep failed and will be tried again", error=plugin.describe(error))

        self._under_way[name] = asyncio.create_task(job)
        self._under_way[name].add_done_callback(done)

    def _expire(self, tx: Tx) -> None:
        due = actions.to_check(tx, list(self._engine.agents))
        for run_id in {action.run_id for action in due if action.state is S.AWAITING_APPROVAL}:
            decisions.expire(tx, run_id)

    def _claim_checks(self, tx: Tx) -> dict[str, list[StoredAction]]:
        claimed: dict[str, list[StoredAction]] = {}
        for action in actions.to_check(tx, list(self._engine.agents)):
            if action.state is S.VERIFYING and action.run_id not in self._under_way:
                actions.swap(tx, action, {"check_at": tx.now + self._engine.lease_seconds})
                claimed.setdefault(action.run_id, []).append(action)
        return claimed

    def _claim_messages(self, tx: Tx) -> dict[str, list[Message]]:
        """Like messages about one run go out as one, so that a storm is not a thousand pages."""
        claimed: dict[str, list[Message]] = {}
        for message in journal.messages_due(tx, list(self._engine.agents)):
            name = digest([message.agent, message.run_id, message.title, message.delivered])
            if name not in self._under_way:
                journal.postpone_message(tx, message, tx.now + self._engine.lease_seconds, message.delivered)
                claimed.setdefault(name, []).append(message)
        return claimed

    async def _send(self, group: Sequence[Message]) -> None:
        engine, first = self._engine, group[0]
        spec, notify = engine.agents[first.agent], plugin.load("action", "notify")
        text = {
            "title": first.title,
            "body": "\n\n".join(each.body for each in group),
            "link": engine.link(first.run_id),
        }
        targets = [[url] for url in spec.safety.notify if url] or [[]]
        delivered, errors = list(first.delivered), []

        async def send(urls: list[str]) -> None:
            try:
                sender = notify(
                    notify.config_model.model_validate(text | {"urls": urls}), engine.context(spec, "notify")
                )
                assert isinstance(sender, plugin.Action)
                async with asyncio.timeout(30):
                    await sender.apply((await sender.plan()).change, f"message-{first.seq}")
                delivered.append(digest(urls))
            except Exception as error:
                errors.append(plugin.describe(error))
                log.warning(
                    "a message was not sent", agent=first.agent, run_id=first.run_id, error=errors[-1]
                )

        await asyncio.gather(*(send(urls) for urls in targets if digest(urls) not in delivered))

        def record(tx: Tx) -> None:
            for message in group:
                if errors and message.tries < _TRIES:
                    journal.postpone_message(tx, message, tx.now + min(2**message.tries, 900), delivered)
                    continue
                journal.message_sent(tx, message)
                if errors:
                    where = {"agent": message.agent, "run_id": message.run_id}
                    tx.audit(ENGINE, "message_undelivered", **where, subject=message.title, reason=errors[0])

        await engine.store.write(Commit.MESSAGE, record)
