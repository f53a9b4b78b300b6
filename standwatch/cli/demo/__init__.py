"""`standwatch demo`: a fault, a proposal, an approval and a verdict, narrated as they happen."""

import select
import sys
from typing import TYPE_CHECKING

from rich.text import Text

from standwatch.cli import output

if TYPE_CHECKING:
    from standwatch.cli.demo.server import DemoServer

_UNDER_WAY = ("pending", "applying")


def demo(*, yes: bool = False) -> int:
    """Break a small local service, and watch one fix work and another be rolled back.

    Args:
        yes: Approve without asking, as it does when there is no terminal.
    """
    from standwatch.cli.demo.server import start_server
    from standwatch.cli.demo.shop import Shop

    shop, asks, out = Shop(), sys.stdin.isatty() and not yes, output.console()
    out.print(f"A small shop runs at {shop.url}. Starting an agent to watch it …")
    with start_server(shop.url) as server:
        out.print(f"Follow along at {server.api.base_url}/console/")
        out.print("\n1. The shop leaks all its connections, and checkouts fail.", style="bold")
        shop.leak_connections()
        first = _follow(server, "restart", asks=asks)
        shop.resize(shop.size)  # in case the fix was rejected
        out.print("\n2. The payment provider slows down. A larger pool cannot help with that.", style="bold")
        shop.provider_delay = 0.8
        second = _follow(server, "grow-pool", asks=asks)
        out.print(f"\nThe shop's pool has {shop.size} connections, as it had before.")
    out.print("To watch something of your own: standwatch init")
    return 0 if first in ("verified", "rejected") and second in ("rolled_back", "rejected") else 1


def _follow(server: "DemoServer", name: str, *, asks: bool) -> str:
    action = server.action(name, leaving=_UNDER_WAY)
    _say("detect", action["why"])
    _say("propose", f"{name} on {action['target']}: {action['summary']}")
    approve = _ask(server, action["run_id"]) if asks else True
    if approve is not None:
        server.api.post(
            f"/agent/{'approve' if approve else 'reject'}/{action['run_id']}", json={"reason": "demo"}
        )
    action = server.action(name, leaving=(*_UNDER_WAY, "awaiting_approval"))
    if action["approvals"]:
        _say("approve", "approved by you" if asks else "approved by the demo, in your place")
    if action["receipt"]:
        _say("fix", f"applied once: {action['receipt']['summary']}")
    action = server.action(name, leaving=(*_UNDER_WAY, "verifying"))
    _say(
        "verify" if action["receipt"] else "outcome",
        Text.assemble(output.state(action["state"]), f": {action['reason']}"),
    )
    return str(action["state"])


def _ask(server: "DemoServer", run_id: str) -> bool | None:
    """None if it was decided in the console or in Prefect meanwhile."""
    print("   Approve? [Y/n] ", end="", flush=True)
    while not select.select([sys.stdin], [], [], 0.3)[0]:
        if server.api.get(f"/agent/status/{run_id}").json()["actions"][0]["state"] != "awaiting_approval":
            print()
            return None
    return sys.stdin.readline().strip().lower() in ("", "y", "yes")


def _say(step: str, what: str | Text) -> None:
    output.console().print(Text.assemble((f"   {step:<9}", "cyan"), what))


COMMANDS = (demo,)
