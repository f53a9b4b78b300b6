"""Sends the messages that transactions have queued, at least once each."""

import asyncio
from collections.abc import Sequence

import structlog

from standwatch import plugin
from standwatch.engine.engine import Engine
from standwatch.engine.loops import Sweep
from standwatch.model import digest
from standwatch.policy import retry
from standwatch.policy.machine.transition import ENGINE
from standwatch.store import journal
from standwatch.store.commits import Commit
from standwatch.store.tables import Message
from standwatch.store.transaction import Tx

_TRIES = 36  # about five hours
log = structlog.get_logger()


class Messenger(Sweep):
    def __init__(self, engine: Engine) -> None:
        super().__init__()
        self._engine = engine

    async def start_due(self) -> None:
        store, agents = self._engine.store, list(self._engine.agents)
        if await store.read(lambda tx: journal.messages_due(tx, agents)):
            for name, group in (await store.write(Commit.UPKEEP, self._claim_messages)).items():
                self._start(name, self._send(group))

    def _claim_messages(self, tx: Tx) -> dict[str, list[Message]]:
        """Messages with the same run and title go out as one, so that a storm does not page a thousand times."""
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
                    journal.postpone_message(
                        tx, message, tx.now + retry.delay(message.tries + 1, first=1, longest=900), delivered
                    )
                    continue
                journal.message_sent(tx, message)
                if errors:
                    where = {"agent": message.agent, "run_id": message.run_id}
                    tx.audit(ENGINE, "message_undelivered", **where, subject=message.title, reason=errors[0])

        await engine.store.write(Commit.MESSAGE, record)
