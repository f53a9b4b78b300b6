import pytest

from standwatch.adapters.vtuber import Say, SayConfig
from standwatch.plugin import Context, Permanent, Transient
from tests.providers.vtuber import Vtuber


async def say(clients, **keys):
    action = Say(SayConfig(text="Greet {{ chat }}", **keys), Context(clients=clients))
    await action.apply((await action.plan()).change, "key")


@pytest.mark.parametrize("route", ["", "/", "/process_text", "/process_text/"])
async def test_the_endpoint_is_the_base_url_or_the_whole_route(clients, monkeypatch, route):
    with Vtuber() as vtuber:
        monkeypatch.setenv("VTUBER_ENDPOINT", vtuber.url + route)
        await say(clients, context={"mood": "calm"})
    assert vtuber.heard == [{"text": "Greet {{ chat }}", "autonomous_context": {"mood": "calm"}}]


async def test_failures_are_told_apart(clients, monkeypatch):
    monkeypatch.delenv("VTUBER_ENDPOINT", raising=False)
    with pytest.raises(Permanent, match="set VTUBER_ENDPOINT"):
        await say(clients)
    with Vtuber() as vtuber, pytest.raises(Permanent, match=r"403.*no window is open"):
        vtuber.window_open = False
        await say(clients, url=vtuber.url)
    with pytest.raises(Transient, match="could not connect"):
        await say(clients, url=vtuber.url)
