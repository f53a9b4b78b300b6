"""A crypto exchange through CCXT, shared by the price feed and the monitor. Only public data is read."""

import asyncio
import contextlib
import difflib
import importlib
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from pydantic import Field, field_validator

from standwatch.fields import Config, Fixed
from standwatch.markets.feeds.feed import NoPrices
from standwatch.model import Json, digest
from standwatch.plugin import Context, Permanent, Transient, describe
from standwatch.spec import limits

Exchange = Any  # CCXT builds its classes' methods at run time


class ExchangeConfig(Config):
    exchange: Fixed
    """CCXT's id of the exchange, such as kraken or coinbaseexchange."""
    urls: dict[str, Json] = Field(default_factory=dict)
    """Replaces entries of CCXT's `urls`, as in `{api: {public: …, ws: …}}`, for a test net or a proxy."""

    @field_validator("exchange")
    @classmethod
    def _known(cls, name: str) -> str:
        spec = find_spec("ccxt")  # its files are listed because importing it takes a second
        assert spec and spec.origin
        known = [path.stem for path in Path(spec.origin).parent.glob("async_support/[a-z]*.py")]
        if name not in known:
            close = difflib.get_close_matches(name.lower(), known, n=1)
            raise ValueError(
                f'CCXT has no exchange "{name}"' + (f'. Did you mean "{close[0]}"?' if close else "")
            )
        return name


async def connect(config: ExchangeConfig, context: Context) -> Exchange:
    """One object an exchange, so that its rate limit and its WebSocket are shared."""
    streaming = await asyncio.to_thread(importlib.import_module, "ccxt.pro")
    kind = getattr(streaming, config.exchange, None) or getattr(
        importlib.import_module("ccxt.async_support"), config.exchange
    )
    key = ("ccxt", config.exchange, digest(config.urls))
    options = {"urls": config.urls, "timeout": context.timeout * 1000}
    return context.clients.get(key, lambda: _with_bounded_replies(kind)(options))


def _with_bounded_replies(kind: Any) -> Any:
    """CCXT reads any reply whole, and takes no options for the aiohttp session that it opens."""
    import aiohttp
    import ccxt

    class Response(aiohttp.ClientResponse):
        async def text(self, encoding: str | None = None, errors: str = "strict") -> str:
            body = bytearray()
            async for part in self.content.iter_any():
                body += part
                if len(body) > limits.EXCHANGE_REPLY_BYTES:
                    most = limits.EXCHANGE_REPLY_BYTES >> 20
                    raise ccxt.ExchangeError(f"{self.url.host} answered with more than {most} MiB")
            return body.decode(encoding or self.charset or "utf-8", errors)

    def open_session(exchange: Exchange, *args: Any, **options: Any) -> None:
        kind.open(exchange, *args, **options)
        exchange.session._response_class = Response

    return type(kind.__name__, (kind,), {"open": open_session})


@contextlib.contextmanager
def plugin_errors() -> Iterator[None]:
    import ccxt

    try:
        yield
    except ccxt.BadSymbol as error:
        raise NoPrices(f"no prices: {error}") from error
    except ccxt.NetworkError as error:
        raise Transient(describe(error)) from error
    except ccxt.BaseError as error:
        raise Permanent(describe(error)) from error
