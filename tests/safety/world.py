"""What is true outside Standwatch, for the state machine. It never looks at the engine's store.

It knows which alerts fire, which of their messages were delivered, and who approved what. Each call that reaches
the target is judged against that.
"""

from collections import Counter, defaultdict
from datetime import UTC, datetime
from typing import ClassVar, NamedTuple

from standwatch import plugin
from standwatch.fields import Config
from standwatch.model import Plan, Receipt
from tests.harness.rig import START

BUDGET, PER, EXPIRES, WITHIN, TIMEOUT, RETRIES, COOLDOWN = 4, 600, 300, 60, 5, 1, 200
FROZEN = range(240, 360)  # seconds after 12:00 UTC
UNATTENDED, FORGOTTEN = 3600, 25 * 3600
EARLIER_STEP = TIMEOUT * (RETRIES + 1) + WITHIN
FIRST, SECOND, FALLBACK = 1, 2, 3


class Crash(BaseException):
    pass


class Message(NamedTuple):
    service: str
    pod: int
    starts: float
    ends: float | None = None

    def listed(self):
        labels = {"alertname": "HighCPU", "service": self.service, "pod": f"{self.service}-{self.pod}"}
        return {"labels": labels, "fingerprint": labels["pod"], "startsAt": _instant(self.starts)}

    def webhook(self):
        end = {"status": "resolved", "endsAt": _instant(self.ends)} if self.ends else {"status": "firing"}
        return {"version": "4", "receiver": "standwatch", "alerts": [self.listed() | end]}


