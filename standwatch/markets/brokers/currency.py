"""Which currency a symbol is priced in. Nothing is converted, so an account buys only what is priced in its own."""

import re

MONEY = ("USD", "USDT", "USDC", "EUR", "GBP", "CHF", "CAD", "AUD", "JPY")
"""What a paper account's first order may make its currency."""
_QUOTES = "|".join((*MONEY, "BTC", "XBT", "ETH", "BNB", "SOL", "DAI", "TRY", "BRL", "KRW"))
# ETH-BTC and ETHBTC, as files are named. BRK-B and GBTC are shares.
_PAIR = re.compile(rf"(?:[A-Z0-9]+[-_]|[A-Z0-9]{{3,}}?)({_QUOTES})(?:=X)?")


def priced_in(symbol: str) -> str | None:
    """None for a symbol that does not say, such as a share's."""
    if "/" in symbol:  # in CCXT's BTC/USD:BTC, the contract is paid for in what follows the colon
        return re.split("[/:]", symbol)[-1].partition("-")[0]
    found = _PAIR.fullmatch(symbol)
    return found and found[1]


def instrument(symbol: str) -> str:
    """One name for the spellings that feeds take alike: BTC/EUR and BTCEUR, BRK.B and BRK-B, AAPL and AAPL_US_D."""
    symbol = re.sub("(_US)?_D$", "", symbol)
    return re.sub("[-_./]", "" if priced_in(symbol) else ".", symbol)


def opened_by(symbol: str) -> str:
    """The currency of a paper account whose spec names none, by its first order."""
    return found if (found := priced_in(symbol)) in MONEY and found else "USD"
