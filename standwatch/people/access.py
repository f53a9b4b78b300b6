"""Who a caller is, and whether a request comes from our own page. The API and the Prefect server share this."""

import hashlib
import ipaddress
from dataclasses import dataclass
from typing import Literal, cast
from urllib.parse import urlsplit

from standwatch.spec import secrets
from standwatch.spec.faults import StartupError

Role = Literal["sender", "viewer", "approver"]


@dataclass(frozen=True, slots=True)
class Caller:
    name: str
    role: Role
    authenticated: bool = True


LOCAL_USER = Caller("local", "approver", authenticated=False)


def fingerprint(secret: str) -> str:
    """Tokens are looked up by this hash, so that the time that a look-up takes reveals nothing about them."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def parse_tokens(text: str) -> dict[str, Caller]:
    """`name:role:secret,…` as callers by the fingerprint of their secret."""
    callers: dict[str, Caller] = {}
    for number, entry in enumerate(filter(None, map(str.strip, text.split(","))), 1):
        name, role, secret = [*entry.split(":", 2), "", ""][:3]
        if not (name and secret) or role not in ("sender", "viewer", "approver"):
            raise StartupError(
                f"STANDWATCH_TOKENS: entry {number} is not name:role:secret, with the role sender, viewer or approver"
            )
        if fingerprint(secret) in callers:
            raise StartupError(f"STANDWATCH_TOKENS: entry {number} has the same secret as an earlier one")
        secrets.register(secret)
        callers[fingerprint(secret)] = Caller(name, cast(Role, role))
    return callers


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
