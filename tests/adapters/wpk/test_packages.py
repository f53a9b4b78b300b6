import functools
import json

import pytest
import yaml
from pydantic import ValidationError

from standwatch.adapters.wpk.config import PackageConfig
from standwatch.adapters.wpk.run import RunPackage
from standwatch.plugin import Clients, Context, Permanent, Transient
from tests.adapters.wpk.registry import k8s, package, run_registry, sha256, shell

RESTART = package(k8s("restart"))


@pytest.fixture
async def steps(tmp_path):
    """The steps of a package, read from a file unless a registry is given."""
    context = Context(clients=Clients())

    async def steps(text, **keys):
        (tmp_path / "fix.yaml").write_bytes(text.encode())
        origin = {"package": "fix-1.0.0"} if "registry" in keys else {"file": tmp_path / "fix.yaml"}
        keys = {"sha256": sha256(text), "namespace": "shop", "deployment": "web", **origin, **keys}
        return await RunPackage(PackageConfig(**keys), context).steps()

    yield steps
    await context.clients.close()


async def test_handlers_become_steps_with_their_time_outs_and_retries(steps):
    logs = k8s("logs", lines=200, previous=True) | {
        "timeout": "15s",
        "retry": {"max_attempts": 2, "backoff": "5s"},
    }
    wait = k8s("wait", condition="ready", timeout="2m") | {"timeout": "150s", "retry": {"max_attempts": 1}}
    restart = k8s("restart", resource_type="deployment", grace_period=30)
    found = await steps(package(logs, restart, wait, rollback=[k8s("rollback", revision="previous")]))
    assert [(step.type, step.timeout, step.retries, step.on_failure) for step in found.steps] == [
        ("kubernetes.inspect", 15, 1, False),
        ("kubernetes.restart", 30, 2, False),
        ("kubernetes.inspect", 120, 0, False),
        ("kubernetes.undo", 30, 2, True),
    ]
    target = {"namespace": "shop", "deployment": "web"}
    assert found.steps[0].config == target | {"what": "logs", "lines": 200, "previous": True}
    assert found.steps[0].backoff == 5


@pytest.mark.parametrize(("in_package", "in_spec", "most"), [(10, 4, 4), (3, 4, 3), (None, 4, 4)])
async def test_the_lower_of_two_limits_holds(steps, in_package, in_spec, most):
    (step,) = (
        await steps(package(k8s("scale", scale_factor=1.5, max_replicas=in_package)), max=in_spec)
    ).steps
    assert (step.config["factor"], step.config["max"]) == (1.5, most)


@pytest.mark.parametrize(
    ("safety", "required"),
    [
        ({}, False),
        ({"mode": "manual"}, True),
        ({"mode": "supervised"}, True),
        ({"approval_required": True}, True),
    ],
)
async def test_a_package_can_ask_for_approval(steps, safety, required):
    assert (await steps(package(k8s("restart"), **safety))).approval_required is required


def with_keys(keys):
    """RESTART, with a value at each dotted place."""
    document = yaml.safe_load(RESTART)
    for place, value in keys.items():
        *parents, key = place.split(".")
        functools.reduce(lambda part, name: part.setdefault(name, {}), parents, document)[key] = value
    return yaml.safe_dump(document)


@pytest.mark.parametrize(
    ("place", "value"),
    [
        ("spec.safety.approvalRequired", True),
        ("spec.safety.approval-required", True),
        ("spec.safety.approvers", ["ops"]),
        ("spec.safety.mode", "manaul"),
        ("spec.rollback.enable", False),
        ("spec.Safety", {"mode": "manual"}),
        ("spec.saftey", {"mode": "manual"}),
        ("safety", {"mode": "manual"}),
        ("metadata.safety", {"mode": "manual"}),
        ("spec.runtime.safety", {"mode": "manual"}),
        ("spec.mode", "manual"),
        ("spec.policy.mode", "manual"),
        ("spec.approval_required", True),
        ("spec.requiresApproval", True),
        ("spec.validation.approval_required", True),
        ("spec.rollbackEnabled", False),
        ("rollback", {"handlers": []}),
    ],
)
async def test_a_misspelt_or_misplaced_safety_key_is_refused_by_name(steps, place, value):
    with pytest.raises(Permanent, match=f"package: {place}: "):
        await steps(with_keys({place: value}))


async def test_a_safety_key_inside_a_handler_is_refused_by_name(steps):
    with pytest.raises(Permanent, match=r"spec\.handlers\.0\.config\.approval_required: "):
        await steps(package(k8s("wait", approval_required=True)))


async def test_keys_for_other_runners_are_passed_over(steps):
    call = {"url": "http://127.0.0.1/", "payload": {"approval_required": True}}
    keys = {
        "metadata.tags": ["safety"],
        "metadata.approved_by": "ops",
        "metadata.labels": {"safety": "high"},
        "spec.runtime": {"type": "k8s", "mode": "cluster", "fallback": "shell", "requirements": {"cpu": "1"}},
        "spec.safety.dry_run_required": True,
        "spec.triggers": [{"type": "event", "mode": "manual"}],
        "spec.validation": {"required_permissions": ["deployments/rollback"]},
        "spec.monitoring": {"alerts": [{"on_failure": True, "rollback": True}]},
        "spec.handlers": [{"name": "tell", "type": "api", "config": call}],
    }
    found = await steps(with_keys(keys))
    assert (len(found.steps), found.approval_required) == (1, False)


