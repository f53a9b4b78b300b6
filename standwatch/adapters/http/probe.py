"""The source `probe`: is a URL up?"""

import time
from dataclasses import replace
from typing import Annotated

import httpx
from pydantic import Field

from standwatch.adapters.http.client import Http, HttpConfig
from standwatch.fields import HttpUrl
from standwatch.model import Observation
from standwatch.plugin import Source, Transient


class ProbeConfig(HttpConfig):
    url: HttpUrl
    """What to GET. Redirects are followed."""
    expect: list[Annotated[int, Field(ge=100, le=599)]] = Field(default_factory=list)
    """The statuses that count as up. Left out, any 2xx."""


class ProbeSource(Source[ProbeConfig]):
    """One observation named `up`, with the label `url`, whose `value` is 1 or 0.

    A refused connection, a bad certificate and a time-out are each a 0, not a failed read. `data` holds
    `status`, `seconds` and `error`.
    """

    async def observe(self) -> list[Observation]:
        # Give up before the engine does, or a service that hangs would be a failed read and not a 0.
        http = Http(self.config, replace(self.context, timeout=self.context.timeout * 0.8))
        began, status = time.monotonic(), None
        try:
            reply = await http.read(self.config.url, check=False, skip_body=True)
            status = reply.status
            up = status in self.config.expect if self.config.expect else reply.ok
            error = None if up else reply.problem()
        except Transient as failure:
            error = str(failure)
        url = str(httpx.URL(self.config.url).copy_with(userinfo=b""))
        data = {"status": status, "seconds": round(time.monotonic() - began, 4), "error": error}
        return [Observation(name="up", labels={"url": url}, value=float(error is None), data=data)]
