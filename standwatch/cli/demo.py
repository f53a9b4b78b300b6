"""`standwatch demo`: the whole arc, told as it happens."""

import select
import sys
from typing import TYPE_CHECKING

from rich.text import Text

from standwatch.cli import output

if TYPE_CHECKING:
    from standwatch.runtime.demo.stage import Stage

_UNDER_WAY = ("pending", "applying")


def demo(*, yes: bool = False) -> int:
    """Break a small local service, and watch one fix work and another be rolled back.

    Args:
        yes: Approve without asking, as it does when there is no terminal.
    """
    from standwatch.runtime.demo.shop import Shop
    from standwatch.runtime.demo.stage import open_stage

    shop, asks, out = Shop(), sys.stdin.isatty() and not yes, output.console()
    out.print(f"A small shop runs at {shop.url}. Starting an agent to watch it …")
    with open_stage(shop.url) as stage:
        out.print(f"Follow along at {stage.api.base_url}/console/")
        out.print("\n1. The shop leaks all its connections, and checkouts fail.", style="bold")
        shop.leak_connections()
        first = _follow(stage, "restart", asks=asks)
        shop.resize(shop.size)  # in case the fix was rejected
        out.print("\n2. The payment provider slows down. A larger pool cannot help with that.", style="bold")
        shop.provider_delay = 0.8
        second = _follow(stage, "grow-pool", asks=asks)
        out.print(f"\nThe shop's pool has {shop.size} connections, as it had before.")
    out.print("To watch something of your own: standwatch init")
    return 0 if first in ("verified", "rejected") and second in ("rolled_back", "rejected") else 1


def _follow(stage: "Stage", name: str, *, asks: bool) -> str:
    action = stage.action(name, leaving=_UNDER_WAY)
    _say("detect", action["why"])
    _say("propose", f"{name} on {action['target']}: {action['summary']}")
    approve = _ask(stage, action["run_id"]) if asks else True
    if approve is not None:
        stage.api.post(
            f"/agent/{'approve' if approve else 'reject'}/{action['run_id']}", json={"reason": "demo"}
        )
    action = stage.action(name, leaving=(*_UNDER_WAY, "awaiting_approval"))
    if action["approvals"]:
        _say("approve", "approved by you" if asks else "approved by the demo, in your place")
    if action["receipt"]:
        _say("fix", f"applied once: {action['receipt']['summary']}")
    action = stage.action(name, leaving=(*_UNDER_WAY, "verifying"))
    _say(
        "verify" if action["receipt"] else "outcome",
        Text.assemble(output.state(action["state"]), f": {action['reason']}"),
    )
    return str(action["state"])


def _ask(stage: "Stage", run_id: str) -> bool | None:
    """None if it was decided in the console or in Prefect meanwhile."""
    print("   Approve? [Y/n] ", end="", flush=True)
    while not select.select([sys.stdin], [], [], 0.3)[0]:
        if stage.api.get(f"/agent/status/{run_id}").json()["actions"][0]["state"] != "awaiting_approval":
            print()
            return None
    return sys.stdin.readline().strip().lower() in ("", "y", "yes")


def _say(step: str, what: str | Text) -> None:
    output.console().print(Text.assemble((f"   {step:<9}", "cyan"), what))


COMMANDS = (demo,)
