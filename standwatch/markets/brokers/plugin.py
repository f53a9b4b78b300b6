"""A third party's broker, which the key `broker` names as its `type`."""

from standwatch.markets.brokers.account import Broker
from standwatch.markets.feeds.feed import Feed
from standwatch.markets.plugged import Plugged
from standwatch.plugin import C, Context, Plugin


class BrokerPlugin(Plugin[C], Broker):
    """An entry point of `standwatch.brokers`."""

    def __init__(self, config: C, context: Context, feed: Feed, day_began: float) -> None:
        super().__init__(config, context)
        self.feed, self.day_began = feed, day_began


class PluginAccount(Plugged):
    kind = "broker"
    base = BrokerPlugin
