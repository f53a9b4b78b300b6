"""What Alpaca's price feed and its broker share: the keys, and its way to write a time.

alpaca-py is not used: it blocks, sets no time-out, and sends a POST again after a 504.
"""

from datetime import UTC, datetime

from pydantic import Field

from standwatch.adapters.http.client import Http, HttpConfig
from standwatch.fields import Config, Secret
from standwatch.plugin import Context


class AlpacaKeys(Config):
    key_id: Secret = Field(min_length=1)
    """The API key's id."""
    secret_key: Secret = Field(min_length=1)
    """The API key's secret."""

    def http(self, context: Context) -> Http:
        headers = {"APCA-API-KEY-ID": self.key_id, "APCA-API-SECRET-KEY": self.secret_key}
        return Http(HttpConfig(headers=headers), context)


def instant(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()


def rfc3339(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
