"""The keys that name an account, which the `broker.…` actions and `portfolio` share."""

import time
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import Annotated, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import Discriminator, Field, Tag, model_validator

from standwatch.fields import Config, Fixed, Mark
from standwatch.markets.brokers.account import Broker
from standwatch.markets.brokers.alpaca import AlpacaAccount, AlpacaBroker
from standwatch.markets.brokers.paper import PaperAccount, PaperBroker
from standwatch.markets.brokers.plugin import PluginAccount
from standwatch.markets.feeds.alpaca import AlpacaPrices
from standwatch.markets.feeds.feed import Feed
from standwatch.markets.feeds.prices import Prices, open_feed
from standwatch.plugin import Context
from standwatch.spec.blocks import Zone

BrokerKey = Annotated[
    Annotated[Literal["paper", "alpaca"], Tag("str")] | Annotated[PluginAccount, Tag("PluginBlock")],
    Discriminator(lambda value: "PluginBlock" if isinstance(value, dict | PluginAccount) else "str"),
]


class AccountConfig(Config):
    broker: Annotated[BrokerKey, Mark.FIXED] = "paper"
    """paper keeps the books in Standwatch's own store. A plug-in is named as `{type: NAME, …}`."""
    prices: Annotated[Prices | None, Mark.FIXED] = None
    """A folder of SYMBOL.csv files, or a feed. With Alpaca as the broker, the default is its data."""
    cash: Annotated[Decimal, Field(ge=0, le=10**15), Mark.FIXED] = Decimal(100_000)
    """What a paper account starts with. It counts until the first order."""
    account: Fixed = "default"
    """The paper account's name. A new name is a new account."""
    shared: Annotated[bool, Mark.FIXED] = False
    """True makes it one account for every agent that gives this name and `shared: true`."""
    currency: Annotated[str | None, Field(pattern="^[A-Z]{3,5}$"), Mark.FIXED] = None
    """A paper account's. Default: USD, or the currency of its first order's pair, as in BTC/EUR."""
    alpaca: Annotated[AlpacaAccount | None, Mark.FIXED] = None
    """The keys, for the broker alpaca."""
    timezone: Annotated[Zone, Mark.FIXED] = "America/New_York"
    """Where a trading day begins at midnight."""

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.broker == "alpaca" and not self.alpaca:
            raise ValueError("the broker alpaca needs the key alpaca: {key_id: …, secret_key: …}")
        if self.broker != "alpaca" and not self.prices:
            raise ValueError(
                f"the {self._kind} broker needs the key prices: a folder of SYMBOL.csv files, or a feed"
            )
        if self.broker == "alpaca" and self.currency not in (None, "USD"):
            raise ValueError("an account at Alpaca is in USD. Leave out the key currency")
        return self

    @property
    def _kind(self) -> str:
        return self.broker if isinstance(self.broker, str) else self.broker.type

    @property
    def account_name(self) -> str:
        """What an approver reads."""
        name = self.alpaca.label if self.broker == "alpaca" and self.alpaca else self._kind
        if self.account != "default" and (self.shared or self.broker != "alpaca"):
            name += f" {self.account}"
        return f"{name} (shared)" if self.shared else name


@dataclass(frozen=True, slots=True)
class Desk:
    feed: Feed
    broker: Broker


async def open_desk(config: AccountConfig, context: Context) -> Desk:
    now = time.time()
    today = datetime.fromtimestamp(now, ZoneInfo(config.timezone))
    day_began = today.replace(hour=0, minute=0, second=0, microsecond=0, fold=0).timestamp()
    if config.broker == "alpaca" and (keys := config.alpaca):
        prices = config.prices or AlpacaPrices(key_id=keys.key_id, secret_key=keys.secret_key)
        feed = await open_feed(prices, context)
        return Desk(feed, AlpacaBroker(keys, context, feed, day_began))
    assert config.prices
    feed = await open_feed(config.prices, context)
    if isinstance(config.broker, PluginAccount):
        return Desk(feed, config.broker.open(context, feed, day_began))
    states = (context.shared_state, context.state) if config.shared else (context.state, None)
    account = PaperAccount(config.account, config.cash, config.currency, *states)
    return Desk(feed, PaperBroker(account, feed, now, day_began, today.date()))
