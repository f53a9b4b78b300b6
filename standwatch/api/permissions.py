"""What each route and socket declares that it needs. `api.auth` enforces it before the route is called.

That only says that the caller has the permission for some agent. The route asks `api.requests` for which.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, TypeVar

from fastapi.routing import iter_route_contexts
from starlette.routing import BaseRoute, Match
from starlette.types import Scope

from standwatch.people.access import Caller, Permission

T = TypeVar("T")
Level = Permission | Literal["nothing", "identity"]
"""`nothing` is open to anybody. `identity` is for anybody who is known, with or without a grant."""
_ATTRIBUTE = "standwatch_need"


@dataclass(frozen=True, slots=True)
class Need:
    level: Level
    for_all: bool = False
    """The permission must cover every agent."""
    webhook: bool = False
    """HTTP Basic, `?token=` or a signature may stand in for a bearer token."""

    def reason_to_refuse(self, caller: Caller) -> str | None:
        if self.level == "nothing" or self.level == "identity":
            return None
        if not caller.may_for_some(self.level):
            return _not_a_proposer(caller) if self.level == "propose" else lacking(caller)
        if self.for_all and not caller.may_for_all(self.level):
            return f"this concerns every agent, and {caller.name} may {self.level} only some"
        return None


def needs(level: Level, *, for_all: bool = False, webhook: bool = False) -> Callable[[T], T]:
    """Decorates a route's function, or a mounted app."""

    def declare(endpoint: T) -> T:
        setattr(endpoint, _ATTRIBUTE, Need(level, for_all, webhook))
        return endpoint

    return declare


def declared_by(endpoint: object) -> Need | None:
    return getattr(endpoint, _ATTRIBUTE, None)


def lacking(caller: Caller) -> str:
    return {
        "sender": f"{caller.name} is a sender, who may only submit signals",
        "viewer": f"{caller.name} is a viewer, who may only read",
        "proposer": f"{caller.name} is a proposer, who may only use /mcp",
    }.get(caller.role or "", f"{caller.name} has no grant. Ask whoever keeps the access file for one")


def _not_a_proposer(caller: Caller) -> str:
    if not caller.authenticated:
        return (
            "no tokens are set, so whoever could propose here could also approve. "
            "Set STANDWATCH_TOKENS=NAME:approver:SECRET,NAME:proposer:SECRET, or write an access file"
        )
    return f"this needs a token with the role proposer, which {caller.name} lacks. Give the outside agent its own"


class Needs:
    """Finds the route that the router will choose, without reading a body."""

    def __init__(self, routes: Sequence[BaseRoute]) -> None:
        self._routes = list(iter_route_contexts(routes))
        self._cached = functools.lru_cache(256)(self._find)

    def of(self, scope: Scope) -> Need | None:
        """None if the route declares nothing."""
        return self._cached(scope["type"], scope.get("method"), scope["path"], scope.get("root_path", ""))

    def _find(self, kind: str, method: str | None, path: str, root_path: str) -> Need | None:
        scope: Scope = {"type": kind, "method": method, "path": path, "root_path": root_path, "headers": []}
        # Without a route the router only answers 404, 405 or a redirect, and strangers get none of those.
        unrouted = Need("read" if method in ("GET", "HEAD") else "control")
        for route in self._routes:
            match, found = route.matches(scope)
            need = declared_by(found.get("endpoint"))
            if match is Match.FULL:
                return need
            if match is Match.PARTIAL and method == "HEAD" and need == Need("nothing"):
                unrouted = need
        return unrouted
