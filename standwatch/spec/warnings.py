"""What is legal in a spec, and probably not what its author wants."""

from standwatch.spec.spec import Spec


def of(spec: Spec) -> list[str]:
    pushed = {name for rule in spec.rules.values() if rule.source not in spec.sources for name in rule.action}
    return [
        f'action "{name}": `rollback: true` goes by the alert\'s resolution, which Alertmanager never sends for a '
        "silenced alert and delays by up to group_interval. So a fix that worked may be rolled back. "
        "Set signals.alertmanager, or give verify a source and a condition"
        for name, action in spec.actions.items()
        if (verify := action.block.verify) and verify.rollback and name in pushed
        if not (spec.alertmanager or (verify.source and verify.condition))
    ]
