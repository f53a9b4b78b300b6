"""Counts requests and tokens, for one run and for the day. The client asks before every request."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo

from standwatch.model import Json
from standwatch.plugin import PluginError, State
from standwatch.spec.llm import LlmBudget

_DAY_KEY = "llm:day"
_SHORTEST_REPLY = 256  # tokens; a request with less room than this is not worth its prompt


class BudgetExhausted(PluginError):
    """No further request may be made. The message names the limit."""


@dataclass(frozen=True, slots=True)
class Grant:
    """Permission to make one request."""

    max_output: int
    last: str | None
    """The limit that allows no request after this one, if there is one."""
    day: str
    reserved: int


class Budget:
    """The budget of one run or one chat turn. The daily counters are in `state`, which all workers share."""

    def __init__(self, limits: LlmBudget, state: State, clock: Callable[[], float] = time.time) -> None:
        self.limits = limits
        self.api_calls = 0
        self.input_tokens = 0
        self.output_tokens = 0
        self.exhausted: str | None = None
        """The limit that stopped the model or cut it short."""
        self._state = state
        self._clock = clock
        self._daily = bool(limits.max_api_calls_per_day or limits.max_tokens_per_day)

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    async def today(self) -> dict[str, Json]:
        """`{day, api_calls, tokens}`. They are counted only while the spec sets a daily limit."""
        return _counters(await self._state.get(_DAY_KEY), self._day())

    async def spent(self) -> str | None:
        """For health: says so if a limit for the day allows no further request."""
        limits, stored = self.limits, await self._state.get(_DAY_KEY)
        used = _counters(stored, self._day())
        refused = stored.get("refused", 0) if stored and stored["day"] == used["day"] else 0
        try:
            _narrow(Grant(_SHORTEST_REPLY, None, used["day"], 0), refused, "_per_day", *self._left(used))
        except BudgetExhausted as limit:
            most, count = (
                getattr(limits, str(limit)),
                used["tokens" if "tokens" in str(limit) else "api_calls"],
            )
            return f"out of budget until midnight {limits.timezone}: {count:,} used of {limit} ({most:,})"
        return None

    async def grant(self, prompt: int, max_output: int) -> Grant:
        """`prompt` is an estimate in tokens. Raises BudgetExhausted."""
        limits, day = self.limits, self._day()
        # The first request is never refused on an estimate alone, since the provider has counted nothing yet.
        left = max(limits.max_tokens - self.tokens, 0 if self.tokens else prompt + _SHORTEST_REPLY)
        grant = run = Grant(max_output, None, day, 0)

        def reserve(stored: Json) -> Json:
            nonlocal grant
            used = _counters(stored, day)
            grant = _narrow(run, prompt, "_per_day", *self._left(used))
            return {**used, "api_calls": used["api_calls"] + 1, "tokens": used["tokens"] + grant.reserved}

        try:
            grant = run = _narrow(run, prompt, "", limits.max_api_calls - self.api_calls, left)
            if self._daily:
                await self._state.update(_DAY_KEY, reserve)
        except BudgetExhausted as error:
            self.exhausted = str(error)
            if self.exhausted == "max_tokens_per_day":  # some may be left, but too few for a prompt like this
                await self._state.update(
                    _DAY_KEY, lambda stored: _counters(stored, day) | {"refused": prompt}
                )
            raise
        self.api_calls += 1
        return grant

    async def settle(self, grant: Grant, input_tokens: int, output_tokens: int) -> None:
        """Replace what the grant reserved with what was used."""
        self.input_tokens += input_tokens
        self.output_tokens += output_tokens

        def correct(stored: Json) -> Json:
            if not stored or stored["day"] != grant.day:
                return stored
            return {**stored, "tokens": stored["tokens"] - grant.reserved + input_tokens + output_tokens}

        if self._daily:
            await self._state.update(_DAY_KEY, correct)

    def _left(self, used: Json) -> tuple[int, int]:
        """The day's requests and tokens."""
        return (
            (self.limits.max_api_calls_per_day or 2**62) - used["api_calls"],
            (self.limits.max_tokens_per_day or 2**62) - used["tokens"],
        )

    def _day(self) -> str:
        return datetime.fromtimestamp(self._clock(), ZoneInfo(self.limits.timezone)).date().isoformat()


def _counters(stored: Json, day: str) -> dict[str, Json]:
    # The later day wins, so that a worker whose clock is behind cannot reset the counters at midnight.
    fresh = {"day": day, "api_calls": 0, "tokens": 0}
    return {key: stored[key] for key in fresh} if stored and stored["day"] >= day else fresh


def _narrow(grant: Grant, prompt: int, suffix: str, calls_left: int, tokens_left: int) -> Grant:
    if calls_left < 1:
        raise BudgetExhausted(f"max_api_calls{suffix}")
    if tokens_left < prompt + min(grant.max_output, _SHORTEST_REPLY):
        raise BudgetExhausted(f"max_tokens{suffix}")
    last = grant.last
    if calls_left == 1:
        last = f"max_api_calls{suffix}"
    elif tokens_left < 2 * (prompt + _SHORTEST_REPLY):  # the next prompt includes this one
        last = f"max_tokens{suffix}"
    max_output = min(grant.max_output, tokens_left - prompt)
    return Grant(max_output, last, grant.day, prompt + max_output)
