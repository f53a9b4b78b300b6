"""`standwatch demo`: a fault, a proposal, an approval and a verdict, narrated as they happen."""

import select
import sys
from typing import TYPE_CHECKING

from rich.text import Text

from standwatch.cli import output
from standwatch.model import Json

if TYPE_CHECKING:
    from standwatch.cli.demo.server import DemoServer

_UNDER_WAY = ("pending", "applying")
_LEADS = {"step": "", "fallback": "if that does not help, ", "on_failure": "if nothing helps, "}


def demo(*, yes: bool = False) -> int:
    """Break a small local service, and watch a fix work, another be rolled back, and a runbook escalate.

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
        first = _follow(server, "checkout-down", asks=asks)
        shop.resize(shop.size)  # in case the fix was rejected
        out.print("\n2. The payment provider slows down. A larger pool cannot help with that.", style="bold")
        shop.provider_delay = 0.8
        second = _follow(server, "checkout-slow", asks=asks)
        out.print(f"\nThe shop's pool has {shop.size} connections, as it had before.")
        shop.provider_delay = 0.01
        out.print(
            "\n3. A bad release gets prices wrong. A runbook tries a restart, and then a rollback.",
            style="bold",
        )
        shop.release = 2
        third = _follow(server, "wrong-prices", asks=asks)
        out.print(f"\nThe shop runs release {shop.release}, and nobody was paged.")
    out.print("To watch something of your own: standwatch init")
    ended = ((first, "verified"), (second, "rolled_back"), (third, "verified"))
    return 0 if all(state in (wanted, "rejected") for state, wanted in ended) else 1


def _follow(server: "DemoServer", rule: str, *, asks: bool) -> str:
    """Narrates the rule's proposal, and gives the state of its last change."""
    _say("detect", server.step(rule, 0)["why"])
    steps = server.until(lambda: _once_asked(server.steps(rule)), rule)
    changes = [index for index, each in enumerate(steps) if not each["runbook"] or each["runbook"]["changes"]]
    for each in steps:
        if each["state"] == "applied" and each["runbook"] and not each["runbook"]["changes"]:
            _say("read", output.text(f"{each['name']} found: {each['output']}"))
        else:
            lead = _LEADS[each["runbook"]["role"] if each["runbook"] else "step"]
            _say("propose", f"{lead}{each['name']} on {each['target']}: {each['summary']}")
    approve = _ask(server, steps[0]["run_id"]) if asks else True
    if approve is not None:
        server.api.post(
            f"/agent/{'approve' if approve else 'reject'}/{steps[0]['run_id']}", json={"reason": "demo"}
        )
    if server.step(rule, changes[0], leaving=("awaiting_approval",))["approvals"]:
        _say("approve", "approved by you" if asks else "approved by the demo, in your place")
    for index in changes:
        action = server.step(rule, index, leaving=_UNDER_WAY)
        if action["receipt"]:
            _say(
                "fix" if index == changes[0] else "escalate", f"applied once: {action['receipt']['summary']}"
            )
        action = server.step(rule, index, leaving=(*_UNDER_WAY, "verifying"))
        told = Text.assemble(output.state(action["state"]), f": {action['reason']}")
        _say("verify" if action["receipt"] else "outcome", told)
    return str(action["state"])


def _once_asked(steps: list[Json]) -> list[Json] | None:
    return (
        steps
        if any(
            each["plan_hash"] and each["state"] not in ("pending", "applying", "applied") for each in steps
        )
        else None
    )


def _ask(server: "DemoServer", run_id: str) -> bool | None:
    """None if it was decided in the console or in Prefect meanwhile."""
    print("   Approve? [Y/n] ", end="", flush=True)
    while not select.select([sys.stdin], [], [], 0.3)[0]:
        if server.api.get(f"/agent/status/{run_id}").json()["status"] != "awaiting_approval":
            print()
            return None
    return sys.stdin.readline().strip().lower() in ("", "y", "yes")


def _say(step: str, what: str | Text) -> None:
    output.console().print(Text.assemble((f"   {step:<9}", "cyan"), what))


COMMANDS = (demo,)
