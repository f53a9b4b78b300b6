import asyncio

import pytest
from pydantic import ValidationError

from standwatch.adapters.kubernetes.api import Api
from standwatch.adapters.kubernetes.scale import Scale, ScaleConfig
from standwatch.plugin import Permanent, Refused, Stale
from standwatch.spec.faults import SpecError
from standwatch.spec.loader import loads


async def test_the_plan_only_reads_and_apply_and_undo_write(make, kubernetes, namespace, web):
    scale = make(Scale, deployment="web", by=1)
    plan = await scale.plan()
    assert (scale.target(), plan.summary, plan.before, plan.after) == (
        f"{namespace}/web",
        "replicas 2 → 3",
        2,
        3,
    )
    assert kubernetes.replicas(namespace) == 2
    await scale.apply(plan.change, "key")
    assert kubernetes.replicas(namespace) == 3
    assert await scale.lookup(plan.undo, "key") is False
    assert (await scale.apply(plan.undo, "key")).summary == "replicas 3 → 2"
    assert kubernetes.replicas(namespace) == 2


@pytest.mark.parametrize(
    ("before", "keys", "after"),
    [
        (2, {"by": 5, "max": 4}, 4),
        (3, {"by": -5}, 1),
        (3, {"by": -5, "min": 0}, 0),
        (3, {"factor": 1.5}, 5),
        (3, {"factor": 0.9}, 2),
        (10, {"factor": 1.1}, 11),
        (2, {"replicas": 0}, 0),
        (4, {"by": 1, "max": 4}, "already has 4 replicas, and max is 4"),
        (5, {"by": 1, "max": 4}, "already has 5 replicas, and max is 4"),
        (1, {"by": -1, "min": 2}, "min is 2"),
        (2, {"replicas": 2}, "already has 2 replicas"),
        (0, {"factor": 2}, "already has 0 replicas"),
        (2, {"replicas": 50, "max": 10}, "above max 10"),
        (2, {"replicas": 0, "min": 1}, "below min 1"),
    ],
)
async def test_limits_shorten_a_step_or_refuse_it(make, kubernetes, namespace, before, keys, after):
    kubernetes.make_deployment(namespace, "db", before, kind="statefulsets")
    scale = make(Scale, statefulset="db", **keys)
    if isinstance(after, str):
        with pytest.raises(Refused, match=after):
            await scale.plan()
    else:
        assert (await scale.plan()).after == after


async def test_a_statefulset_is_scaled(make, kubernetes, namespace):
    path = kubernetes.make_deployment(namespace, "db", kind="statefulsets")
    scale = make(Scale, statefulset="db", replicas=4)
    await scale.apply((await scale.plan()).change, "key")
    assert kubernetes.get(path)["spec"]["replicas"] == 4


async def test_status_updates_do_not_move_the_plan(make, kubernetes, namespace, web):
    scale = make(Scale, deployment="web", by=1)
    plan = await scale.plan()
    kubernetes.mark_ready(namespace)
    assert await scale.plan() == plan
    await scale.apply(plan.change, "key")
    assert kubernetes.replicas(namespace) == 3


async def test_what_someone_else_scaled_is_left_alone_by_apply_and_by_undo(make, kubernetes, namespace, web):
    scale = make(Scale, deployment="web", by=1)
    plan = await scale.plan()
    kubernetes.patch(web, {"spec": {"replicas": 7}})
    for change in (plan.change, plan.undo):
        with pytest.raises(Stale, match="now has 7 replicas"):
            await scale.apply(change, "key")
    assert kubernetes.replicas(namespace) == 7


async def test_a_change_between_the_last_read_and_the_write_is_noticed(make, kubernetes, web, monkeypatch):
    scale = make(Scale, deployment="web", by=1)
    plan, write = await scale.plan(), Api.patch

    async def overtaken(*arguments):
        kubernetes.patch(web, {"spec": {"replicas": 7}})
        await write(*arguments)

    monkeypatch.setattr(Api, "patch", overtaken)
    with pytest.raises(Stale):
        await scale.apply(plan.change, "key")
    assert kubernetes.get(web)["spec"]["replicas"] == 7


async def test_a_new_deployment_of_the_same_name_is_left_alone(make, kubernetes, namespace, web):
    scale = make(Scale, deployment="web", by=1)
    plan = await scale.plan()
    kubernetes.api.delete(web)
    kubernetes.make_deployment(namespace)
    with pytest.raises(Stale, match="deleted or replaced"):
        await scale.apply(plan.change, "key")
    assert await scale.lookup(plan.change, "key") is None
    assert kubernetes.replicas(namespace) == 2


async def test_lookup_goes_by_the_key_and_not_by_the_count(make, kubernetes, namespace, web):
    scale = make(Scale, deployment="web", by=1)
    plan = await scale.plan()
    await scale.apply(plan.change, "ours")
    assert await scale.lookup(plan.change, "another") is False
    kubernetes.patch(web, {"spec": {"replicas": 2}})
    assert await scale.lookup(plan.change, "ours") is True
    await scale.apply(plan.change, "ours")
    assert kubernetes.replicas(namespace) == 2


async def test_of_racing_writers_with_their_own_keys_one_wins(make, kubernetes, namespace, web):
    scale = make(Scale, deployment="web", by=1)
    plan = await scale.plan()
    outcomes = await asyncio.gather(
        *(scale.apply(plan.change, key) for key in "abcde"), return_exceptions=True
    )
    assert sorted(type(outcome).__name__ for outcome in outcomes) == ["Receipt", *["Stale"] * 4]
    assert kubernetes.replicas(namespace) == 3


async def test_a_missing_deployment_is_named(make):
    with pytest.raises(Permanent, match='"nope" not found'):
        await make(Scale, deployment="nope", by=1).plan()


@pytest.mark.parametrize("name", ["../pods/x", "..", "web?watch=1", "web/scale", "web%2F", "web\n", "", "*"])
@pytest.mark.parametrize("key", ["deployment", "namespace"])
def test_a_name_cannot_alter_the_path(key, name):
    with pytest.raises(ValidationError, match="not a Kubernetes name"):
        ScaleConfig(**{"deployment": "web", "by": 1, key: name})


@pytest.mark.parametrize(
    ("keys", "fault"),
    [
        ({"by": 1}, "exactly one of: deployment, statefulset"),
        ({"deployment": "web"}, "exactly one of: by, factor, replicas"),
        ({"deployment": "web", "by": 1, "replicas": 2}, "exactly one of: by"),
        ({"deployment": "web", "by": 1, "min": 3, "max": 2}, "above max"),
    ],
)
def test_keys_that_conflict_are_a_fault(keys, fault):
    with pytest.raises(ValidationError, match=fault):
        ScaleConfig(**keys)


def test_a_missing_key_is_found_at_load_even_beside_an_expression():
    spec = """
        agent: {name: ops}
        act:
          actions:
            up: {type: kubernetes.scale, deployment: "${{ labels.deployment }}", max: 3}
    """
    with pytest.raises(SpecError, match="exactly one of: by, factor, replicas"):
        loads(spec)
    assert "up" in loads(spec.replace("max: 3", 'by: "${{ data.step }}"')).actions
