"""`python -m benchmarks.delay PORT TO SECONDS`: a TCP relay on loopback that adds a delay to each round trip."""

import asyncio
import sys

import uvloop


class Relay(asyncio.Protocol):
    def __init__(self, other=None):
        self.other, self.early = other, []

    def connection_made(self, transport):
        self.transport = transport
        if self.other is None:
            self.connecting = asyncio.create_task(self.connect())

    async def connect(self):
        loop = asyncio.get_running_loop()
        _, self.other = await loop.create_connection(lambda: Replies(self), "127.0.0.1", int(sys.argv[2]))
        self.other.transport.writelines(self.early)

    def data_received(self, data):
        if self.other:
            self.other.transport.write(data)
        else:
            self.early.append(data)

    def connection_lost(self, error):
        if self.other:
            self.other.transport.close()


class Replies(Relay):
    def data_received(self, data):
        asyncio.get_running_loop().call_later(float(sys.argv[3]), self.pass_on, data)

    def pass_on(self, data):
        if not self.other.transport.is_closing():
            self.other.transport.write(data)


async def main():
    server = await asyncio.get_running_loop().create_server(Relay, "127.0.0.1", int(sys.argv[1]))
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(main())
