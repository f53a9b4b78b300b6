"""A small agent, and alerts for it."""


def agent(target, *, polled=False, rule=None, action=None, **safety):
    """`shop` posts {"pod": …} to the target's /fix for each HighCPU alert.

    With `polled` it goes by the target's /cpu instead: a list of {"pod", "cpu"}.
    """
    spec = {
        "agent": {"name": "shop"},
        "decide": {
            "rules": [{"name": "hot", "condition": 'name == "HighCPU"', "key": "labels.pod", "action": "fix"}]
        },
        "act": {
            "actions": {
                "fix": {"type": "http", "url": f"{target.url}/fix", "json": {"pod": "${{ labels.pod }}"}}
            }
        },
        "safety": {"mode": "auto", **safety},
    }
    if polled:
        items = 'data.map(each, {"name": dyn("cpu"), "labels": dyn({"pod": each.pod}), "value": each.cpu})'
        spec["observe"] = {"sources": {"cpu": {"type": "http", "url": f"{target.url}/cpu", "items": items}}}
        spec["decide"]["rules"][0] |= {"source": "cpu", "condition": "value > 80"}
    spec["decide"]["rules"][0] |= rule or {}
    spec["act"]["actions"]["fix"] |= action or {}
    return spec


def alert(*pods, status="firing", starts="2026-12-25T11:00:00Z", **more):
    """An Alertmanager webhook."""
    alerts = [
        {
            "status": status,
            "labels": {"alertname": "HighCPU", "pod": pod},
            "annotations": {},
            "startsAt": starts,
            **more,
        }
        for pod in pods
    ]
    return {"version": "4", "receiver": "standwatch", "status": status, "alerts": alerts}


def telling(target):
    """`safety` keys that send messages to the target's /tell."""
    return {"notify": f"{target.url.replace('http', 'json')}/tell"}


def told(target, words=""):
    """The messages whose title has these words."""
    return [call.body["message"] for call in target.to("/tell") if words in call.body["title"]]


def undoable(target, **verify):
    """Keys for `fix`: it is verified within a minute, or taken back at the target's /undo."""
    return {"undo": {"url": f"{target.url}/undo"}, "verify": {"within": "1m", "rollback": True, **verify}}


def with_steps(spec, target, **steps):
    """Has the rule run further HTTP actions after `fix`. Each posts to the path of its name."""
    spec["decide"]["rules"][0]["action"] = ["fix", *steps]
    spec["act"]["actions"] |= {
        name: {"type": "http", "url": f"{target.url}/{name}", **keys} for name, keys in steps.items()
    }
    return spec
