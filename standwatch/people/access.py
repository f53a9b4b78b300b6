"""Who a caller is, and whether a request comes from our own page. The API and the Prefect server share this."""

import hashlib
import ipaddress
from collections.abc import Collection
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Literal
from urllib.parse import urlsplit

from standwatch.spec import secrets
from standwatch.spec.faults import StartupError

Role = Literal["sender", "viewer", "approver", "proposer"]
Permission = Literal["submit", "read", "control", "propose"]
"""`control` covers all that only an approver may do: deciding, halting, settling, chatting and so on."""
_PERMISSIONS: dict[Role, tuple[Permission, ...]] = {
    "approver": ("submit", "read", "control"),
    "viewer": ("read",),
    "sender": ("submit",),
    "proposer": ("propose",),
}


@dataclass(frozen=True, slots=True)
class Grant:
    role: Role
    agents: tuple[str, ...] = ("*",)
    """Names, in which `*` stands for anything."""


@dataclass(frozen=True, slots=True)
class Caller:
    name: str
    grants: tuple[Grant, ...]
    authenticated: bool = True
    groups: frozenset[str] = frozenset()
    accounts: frozenset[str] = field(default=frozenset(), compare=False)
    """Short hashes of each token and account by which this person is known. They outlast an edit of the name."""

    @property
    def role(self) -> Role | None:
        """The highest that it has for any agent."""
        return next((role for role in _PERMISSIONS if any(each.role == role for each in self.grants)), None)

    def may(self, permission: Permission, agent: str) -> bool:
        return any(fnmatchcase(agent, pattern) for pattern in self._patterns(permission))

    def may_for_some(self, permission: Permission) -> bool:
        return bool(self._patterns(permission))

    def may_for_all(self, permission: Permission) -> bool:
        """For agents that this process does not serve too, and for those that do not exist yet."""
        return "*" in self._patterns(permission)

    def _patterns(self, permission: Permission) -> list[str]:
        return [name for each in self.grants if permission in _PERMISSIONS[each.role] for name in each.agents]


LOCAL_USER = Caller("local", (Grant("approver"),), authenticated=False)
EVERYONE = "everyone"
_ACTORS = ("standwatch", "model", "local", "signer", "sighup", "prefect-ui", "signals.alertmanager")


def is_reserved(name: str) -> bool:
    """The audit trail or a grant uses it for something that is not a person."""
    return name.lower() in (*_ACTORS, EVERYONE) or name.lower().startswith(("rule:", "agent:", "signed:"))


def fingerprint(secret: str) -> str:
    """Tokens are looked up by this hash, so that the time that a look-up takes reveals nothing about them."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def account_hash(kind: str, account: str) -> str:
    """Too short to stand for a token, since it is stored with an approval."""
    return fingerprint(f"{kind} {account.casefold().removeprefix('oidc:')}")[:8]


def parse_tokens(text: str) -> dict[str, Caller]:
    """`name:role:secret,…` as callers by the fingerprint of their secret."""
    callers: dict[str, Caller] = {}
    for number, entry in enumerate(filter(None, map(str.strip, text.split(","))), 1):
        name, role, secret = [*entry.split(":", 2), "", ""][:3]
        if not (name and secret) or role not in _PERMISSIONS:
            raise StartupError(
                f"STANDWATCH_TOKENS: entry {number} is not name:role:secret, "
                "with the role sender, viewer, approver or proposer"
            )
        if fingerprint(secret) in callers:
            raise StartupError(f"STANDWATCH_TOKENS: entry {number} has the same secret as an earlier one")
        if role == "proposer" and is_reserved(name):
            raise StartupError(f'STANDWATCH_TOKENS: the name "{name}" is reserved. Give the proposer another')
        secrets.register(secret)
        callers[fingerprint(secret)] = Caller(
            name, (Grant(role),), accounts=frozenset([account_hash("token", secret)])
        )
    return callers


def proposers_namesake(callers: Collection[Caller]) -> Caller | None:
    """One who has another role under a proposer's name. Nobody could tell which of the two had acted."""
    proposers = {each.name.casefold() for each in callers if each.role == "proposer"}
    others = (each for each in callers if each.role not in ("proposer", None))
    return next((each for each in others if each.name.casefold() in proposers), None)


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def reason_to_refuse(
    host: str, origin: str | None, *, local_only: bool, public_url: str | None
) -> str | None:
    """A foreign `Host` is DNS rebinding; a foreign `Origin` is another web page in the user's browser."""
    try:
        asked = urlsplit(f"//{host}")
        if local_only and not is_loopback(asked.hostname or ""):
            return "without STANDWATCH_TOKENS, only requests for localhost are served"
        if origin is None:
            return None
        page = urlsplit(origin)
        same = page.netloc.lower() == host.lower() or (public_url and page[:2] == urlsplit(public_url)[:2])
        both_local = is_loopback(page.hostname or "") and is_loopback(asked.hostname or "")
        if page.netloc and (same or (both_local and page.port == asked.port)):
            return None
    except ValueError:
        return "the Host or Origin header is malformed"
    return "requests from another web page are refused. Behind a proxy, set STANDWATCH_PUBLIC_URL"
