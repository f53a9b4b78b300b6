"""No block of the manual goes untested: it is run in this folder, run by a named test, or listed with a reason."""

import importlib
import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest

from standwatch.cli import build
from tests.docs.pages import BLOCKS, CLAIMED, PAGES, ROOT, defined_tests, find, prose

RUN_ELSEWHERE = {
    ("README.md", "standwatch demo"): (
        "cli/test_commands.py::test_the_demo_shows_a_fix_a_rollback_and_an_escalation"
    ),
    ("docs/background-agents.md", "class Counter"): (
        "markets/test_example.py::test_the_script_remembers_between_runs"
    ),
    ("docs/trading.md", "portfolio import"): (
        "console/test_portfolio_page.py::test_the_commands_of_the_manual_show_and_import"
    ),
    ("docs/wpk.md", "kind: WorkflowPackage"): (
        "operations/test_workflow_packages.py::test_the_example_in_the_docs_runs"
    ),
    ("docs/kubernetes.md", "standwatch-enrich"): (
        "adapters/kubernetes/test_enrich.py::test_a_pod_gets_its_node_and_its_top_owner"
    ),
    ("examples/ops/README.md", "kubectl apply"): (
        "operations/test_ops_example.py::test_each_of_the_six_problems_gets_its_fix_once"
    ),
    ("docs/operations.md", "prefect worker start"): (
        "running/test_stock_worker.py::test_a_gated_run_completes_on_a_stock_process_worker"
    ),
    **dict.fromkeys(
        [("docs/sign-in.md", "issuer:"), ("docs/sign-in.md", "proxy_pass")],
        "sign_in/test_in_a_browser.py::test_a_person_signs_in_from_a_link_and_approves_and_another_team_sees_none_of_it",
    ),
    **dict.fromkeys(
        [("docs/helm.md", "helm install"), ("docs/helm.md", "extraVolumes")],
        "deployments/test_helm_install.py::test_one_pod_from_install_to_reinstall",
    ),
    ("README.md", "helm install"): (
        "deployments/test_helm_install.py::test_the_readmes_install_turns_an_alert_into_a_proposal"
    ),
    ("docs/helm.md", "scaled:"): "deployments/test_helm_install.py::test_the_scaled_form",
    (
        "docs/helm.md",
        "agentspec:",
    ): "deployments/test_helm_install.py::test_an_own_spec_acts_under_its_own_rules",
    ("docs/sign-in.md", "accounts:"): (
        "sign_in/test_sessions.py::test_a_new_address_or_a_token_does_not_make_a_second_approver"
    ),
}
NOT_RUN = {
    **dict.fromkeys(
        [("docs/mcp.md", each) for each in ("mcpServers", "mcp_servers", "RemoteMCPServer")],
        "these agents need a model of their own, and are not among the test servers",
    ),
    ("docs/testing.md", ".ci/run"): "it would start these tests from within them",
    ("docs/helm.md", "docker build"): "the tests have no container engine",
    ("docs/console.md", "reverse_proxy"): "Caddy is not among the test servers",
}
"""Besides these, blocks that only say `make bench`, which takes many minutes."""
SHELL = [block for block in BLOCKS if block.language == "sh"]


def commands(text):
    return [words for line in text.replace("\\\n", "").splitlines() if (words := shlex.split(line, True))]


def is_benchmark(block):
    return block.language == "sh" and all(words[:2] == ["make", "bench"] for words in commands(block.text))


def test_every_block_is_accounted_for():
    for path in Path(__file__).parent.glob("test_*.py"):
        importlib.import_module(f"tests.docs.{path.stem}")
    known = CLAIMED | {find(*place) for place in RUN_ELSEWHERE | NOT_RUN}
    left = [block for block in BLOCKS if block not in known and block.language != "text"]
    assert [str(block) for block in left if not is_benchmark(block)] == []


@pytest.mark.parametrize("test", RUN_ELSEWHERE.values())
def test_the_test_that_runs_a_block_elsewhere_exists(test):
    path, name = test.split("::")
    assert name in defined_tests(ROOT / "tests" / path)


@pytest.mark.parametrize("block", SHELL, ids=str)
def test_make_knows_each_target_and_each_script_is_there(block):
    subprocess.run(["bash", "-n"], input=block.text, text=True, check=True)
    for program, *arguments in commands(block.text):
        if program == "make":
            subprocess.run(["make", "-n", *arguments], cwd=ROOT, check=True, capture_output=True)
        elif program.startswith(".ci/"):
            assert os.access(ROOT / program, os.X_OK)
            subprocess.run(["bash", "-n", ROOT / program], check=True)


@pytest.mark.parametrize("page", PAGES)
def test_each_command_and_option_named_anywhere_exists(page, capsys):
    """Also those within a sentence, which often leave out their arguments."""
    texts = re.findall(r"`([^`]+)`", prose(page)) + [block.text for block in SHELL if block.page == page]
    for name, rest in re.findall(
        r"(?:^|= ?\S* )standwatch ([a-z][a-z-]*)([^#|>\n]*)", "\n".join(texts), re.M
    ):
        app = build()
        assert name in app, f"standwatch {name}"
        subcommand = [word for word in rest.split()[:1] if word in app[name] and not word.startswith("-")]
        app.help_print([name, *subcommand])
        offered = re.findall(r"--[\w-]+", capsys.readouterr().out)
        assert set(re.findall(r"--[\w-]+", rest)) <= {*offered, "--help"}, f"standwatch {name}{rest}"