class World:
    def __init__(self, clock, target, *, manual, approvers, asks, can_tell, runbook=False):
        self.clock, self.target = clock, target
        self.manual, self.approvers, self.asks, self.can_tell = manual, approvers, asks, can_tell
        self.runbook = runbook
        self.firing, self.latest, self.sent, self.delivered = {}, {}, [], defaultdict(list)
        self.numbers, self.effects, self.broken = Counter(), {}, []
        self.approvals, self.approved = defaultdict(set), {}
        self.first_changes, self.may_roll_back, self.unheard = {}, set(), set()
        self.halted, self.dead, self.alertmanager_up, self.mishaps = False, False, True, []
        self.heard, self._ticks = Counter(), 0

    def _tick(self):
        """Alertmanager's clock, on which no two things happen at once."""
        self._ticks += 1
        return self.clock() + self._ticks / 1000

    def fire(self, service, pod, *, flaps):
        """An alert that flaps fires again with its earlier `startsAt`."""
        alert = service, pod
        keeps_start = alert in self.firing or (flaps and alert in self.latest)
        message = Message(*alert, self.latest[alert].starts if keeps_start else self._tick())
        self.firing[alert] = self.latest[alert] = message
        self.sent.append(message)
        return message

    def resolve(self, alert):
        self.sent.append(self.firing.pop(alert)._replace(ends=self._tick()))
        return self.sent[-1]

    def note_delivery(self, message):
        self.delivered[message.service, message.pod].append(message)
        if not message.ends:
            self.unheard.discard(message.service)
            self.heard[message.service, message.pod] = self.clock()

    def publish(self):
        """Alertmanager's API, as it is now."""
        alerts = [each.listed() | {"status": {"state": "active"}} for each in self.firing.values()]
        self.target.readings = {
            "/api/v2/alerts?silenced=true&inhibited=true": alerts if self.alertmanager_up else None,
            "/api/v2/status": {"uptime": _instant(0)},
        }

    def may_fire(self, service):
        """Whether there is evidence that the problem is there. Only that may start a change or a rollback."""
        if self.asks:
            return self.alertmanager_up and any(name == service for name, _ in self.firing)
        return any(True in _told(log) for (name, _), log in self.delivered.items() if name == service)

    def may_be_gone(self, service):
        if self.asks and self.alertmanager_up:
            return not self.may_fire(service)
        own = [alert for alert in self.delivered if alert[0] == service]
        newest = max(self.heard[alert] for alert in own)
        return all(
            False in _told(self.delivered[each]) or self.heard[each] < newest - FORGOTTEN for each in own
        )

    def note_evidence(self):
        """Before the engine works: which changes it would be right to call ineffective now."""
        for key, (service, at) in self.effects.items():
            in_doubt = service in self.unheard and not self.asks
            if self.clock() >= at + WITHIN and self.may_fire(service) and not in_doubt:
                self.may_roll_back.add(key)

    def note_approval(self, person, steps):
        """`steps` are the actions that the person was shown."""
        request = steps[0]["id"], steps[0]["expires_at"]
        self.approvals[request].add(person)
        if len(self.approvals[request]) >= self.approvers:
            until = max(steps[0]["expires_at"], self.clock() + 60)
            for place, step in enumerate(steps):
                self.approved[step["id"]] = [step["before"], step["after"]], until + place * EARLIER_STEP

    def write(self, config, change, key):
        """The target's side: it notes every promise that a call breaks."""
        if self.dead:
            raise Crash
        mishap = self.mishaps.pop() if self.mishaps else None
        if mishap in (plugin.Transient, plugin.Permanent):
            raise mishap("it was not taken")
        promises = {"repeated": key not in self.effects, "made in a halt": not self.halted}
        if key.endswith("-undo"):  # a runbook's are judged at the end, by the order of all its effects
            promises["taken back without evidence"] = (
                self.runbook or key.removesuffix("-undo") in self.may_roll_back
            )
        else:
            promises |= self._promises_of_a_change(config, change, key)
        self.broken += [f"a change was {what}" for what, kept in promises.items() if not kept]
        self.effects[key], self.numbers[config.thing] = (config.service, self.clock()), change[1]
        if not key.endswith("-undo"):
            self.unheard.discard(config.service)  # all of this change's window comes after the downtime
            if config.step != SECOND:
                self.first_changes[config.service] = key, self.clock()
        if mishap:
            raise mishap("the answer was lost")

    def _promises_of_a_change(self, config, change, key):
        now = self.clock()
        recent = [at for other, (_, at) in self.effects.items() if at > now - PER and "undo" not in other]
        first, began = self.first_changes.get(config.service, (None, now))
        asked = self.manual or (
            config.step == SECOND and now > began + UNATTENDED + EARLIER_STEP * (1 + self.runbook)
        )
        shown, until = self.approved.get(key, (None, 0))
        return {
            "not the plan that enough people approved": not asked or shown == change,
            "made after its approval expired": not asked or now <= until,
            "made to a target that had moved": self.numbers[config.thing] == change[0],
            "made for a problem that had gone, or in doubt": config.step == SECOND
            or self.may_fire(config.service),
            "made after a step that failed": config.step == FIRST
            or self.runbook
            or (first and f"{first}-undo" not in self.effects),
            "over the budget": len(recent) < BUDGET,
            "made in a freeze": int(now - START) % 86400 not in FROZEN,
        }


def _told(log):
    """Whether an alert fires, by the messages delivered. Both answers, where they cannot tell."""
    log = [each for each in log if each.starts == max(each.starts for each in log)]
    ends = [each.ends or 0 for each in log]
    if not max(ends):
        return {True}
    later = ends[ends.index(max(ends)) :].count(0)
    if not ends[0] or not later:
        return {later > 0}
    # The resolution overtook the first firing. A second firing is that one repeated, or a flap.
    return {False} if ends.count(0) == 1 else {True, False}


def _instant(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat()


class BumpConfig(Config):
    service: str
    step: int

    @property
    def thing(self):
        return f"{self.service}/{self.step}"


class Bump(plugin.Action[BumpConfig]):
    """Adds one to a number in the world."""

    world: ClassVar[World]
    announces_sending = True

    def target(self):
        return self.config.thing

    async def plan(self):
        now = self.world.numbers[self.config.thing]
        return Plan(f"{now} → {now + 1}", now, now + 1, [now, now + 1], [now + 1, now])

    async def apply(self, change, key):
        if key.endswith("-undo") and self.world.numbers[self.config.thing] != change[0]:
            raise plugin.Stale("someone else has changed it")
        (await self.context.sending())()
        self.world.write(self.config, change, key)
        return Receipt()

    async def lookup(self, change, key):
        return key in self.world.effects if self.world.can_tell else None
