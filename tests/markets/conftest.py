import pytest

from standwatch.plugin import Context
from tests.markets.alpaca_standin import Alpaca
from tests.markets.shared import write_prices
from tests.markets.standins import Edgar, Exchange


@pytest.fixture
async def context():
    context = Context()
    yield context
    await context.clients.close()


@pytest.fixture
def alpaca():
    with Alpaca() as server:
        yield server


@pytest.fixture
def exchange():
    with Exchange() as server:
        yield server


@pytest.fixture
def edgar():
    with Edgar() as server:
        yield server


@pytest.fixture
def paper(tmp_path):
    for symbol in "ABCDEFGH":
        write_prices(tmp_path, symbol, [100])
    return {"prices": tmp_path, "cash": 10_000}
