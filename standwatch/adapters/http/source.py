"""The source `http`: a JSON document, whole or as a list of items."""

import re
from collections import Counter
from dataclasses import replace
from typing import Annotated

import httpx
from pydantic import AfterValidator

from standwatch.adapters.http.client import Http, HttpConfig, Reply
from standwatch.fields import HttpUrl, Mark
from standwatch.model import Json, Observation, digest
from standwatch.plugin import Permanent, Source
from standwatch.spec import limits
from standwatch.spec.expressions import ExpressionError, compiled
from standwatch.spec.jsonvalues import as_labels, as_number, as_text

_MOST_PAGES = 200
_NEXT_LINK = re.compile(r"""<([^>]*)>[^<]*;\s*rel="?next\b""", re.IGNORECASE)


def _compiles(text: str) -> str:
    compiled(text, ("data",))
    return text


OverReply = Annotated[str, AfterValidator(_compiles), Mark.FIXED]


class HttpSourceConfig(HttpConfig):
    url: HttpUrl
    """What to GET. It must answer with JSON."""
    items: OverReply | None = None
    """CEL over the reply, `data`, that gives a list, as in `data.queues`. Each item is an observation."""
    next: OverReply | None = None
    """With `items`: CEL that gives the next page's URL, or null. Left out, the `Link` header is followed."""
    lists: bool = True
    """With `items`: an item's absence means that its problem has gone. False makes it mean no data."""


class HttpSource(Source[HttpSourceConfig]):
    """One observation whose `data` is the JSON reply, or one for each of `items`.

    `name`, `value`, `labels` and `annotations` come from keys of those names. An item without `labels` gets
    its `id` and `name` as labels or, lacking both, all its strings. An empty reply is no data.
    """

    @property
    def lists(self) -> bool:
        return self.config.items is not None and self.config.lists

    async def observe(self) -> list[Observation]:
        http, url = Http(self.config, self.context), self.config.url
        items: list[Json] = []
        size = 0
        for _ in range(_MOST_PAGES):
            reply = await http.read(url)
            if not reply.body.strip():
                return self._each(items)
            data = reply.json()
            if self.config.items is None:
                return [_observation(data)]
            page = _evaluate("items", self.config.items, data)
            if not isinstance(page, list | None):
                raise Permanent(f"items: {self.config.items} gave {as_text(page)[:60]}, not a list")
            items += page or ()
            if len(items) > limits.REPLY_ITEMS:
                raise Permanent(f"the list has more than {limits.REPLY_ITEMS:,} items")
            if not (url := self._next(url, reply, data)):
                return self._each(items)
            if (size := size + len(reply.body)) > limits.REPLY_BYTES:
                raise Permanent(f"the pages add up to more than {limits.REPLY_BYTES >> 20} MiB")
        raise Permanent(f"the list has more than {_MOST_PAGES} pages")

    def _next(self, url: str, reply: Reply, data: Json) -> str:
        if self.config.next:
            link = _evaluate("next", self.config.next, data)
        else:
            link = (found := _NEXT_LINK.search(reply.headers.get("link", ""))) and found[1]
        if not link:
            return ""
        here = httpx.URL(url)
        there = here.join(str(link))
        if (there.scheme, there.netloc) != (here.scheme, here.netloc):  # it would get our credentials
            raise Permanent(f"the next page is on another server, {there.scheme}://{there.netloc.decode()}")
        return str(there.copy_with(userinfo=here.userinfo))

    def _each(self, items: list[Json]) -> list[Observation]:
        found = [replace(seen, labels=seen.labels or _naming(seen.data)) for seen in map(_observation, items)]
        names = [digest([seen.name, seen.labels]) for seen in found]
        counts = Counter(names)
        return [  # items that nothing else tells apart must not count as one problem
            replace(seen, identity=digest([self.context.name, seen.data])) if counts[name] > 1 else seen
            for seen, name in zip(found, names, strict=True)
        ]


def _evaluate(key: str, text: str, data: Json) -> Json:
    try:
        return compiled(text, ("data",)).evaluate({"data": data})
    except ExpressionError as error:
        raise Permanent(f"{key}: {error}") from None


def _observation(data: Json) -> Observation:
    if not isinstance(data, dict):
        return Observation(value=as_number(data), data=data)
    name, labels, annotations = data.get("name"), data.get("labels"), data.get("annotations")
    return Observation(
        name=name if isinstance(name, str) else "",
        labels=as_labels(labels) if isinstance(labels, dict) else {},
        annotations=as_labels(annotations) if isinstance(annotations, dict) else {},
        value=as_number(data.get("value")),
        data=data,
    )


def _naming(item: Json) -> dict[str, str]:
    if not isinstance(item, dict):
        return {"item": item} if isinstance(item, str) else {}
    named = as_labels({key: item.get(key) for key in ("id", "name")})
    return named or {key: text for key, text in item.items() if isinstance(text, str) and key != "value"}
