"""The extra `markets`: prices, analysis tools, orders and two background agents.

The libraries take seconds to import, so each is imported where it is used, off the event loop.
"""

from importlib.util import find_spec

from standwatch.plugin import missing_extra

if not all(map(find_spec, ("bt", "ccxt", "feedparser", "pandas", "skfolio", "talib"))):
    raise missing_extra("markets")
