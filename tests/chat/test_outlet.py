import asyncio

from standwatch.chat.frames import Outlet


class StalledSocket:
    def __init__(self):
        self.reading, self.received, self.closed_with = asyncio.Event(), 0, None

    async def send_text(self, text):
        await self.reading.wait()
        self.received += len(text)

    async def close(self, code):
        self.closed_with = code


async def test_a_client_that_falls_far_behind_is_closed_and_its_backlog_stays_bounded():
    socket = StalledSocket()
    outlet = Outlet(socket, echo=False)
    for _ in range(200):
        outlet.send({"type": "token", "text": "x" * 100_000})
    socket.reading.set()
    await outlet.sending
    assert socket.closed_with == 1013
    assert 4_000_000 < socket.received < 5_000_000
