"""What is legal in a spec, and probably not what its author wants."""

from collections.abc import Iterator

from standwatch.spec.spec import Spec


def of(spec: Spec) -> list[str]:
    return [*_rollbacks_by_resolution(spec), *_in_runbooks(spec)]


def _rollbacks_by_resolution(spec: Spec) -> Iterator[str]:
    pushed = [name for rule in spec.rules.values() if rule.source not in spec.sources for name in rule.action]
    for action in () if spec.alertmanager else spec.actions_in(*pushed):
        if (verify := action.block.verify) and verify.rollback and not (verify.source and verify.condition):
            yield (
                f'action "{action.name}": `rollback: true` goes by the alert\'s resolution, which Alertmanager never '
                "sends for a silenced alert and delays by up to group_interval. So a fix that worked may be rolled "
                "back. Set signals.alertmanager, or give verify a source and a condition"
            )


def _in_runbooks(spec: Spec) -> Iterator[str]:
    for action in spec.actions_in(*spec.runbooks):
        keys = action.block.keys
        if (
            action.block.type == "http"
            and str(keys.get("method")).upper() == "GET"
            and "read_only" not in keys
        ):
            yield f'action "{action.name}": a GET counts as a change. If it only reads, set `read_only: true`'
    for name, runbook in spec.runbooks.items():
        done = [step.do for step in runbook.steps[:-1] if step.do and runbook.undo]
        for action in spec.actions_in(*done):
            if action.changes and not action.may_undo:
                yield f'runbook "{name}": it has `undo: true`, but "{action.name}" cannot be taken back'