async def test_rollback_handlers_run_only_where_enabled(steps):
    handlers = {"rollback": [k8s("scale", replicas="original"), k8s("rollback")]}
    enabled = await steps(package(k8s("restart"), **handlers))
    disabled = await steps(package(k8s("restart"), **handlers, rollback_enabled=False))
    assert [(len(found.steps), found.undo) for found in (enabled, disabled)] == [(2, True), (1, False)]


async def test_shell_handlers_need_leave_even_in_the_rollback(steps):
    text = package(k8s("restart"), rollback=[shell("tidy", 'echo "$DEPLOYMENT"')])
    with pytest.raises(Permanent, match=r'handler "tidy": .*allow_shell: true'):
        await steps(text)
    tidy = (await steps(text, allow_shell=True)).steps[1]
    environment = {"NAMESPACE": "shop", "DEPLOYMENT": "web"}
    assert tidy.config == {"argv": ["sh", "-c", 'echo "$DEPLOYMENT"'], "env": environment}


async def test_variables_come_from_the_spec_and_never_from_the_environment(steps, monkeypatch):
    monkeypatch.setenv("HOOK", "http://127.0.0.1/from-the-environment")
    text = package(
        {"name": "tell", "type": "api", "config": {"url": "${HOOK}", "payload": {"a": "${{ 1 }}"}}}
    )
    with pytest.raises(Permanent, match=r"uses \$\{HOOK\}"):
        await steps(text)
    (step,) = (
        await steps(text, variables={"HOOK": "http://127.0.0.1/hook"}, bearer_token="registry-only")
    ).steps
    assert step.config == {
        "url": "http://127.0.0.1/hook",
        "method": "POST",
        "headers": {},
        "json": {"a": "${{ 1 }}"},
    }


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        (package(k8s("annotate")), 'the action "annotate" is not supported'),
        (package(k8s("wait", condition="latency_improved")), 'waits for "latency_improved"'),
        (package(k8s("restart", namespace="kube-system")), "namespace: is not supported"),
        (package(k8s("restart", resource_type="job")), "resource_type"),
        (package(k8s("restart") | {"when": "never"}), "when: is not supported"),
        (package(k8s("scale")), "exactly one of"),
        (package(k8s("restart") | {"timeout": "soon"}), "not a duration"),
        (package(), "spec.handlers"),
        ("kind: Deployment", "not a workflow package"),
        ("a: 1\na: 2", "fix.yaml:2:1"),
        ("", "not a workflow package"),
    ],
    ids=lambda value: value[-30:],
)
async def test_a_package_that_cannot_run_as_meant_does_not_start(steps, text, fault):
    with pytest.raises(Permanent, match=fault):
        await steps(text)


async def test_k8s_handlers_need_a_target(steps):
    with pytest.raises(Permanent, match="needs a target"):
        await steps(RESTART, deployment=None)


async def test_a_handler_can_be_skipped_by_its_name(steps):
    text = package(k8s("restart"), k8s("annotate"))
    assert [step.name for step in (await steps(text, skip=["annotate"])).steps] == ["restart"]
    with pytest.raises(Permanent, match='no handler "anotate"'):
        await steps(text, skip=["anotate"])


async def test_a_file_with_a_bom_and_crlf_reads_the_same(steps):
    assert await steps("\ufeff" + RESTART.replace("\n", "\r\n")) == await steps(RESTART)


async def test_a_file_that_differs_from_its_pin_is_refused(steps):
    with pytest.raises(Permanent, match=f"has the SHA-256 {sha256(RESTART)}, not the pinned 0000"):
        await steps(RESTART, sha256="0" * 64)


async def test_a_registry_is_needed_once(steps):
    with run_registry({"fix-1.0.0": RESTART}) as registry:
        first = await steps(RESTART, registry=registry.url, bearer_token="letmein")
    assert registry.authorizations == ["Bearer letmein"]
    assert await steps(RESTART, registry=registry.url) == first
    with pytest.raises(Transient, match="refused"):
        await steps(RESTART, registry=registry.url, package="fix-2.0.0")


async def test_what_a_registry_swapped_is_neither_run_nor_kept(steps):
    with run_registry({"fix-1.0.0": package(k8s("scale", replicas=0))}) as registry:
        with pytest.raises(Permanent, match="not the pinned"):
            await steps(RESTART, registry=registry.url)
        with pytest.raises(Permanent, match="Workflow not found"):
            await steps(RESTART, registry=registry.url, package="other-1.0.0")
        registry.packages["fix-1.0.0"] = RESTART
        assert (await steps(RESTART, registry=registry.url)).steps[0].type == "kubernetes.restart"


async def test_a_parsed_package_is_pinned_as_sorted_compact_json(steps):
    document = dict(reversed(yaml.safe_load(RESTART).items()))
    canonical = json.dumps(document, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    with run_registry({"fix-1.0.0": document}) as registry:
        assert await steps(canonical, registry=registry.url) == await steps(RESTART)


@pytest.mark.parametrize(
    ("keys", "fault"),
    [
        ({"file": "fix.yaml"}, "sha256"),
        ({"file": "fix.yaml", "sha256": "abc"}, "64 hexadecimal"),
        ({"sha256": "0" * 64}, "exactly one of: file, registry"),
        ({"registry": "http://127.0.0.1", "sha256": "0" * 64}, "go together"),
    ],
)
def test_a_package_needs_one_origin_and_a_pin(keys, fault):
    with pytest.raises(ValidationError, match=fault):
        PackageConfig(**keys)
